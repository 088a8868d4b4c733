//! Replaces the addresses in a guest's backtraces by function names and source lines.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use addr2line::Loader;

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
    let is_in = |frame: &Frame, files: &[&str]| files.iter().any(|file| frame.place.contains(file));
    if is_in(frames.first()?, &["src/arch/context.rs:"]) {
        let plumbing = frames.iter().take_while(|frame| is_in(frame, &["src/arch/", "src/sched/"])).count();
        frames.drain(..plumbing - 1);
    }
    frames.retain(|frame| {
        let catches = frame.function == "__rust_try" || frame.function.ends_with("catch_unwind");
        !catches && !is_in(frame, &["core/src/ops/function.rs:", "(unwinding-"])
    });
    Some(frames.iter().map(|Frame { function, place }| format!("    at {function}{place}\n")).collect())
}

/// A call in a backtrace.
pub struct Frame {
    pub function: String,
    /// ` (FILE:LINE)`, or nothing.
    place: String,
}

/// The frames at an address, which are several where calls were inlined, the innermost first.
pub fn frames_at(symbols: &Loader, address: u64) -> Vec<Frame> {
    let (mut frames, mut found) = (Vec::new(), symbols.find_frames(address).ok());
    while let Some(frame) = found.as_mut().and_then(|found| found.next().ok()?) {
        let name = frame.function.and_then(|name| Some(without_type_arguments(&name.demangle().ok()?)));
        let place = frame.location.and_then(|at| Some(format!(" ({}:{})", shorten(at.file?), at.line?)));
        frames.push(Frame { function: name.unwrap_or_default(), place: place.unwrap_or_default() });
    }
    // Line tables name a function without its module, but the symbol table has the outermost one in full.
    if let Some(symbol) = symbols.find_symbol(address) {
        let place = frames.pop().map(|outermost| outermost.place).unwrap_or_default();
        frames.push(Frame { function: without_type_arguments(&addr2line::demangle_auto(symbol.into(), None)), place });
    }
    frames
}

/// Drops a function's own type arguments, which with closures among them can fill a screen.
fn without_type_arguments(name: &str) -> String {
    let mut depth = 0;
    for (index, character) in name.char_indices() {
        match character {
            '<' if depth == 0 && index > 0 && !name[index..].starts_with("<impl ") => {
                return name[..index].trim_end_matches(':').to_owned();
            }
            '<' => depth += 1,
            '>' if !name[..index].ends_with('-') => depth -= 1,
            _ => {}
        }
    }
    name.to_owned()
}

/// Drops the part of a source path that is the toolchain's, the registry's or the current folder.
pub fn shorten(file: &str) -> &str {
    let in_toolchain = file.split_once("/rustlib/src/rust/").map(|(_, rest)| rest);
    let in_registry = || Some(file.split_once("/registry/src/")?.1.split_once('/')?.1);
    let in_current = || Path::new(file).strip_prefix(std::env::current_dir().ok()?).ok()?.to_str();
    in_toolchain.or_else(in_registry).or_else(in_current).unwrap_or(file)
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
    fn names_lose_only_their_own_type_arguments() {
        let cases = [
            ("read<40>", "read"),
            ("a::body::<fn() -> b::C, {closure#0}>", "a::body"),
            ("<a::B<fn() -> u8> as c::D>::run::<u8>", "<a::B<fn() -> u8> as c::D>::run"),
            ("a::<impl b::C for u8>::run", "a::<impl b::C for u8>::run"),
        ];
        for (name, short) in cases {
            assert_eq!(without_type_arguments(name), short);
        }
    }

    #[test]
    fn a_prompt_shows_before_its_line_ends() {
        let mut symbolizer = Symbolizer::new("missing".into(), Vec::new());
        symbolizer.write_all(b"> ").unwrap();
        assert_eq!(symbolizer.output, b"> ");
    }
}
