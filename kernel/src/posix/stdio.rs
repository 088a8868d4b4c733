//! Standard input, output and error, which share the console.
//!
//! Control keys are the console's, and the rest is the program's input. Ctrl-D ends that, and Ctrl-V and a letter stand
//! for that letter's control byte.
//!
//! `cargo hata run` asks for *frames*, so that it can tell the streams apart. `ESCAPE` then gives the next byte one of
//! the meanings below, and text outside a frame is standard error or the kernel's.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{EAGAIN, STDOUT_FILENO, c_int};

use super::errno::{Errno, Result};
use super::start::has_ended;
use crate::arch::{Section, apic, serial};
use crate::sched::{self, Monitor, ParkReason, Ready, Wait};

const CTRL_D: u8 = 0x04;
const CTRL_V: u8 = 0x16;
/// What tells a letter from its control byte.
const CONTROL_BIT: u8 = 0x40;

/// Twice over, it is itself.
const ESCAPE: u8 = 0x10;
const BEGIN_OUTPUT: [u8; 2] = [ESCAPE, b'<'];
const END_OUTPUT: [u8; 2] = [ESCAPE, b'>'];
/// The program reads its input. Had that been sent earlier, firmware could have taken it for keys.
const SEND_INPUT: [u8; 2] = [ESCAPE, b'?'];

/// A longer write lets the core go between pieces. It is `PIPE_BUF`, up to which Linux keeps a write whole.
const PIECE_BYTES: usize = 4096;
/// The unread input at which the console stops taking more.
const HELD_BYTES: usize = 64 << 10;

struct Input {
    bytes: VecDeque<u8>,
    is_quoted: bool,
    has_ended: bool,
}

static INPUT: Monitor<Input> = Monitor::new(Input { bytes: VecDeque::new(), is_quoted: false, has_ended: false });
static IS_FRAMED: AtomicBool = AtomicBool::new(false);

pub fn prepare() {
    IS_FRAMED.store(crate::settings::value("frames") == Some("on"), Relaxed);
    super::descriptor::open_standard_streams();
}

pub fn write(bytes: &[u8], stream: c_int) {
    for piece in bytes.chunks(PIECE_BYTES) {
        if has_ended() {
            sched::retire();
        }
        if !IS_FRAMED.load(Relaxed) {
            serial::write(piece);
            continue;
        }
        let is_output = stream == STDOUT_FILENO;
        let mut frame = Vec::with_capacity(BEGIN_OUTPUT.len() + piece.len() + END_OUTPUT.len());
        frame.extend(BEGIN_OUTPUT.iter().filter(|_| is_output));
        frame.extend(piece.iter().flat_map(|&byte| core::iter::repeat_n(byte, if byte == ESCAPE { 2 } else { 1 })));
        frame.extend(END_OUTPUT.iter().filter(|_| is_output));
        serial::write(&frame);
    }
}

/// Takes the program's input from `read`, up to a key that is the console's, or until there is no more or no room.
pub fn next_control_key(read: fn() -> Option<u8>) -> Option<u8> {
    let mut input = INPUT.lock();
    let key = loop {
        match (input.bytes.len() < HELD_BYTES).then(read).flatten() {
            Some(CTRL_V) => input.is_quoted = true,
            Some(CTRL_D) => input.has_ended = true,
            Some(byte) if !byte.is_ascii_control() || byte.is_ascii_whitespace() => {
                let control = if core::mem::take(&mut input.is_quoted) { CONTROL_BIT } else { 0 };
                input.bytes.push_back(byte ^ control);
            }
            key => break key,
        }
    };
    input.wake_all(0);
    key
}

fn ask_for_input() {
    static ASKED: AtomicBool = AtomicBool::new(false);
    if IS_FRAMED.load(Relaxed) && !ASKED.swap(true, Relaxed) {
        serial::write(&SEND_INPUT);
    }
}

pub fn read(buffer: &mut [u8], may_wait: bool) -> Result<usize> {
    ask_for_input();
    let mut input = INPUT.lock();
    while input.bytes.is_empty() && !input.has_ended && !buffer.is_empty() {
        if !may_wait {
            return Err(Errno(EAGAIN));
        }
        input.wait(0, Wait::new(ParkReason::Device)).map_err(crate::io::Error::from)?;
    }
    let (len, was_full) = (buffer.len().min(input.bytes.len()), input.bytes.len() == HELD_BYTES);
    buffer.iter_mut().zip(input.bytes.drain(..len)).for_each(|(to, byte)| *to = byte);
    if was_full {
        // As a key does, this has the console look at what it has left unread.
        apic::send_non_maskable(&Section::enter(), 0);
    }
    Ok(len)
}

/// Whether a read would return at once; if not, a watch for that.
pub fn poll() -> Ready<'static> {
    ask_for_input();
    INPUT.poll(0, |input| !input.bytes.is_empty() || input.has_ended)
}
