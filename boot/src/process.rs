//! One running QEMU, which cannot outlive this process.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{fmt, fs, thread};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::backtrace::Symbolizer;
use crate::hosted::streams::Splitter;
use crate::util::{shell_line, status};
use crate::{Forward, Machine, Program, backlog, folder, image};

/// On the console this byte (Ctrl-C) asks the kernel to flush its files and exit.
const STOP_REQUEST: u8 = 0x03;
/// And this one (Ctrl-\) asks for a thread dump.
const DUMP_REQUEST: u8 = 0x1c;
const STATUS_FILE: &str = "status";

/// How a guest ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Status(u8),
    /// The machine reset or powered off without one, as a triple fault does.
    Reset,
    /// QEMU failed or was killed.
    Qemu(ExitStatus),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "the guest exited with status {status}"),
            Self::Reset => write!(f, "the guest crashed: the machine reset without an exit status (a triple fault?)"),
            Self::Qemu(status) => write!(f, "QEMU stopped ({status})"),
        }
    }
}

/// Leads QEMU's process group, and kills it when we close its input or die, even by SIGKILL.
///
/// The separate group also keeps the terminal's Ctrl-C from QEMU, so that the guest can stop in good order.
struct Watchdog(Child);

impl Watchdog {
    fn start(scratch: &Path) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r _; rm -rf "$0"; kill -s KILL 0"#]).arg(scratch).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot run /bin/sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the input first.
        let _ = self.0.wait();
    }
}

pub(crate) struct Qemu {
    child: Child,
    input: Arc<ChildStdin>,
    /// Gets one message, after the last of the console's output was passed on.
    console_ended: Receiver<io::Result<()>>,
    /// With the host ports that were chosen.
    pub forwards: Vec<Forward>,
    _watchdog: Watchdog,
    scratch: TempDir,
}

impl Qemu {
    /// Boots `program`, and copies its console to `console`, which is dropped at the end. A splitter takes its
    /// part first.
    pub fn start(
        machine: &Machine,
        program: &Program,
        console: impl Write + Send + 'static,
        splitter: Option<Splitter>,
    ) -> Result<Self> {
        let scratch = TempDir::with_prefix("hata-").context("cannot create a temporary folder")?;
        let watchdog = Watchdog::start(scratch.path())?;
        let image = scratch.path().join("image");
        image::write(program, &machine.args, machine.boot, &image)?;

        let mut machine = machine.clone();
        for (index, disk) in machine.disks.iter_mut().enumerate().filter(|(_, disk)| disk.is_dir()) {
            let copy = scratch.path().join(format!("disk{index}"));
            folder::write_image(disk, &copy)?;
            *disk = copy;
        }

        // After the slow steps, so that the ports are still free when QEMU binds them.
        let machine = machine.checked()?;
        let mut command = machine.command(&image, &scratch.path().join(STATUS_FILE))?;
        if machine.verbose {
            status("Running", shell_line(&command));
        }
        // With pipes on both sides, QEMU never changes the terminal's settings.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(watchdog.0.id().try_into()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;

        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (ended, console_ended) = mpsc::channel();
        let listener = (!machine.forwards.is_empty()).then(|| child.id());
        let elf = program.elf.clone();
        thread::spawn(move || ended.send(copy_console(output, listener, elf, console, splitter)));
        Ok(Self { child, input: input.into(), console_ended, forwards: machine.forwards, _watchdog: watchdog, scratch })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The guest's console input.
    pub fn input(&self) -> Arc<ChildStdin> {
        self.input.clone()
    }

    pub fn request_stop(&self) {
        self.press(STOP_REQUEST);
    }

    pub fn request_dump(&self) {
        self.press(DUMP_REQUEST);
    }

    fn press(&self, key: u8) {
        // The write blocks if the guest has left much input unread, and fails if the guest has ended.
        let input = self.input();
        thread::spawn(move || (&*input).write_all(&[key]));
    }

    /// Returns `None` if the guest still runs after `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Exit>> {
        match self.console_ended.recv_timeout(timeout) {
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => {}
            Ok(copied) => copied.context("cannot pass on the guest's output")?,
        }
        let qemu = self.child.wait()?;
        let written = fs::read(self.scratch.path().join(STATUS_FILE)).unwrap_or_default();
        Ok(Some(match written.last() {
            Some(&status) if qemu.code().is_some() => Exit::Status(status),
            _ if qemu.success() => Exit::Reset,
            _ => Exit::Qemu(qemu),
        }))
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        self.kill();
    }
}

fn copy_console(
    mut from: ChildStdout,
    mut listener: Option<u32>,
    elf: PathBuf,
    to: impl Write,
    mut splitter: Option<Splitter>,
) -> io::Result<()> {
    let mut to = Symbolizer::new(elf, to);
    let mut buffer = [0; 4096];
    loop {
        let length = match from.read(&mut buffer) {
            Ok(0) => return to.finish(),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        // The first output proves that QEMU has opened its ports.
        listener.take().and_then(backlog::widen);
        match &mut splitter {
            Some(splitter) => splitter.split(&buffer[..length], &mut to)?,
            None => to.write_all(&buffer[..length])?,
        }
        to.flush()?;
    }
}
