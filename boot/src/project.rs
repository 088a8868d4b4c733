//! Builds the programs and tests of a Cargo workspace for the guest.

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Artifact, Message, Metadata, MetadataCommand, Package, PackageId, Target};

use crate::profile::UserProfiles;
use crate::{setup, util};

const TARGET_FILE: &str = "x86_64-hata.json";
const TARGET_SPEC: &[u8] = include_bytes!("x86_64-hata.json");
const KERNEL: &str = "hata";
/// The kernel's packages count as dependencies even in their own workspace.
const KERNEL_PACKAGES: [&str; 3] = [KERNEL, "hata-drivers", "hata-macros"];
/// Frees `rustc --test` from libtest, which needs `std`, so that a test target needs no `harness = false`.
const TEST_FLAGS: &str =
    "['-Zcrate-attr=feature(custom_test_frameworks)','-Zcrate-attr=test_runner(::hata::test::in_place_of_libtest)']";

/// What to build, and how.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Build options")]
pub struct Build {
    /// The package, in a workspace with several
    #[arg(short, long, value_name = "NAME")]
    pub package: Option<String>,
    /// The binary, in a package with several
    #[arg(long, value_name = "NAME", conflicts_with = "example")]
    pub bin: Option<String>,
    /// An example
    #[arg(long, value_name = "NAME")]
    pub example: Option<String>,
    /// Optimise the program and the kernel together
    #[arg(short, long)]
    pub release: bool,
    /// Features to turn on, separated by commas
    #[arg(short = 'F', long, value_name = "FEATURES")]
    pub features: Vec<String>,
    /// One more argument for Cargo, such as --locked; may be repeated
    #[arg(long = "cargo-arg", value_name = "ARG", allow_hyphen_values = true)]
    pub cargo_args: Vec<String>,
}

/// The kind of Cargo target that a program was built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A binary.
    Bin,
    /// An example.
    Example,
    /// The tests of any target.
    Test,
}

/// A program linked with the kernel.
#[derive(Clone, Debug)]
pub struct Program {
    /// The target's name, which is the program's first argument.
    pub name: String,
    /// The ELF file, with its debugging information.
    pub elf: PathBuf,
    /// What it was built from.
    pub kind: Kind,
    pub(crate) package: PackageId,
}

/// A Cargo workspace, seen from one of its folders.
pub struct Project {
    dir: PathBuf,
    metadata: Metadata,
}

