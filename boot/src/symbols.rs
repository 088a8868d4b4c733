//! The table of names that a guest's dumps and backtraces use. The kernel's `arch/symbols.rs` gives its form.

use std::fmt::{self, Write};

use anyhow::Result;
use object::build::elf::Builder;
use object::elf::{STT_FUNC, STT_OBJECT};

/// A thread's closure is often inlined into this function, whose type arguments are then all that names it.
const THREAD_BODY: &str = "hata::sched::task::body::";
const MOST_NAME_BYTES: usize = 240;
const HEADER_WORDS: usize = 2;
const ENTRY_WORDS: usize = 4;

pub fn table(elf: &Builder) -> Result<Vec<u8>> {
    let is_named = |symbol: &&object::build::elf::Symbol| {
        [STT_FUNC, STT_OBJECT].contains(&symbol.st_type()) && symbol.st_size > 0 && !symbol.name.starts_with(b"anon.")
    };
    let mut symbols: Vec<_> = elf.symbols.iter().filter(is_named).collect();
    symbols.sort_by_key(|symbol| symbol.st_value);
    symbols.dedup_by_key(|symbol| symbol.st_value);

    let names_start = (HEADER_WORDS + ENTRY_WORDS * symbols.len()) * size_of::<u32>();
    let (mut words, mut names) = (vec![0, symbols.len()], String::new());
    for symbol in symbols {
        let name = short_name(&String::from_utf8_lossy(&symbol.name));
        words.extend([symbol.st_value as u32 as usize, symbol.st_size as usize, names_start + names.len(), name.len()]);
        names += &name;
    }
    words[0] = names_start + names.len();
    let mut bytes = Vec::with_capacity(words[0]);
    for word in words {
        bytes.extend_from_slice(&u32::try_from(word)?.to_le_bytes());
    }
    bytes.extend_from_slice(names.as_bytes());
    Ok(bytes)
}

/// Demangles a symbol, and drops a function's own type arguments, which with closures among them can fill a screen.
pub fn short_name(symbol: &str) -> String {
    let Ok(demangled) = rustc_demangle::try_demangle(symbol) else {
        // Line tables name an inlined function plainly, as in `read<40>`.
        return symbol.split('<').next().unwrap_or(symbol).into();
    };
    // The older scheme has no type arguments, and its `a::<impl B>::c` would look like some.
    let mut name = Shortener { depth: symbol.starts_with("_ZN").into(), text: String::new() };
    // An error is the shortener's way to say that it has had enough.
    let _ = write!(name, "{demangled:#}");
    name.text
}

struct Shortener {
    text: String,
    /// The angle brackets that are open.
    depth: usize,
}

impl Write for Shortener {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.text.len() + piece.len() > MOST_NAME_BYTES {
            self.text += "...";
            return Err(fmt::Error);
        }
        // In this mangling scheme's output each bracket is a piece of its own.
        match piece {
            "<" if self.depth == 0 && self.text.ends_with("::") && self.text != THREAD_BODY => {
                self.text.truncate(self.text.len() - "::".len());
                return Err(fmt::Error);
            }
            "<" => self.depth += 1,
            ">" => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.text += piece;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_lose_their_hashes_and_their_own_type_arguments() {
        let cases = [
            ("_RNvNtNtCs2sv0iDCCF48_4hata3net3arp5input", "hata::net::arp::input"),
            ("_RINvNtCs3iM7Vy4MDuy_4core3ptr13drop_in_placehEB4_", "core::ptr::drop_in_place"),
            ("_RINvNtNtCs2sv0iDCCF48_4hata5sched4task4bodyhuEB4_", "hata::sched::task::body::<u8, ()>"),
            ("_ZN4demo4main17h0123456789abcdefE", "demo::main"),
            ("_ZN1a13_$LT$impl$GT$3run17h0123456789abcdefE", "a::<impl>::run"),
            ("read<40>", "read"),
            ("memcpy", "memcpy"),
        ];
        for (symbol, short) in cases {
            assert_eq!(short_name(symbol), short);
        }
    }
}
