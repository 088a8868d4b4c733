//! Builds the programs and tests of a Cargo workspace for the guest.

mod profiles;
mod select;

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Artifact, Dependency, DependencyKind, Message, Metadata, MetadataCommand, Package, PackageId};

use self::profiles::UserProfiles;
use self::select::is_native;
pub(crate) use self::select::says_std;
use crate::hosted::Sysroot;
use crate::{setup, util};

const TARGET_FILE: &str = "x86_64-hata.json";
const TARGET_SPEC: &[u8] = include_bytes!("../x86_64-hata.json");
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
    /// Build an ordinary `std` program, and link the kernel in
    #[arg(long)]
    pub std: bool,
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
    /// Whether it is an ordinary `std` program.
    pub std: bool,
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
        let std = build.std || says_std(package);
        let mut cargo = self.cargo("build", &[package], std)?;
        cargo.args(["--package", &package.name, kind, &target.name]);
        compile(cargo, build, std)?.pop().context("Cargo built no program")
    }

    /// Builds the tests of the selected packages: all of them, unless `build` names a target.
    pub fn tests(&self, build: &Build) -> Result<Vec<Program>> {
        let mut packages = self.packages(build.package.as_deref(), build.std)?;
        if packages.len() > 1 && build.example.is_none() {
            packages.retain(|package| package.name != KERNEL);
        }
        let std = build.std || packages.iter().all(|package| says_std(package));
        let mut cargo = self.cargo("test", &packages, std)?;
        cargo.arg("--no-run");
        for package in packages {
            cargo.args(["--package", &package.name]);
        }
        let named = build.cargo_args.iter().any(|arg| arg == "--lib" || arg.starts_with("--test"));
        match (&build.bin, &build.example) {
            (Some(name), _) => cargo.args(["--bin", name]),
            (_, Some(name)) => cargo.args(["--example", name]),
            _ => cargo.args((!named).then_some("--tests")),
        };
        let mut tests = compile(cargo, build, std)?;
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

    /// `cargo SUBCOMMAND`, set up to build `packages` for the guest.
    pub(crate) fn cargo(&self, subcommand: &str, packages: &[&Package], std: bool) -> Result<Command> {
        let mut cargo = util::cargo();
        cargo.arg(subcommand).current_dir(&self.dir);
        let names = self.metadata.packages.iter().map(|package| package.name.as_str());
        let own: Vec<_> = names.filter(|name| !KERNEL_PACKAGES.contains(name)).collect();
        let settings = UserProfiles::read(self.metadata.workspace_root.as_ref(), &self.dir).defaults(&own);
        cargo.args(settings.iter().flat_map(|setting| ["--config", setting]));
        if std {
            self.with_std(&mut cargo, packages, !matches!(subcommand, "check" | "clippy"))?;
        } else {
            self.without_std(&mut cargo)?;
        }
        Ok(cargo)
    }

    fn without_std(&self, cargo: &mut Command) -> Result<()> {
        setup::rust_sources(&self.dir)?;
        let target = self.target_dir().join(TARGET_FILE);
        util::write_if_changed(&target, TARGET_SPEC)?;
        cargo.env("RUSTC_BOOTSTRAP", "1");
        cargo.args(["-Zbuild-std=core,alloc,compiler_builtins", "-Zbuild-std-features=compiler-builtins-mem"]);
        cargo.args(["-Zjson-target-spec", "-Zprofile-rustflags", "--target"]).arg(target);
        cargo.arg("--target-dir").arg(self.target_dir());
        for Package { name, .. } in self.metadata.packages.iter().filter(|package| is_native(package)) {
            for profile in ["dev", "release"] {
                cargo.arg("--config").arg(format!("profile.{profile}.package.{name}.rustflags={TEST_FLAGS}"));
            }
        }
        Ok(())
    }

    fn with_std(&self, cargo: &mut Command, packages: &[&Package], links: bool) -> Result<()> {
        let sysroot = Sysroot::get(&self.dir)?;
        sysroot.configure(cargo);
        cargo.arg("--target-dir").arg(self.target_dir().join(sysroot.name()));
        let kernels = |package: &Package| package.dependencies.iter().filter(|on| on.name == KERNEL).cloned().collect();
        let kernels: Vec<Vec<_>> = packages.iter().map(|package| kernels(package)).collect();
        let names = kernels.iter().flatten().map(|kernel| kernel.rename.as_deref().unwrap_or(KERNEL));
        let own = packages.iter().any(|package| package.name == KERNEL).then_some(KERNEL);
        cargo.args(names.chain(own).map(|name| format!("--features={name}/std")));
        let brings_one = |kernels: &Vec<Dependency>| kernels.iter().any(|on| on.kind == DependencyKind::Normal);
        if links && !kernels.iter().all(brings_one) {
            sysroot.supply_kernel(cargo)?;
        }
        Ok(())
    }
}

fn compile(mut cargo: Command, build: &Build, std: bool) -> Result<Vec<Program>> {
    cargo.args(build.release.then_some("--release"));
    cargo.args(build.features.iter().flat_map(|features| ["--features", features])).args(&build.cargo_args);
    cargo.arg("--message-format=json-render-diagnostics").stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = cargo.spawn().context("cannot run cargo")?;
    let messages = Message::parse_stream(BufReader::new(child.stdout.take().expect("it is piped")));
    let programs = messages.map_while(Result::ok).filter_map(|message| match message {
        Message::CompilerArtifact(Artifact { executable: Some(elf), target, profile, package_id, .. }) => {
            let kind = if target.is_example() { Kind::Example } else { Kind::Bin };
            let kind = if profile.test { Kind::Test } else { kind };
            Some(Program { name: target.name, elf: elf.into(), kind, std, package: package_id })
        }
        _ => None,
    });
    let programs = programs.collect();
    ensure!(child.wait()?.success(), "the build failed");
    Ok(programs)
}
