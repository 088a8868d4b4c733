//! The Redis protocol, version 2.

use alloc::vec::Vec;
use core::fmt;

use hata::io::{self, BufRead, ErrorKind, Read, Write};

const MAX_LINE: u64 = 64 << 10;
const MAX_WORDS: usize = 1 << 16;
/// The limit for all the words of a command together.
const MAX_COMMAND_BYTES: usize = 16 << 20;

pub fn integer(digits: &[u8]) -> Option<i64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn malformed(how: &'static str) -> io::Error {
    io::Error::message(ErrorKind::InvalidData, how)
}

/// Reads a line into `line`, and returns it without its end.
fn read_line<'a>(input: &mut impl BufRead, line: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    line.clear();
    input.take(MAX_LINE).read_until(b'\n', line)?;
    line.ends_with(b"\n").then(|| line.trim_ascii_end()).ok_or(malformed("a line is too long, or cut off"))
}

fn length(digits: Option<&[u8]>, limit: usize) -> io::Result<usize> {
    let length = digits.and_then(integer).and_then(|length| usize::try_from(length).ok());
    length.filter(|&length| length <= limit).ok_or(malformed("a length is invalid or too large"))
}

/// Reads an array of strings, or a line of words as typed into `nc`. Returns `None` when the client has left.
pub fn read_command(input: &mut impl BufRead) -> io::Result<Option<Vec<Vec<u8>>>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut line = Vec::new();
    let first = read_line(input, &mut line)?;
    if !first.starts_with(b"*") {
        return Ok(Some(first.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(Vec::from).collect()));
    }
    let (mut words, mut room) = (Vec::new(), MAX_COMMAND_BYTES);
    for _ in 0..length(first.get(1..), MAX_WORDS)? {
        let len = length(read_line(input, &mut line)?.strip_prefix(b"$"), room)?;
        room -= len;
        let mut word = Vec::new();
        word.try_reserve_exact(len)?;
        word.resize(len, 0);
        input.read_exact(&mut word)?;
        if !read_line(input, &mut line)?.is_empty() {
            return Err(malformed("a string is longer than its length"));
        }
        words.push(word);
    }
    Ok(Some(words))
}

/// Replies that are yet to be sent.
#[derive(Default)]
pub struct Replies(pub Vec<u8>);

impl Replies {
    fn line(&mut self, text: fmt::Arguments<'_>) {
        write!(self.0, "{text}\r\n").expect("a vector takes every write");
    }

    pub fn status(&mut self, text: &str) {
        self.line(format_args!("+{text}"));
    }

    pub fn error(&mut self, text: fmt::Arguments<'_>) {
        self.line(format_args!("-ERR {text}"));
    }

    pub fn integer(&mut self, value: i64) {
        self.line(format_args!(":{value}"));
    }

    /// Announces that the next `len` replies are one.
    pub fn array(&mut self, len: usize) {
        self.line(format_args!("*{len}"));
    }

    pub fn bulk(&mut self, value: Option<&[u8]>) {
        let Some(value) = value else { return self.line(format_args!("$-1")) };
        self.line(format_args!("${}", value.len()));
        self.0.extend_from_slice(value);
        self.0.extend_from_slice(b"\r\n");
    }
}
