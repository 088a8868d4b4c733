//! A driver that is an ordinary thread, for QEMU's teaching device `edu`: it computes factorials and copies memory.
//!
//! `cargo hata run --example edu`

#![no_std]
#![no_main]

use hata::io::{self, ErrorKind};
use hata::irq::Interrupt;
use hata::pci::{Device, DmaBuffer, Mmio};
use hata::println;

const VENDOR: u16 = 0x1234;
const DEVICE: u16 = 0x11e8;

/// The registers of BAR 0, from `docs/specs/edu` in QEMU's source.
const FACTORIAL: usize = 0x08;
const STATUS: usize = 0x20;
const INTERRUPT_STATUS: usize = 0x24;
const INTERRUPT_ACKNOWLEDGE: usize = 0x64;
const DMA_SOURCE: usize = 0x80;
const DMA_DESTINATION: usize = 0x88;
const DMA_COUNT: usize = 0x90;
const DMA_COMMAND: usize = 0x98;

const INTERRUPT_AFTER_FACTORIAL: u32 = 0x80;
const DMA_START: u64 = 1;
const DMA_TO_RAM: u64 = 2;
const INTERRUPT_AFTER_DMA: u64 = 4;
/// Where the device keeps its own buffer.
const DEVICE_BUFFER: u64 = 0x40000;
/// The device drops the address bits from this one up.
const DMA_LIMIT: u64 = 1 << 28;
const BUFFER_LEN: usize = 1024;

struct Edu {
    registers: Mmio,
    interrupt: Interrupt,
}

impl Edu {
    fn start() -> io::Result<Self> {
        let mut device = Device::find(VENDOR, DEVICE)?;
        // SAFETY: only `transfer` gives the device an address. It owns that buffer until the device has finished.
        let registers = unsafe { device.registers(0) }?;
        registers.write(STATUS, INTERRUPT_AFTER_FACTORIAL);
        Ok(Self { registers, interrupt: device.interrupt(0, 0)? })
    }

    /// Parks until the device reports the end of its job.
    fn finish(&mut self) -> io::Result<()> {
        loop {
            self.interrupt.wait()?;
            let causes: u32 = self.registers.read(INTERRUPT_STATUS);
            self.registers.write(INTERRUPT_ACKNOWLEDGE, causes);
            if causes != 0 {
                return Ok(());
            }
        }
    }

    /// Takes and returns the driver, since one that gave up on a job would take its end for that of the next.
    fn factorial(mut self, n: u32) -> io::Result<(Self, u32)> {
        self.registers.write(FACTORIAL, n);
        self.finish()?;
        let result = self.registers.read(FACTORIAL);
        Ok((self, result))
    }

    /// Copies `buffer` to the device, or with `DMA_TO_RAM` fills it from there.
    fn transfer(mut self, buffer: DmaBuffer, direction: u64) -> io::Result<(Self, DmaBuffer)> {
        let (ram, len) = (buffer.physical(), buffer.len() as u64);
        if ram + len > DMA_LIMIT {
            return Err(io::Error::message(ErrorKind::Unsupported, "edu reaches only the first 256 MiB; lower --mem"));
        }
        let (source, destination) = if direction == DMA_TO_RAM { (DEVICE_BUFFER, ram) } else { (ram, DEVICE_BUFFER) };
        self.registers.write(DMA_SOURCE, source);
        self.registers.write(DMA_DESTINATION, destination);
        self.registers.write(DMA_COUNT, len);
        // If the wait is interrupted the device is still at work, so the buffer must then never be freed.
        let lent = core::mem::ManuallyDrop::new(buffer);
        self.registers.write(DMA_COMMAND, DMA_START | INTERRUPT_AFTER_DMA | direction);
        self.finish()?;
        Ok((self, core::mem::ManuallyDrop::into_inner(lent)))
    }
}

#[hata::main]
fn main() -> io::Result<()> {
    let (edu, result) = Edu::start()?.factorial(12)?;
    println!("12! = {result}");

    let message = b"there and back again";
    let mut outward = DmaBuffer::new(BUFFER_LEN)?;
    outward[..message.len()].copy_from_slice(message);
    let (edu, _) = edu.transfer(outward, 0)?;
    let (_, returned) = edu.transfer(DmaBuffer::new(BUFFER_LEN)?, DMA_TO_RAM)?;
    println!("by DMA: {}", returned[..message.len()].escape_ascii());
    Ok(())
}
