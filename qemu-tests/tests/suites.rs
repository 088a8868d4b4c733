//! Runs each guest suite of `guest/tests` on each of its machines. A test is named `SUITE/MACHINE/module::test`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use qemu_tests::harness::{Arguments, Plan, Suite};
use qemu_tests::*;

const ROWS: &[Row] = &[
    Row::new("threads", "smp1", |_| Ok(machine().smp(1))),
    Row::new("threads", "smp2", |_| Ok(machine())),
    Row::new("threads", "smp4", |_| Ok(machine().smp(4))),
    Row::new("threads", "freeze", |_| Ok(machine().args(["hata.freeze_delay=0"]))),
    Row::new("threads", "debug", |_| Ok(machine())).unoptimised().only(&["stack"]),
];

struct Row {
    suite: &'static str,
    label: &'static str,
    /// Gets an empty folder for disk images, which lasts until the run ends.
    machine: fn(&Path) -> Result<Machine>,
    optimised: bool,
    only: &'static [&'static str],
}

impl Row {
    const fn new(suite: &'static str, label: &'static str, machine: fn(&Path) -> Result<Machine>) -> Self {
        Self { suite, label, machine, optimised: true, only: &[""] }
    }

    /// Builds the suite as a user's debug build does: its own code unoptimised, on an optimised kernel.
    const fn unoptimised(self) -> Self {
        Self { optimised: false, ..self }
    }

    /// Keeps the tests whose path starts with one of `prefixes`.
    const fn only(self, prefixes: &'static [&'static str]) -> Self {
        Self { only: prefixes, ..self }
    }

    fn prefix(&self) -> String {
        format!("{}/{}/", self.suite, self.label)
    }

    /// A filter with a slash rules rows out before anything is built for them.
    fn may_match(&self, filter: Option<&str>) -> bool {
        let before_slash = filter.and_then(|filter| filter.rsplit_once('/')).map(|(before, _)| format!("{before}/"));
        before_slash.is_none_or(|before| self.prefix().contains(&before))
    }
}

/// Builds the suites of `rows` in one Cargo run, so that they compile side by side.
fn build(rows: &[&Row], optimised: bool) -> Result<BTreeMap<String, Suite>> {
    let rows = rows.iter().filter(|row| row.optimised == optimised);
    let mut cargo_args: Vec<_> = rows.map(|row| format!("--test={}", row.suite)).collect();
    if cargo_args.is_empty() {
        return Ok(BTreeMap::new());
    }
    cargo_args.extend((!optimised).then(|| format!("--config=profile.dev.package.{GUEST_PACKAGE}.opt-level=0")));
    let build = Build { package: Some(GUEST_PACKAGE.into()), cargo_args, ..Build::default() };
    let programs = Project::open(checkout())?.tests(&build)?;
    programs.into_iter().map(|program| Ok((program.name.clone(), Suite::load(program)?))).collect()
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::from_args();
    let rows: Vec<_> = ROWS.iter().filter(|row| row.may_match(arguments.filter.as_deref())).collect();
    let (optimised, unoptimised) = (build(&rows, true)?, build(&rows, false)?);

    let scratch = tempfile::tempdir()?;
    let mut plan = Plan::new(arguments);
    for row in rows {
        let suite = &(if row.optimised { &optimised } else { &unoptimised })[row.suite];
        let dir = scratch.path().join(row.prefix());
        std::fs::create_dir_all(&dir)?;
        let machine = (row.machine)(&dir).with_context(|| row.prefix())?.args(scale(None, Some("--full")));
        plan.add(suite, &machine, &row.prefix(), |name| row.only.iter().any(|prefix| name.starts_with(prefix)));
    }
    Ok(plan.run().exit_code())
}
