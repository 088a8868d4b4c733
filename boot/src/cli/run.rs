//! Runs a guest in the foreground, on this process's standard input and output.

use std::io::{self, BufRead, IsTerminal, Read};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};

use crate::hosted::streams::{self, Splitter};
use crate::process::Qemu;
use crate::util::status;
use crate::{Exit, Forward, Machine, Program};

/// How long a guest that was asked to stop gets to flush its files, after the 5 s that its sockets may take.
const GRACE: Duration = Duration::from_secs(10);
const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// Goes before the first input. The console ignores it, and setting the UART up may drop as much.
const PADDING: [u8; 32] = [0; _];

/// The kernel's own status for a fatal fault.
const CRASHED: u8 = 70;
/// The status of timeout(1).
pub const TIMED_OUT: u8 = 124;
/// A shell reports death by a signal as this plus the signal's number.
const SIGNALLED: u8 = 128;

/// Says what is about to boot on which accelerator, and why that one.
pub fn announce(machine: &Machine, what: &str) -> Result<()> {
    let accel = machine.accel.choose()?;
    let name = if accel.kvm { "KVM" } else { "TCG emulation" };
    let cores = if machine.smp == 1 { "core" } else { "cores" };
    status(
        "Booting",
        format_args!("{what} on {} {cores} and {}, by {name}: {}", machine.smp, machine.memory, accel.reason),
    );
    Ok(())
}

/// Also says which ports and folders the machine has.
pub fn announce_with_ports(machine: &Machine, program: &Program) -> Result<()> {
    announce(machine, &program.name)?;
    for Forward { host, guest, protocol } in &machine.forwards {
        status("Forwarding", format_args!("127.0.0.1:{host} to the guest's {protocol} port {guest}"));
    }
    for folder in machine.disks.iter().filter(|disk| disk.is_dir()) {
        status(
            "Copying",
            format_args!("{} to a temporary disk; what the guest writes there is not kept", folder.display()),
        );
    }
    Ok(())
}

pub fn attached(machine: &Machine, program: &Program) -> Result<ExitCode> {
    let machine = machine.checked()?;
    announce_with_ports(&machine, program)?;
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
    }
    let (wants_input, wanted) = mpsc::channel();
    let mut qemu = if program.std {
        let splitter = Splitter::new(io::stdout(), wants_input);
        Qemu::start(&machine.clone().args([streams::SETTING]), program, io::stderr(), Some(splitter))?
    } else {
        Qemu::start(&machine, program, io::stdout(), None)?
    };
    forward_input(&qemu, program.std.then_some(wanted));
    match supervise(&mut qemu, &signal, machine.timeout) {
        // Whoever read our output has had enough, as `head` does.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
            Ok(ExitCode::from(SIGNALLED + SIGPIPE as u8))
        }
        result => result.map(ExitCode::from),
    }
}

/// A `std` program says when its input is `wanted`. Until then a pipe or a file is left unread.
fn forward_input(qemu: &Qemu, wanted: Option<Receiver<()>>) {
    // A background job that reads its terminal is suspended.
    let stdin = io::stdin();
    if !stdin.is_terminal() || rustix::termios::tcgetpgrp(&stdin) == Ok(rustix::process::getpgrp()) {
        let input = qemu.input();
        thread::spawn(move || match wanted {
            None => {
                let mut stdin = stdin.lock();
                let padding = if stdin.fill_buf()?.is_empty() { &[][..] } else { &PADDING };
                io::copy(&mut padding.chain(stdin), &mut &*input).map(drop)
            }
            Some(wanted) if !stdin.is_terminal() && wanted.recv().is_err() => Ok(()),
            Some(_) => streams::send_input(stdin.lock(), &*input, stdin.is_terminal()),
        });
    }
}

/// Waits for the guest, a signal or the time-out, and returns the command's exit status.
fn supervise(qemu: &mut Qemu, signal: &AtomicUsize, timeout: Option<Duration>) -> Result<u8> {
    let signalled = || Some(signal.swap(0, Ordering::Relaxed) as u8).filter(|&number| number != 0);

    let start = Instant::now();
    let outcome = loop {
        match qemu.wait(SIGNAL_POLL)? {
            Some(Exit::Status(status)) => return Ok(status),
            Some(exit) => {
                eprintln!("error: {exit}");
                return Ok(if exit == Exit::Reset { CRASHED } else { 1 });
            }
            None => {}
        }
        match signalled() {
            Some(number) if number == SIGQUIT as u8 => qemu.request_dump(),
            Some(number) => break SIGNALLED + number,
            None => {}
        }
        if let Some(timeout) = timeout.filter(|&timeout| start.elapsed() >= timeout) {
            eprintln!("error: the guest still ran after {timeout:?}");
            break TIMED_OUT;
        }
    };

    // A second signal cuts the wait short.
    qemu.request_stop();
    let asked = Instant::now();
    while qemu.wait(SIGNAL_POLL)?.is_none() && asked.elapsed() < GRACE && signalled().is_none() {}
    Ok(outcome)
}
