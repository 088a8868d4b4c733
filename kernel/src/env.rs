//! The program's arguments.
//!
//! They are what follows `--` in `cargo hata run`, and then the words of QEMU's `-append`. Those that begin with `hata.`
//! are [`settings`](crate::settings), and the program does not see them.
//!
//! ```
//! let name = hata::env::args().nth(1).unwrap_or_else(|| "world".into());
//! hata::println!("hello, {name}");
//! ```

use alloc::string::String;
use alloc::vec::Vec;

use spin::Once;

static ARGUMENTS: Once<Vec<String>> = Once::new();

/// The iterator that [`args`] returns.
pub type Args = core::iter::Cloned<core::slice::Iter<'static, String>>;

/// The program's name, then its arguments.
pub fn args() -> Args {
    ARGUMENTS.wait().iter().cloned()
}

/// Stores the arguments, and returns the settings among them, less their prefix.
pub(crate) fn init(embedded: &[u8], command_line: &[u8]) -> Vec<String> {
    let mut arguments: Vec<String> = String::from_utf8_lossy(embedded).split_terminator('\0').map(Into::into).collect();
    if arguments.is_empty() {
        arguments.push("hata".into());
    }
    arguments.extend(words(&String::from_utf8_lossy(command_line)));
    let is_setting =
        |argument: &mut String| argument.get(..PREFIX.len()).is_some_and(|s| s.eq_ignore_ascii_case(PREFIX));
    let settings = arguments.extract_if(1.., is_setting).map(|setting| setting[PREFIX.len()..].into()).collect();
    ARGUMENTS.call_once(|| arguments);
    settings
}

const PREFIX: &str = "hata.";

/// Splits at white space outside double quotes, as Linux does its command line.
fn words(line: &str) -> impl Iterator<Item = String> {
    let mut quoted = false;
    let ends_word = move |letter: char| {
        quoted ^= letter == '"';
        letter.is_whitespace() && !quoted
    };
    line.split(ends_word).filter(|word| !word.is_empty()).map(|word| word.replace('"', ""))
}
