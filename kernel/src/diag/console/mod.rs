//! Commands that are typed on the console.
//!
//! A thread runs them. If it gets no carrier, a checkpoint does. If there are no checkpoints either, see [`cores`].

mod cores;
mod input;

use core::fmt::{self, Display, Write};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{Format, deadlocks, dump};
use crate::arch::{SpinLock, serial};
use crate::process;
use crate::sched::{ParkReason, Wait, watch};

const LINE_BYTES: usize = 64;
/// Output goes out in whole lines of up to so many bytes, which nobody else's text can split.
const PIECE_BYTES: usize = 2048;
/// Ctrl-C cuts output short only after so many, so that a script that ends with it gets its answers.
const SURE_PIECES: usize = 64;
const NUL: u8 = 0;
const BACKSPACE: u8 = 0x08;
const DELETE: u8 = 0x7f;

/// Each command's words, its line in `help`, and what it does.
const COMMANDS: &[(&str, &str, fn())] = &[
    ("help", "this list", help),
    ("threads", "one line for each group of threads that do the same", || print(dump(Format::Summary))),
    ("dump", "the same, with stacks (or Ctrl-\\)", || print(dump(Format::Grouped))),
    ("dump all", "every thread, under its scope", || print(dump(Format::Text))),
    ("dump json", "the same, in the JDK's JSON", || print(dump(Format::Json))),
    ("deadlocks", "cycles of waiting threads, and threads that nothing can wake", || print(deadlocks())),
    ("stats", "the metrics", || print(super::metrics())),
    ("exit", "flush files and stop the machine (or Ctrl-C)", process::request_stop),
];

type Line = heapless::Vec<u8, LINE_BYTES>;

/// What has been typed since the last line ended.
static TYPED: SpinLock<Line> = SpinLock::new(Line::new());
/// Somebody is running commands.
static IS_BUSY: AtomicBool = AtomicBool::new(false);

/// The console's thread.
pub(super) fn run() {
    let Some(line) = input::open() else { return };
    watch::RESCUER.call_once(|| || _ = serve());
    loop {
        // Input that comes as a checkpoint finishes is this thread's to see to.
        while !serve() {
            crate::thread::yield_now();
        }
        let _ = line.wait(Wait::new(ParkReason::Device).uninterruptible());
    }
}

/// Runs the commands that have come, unless somebody else is at it.
fn serve() -> bool {
    let is_mine = !IS_BUSY.swap(true, SeqCst);
    if is_mine {
        let read = input::read;
        #[cfg(hata)]
        let read = || crate::posix::next_control_key(read);
        core::iter::from_fn(read).filter_map(edit).for_each(|line| perform(&line));
        IS_BUSY.store(false, SeqCst);
    }
    is_mine
}

/// Takes a key, and returns the line that it completes.
fn edit(key: u8) -> Option<Line> {
    let mut typed = TYPED.lock();
    match key {
        input::CTRL_C => return Some(Line::from_array(*b"exit")),
        input::CTRL_BACKSLASH => return Some(Line::from_array(*b"dump")),
        b'\r' | b'\n' => return Some(core::mem::take(&mut typed)),
        NUL => {}
        BACKSPACE | DELETE => _ = typed.pop(),
        // No command is as long as a full line, so dropping the rest cannot make one.
        _ if key.is_ascii_whitespace() && typed.last().is_none_or(u8::is_ascii_whitespace) => {}
        _ => _ = typed.push(if key.is_ascii_whitespace() { b' ' } else { key }),
    }
    None
}

fn perform(line: &[u8]) {
    let line = line.trim_ascii();
    match COMMANDS.iter().find(|(words, ..)| words.as_bytes().eq_ignore_ascii_case(line)) {
        Some((.., action)) => action(),
        None if line.is_empty() => {}
        None => print(format_args!("hata: there is no command `{}`; try `help`", line.escape_ascii())),
    }
}

fn help() {
    print(fmt::from_fn(|f| {
        f.write_str("Commands:")?;
        COMMANDS.iter().try_for_each(|(words, text, _)| write!(f, "\n  {words:10} {text}"))
    }));
}

/// Prints text of any length, and a line end, with no heap. Ctrl-C cuts it short.
pub(super) fn print(text: impl Display) {
    let mut out = Pieces { pending: heapless::Vec::new(), written: 0, ctrl_cs: input::ctrl_cs() };
    let _ = write!(out, "{text}");
    out.pending.push(b'\n').unwrap_or_else(|_| unreachable!("a full piece is written at once"));
    serial::write(&out.pending);
}

struct Pieces {
    pending: heapless::Vec<u8, PIECE_BYTES>,
    written: usize,
    /// How many had come when the text began.
    ctrl_cs: usize,
}

impl Write for Pieces {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let taken = rest.split_off(..rest.len().min(PIECE_BYTES - self.pending.len())).unwrap_or_default();
            self.pending.extend_from_slice(taken).map_err(|_| fmt::Error)?;
            if self.pending.is_full() {
                let end = self.pending.iter().rposition(|&byte| byte == b'\n').map_or(PIECE_BYTES, |at| at + 1);
                serial::write(self.pending.drain(..end).as_slice());
                self.written += 1;
            }
        }
        if self.written < SURE_PIECES || input::ctrl_cs() == self.ctrl_cs { Ok(()) } else { Err(fmt::Error) }
    }
}
