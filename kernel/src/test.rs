//! The guest side of [`#[hata::test]`](macro@crate::test). Nothing here is for direct use.
//!
//! `cargo hata test` first boots a test program with no selection, and it lists its tests. Later boots get
//! `--hata-tests=3,0,1`, run those tests of the list in order, and end each with a report line. The host keeps the
//! time and survives crashes.

use alloc::format;
use alloc::string::{String, ToString};

pub use linkme;

use crate::process::ExitCode;
use crate::{env, println, thread};

/// Starts a report. The control character keeps a test's own output from being taken for one.
const REPORT: &str = "\u{1e}hata-test";
const SELECT: &str = "--hata-tests=";

/// Every test of the program, gathered by the linker.
#[linkme::distributed_slice]
pub static TESTS: [Test];

/// What the attribute records about a function.
pub struct Test {
    /// The function's path, from the crate's name on.
    pub path: &'static str,
    /// Calls the function, and prints the error if it returns one.
    pub run: fn() -> ExitCode,
    /// Text that the message of the expected panic contains.
    pub should_panic: Option<&'static str>,
    /// Whether it runs only when asked for.
    pub ignored: bool,
    /// Whether it needs a boot of its own.
    pub alone: bool,
    /// Its own time-out, or 0.
    pub timeout_seconds: u32,
}

impl Test {
    fn name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(_crate, name)| name)
    }

    fn verdict(&self) -> Result<(), String> {
        let thread = thread::Builder::new().name(self.name().into()).spawn(self.run);
        match (thread.map_err(|error| error.to_string())?.join(), self.should_panic) {
            (Ok(code), None) if code == ExitCode::SUCCESS => Ok(()),
            (Ok(_), None) => Err("the test returned an error".into()),
            (Ok(_), Some(_)) => Err("the test did not panic as expected".into()),
            (Err(error), expected) => match (error.panic_message(), expected) {
                (Some(message), Some(text)) if message.contains(text) => Ok(()),
                (Some(_), Some(text)) => Err(format!("the panic's message does not contain {text:?}")),
                (Some(_), None) => Err("the test panicked".into()),
                (None, _) => Err(error.to_string()),
            },
        }
    }
}

/// The `main` of a program that has no other.
pub fn main() {
    let Some(selection) = env::args().find_map(|arg| arg.strip_prefix(SELECT).map(String::from)) else {
        for test in TESTS {
            println!("{REPORT} case {} {} {} {}", test.name(), test.ignored, test.alone, test.timeout_seconds);
        }
        return;
    };
    for number in selection.split(',') {
        let test = number.parse().ok().and_then(|number: usize| TESTS.get(number)).expect("no test has that number");
        match test.verdict() {
            Ok(()) => println!("{REPORT} ok"),
            // The host gives the remaining tests a machine that this one has not disturbed.
            Err(reason) => return println!("{REPORT} {reason}"),
        }
    }
}

/// What `rustc --test` is told to call instead of libtest. The call is compiled, and never runs.
pub fn in_place_of_libtest(_cases: &[()]) {}
