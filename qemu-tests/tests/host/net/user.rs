//! Over QEMU's user networking, which needs no privilege.

use qemu_tests::*;

use super::{STREAM, exchange, pattern, transfer_both_ways};

fn the_echo_example_answers(machine: Machine) -> Result<()> {
    let mut guest = machine.forward(Forward::tcp(7)).boot(&example("echo")?)?;
    guest.wait_for("listening")?;
    let data = pattern(500_000);
    assert!(exchange(guest.address(7)?, &data)? == data);
    Ok(())
}

#[test]
fn the_echo_example_answers_on_virtio() -> Result<()> {
    the_echo_example_answers(machine())
}

#[test]
fn the_echo_example_answers_on_e1000() -> Result<()> {
    the_echo_example_answers(machine().nic(Nic::E1000))
}

#[test]
fn the_echo_example_answers_on_a_small_old_machine() -> Result<()> {
    let old = ["-machine", "pc", "-cpu", "qemu64", "-global", "virtio-net-pci.vectors=0"];
    the_echo_example_answers(machine().smp(1).memory(Memory::MINIMUM).qemu_args(old))
}

#[test]
fn a_processor_without_rdrand_is_seeded_by_virtio_rng_or_says_so() -> Result<()> {
    for (device, warns) in [(&["-device", "virtio-rng-pci"][..], false), (&[], true)] {
        let mut guest = machine().qemu_args(["-cpu", "qemu64"]).qemu_args(device).boot(&example("echo")?)?;
        guest.wait_for("listening")?;
        assert_eq!(guest.output().contains("can be guessed"), warns);
    }
    Ok(())
}

#[test]
fn an_exit_waits_for_what_was_written() -> Result<()> {
    let mut guest = machine().memory(Memory::gib(8)).forward(Forward::tcp(STREAM)).boot(&example("netprobe")?)?;
    guest.wait_for("listening")?;
    transfer_both_ways(guest.address(STREAM)?, 2 << 20)?;
    assert!(exchange(guest.address(STREAM)?, b"send-and-exit 200000\n")? == pattern(200_000));
    guest.expect_exit(0).map(drop)
}

#[test]
fn a_bad_address_in_the_boot_arguments_is_named() -> Result<()> {
    let output = machine().args(["hata.ip=10.0.2.300/24"]).boot(&example("echo")?)?.expect_exit(1)?;
    assert!(output.contains("hata.ip=10.0.2.300/24 is not"), "{output}");
    Ok(())
}
