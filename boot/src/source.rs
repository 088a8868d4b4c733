//! From an address in a program to its functions and its places in the source.

use std::path::Path;

use addr2line::Loader;

use crate::symbols::short_name;

/// A call in a backtrace.
pub struct Frame {
    pub function: String,
    /// ` (FILE:LINE)`, or nothing.
    pub place: String,
}

impl Frame {
    /// Whether its place has one of these parts.
    pub fn is_in(&self, files: &[&str]) -> bool {
        files.iter().any(|file| self.place.contains(file))
    }

    /// Whether it only calls a closure or catches a panic, as some at the bottom of every thread do.
    pub fn is_plumbing(&self) -> bool {
        let catches = self.function == "__rust_try" || self.function.ends_with("catch_unwind");
        catches || self.is_in(&["core/src/ops/function.rs:", "(unwinding-"])
    }
}

/// The frames at an address, which are several where calls were inlined, the innermost first.
pub fn frames_at(symbols: &Loader, address: u64) -> Vec<Frame> {
    let (mut frames, mut found) = (Vec::new(), symbols.find_frames(address).ok());
    while let Some(frame) = found.as_mut().and_then(|found| found.next().ok()?) {
        let name = frame.function.and_then(|name| Some(short_name(&name.raw_name().ok()?)));
        let place = frame.location.and_then(|at| Some(format!(" ({}:{})", shorten(at.file?), at.line?)));
        frames.push(Frame { function: name.unwrap_or_default(), place: place.unwrap_or_default() });
    }
    // Line tables name a function without its module, but the symbol table has the outermost one in full.
    if let Some(symbol) = symbols.find_symbol(address) {
        let place = frames.pop().map(|outermost| outermost.place).unwrap_or_default();
        frames.push(Frame { function: short_name(symbol), place });
    }
    frames
}

/// Drops the part of a source path that is the toolchain's, the registry's or the current folder.
pub fn shorten(file: &str) -> &str {
    let in_toolchain = file.split_once("/rustlib/src/rust/").map(|(_, rest)| rest);
    let in_registry = || Some(file.split_once("/registry/src/")?.1.split_once('/')?.1);
    let in_current = || Path::new(file).strip_prefix(std::env::current_dir().ok()?).ok()?.to_str();
    in_toolchain.or_else(in_registry).or_else(in_current).unwrap_or(file)
}
