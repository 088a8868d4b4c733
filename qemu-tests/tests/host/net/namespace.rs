//! A network namespace of the test's own, with a tap device to the guest.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::process::{Child, Command};
use std::{env, thread};

use anyhow::{Context, ensure};
use qemu_tests::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{UnshareFlags, unshare_unsafe};

pub use super::peer::{GUEST, HOST};
use super::{CONTROL, PATIENCE, counter};

pub const TAP: &str = "tap0";

/// Runs `test` on a thread that has a network to itself, as have the threads and processes that it starts. The network
/// goes when they do. Without the privilege for that the test is skipped, except in CI. `queues` is `ip tuntap`'s word.
pub fn in_namespace(queues: &str, test: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    // Inside there is no way to a package server.
    tool("ip", "iproute2")?;
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let name = thread::current().name().unwrap_or_default().to_owned();
    let inside = || {
        // SAFETY: a thread's own network namespace breaks no assumption of the others; its file table stays shared.
        let entered = unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.map_err(io::Error::from);
        if let Err(error) = entered.and_then(|()| File::open("/dev/net/tun")) {
            ensure!(env::var_os("CI").is_none(), "CI must be able to make a network namespace and a tap: {error}");
            // Past the harness, which would hide it.
            return Ok(writeln!(io::stderr(), "skipped {name}: no network namespace with a tap device: {error}")?);
        }
        ip("link set lo up")?;
        ip(&format!("tuntap add {TAP} mode tap {queues}"))?;
        ip(&format!("addr add {HOST}/24 dev {TAP}"))?;
        ip(&format!("link set {TAP} up"))?;
        fs::write("/proc/sys/net/ipv4/ip_local_port_range", "10000 65535")?;
        test()
    };
    thread::scope(|scope| scope.spawn(inside).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn ip(words: &str) -> Result<()> {
    output_of(tool("ip", "iproute2")?.args(words.split_whitespace())).map(drop)
}

/// Boots `program` with a static address, and waits until it listens.
pub fn boot(machine: Machine, program: &Program) -> Result<Guest> {
    let mut guest = machine.args([format!("hata.ip={GUEST}/24")]).boot(program)?;
    guest.wait_for("listening")?;
    Ok(guest)
}

/// Gives the `netprobe` at `address` an order, and returns its answer.
pub fn order_at(address: Ipv4Addr, order: &str) -> Result<String> {
    let (socket, mut answer) = (UdpSocket::bind((HOST, 0))?, [0; 1500]);
    // A tap's queue drops what a burst leaves no room for, so the one order that changes nothing is repeated.
    let tries = if order == "stats" { 100 } else { 1 };
    socket.set_read_timeout(Some(PATIENCE / tries))?;
    let ask = |_| socket.send_to(order.as_bytes(), (address, CONTROL)).and_then(|_| socket.recv(&mut answer)).ok();
    let len = (0..tries).find_map(ask).with_context(|| format!("the guest did not answer {order:?}"))?;
    Ok(String::from_utf8_lossy(&answer[..len]).into())
}

pub fn order(order: &str) -> Result<String> {
    order_at(GUEST, order)
}

pub fn count(name: &str) -> Result<usize> {
    counter(&order("stats")?, name)
}

/// A process that ends with the test.
pub struct Helper(pub Child);

impl Helper {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn()?))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
