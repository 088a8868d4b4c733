//! A `std` program's standard streams, which share the guest's console. `kernel/src/posix/stdio.rs` is the other end.

use std::io::{self, Read, Write};
use std::sync::mpsc::Sender;

/// Asks the kernel to frame the program's output.
pub const SETTING: &str = "hata.frames=on";

const ESCAPE: u8 = 0x10;
const END_OF_INPUT: u8 = 0x04;
/// Comes before a control byte that is data, which is sent with `CONTROL_BIT` flipped.
const QUOTE: u8 = 0x16;
const CONTROL_BIT: u8 = 0x40;

/// Takes the program's standard output out of the console's.
pub struct Splitter {
    output: Box<dyn Write + Send>,
    /// Told when the program first reads its input.
    wants_input: Sender<()>,
    is_escaped: bool,
    is_output: bool,
}

impl Splitter {
    pub fn new(output: impl Write + Send + 'static, wants_input: Sender<()>) -> Self {
        Self { output: Box::new(output), wants_input, is_escaped: false, is_output: false }
    }

    /// Passes on the program's output among `bytes`, and writes the rest to `log`.
    pub fn split(&mut self, bytes: &[u8], log: &mut impl Write) -> io::Result<()> {
        let mut run = Vec::new();
        for &byte in bytes {
            match (std::mem::take(&mut self.is_escaped), byte) {
                (false, ESCAPE) => self.is_escaped = true,
                (true, b'<' | b'>') => {
                    self.pass_on(&std::mem::take(&mut run), log)?;
                    self.is_output = byte == b'<';
                }
                (true, b'?') => _ = self.wants_input.send(()),
                _ => run.push(byte),
            }
        }
        self.pass_on(&run, log)
    }

    /// At once, so that a terminal shows the two streams in the order in which they were written.
    fn pass_on(&mut self, bytes: &[u8], log: &mut impl Write) -> io::Result<()> {
        let to: &mut dyn Write = if self.is_output { &mut self.output } else { log };
        to.write_all(bytes).and_then(|()| to.flush())
    }
}

/// Copies the program's input to the console, and marks its end. Control keys on a terminal stay the kernel's.
pub fn send_input(mut from: impl Read, mut to: impl Write, is_terminal: bool) -> io::Result<()> {
    let mut buffer = [0; 4096];
    let needs_quote = |byte: u8| !is_terminal && byte.is_ascii_control();
    loop {
        let bytes = match from.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return to.write_all(&[END_OF_INPUT]),
            Ok(len) => buffer[..len].iter(),
        };
        let mut quoted = Vec::new();
        for &byte in bytes {
            if needs_quote(byte) { quoted.extend([QUOTE, byte ^ CONTROL_BIT]) } else { quoted.push(byte) }
        }
        to.write_all(&quoted)?;
    }
}