impl Project {
    /// Opens the workspace around `dir`.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
        match MetadataCommand::new().current_dir(&dir).no_deps().exec() {
            Ok(metadata) => Ok(Self { dir, metadata }),
            Err(cargo_metadata::Error::CargoMetadata { stderr }) => {
                bail!("{}", stderr.trim().trim_start_matches("error: "))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Builds the one binary or example that `build` selects.
    pub fn program(&self, build: &Build) -> Result<Program> {
        let (package, target) = self.select(build)?;
        let kind = if target.is_example() { "--example" } else { "--bin" };
        let mut cargo = self.cargo("build")?;
        cargo.args(["--package", &package.name, kind, &target.name]);
        compile(cargo, build)?.pop().context("Cargo built no program")
    }

    /// Builds the tests of the selected packages: all of them, unless `build` names a target.
    pub fn tests(&self, build: &Build) -> Result<Vec<Program>> {
        let mut cargo = self.cargo("test")?;
        cargo.arg("--no-run");
        let mut packages = self.packages(build.package.as_deref())?;
        if packages.len() > 1 && build.example.is_none() {
            packages.retain(|package| package.name != KERNEL);
        }
        for package in packages {
            cargo.args(["--package", &package.name]);
        }
        let named = build.cargo_args.iter().any(|arg| arg == "--lib" || arg.starts_with("--test"));
        match (&build.bin, &build.example) {
            (Some(name), _) => cargo.args(["--bin", name]),
            (_, Some(name)) => cargo.args(["--example", name]),
            _ => cargo.args((!named).then_some("--tests")),
        };
        let mut tests = compile(cargo, build)?;
        tests.retain(|program| program.kind == Kind::Test);
        tests.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tests)
    }

    /// The folder for everything that is built for the guest.
    ///
    /// It is apart from the host's, which would otherwise rebuild its macros at every change of side.
    pub fn target_dir(&self) -> PathBuf {
        self.metadata.target_directory.join("hata").into()
    }

    /// `cargo SUBCOMMAND`, set up for the guest.
    pub(crate) fn cargo(&self, subcommand: &str) -> Result<Command> {
        setup::rust_sources(&self.dir)?;
        let target = self.target_dir().join(TARGET_FILE);
        util::write_if_changed(&target, TARGET_SPEC)?;

        let mut cargo = util::cargo();
        cargo.arg(subcommand).current_dir(&self.dir).env("RUSTC_BOOTSTRAP", "1");
        cargo.args(["-Zbuild-std=core,alloc,compiler_builtins", "-Zbuild-std-features=compiler-builtins-mem"]);
        cargo.args(["-Zjson-target-spec", "-Zprofile-rustflags", "--target"]).arg(target);
        cargo.arg("--target-dir").arg(self.target_dir());

        let names = self.metadata.packages.iter().map(|package| package.name.as_str());
        let own: Vec<_> = names.filter(|name| !KERNEL_PACKAGES.contains(name)).collect();
        let mut settings = UserProfiles::read(self.metadata.workspace_root.as_ref(), &self.dir).defaults(&own);
        for Package { name, .. } in self.metadata.packages.iter().filter(|package| is_guest(package)) {
            let flags = |profile| format!("profile.{profile}.package.{name}.rustflags={TEST_FLAGS}");
            settings.extend(["dev", "release"].map(flags));
        }
        cargo.args(settings.iter().flat_map(|setting| ["--config", setting]));
        Ok(cargo)
    }

    pub(crate) fn package_of(&self, program: &Program) -> &Package {
        &self.metadata[&program.package]
    }

    /// The guest package called `name`; else the one that the folder is in; else all of them.
    pub(crate) fn packages(&self, name: Option<&str>) -> Result<Vec<&Package>> {
        let mut guests: Vec<_> = self.metadata.packages.iter().filter(|package| is_guest(package)).collect();
        if let Some(name) = name {
            guests.retain(|package| package.name == name);
            ensure!(!guests.is_empty(), "no package named `{name}` here depends on hata");
        }
        ensure!(!guests.is_empty(), "no package here depends on hata; `cargo hata new NAME` makes one");
        let in_dir = |dir| guests.iter().find(|package| package.manifest_path.as_std_path().parent() == Some(dir));
        Ok(self.dir.ancestors().find_map(in_dir).map_or_else(|| guests.clone(), |&package| vec![package]))
    }

    pub(crate) fn select(&self, build: &Build) -> Result<(&Package, &Target)> {
        let packages = self.packages(build.package.as_deref())?;
        let all = packages.iter().flat_map(|&package| package.targets.iter().map(move |target| (package, target)));
        let all: Vec<_> = all.filter(|(_, target)| target.is_bin() || target.is_example()).collect();
        let wanted = |&&(package, target): &&(&Package, &Target)| match (&build.example, &build.bin) {
            (Some(name), _) => target.is_example() && target.name == *name,
            (_, Some(name)) => target.is_bin() && target.name == *name,
            _ => target.is_bin() && package.default_run.as_ref().is_none_or(|name| target.name == *name),
        };
        let flag = |(_, target): &(_, &Target)| {
            format!("--{} {}", if target.is_bin() { "bin" } else { "example" }, target.name)
        };
        let choices = all.iter().map(flag).collect::<Vec<_>>().join(", ");
        match (&all.iter().filter(wanted).collect::<Vec<_>>()[..], build.example.as_ref().or(build.bin.as_ref())) {
            ([one], _) => Ok(**one),
            _ if all.is_empty() => bail!("there is no binary or example to run"),
            ([], Some(name)) => bail!("there is no program `{name}`; choose from {choices}"),
            (_, Some(name)) => bail!("several packages have a program `{name}`; choose one with --package"),
            (_, None) => bail!("which program? Choose from {choices}"),
        }
    }
}

fn is_guest(package: &Package) -> bool {
    package.name == KERNEL || package.dependencies.iter().any(|dependency| dependency.name == KERNEL)
}

fn compile(mut cargo: Command, build: &Build) -> Result<Vec<Program>> {
    cargo.args(build.release.then_some("--release"));
    cargo.args(build.features.iter().flat_map(|features| ["--features", features])).args(&build.cargo_args);
    cargo.arg("--message-format=json-render-diagnostics").stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = cargo.spawn().context("cannot run cargo")?;
    let messages = Message::parse_stream(BufReader::new(child.stdout.take().expect("it is piped")));
    let programs = messages.map_while(Result::ok).filter_map(|message| match message {
        Message::CompilerArtifact(Artifact { executable: Some(elf), target, profile, package_id, .. }) => {
            let kind = if target.is_example() { Kind::Example } else { Kind::Bin };
            let kind = if profile.test { Kind::Test } else { kind };
            Some(Program { name: target.name, elf: elf.into(), kind, package: package_id })
        }
        _ => None,
    });
    let programs = programs.collect();
    ensure!(child.wait()?.success(), "the build failed");
    Ok(programs)
}
