//! The `cargo hata` command.

mod debug;
mod demo;
mod flags;
mod run;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs, io};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use self::flags::MachineFlags;
use crate::harness::{Arguments, Plan, Suite};
use crate::util::status;
use crate::{Boot, Build, Project, image, project, recording, scaffold};

/// Cargo's status when tests fail.
const TESTS_FAILED: u8 = 101;
const BAD_USAGE: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  cargo hata new shop && cd shop
  cargo hata run --release --smp 4 --mem 2G --forward 8080:80
  cargo hata run --disk data.img -- an-argument hata.time_slice=5ms
  cargo hata run --std --env RUST_LOG=info
  cargo hata test checkout -- --nocapture
  cargo hata image --release --out dist -- an-argument
  cargo hata clippy --all-targets -- -D warnings

[package.metadata.hata] in Cargo.toml holds defaults for the machine options.";

/// Build, boot and test programs for the Hata kernel
#[derive(Parser)]
#[command(name = "cargo-hata", bin_name = "cargo hata", version, after_help = EXAMPLES)]
enum Action {
    /// Create a crate with a task and a test
    New {
        /// The new folder, whose last part names the package
        path: PathBuf,
        /// The kernel's folder or git URL [default: where this command was installed from]
        #[arg(long, value_name = "PATH|URL")]
        kernel: Option<String>,
    },
    /// Build a program and boot it in QEMU
    #[command(after_help = EXAMPLES)]
    Run(Run),
    /// Boot a program under gdb, stopped at the start of `main`
    Debug(Debug),
    /// Run the #[hata::test] functions, or with --std the #[test] functions, in QEMU
    #[command(after_help = EXAMPLES)]
    Test(Test),
    /// Build a program, and print the path of its ELF file
    Build(Build),
    /// Write a program's direct-boot ELF and its BIOS and UEFI disk images
    Image(Image),
    /// Run `cargo check` for the guest
    Check(CargoArgs),
    /// Run `cargo clippy` for the guest
    Clippy(CargoArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Parser)]
struct Run {
    /// The program's arguments, and hata.KEY=VALUE settings for the kernel
    #[arg(last = true)]
    args: Vec<String>,
    #[command(flatten)]
    build: Build,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    recording: recording::Wishes,
}

#[derive(clap::Args)]
struct Debug {
    /// One more argument for gdb, such as --batch; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    gdb_arg: Vec<OsString>,
    /// The program's arguments, and hata.KEY=VALUE settings for the kernel
    #[arg(last = true)]
    args: Vec<String>,
    #[command(flatten)]
    build: Build,
    #[command(flatten)]
    machine: MachineFlags,
}

#[derive(clap::Args)]
struct Test {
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

#[derive(clap::Args)]
struct Image {
    /// The program's arguments, and hata.KEY=VALUE settings for the kernel
    #[arg(last = true)]
    args: Vec<String>,
    /// The folder to write to [default: target/hata/images]
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Write only this kind of image; may be repeated
    #[arg(long, ignore_case = true, default_values = ["direct", "bios", "uefi"])]
    boot: Vec<Boot>,
    #[command(flatten)]
    build: Build,
}

#[derive(clap::Args)]
struct CargoArgs {
    /// Arguments for Cargo
    #[arg(allow_hyphen_values = true)]
    args: Vec<OsString>,
}

/// Runs the command on this process's arguments.
pub fn main() -> ExitCode {
    let mut args: Vec<_> = env::args_os().collect();
    // Cargo passes a subcommand its own name.
    let result = if args.get(1).is_some_and(|first| first == "hata") {
        args.remove(1);
        perform(&args)
    } else if demo::is_wanted(&args) {
        demo::boot(&args)
    } else {
        perform(&args)
    };
    result.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) if usage.kind().as_str().is_none() => usage.exit(),
        Ok(usage) => {
            eprintln!("error: {}", flags::one_line(&usage));
            BAD_USAGE.into()
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    })
}

fn perform(args: &[OsString]) -> Result<ExitCode> {
    match Action::try_parse_from(args)? {
        Action::Run(command) => return command.perform(&Project::open(".")?),
        Action::Debug(Debug { gdb_arg, args, build, machine }) => {
            let project = Project::open(".")?;
            let machine = machine.for_program(&project, &build)?.args(args);
            return debug::attached(&machine, &project.program(&build)?, &gdb_arg);
        }
        Action::Test(command) => return command.perform(&Project::open(".")?),
        // Taken as typed, since clap would drop a leading `--`.
        Action::Check(_) => return lint("check", &args[2..]),
        Action::Clippy(_) => return lint("clippy", &args[2..]),
        Action::Build(build) => println!("{}", Project::open(".")?.program(&build)?.elf.display()),
        Action::Image(command) => command.perform(&Project::open(".")?)?,
        Action::New { path, kernel } => {
            scaffold::create(&path, kernel.as_deref())?;
            status("Created", format_args!("{}; in it, try `cargo hata run` and `cargo hata test`", path.display()));
        }
        Action::Completions { shell } => {
            clap_complete::generate(shell, &mut Action::command(), "cargo-hata", &mut io::stdout());
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl MachineFlags {
    /// The machine for the program that `build` selects.
    fn for_program(&self, project: &Project, build: &Build) -> Result<crate::Machine> {
        let (package, target) = project.select(build)?;
        self.resolve(package, &[if target.is_example() { "example" } else { "bin" }, &target.name])
    }
}

impl Run {
    fn perform(self, project: &Project) -> Result<ExitCode> {
        let mut machine = self.machine.for_program(project, &self.build)?.args(self.args);
        // A mistake should not have to wait for the build.
        machine.checked()?;
        let recorder = self.recording.prepare(&mut machine)?;
        let program = project.program(&self.build)?;
        let status = run::attached(&machine, &program)?;
        recorder.map_or(Ok(()), |recorder| recorder.finish(&program)).map(|()| status)
    }
}

impl Test {
    fn perform(mut self, project: &Project) -> Result<ExitCode> {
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

impl Image {
    fn perform(self, project: &Project) -> Result<()> {
        let program = project.program(&self.build)?;
        let dir = self.out.unwrap_or_else(|| project.target_dir().join("images"));
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        for boot in self.boot {
            let ending = match boot {
                Boot::Direct => ".elf",
                Boot::Bios => "-bios.img",
                Boot::Uefi => "-uefi.img",
            };
            let path = dir.join(format!("{}{ending}", program.name));
            image::write(&program, &self.args, boot, &path)?;
            println!("{}", path.display());
        }
        Ok(())
    }
}

fn lint(subcommand: &str, args: &[OsString]) -> Result<ExitCode> {
    let project = Project::open(".")?;
    let (std, args): (Vec<_>, Vec<_>) = args.iter().partition(|&arg| arg == "--std");
    let named = args.windows(2).filter(|pair| pair[0] == "-p" || pair[0] == "--package").map(|pair| pair[1].to_str());
    let packages = project.packages(named.flatten().next().filter(|_| !std.is_empty()), !std.is_empty())?;
    let std = !std.is_empty() || packages.iter().all(|package| project::says_std(package));
    let mut cargo = project.cargo(subcommand, &packages, std)?;
    let selects = |arg: &str| ["-p", "--package", "--workspace"].iter().any(|flag| arg.starts_with(flag));
    if !args.iter().any(|arg| selects(&arg.to_string_lossy())) {
        cargo.args(packages.iter().flat_map(|package| ["--package", &package.name]));
    }
    let status = cargo.args(args).status().context("cannot run cargo")?;
    Ok(exit_code(status))
}

fn exit_code(status: std::process::ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
