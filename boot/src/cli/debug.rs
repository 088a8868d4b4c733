//! Runs gdb on a guest that is stopped at the start of its `main`.

use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::SIGINT;

use super::run;
use crate::process::Qemu;
use crate::{Machine, Program, Tool};

const GDB: Tool = Tool { name: "gdb", apt: "gdb", dnf: "gdb", brew: "gdb" };
const SCRIPT: &str = include_str!("hata_gdb.py");
const POLL: Duration = Duration::from_millis(10);
/// How long the guest's last output gets to come through.
const LINGER: Duration = Duration::from_millis(100);

/// Returns gdb's exit status. The guest ends with gdb.
pub fn attached(machine: &Machine, program: &Program, gdb_args: &[OsString]) -> Result<ExitCode> {
    let mut gdb = Command::new(GDB.program()?);
    let scratch = tempfile::TempDir::with_prefix("hata-gdb-").context("cannot create a temporary folder")?;
    let (socket, script) = (scratch.path().join("socket"), scratch.path().join("hata_gdb.py"));
    fs::write(&script, SCRIPT)?;

    let machine = machine.checked()?.awaiting_gdb(&socket);
    run::announce_with_ports(&machine, program)?;
    let mut qemu = Qemu::start(&machine, program, io::stdout(), None)?;
    while !socket.exists() {
        if let Some(exit) = qemu.wait(POLL)? {
            bail!("{exit}");
        }
    }

    // Ctrl-C is for gdb, which stops the guest with it.
    signal_hook::flag::register(SIGINT, Arc::default())?;
    gdb.arg("--quiet").arg(&program.elf).arg("--command").arg(script);
    // A hardware breakpoint, since the kernel is not in memory yet.
    for command in [&format!("target remote {}", socket.display()), "thbreak hata_main", "continue"] {
        gdb.args(["--eval-command", command]);
    }
    let (mut gdb, start) = (gdb.args(gdb_args).spawn().context("cannot run gdb")?, Instant::now());
    let status = loop {
        if let Some(status) = gdb.try_wait()? {
            break status;
        }
        if let Some(timeout) = machine.timeout.filter(|&timeout| start.elapsed() >= timeout) {
            eprintln!("error: gdb still ran after {timeout:?}");
            // Asked in this way, it puts the terminal's settings back.
            kill_process(Pid::from_child(&gdb), Signal::TERM)?;
            qemu.kill();
            gdb.wait()?;
            return Ok(run::TIMED_OUT.into());
        }
        thread::sleep(POLL);
    };
    qemu.wait(LINGER)?;
    Ok(super::exit_code(status))
}
