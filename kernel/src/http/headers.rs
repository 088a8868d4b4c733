//! Header fields.

use alloc::string::String;

/// The header fields of a message, in order. Names compare without regard to case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headers {
    /// `name: value\r\n` for each, as sent.
    lines: String,
}

/// Whether `text` may be a method or a field's name (RFC 9110, 5.6.2).
pub(super) fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

impl Headers {
    /// The value of the first field with this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|field| field.0.eq_ignore_ascii_case(name)).map(|field| field.1)
    }

    /// Each field's name and value. Bytes that were not UTF-8 are replaced.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name, &value[1..]))
    }

    pub(super) fn parsed(fields: &[httparse::Header<'_>]) -> Self {
        let len = fields.iter().map(|field| field.name.len() + field.value.len() + ": \r\n".len()).sum();
        let mut lines = String::with_capacity(len);
        for field in fields {
            lines.extend([field.name, ": ", &String::from_utf8_lossy(field.value), "\r\n"]);
        }
        Self { lines }
    }

    /// Adds a field of the program's. A control character becomes a space, so that a value cannot start a new line.
    #[track_caller]
    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        assert!(is_token(name), "{name:?} is not the name of a header");
        let frames = ["content-length", "transfer-encoding"].iter().any(|ours| ours.eq_ignore_ascii_case(name));
        if !frames {
            self.lines.extend([name, ": "]);
            self.lines.extend(value.chars().map(|c| if c.is_ascii_control() { ' ' } else { c }));
            self.lines.push_str("\r\n");
        }
        self
    }

    /// The fields to send. Those that framed a message as it came do not describe it as it leaves.
    pub(super) fn to_send(&self) -> impl Iterator<Item = &str> {
        let is = |line: &str, name: &str| line.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        self.lines
            .split_inclusive('\n')
            .filter(move |line| !is(line, "content-length:") && !is(line, "transfer-encoding:"))
    }
}
