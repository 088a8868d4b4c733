//! Replaces the addresses in a guest's backtraces by function names and source lines.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use addr2line::Loader;

use crate::source::{Frame, frames_at};

/// A backtrace line is this, 16 hexadecimal digits, and perhaps the name that the guest has for the function.
const FRAME_PREFIX: &[u8] = b"    at 0x";
const MOST_FRAME_BYTES: usize = 512;

/// Passes console output on as it comes, holding back only a line that may yet turn out to be a frame.
pub struct Symbolizer<W> {
    output: W,
    elf: PathBuf,
    /// Loaded at the first frame; most runs have none.
    symbols: OnceCell<Option<Loader>>,
    /// A dump has the same few addresses over and over.
    described: HashMap<u64, Option<String>>,
    /// The start of the current line, or `None` once that is known not to be a frame.
    held: Option<Vec<u8>>,
}

impl<W: Write> Symbolizer<W> {
    pub fn new(elf: PathBuf, output: W) -> Self {
        Self { output, elf, symbols: OnceCell::new(), described: HashMap::new(), held: Some(Vec::new()) }
    }

    /// Passes on a last line that had no end.
    pub fn finish(mut self) -> io::Result<()> {
        self.output.write_all(&self.held.unwrap_or_default())?;
        self.output.flush()
    }

    fn describe(&mut self, line: &[u8]) -> Option<String> {
        let digits = line.strip_prefix(FRAME_PREFIX)?.get(..16).filter(|_| line.ends_with(b"\n"))?;
        let address = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        let symbols = self.symbols.get_or_init(|| Loader::new(&self.elf).ok()).as_ref()?;

        self.described.entry(address).or_insert_with(|| lines_for(frames_at(symbols, address))).clone()
    }
}

/// Leaves out the frames that are in every stack, or in every parked one, and say nothing.
fn lines_for(mut frames: Vec<Frame>) -> Option<String> {
    if frames.first()?.is_in(&["src/arch/context.rs:"]) {
        let plumbing = frames.iter().take_while(|frame| frame.is_in(&["src/arch/", "src/sched/"])).count();
        frames.drain(..plumbing - 1);
    }
    frames.retain(|frame| !frame.is_plumbing());
    Some(frames.iter().map(|Frame { function, place }| format!("    at {function}{place}\n")).collect())
}

impl<W: Write> Write for Symbolizer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            match self.held.take().map(|held| [&held, piece].concat()) {
                None => self.output.write_all(piece)?,
                Some(line) if !ends_line && may_become_frame(&line) => self.held = Some(line),
                Some(line) => match self.describe(&line) {
                    Some(frames) => self.output.write_all(frames.as_bytes())?,
                    None => self.output.write_all(&line)?,
                },
            }
            if ends_line {
                self.held = Some(Vec::new());
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

fn may_become_frame(start: &[u8]) -> bool {
    start.len() <= MOST_FRAME_BYTES && start.iter().zip(FRAME_PREFIX).all(|(a, b)| a == b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_output_passes_unchanged_however_it_is_cut() {
        let text = b"plain\n    at home\n    at 0x12\n    at 0x0000000000001234\n\xff\xfe\n\n    at 0x00";
        for size in 1..text.len() {
            let mut output = Vec::new();
            let mut symbolizer = Symbolizer::new("missing".into(), &mut output);
            text.chunks(size).for_each(|chunk| symbolizer.write_all(chunk).unwrap());
            symbolizer.finish().unwrap();
            assert_eq!(output, text);
        }
    }

    #[test]
    fn a_prompt_shows_before_its_line_ends() {
        let mut symbolizer = Symbolizer::new("missing".into(), Vec::new());
        symbolizer.write_all(b"> ").unwrap();
        assert_eq!(symbolizer.output, b"> ");
    }
}
