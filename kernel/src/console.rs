//! Printing. The text is formatted first and written in one piece, so lines from different threads never mix.

use alloc::string::String;
use core::fmt::{self, Write};

use crate::arch::serial;

/// Text up to this long needs no heap, so a program that has run out of memory can still say so.
const INLINE_BYTES: usize = 256;
/// Longer text lets the core go at the first line end after so many bytes.
const PIECE_BYTES: usize = 4096;

#[derive(Default)]
struct Text {
    short: heapless::String<INLINE_BYTES>,
    /// All of the text, once it has outgrown `short`.
    long: String,
}

impl Write for Text {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if !self.long.is_empty() || self.short.push_str(more).is_err() {
            self.long.extend([&core::mem::take(&mut self.short), more]);
        }
        Ok(())
    }
}

/// What the macros call.
pub fn print(arguments: fmt::Arguments) {
    let mut text = Text::default();
    text.write_fmt(arguments).expect("a formatting trait returned an error");
    let mut rest = if text.long.is_empty() { text.short.as_bytes() } else { text.long.as_bytes() };
    while !rest.is_empty() {
        let line_end = rest.iter().skip(PIECE_BYTES).position(|&byte| byte == b'\n');
        let piece;
        (piece, rest) = rest.split_at(line_end.map_or(rest.len(), |end| PIECE_BYTES + end + 1));
        serial::write(piece);
    }
}

/// Prints to the console.
#[macro_export]
macro_rules! print {
    ($($argument:tt)*) => { $crate::console::print(::core::format_args!($($argument)*)) };
}

/// Prints a line to the console. Lines from different threads never mix.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($argument:tt)*) => { $crate::print!("{}\n", ::core::format_args!($($argument)*)) };
}

/// The same as [`print!`]: there is one console.
#[macro_export]
macro_rules! eprint {
    ($($argument:tt)*) => { $crate::print!($($argument)*) };
}

/// The same as [`println!`]: there is one console.
#[macro_export]
macro_rules! eprintln {
    ($($argument:tt)*) => { $crate::println!($($argument)*) };
}
