use hata::block::Disk;
use hata::io::{self, ErrorKind};
use hata::panic::catch_unwind;
use hata::pci::{self, Device, DmaBuffer};
use hata::sync::WaitError;
use hata::thread;
use hata::time::Duration;

use crate::kind;

const VIRTIO: u16 = 0x1af4;
const EDU: (u16, u16) = (0x1234, 0x11e8);
const EDU_RAISE: usize = 0x60;
const EDU_ACKNOWLEDGE: usize = 0x64;

#[hata::test]
fn a_device_has_one_driver() -> io::Result<()> {
    (0..2).try_for_each(|index| Disk::open(index).map(drop))?;
    let disk = pci::devices().iter().find(|found| found.vendor == VIRTIO && found.class == 1).unwrap();
    assert_eq!(kind(Device::claim(disk)), ErrorKind::ResourceBusy);
    assert_eq!(kind(Device::claim(&pci::Identity { device: 1, ..*disk })), ErrorKind::NotFound);
    assert_eq!(kind(Device::find(0xdead, 0xbeef)), ErrorKind::NotFound);
    Ok(())
}

/// So the disk tests on the large machines give their devices addresses that need 64 bits.
#[hata::test]
fn dma_memory_is_zeroed_and_runs_come_from_the_top_of_ram() -> io::Result<()> {
    const HIGH: u64 = 4 << 30;
    for len in [0, 1, 100_000] {
        let mut buffer = DmaBuffer::new(len)?;
        assert!(buffer.len() == len && buffer.iter().all(|&byte| byte == 0) && buffer.physical() % 4096 == 0);
        if len > 4096 {
            assert_eq!(buffer.physical() >= HIGH, hata::diag::memory().total_bytes as u64 > HIGH / 4 * 3);
        }
        buffer.fill(1);
    }
    for len in [1 << 40, usize::MAX] {
        assert_eq!(kind(DmaBuffer::new(len)), ErrorKind::OutOfMemory);
    }
    Ok(())
}

#[hata::test]
fn an_interrupt_is_kept_until_it_is_waited_for() -> io::Result<()> {
    let mut device = Device::find(EDU.0, EDU.1)?;
    // SAFETY: this test starts no transfer.
    let (registers, missing) = unsafe { (device.registers(0)?, device.registers(3)) };
    assert_eq!(kind(missing), ErrorKind::NotFound);
    assert!(catch_unwind(|| registers.read::<u32>(registers.size())).is_err());
    assert_eq!(
        (kind(device.interrupt(1, 0)), kind(device.interrupt(0, 999))),
        (ErrorKind::NotFound, ErrorKind::InvalidInput)
    );
    let interrupt = device.interrupt(0, thread::available_parallelism().unwrap().get() - 1)?;
    assert_eq!(kind(device.interrupt(0, 0)), ErrorKind::ResourceBusy);

    let quiet = || assert_eq!(interrupt.wait_timeout(Duration::from_millis(5)), Err(WaitError::TimedOut));
    quiet();
    registers.write(EDU_RAISE, 1u32);
    thread::sleep(Duration::from_millis(5))?;
    interrupt.wait()?;
    registers.write(EDU_ACKNOWLEDGE, 1u32);
    quiet();
    interrupt.raise();
    interrupt.wait()?;
    thread::current().interrupt();
    assert!(interrupt.wait().is_err());
    Ok(())
}
