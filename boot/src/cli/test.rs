//! `cargo hata test`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use super::flags::{self, MachineFlags};
use super::run;
use crate::harness::{Arguments, Plan, Suite};
use crate::{Build, Project};

/// Cargo's status when tests fail.
const TESTS_FAILED: u8 = 101;

#[derive(clap::Args)]
pub struct Test {
    /// Run only the tests whose names contain this
    filter: Option<String>,
    /// libtest's options, such as --exact, --skip and --ignored, and hata.KEY=VALUE settings for the kernel
    #[arg(last = true)]
    args: Vec<String>,
    /// List the tests instead of running them
    #[arg(long)]
    list: bool,
    /// Show the tests' output as it comes
    #[arg(long, alias = "no-capture")]
    nocapture: bool,
    /// Only the library's tests
    #[arg(long)]
    lib: bool,
    /// Only this integration test; may be repeated
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// An argument for `env::args` in the guest; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    guest_arg: Vec<String>,
    #[command(flatten)]
    build: Build,
    #[command(flatten)]
    machine: MachineFlags,
}

impl Test {
    pub fn perform(mut self, project: &Project) -> Result<ExitCode> {
        let (settings, options): (Vec<_>, Vec<_>) = self.args.into_iter().partition(|arg| arg.starts_with("hata."));
        let words = ["cargo hata test --".to_owned()].into_iter().chain(self.filter).chain(options);
        let mut words: Vec<_> = words.collect();
        words.extend(self.list.then(|| "--list".to_owned()));
        words.extend(self.nocapture.then(|| "--nocapture".to_owned()));
        self.build.cargo_args.extend(self.lib.then(|| "--lib".to_owned()));
        self.build.cargo_args.extend(self.test.iter().map(|name| format!("--test={name}")));

        let mut failed = false;
        for program in project.tests(&self.build)? {
            let machine = self.machine.resolve(project.package_of(&program), &[flags::TEST_SECTION])?;
            let machine = machine.args(&self.guest_arg).args(&settings);
            if program.std {
                // It has libtest inside.
                failed |= run::attached(&machine.args(&words[1..]), &program)? != ExitCode::SUCCESS;
                continue;
            }
            run::announce(&machine.checked()?, &format!("the tests of {}", program.name))?;
            let mut plan = Plan::new(Arguments::try_parse_from(&words)?);
            plan.add(&Suite::load(program)?, &machine, "", |_| true);
            failed |= plan.run().has_failed();
        }
        Ok(if failed { TESTS_FAILED.into() } else { ExitCode::SUCCESS })
    }
}
