//! A running guest as a host-side test sees it.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Error, Result, anyhow};

use crate::process::Qemu;
use crate::{Exit, Machine, Program, Protocol};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Starts the last line of a thread dump.
const END_OF_DUMP: &str = "End of thread dump";
/// A kernel that has left a request unread for two seconds answers the next from its interrupt. A first one may be what
/// gets it stuck.
const DUMP_REQUESTS: usize = 4;
const DUMP_PATIENCE: Duration = Duration::from_millis(2500);

impl Machine {
    /// Starts QEMU on `program`.
    pub fn boot(&self, program: &Program) -> Result<Guest> {
        let (sender, lines) = mpsc::channel();
        let qemu = Qemu::start(self, program, LineSender { sender, line: Vec::new() }, None)?;
        Ok(Guest { qemu, lines, output: String::new(), timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT) })
    }
}

/// A running guest. Dropping it kills QEMU.
///
/// Every wait is bounded by [`Machine::timeout`], and its error holds the guest's output and a thread dump. A thread that panics while
/// it owns a guest prints that output too.
pub struct Guest {
    qemu: Qemu,
    lines: Receiver<String>,
    output: String,
    pub(crate) timeout: Duration,
}

/// Why no line came.
pub(crate) enum Silence {
    TimedOut,
    Ended(Exit),
}

impl Guest {
    /// Reads on to the next line that contains `text`, and returns that line.
    pub fn wait_for(&mut self, text: &str) -> Result<String> {
        let start = Instant::now();
        loop {
            match self.next_line(self.timeout.saturating_sub(start.elapsed()))? {
                Ok(line) if line.contains(text) => return Ok(line),
                Ok(_) => {}
                Err(Silence::TimedOut) => return Err(self.timed_out(format!("no {text:?} within {:?}", self.timeout))),
                Err(Silence::Ended(exit)) => return Err(self.failure(format!("{exit} before it printed {text:?}"))),
            }
        }
    }

    /// Waits for the guest to end.
    pub fn wait(&mut self) -> Result<Exit> {
        let exit = self.qemu.wait(self.timeout)?;
        exit.ok_or_else(|| self.timed_out(format!("the guest still ran after {:?}", self.timeout)))
    }

    /// Waits for the guest to exit with `status`, and returns all of its output.
    pub fn expect_exit(&mut self, status: u8) -> Result<String> {
        match self.wait()? {
            exit if exit == Exit::Status(status) => Ok(self.output()),
            exit => Err(self.failure(format!("expected status {status}, but {exit}"))),
        }
    }

    /// Every whole line that the guest has printed. A later [`wait_for`](Self::wait_for) starts after these.
    pub fn output(&mut self) -> String {
        self.output.extend(self.lines.try_iter().map(|line| line + "\n"));
        self.output.clone()
    }

    /// The host address that leads to the guest's forwarded TCP `port`.
    pub fn address(&self, port: u16) -> Result<SocketAddr> {
        self.forwarded(Protocol::Tcp, port)
    }

    /// The host address that leads to the guest's forwarded UDP `port`.
    pub fn udp_address(&self, port: u16) -> Result<SocketAddr> {
        self.forwarded(Protocol::Udp, port)
    }

    /// Types on the guest's console.
    pub fn send(&self, bytes: &[u8]) -> Result<()> {
        (&*self.qemu.input()).write_all(bytes).context("cannot write to the guest's console")
    }

    /// Asks for a thread dump, as Ctrl-\ does, and returns what the guest prints up to its end. After ten seconds it
    /// returns what there is.
    pub fn dump(&mut self) -> String {
        let before = self.output.len();
        'asking: for _ in 0..DUMP_REQUESTS {
            self.qemu.request_dump();
            let asked = Instant::now();
            loop {
                match self.next_line(DUMP_PATIENCE.saturating_sub(asked.elapsed())) {
                    Ok(Ok(line)) if !line.starts_with(END_OF_DUMP) => {}
                    Ok(Err(Silence::TimedOut)) => break,
                    _ => break 'asking,
                }
            }
        }
        self.output[before..].to_owned()
    }

    /// Asks the guest to flush its files and exit, as Ctrl-C does.
    pub fn request_stop(&self) {
        self.qemu.request_stop();
    }

    /// Kills QEMU at once, like a power cut, and waits until it is gone.
    pub fn kill(&mut self) {
        self.qemu.kill();
    }

    /// QEMU's process ID.
    pub fn id(&self) -> u32 {
        self.qemu.id()
    }

    pub(crate) fn next_line(&mut self, timeout: Duration) -> Result<Result<String, Silence>> {
        match self.lines.recv_timeout(timeout) {
            // A guest that prints without end must time out too.
            Ok(line) => {
                self.output.extend([&line, "\n"]);
                Ok(if timeout.is_zero() { Err(Silence::TimedOut) } else { Ok(line) })
            }
            Err(RecvTimeoutError::Timeout) => Ok(Err(Silence::TimedOut)),
            Err(RecvTimeoutError::Disconnected) => Ok(Err(Silence::Ended(self.wait()?))),
        }
    }

    fn forwarded(&self, protocol: Protocol, port: u16) -> Result<SocketAddr> {
        let forward = self.qemu.forwards.iter().find(|forward| forward.guest == port && forward.protocol == protocol);
        let forward = forward.with_context(|| format!("the guest's {protocol} port {port} is not forwarded"))?;
        Ok((Ipv4Addr::LOCALHOST, forward.host).into())
    }

    fn timed_out(&mut self, what: String) -> Error {
        self.dump();
        self.failure(what)
    }

    fn failure(&mut self, what: String) -> Error {
        anyhow!("{what}\n---- guest output ----\n{}", self.output())
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("---- guest output ----\n{}", self.output());
        }
    }
}

/// Cuts console output into lines, without their ends.
struct LineSender {
    sender: Sender<String>,
    line: Vec<u8>,
}

impl LineSender {
    fn end_line(&mut self) {
        let _ = self.sender.send(String::from_utf8_lossy(&mem::take(&mut self.line)).into_owned());
    }
}

impl Write for LineSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            if byte == b'\n' { self.end_line() } else { self.line.push(byte) }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LineSender {
    fn drop(&mut self) {
        if !self.line.is_empty() {
            self.end_line();
        }
    }
}
