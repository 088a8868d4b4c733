//! The host side of `#[hata::test]`: libtest's interface over tests that run in a guest.
//!
//! The guest lists its tests when it gets no selection, and otherwise runs the selected ones in order, ending each
//! with a report line. Tests share a boot until one fails, crashes or hangs; the rest then get a new machine, so one
//! failure hides no other. The host keeps the time, because a broken guest cannot.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
pub use libtest_mimic::{Arguments, Conclusion};
use libtest_mimic::{Failed, Trial};

use crate::guest::Silence;
use crate::{Guest, Machine, Program};

/// Starts a report from the guest. It may follow a test's unfinished line.
const REPORT: &str = "\u{1e}hata-test ";
/// Starts the guest's argument that holds the selected tests' numbers.
const SELECT: &str = "--hata-tests=";
/// Keeps the selection well within the room for arguments.
const MOST_TESTS_PER_BOOT: usize = 1000;

/// One test as the guest lists it.
#[derive(Clone)]
struct Case {
    number: usize,
    name: String,
    ignored: bool,
    alone: bool,
    timeout: Option<Duration>,
}

impl Case {
    fn parse(number: usize, report: &str) -> Option<Self> {
        let ["case", name, ignored, alone, seconds] = report.split(' ').collect::<Vec<_>>()[..] else { return None };
        let timeout = Some(Duration::from_secs(seconds.parse().ok()?)).filter(|timeout| !timeout.is_zero());
        Some(Self { number, name: name.into(), ignored: ignored.parse().ok()?, alone: alone.parse().ok()?, timeout })
    }
}

/// A program of `#[hata::test]` functions.
pub struct Suite {
    program: Program,
    cases: Vec<Case>,
}

impl Suite {
    /// Boots `program` once to learn its tests.
    pub fn load(program: Program) -> Result<Self> {
        let listing = Machine::default().smp(1).boot(&program)?.expect_exit(0);
        let listing = listing.with_context(|| format!("cannot list the tests of {}", program.name))?;
        let reports = listing.lines().filter_map(|line| Some(line.split_once(REPORT)?.1));
        let cases = reports.enumerate().map(|(number, report)| Case::parse(number, report));
        let mut cases: Vec<_> = cases.collect::<Option<_>>().context("the kernel and cargo-hata differ in version")?;
        cases.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { program, cases })
    }
}

/// The tests of one run, from any number of suites and machines.
pub struct Plan {
    arguments: Arguments,
    trials: Vec<Trial>,
}

impl Plan {
    /// An empty plan that obeys libtest's `arguments`.
    pub fn new(arguments: Arguments) -> Self {
        // Each guest runs its tests in order, and uses several cores itself.
        Self { arguments: Arguments { test_threads: Some(1), ..arguments }, trials: Vec::new() }
    }

    /// Adds those tests of `suite` whose names pass `keep`, to run on `machine`, and shows them after `prefix`.
    pub fn add(&mut self, suite: &Suite, machine: &Machine, prefix: &str, keep: impl Fn(&str) -> bool) {
        let runner = Arc::new(Mutex::new(Runner {
            program: suite.program.clone(),
            machine: machine.clone(),
            show_output: self.arguments.nocapture || self.arguments.show_output,
            pending: VecDeque::new(),
            booted: None,
        }));
        for case in suite.cases.iter().filter(|case| keep(&case.name)) {
            let shared = runner.clone();
            let run = move || shared.lock().unwrap_or_else(PoisonError::into_inner).run_next();
            let trial = Trial::test(format!("{prefix}{}", case.name), run).with_ignored_flag(case.ignored);
            if !self.arguments.is_filtered_out(&trial) && !self.arguments.is_ignored(&trial) {
                runner.lock().unwrap_or_else(PoisonError::into_inner).pending.push_back(case.clone());
            }
            self.trials.push(trial);
        }
    }

    /// Runs or lists the tests, printing as libtest does.
    pub fn run(self) -> Conclusion {
        libtest_mimic::run(&self.arguments, self.trials)
    }
}

/// Runs one suite on one machine.
struct Runner {
    program: Program,
    machine: Machine,
    show_output: bool,
    /// The tests still to run, in the order in which their trials come.
    pending: VecDeque<Case>,
    /// A guest, and how many of the pending tests it will run.
    booted: Option<(Guest, usize)>,
}

impl Runner {
    fn run_next(&mut self) -> Result<(), Failed> {
        let booted = self.booted.take().map_or_else(|| self.boot(), Ok);
        let case = self.pending.pop_front().expect("each trial that runs has a pending case");
        let mut output = String::new();
        let verdict = booted.and_then(|(mut guest, count)| {
            self.follow(&mut guest, &case, &mut output)?;
            if count > 1 {
                self.booted = Some((guest, count - 1));
            }
            Ok(())
        });
        verdict.map_err(|error| format!("{output}{error:#}").into())
    }

    fn boot(&self) -> Result<(Guest, usize)> {
        let count = self.pending.iter().take_while(|case| !case.alone).count().clamp(1, MOST_TESTS_PER_BOOT);
        let numbers: Vec<_> = self.pending.iter().take(count).map(|case| case.number.to_string()).collect();
        let machine = self.machine.clone().args([format!("{SELECT}{}", numbers.join(","))]);
        Ok((machine.boot(&self.program)?, count))
    }

    /// Reads the console up to the report on `case`.
    fn follow(&self, guest: &mut Guest, case: &Case, output: &mut String) -> Result<()> {
        let (start, timeout) = (Instant::now(), case.timeout.unwrap_or(guest.timeout));
        loop {
            let line = match guest.next_line(timeout.saturating_sub(start.elapsed()))? {
                Ok(line) => line,
                Err(Silence::TimedOut) => anyhow::bail!("{}the test timed out after {timeout:?}", guest.dump()),
                Err(Silence::Ended(exit)) => anyhow::bail!("{exit}"),
            };
            let (text, report) = line.split_once(REPORT).map_or((&*line, None), |(text, report)| (text, Some(report)));
            if report.is_none() || !text.is_empty() {
                if self.show_output { writeln!(io::stdout(), "{text}")? } else { output.extend([text, "\n"]) }
            }
            match report {
                None => {}
                Some("ok") => return Ok(()),
                Some(reason) => anyhow::bail!("{reason}"),
            }
        }
    }
}
