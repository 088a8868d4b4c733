//! Replaces the addresses in a guest's backtraces by function names and source lines.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::PathBuf;

use addr2line::Loader;

/// A backtrace line is this, 16 hexadecimal digits and a newline.
const FRAME_PREFIX: &[u8] = b"    at 0x";
const FRAME_BYTES: usize = FRAME_PREFIX.len() + 16;

/// Passes console output on as it comes, holding back only a line that may yet turn out to be a frame.
pub struct Symbolizer<W> {
    output: W,
    elf: PathBuf,
    /// Loaded at the first frame; most runs have none.
    symbols: OnceCell<Option<Loader>>,
    /// The start of the current line, or `None` once that is known not to be a frame.
    held: Option<Vec<u8>>,
}

impl<W: Write> Symbolizer<W> {
    pub fn new(elf: PathBuf, output: W) -> Self {
        Self { output, elf, symbols: OnceCell::new(), held: Some(Vec::new()) }
    }

    /// Passes on a last line that had no end.
    pub fn finish(mut self) -> io::Result<()> {
        self.output.write_all(&self.held.unwrap_or_default())?;
        self.output.flush()
    }

    fn describe(&self, line: &[u8]) -> Option<String> {
        let digits = line.strip_prefix(FRAME_PREFIX)?.strip_suffix(b"\n").filter(|_| line.len() > FRAME_BYTES)?;
        let address = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        let symbols = self.symbols.get_or_init(|| Loader::new(&self.elf).ok()).as_ref()?;

        // One address stands for several frames where calls were inlined, the innermost first.
        let mut frames = Vec::new();
        let mut found = symbols.find_frames(address).ok()?;
        while let Ok(Some(frame)) = found.next() {
            let name = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
            let place = frame.location.and_then(|at| Some(format!(" ({}:{})", shorten(at.file?), at.line?)));
            frames.push((without_type_arguments(name.unwrap_or_default()), place.unwrap_or_default()));
        }
        // Line tables name a function without its module, but the symbol table has the outermost one in full.
        if let Some(symbol) = symbols.find_symbol(address) {
            let place = frames.pop().unwrap_or_default().1;
            frames.push((addr2line::demangle_auto(symbol.into(), None).into_owned(), place));
        }
        (!frames.is_empty()).then(|| frames.iter().map(|(name, place)| format!("    at {name}{place}\n")).collect())
    }
}

/// Line tables spell out every type argument, closures included, which can fill a screen.
fn without_type_arguments(name: String) -> String {
    match name.split_once('<') {
        Some((bare, _)) if !bare.is_empty() && !bare.contains("::") => bare.to_owned(),
        _ => name,
    }
}

/// Drops the part of a source path that is the current folder or the toolchain's.
fn shorten(file: &str) -> &str {
    let in_current = || std::path::Path::new(file).strip_prefix(std::env::current_dir().ok()?).ok()?.to_str();
    file.split_once("/rustlib/src/rust/").map(|(_, rest)| rest).or_else(in_current).unwrap_or(file)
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
    start.len() <= FRAME_BYTES && start.iter().zip(FRAME_PREFIX).all(|(a, b)| a == b)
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
