//! The machine options, from the command line and from `[package.metadata.hata]`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use cargo_metadata::Package;
use clap::Parser;
use serde_json::Value;

use crate::{Accel, Boot, Build, Forward, Machine, Memory, Network, Nic, Project};

pub const TEST_SECTION: &str = "test";
/// The tables inside `[package.metadata.hata]`, which hold options for some targets only.
const SECTIONS: [&str; 3] = [TEST_SECTION, "bin", "example"];

#[derive(Parser)]
#[command(next_help_heading = "Machine options", args_override_self = true)]
pub struct MachineFlags {
    /// Cores [default: the host's, at most 8]
    #[arg(long, value_name = "N")]
    smp: Option<usize>,
    /// RAM, such as 512M or 2G [default: 1G]
    #[arg(long, value_name = "SIZE")]
    mem: Option<Memory>,
    /// How the kernel is loaded [default: direct]
    #[arg(long, ignore_case = true)]
    boot: Option<Boot>,
    /// The accelerator [default: auto]
    #[arg(long, ignore_case = true)]
    accel: Option<Accel>,
    /// The network card [default: virtio]
    #[arg(long, ignore_case = true)]
    nic: Option<Nic>,
    /// What the guest can reach [default: open to run, isolated to test]
    #[arg(long, ignore_case = true)]
    network: Option<Network>,
    /// Forward a port of 127.0.0.1 to the guest; host port 0 is any free one; may be repeated
    #[arg(long, value_name = "HOST:GUEST[/udp]")]
    forward: Vec<Forward>,
    /// Attach the card to this tap device instead of user networking
    #[arg(long, value_name = "NAME")]
    tap: Option<String>,
    /// Attach a raw image, or a temporary FAT copy of a folder, as a virtio disk; may be repeated
    #[arg(long, value_name = "IMAGE|FOLDER")]
    pub disk: Vec<PathBuf>,
    /// Stop a run, or fail a test, that takes longer [default: none to run, 60 to test]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// An environment variable for a `std` program; without a value, the one that it has here; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// One more argument for QEMU; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    qemu_arg: Vec<OsString>,
    /// Print the QEMU command
    #[arg(short, long)]
    verbose: bool,
}

impl MachineFlags {
    /// The machine for the program that `build` selects.
    pub fn for_program(&self, project: &Project, build: &Build) -> Result<Machine> {
        let (package, target) = project.select(build)?;
        self.resolve(package, &[if target.is_example() { "example" } else { "bin" }, &target.name])
    }

    /// The machine that the package's metadata, its table `section`, and these flags describe; the later wins.
    pub fn resolve(&self, package: &Package, section: &[&str]) -> Result<Machine> {
        let dir = package.manifest_path.as_std_path().parent().expect("a manifest is in a folder");
        let general = &package.metadata["hata"];
        let specific = section.iter().fold(general, |table, key| &table[key]);
        let read = |table| {
            Self::from_table(table, dir)
                .with_context(|| format!("[package.metadata.hata] in {}", package.manifest_path))
        };

        let mut machine = Machine::default().network(Network::Open);
        read(general)?.apply(&mut machine);
        if section == [TEST_SECTION] {
            // Tests keep off the service's ports, network and data, unless their own table or flags say otherwise.
            machine = Machine { network: Network::Isolated, tap: None, forwards: vec![], disks: vec![], ..machine };
        }
        read(specific)?.apply(&mut machine);
        self.apply(&mut machine);
        Ok(machine)
    }

    /// Reads each `key = value` as the flag `--key=value`. Disks are relative to `dir`.
    fn from_table(table: &Value, dir: &Path) -> Result<Self> {
        let mut words = vec![String::new()];
        let entries = table.as_object().into_iter().flatten();
        for (key, value) in entries.filter(|(key, _)| *key != "std" && !SECTIONS.contains(&key.as_str())) {
            let flag = key.replace('_', "-");
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match value {
                    Value::String(text) => words.push(format!("--{flag}={text}")),
                    Value::Number(number) => words.push(format!("--{flag}={number}")),
                    Value::Bool(on) => words.extend(on.then(|| format!("--{flag}"))),
                    _ => bail!("`{key}` must be a string, a number or a list of them"),
                }
            }
        }
        let mut flags = Self::try_parse_from(words).map_err(|error| anyhow!(one_line(&error)))?;
        flags.disk.iter_mut().for_each(|disk| *disk = dir.join(&disk));
        Ok(flags)
    }

    fn apply(&self, machine: &mut Machine) {
        machine.smp = self.smp.unwrap_or(machine.smp);
        machine.memory = self.mem.unwrap_or(machine.memory);
        machine.boot = self.boot.unwrap_or(machine.boot);
        machine.accel = self.accel.unwrap_or(machine.accel);
        machine.nic = self.nic.unwrap_or(machine.nic);
        machine.network = self.network.unwrap_or(machine.network);
        machine.timeout = self.timeout.or(machine.timeout);
        machine.verbose |= self.verbose;
        machine.qemu_args.extend_from_slice(&self.qemu_arg);
        for variable in &self.env {
            let inherited = || Some(format!("{variable}={}", std::env::var(variable).ok()?));
            let pair = if variable.contains('=') { Some(variable.clone()) } else { inherited() };
            machine.args.extend(pair.map(|pair| format!("hata.env={pair}")));
        }
        if !self.disk.is_empty() {
            machine.disks.clone_from(&self.disk);
        }
        // These three exclude each other, so any of them displaces the defaults for all.
        if !self.forward.is_empty() || self.tap.is_some() || self.nic == Some(Nic::None) {
            machine.forwards.clone_from(&self.forward);
            machine.tap.clone_from(&self.tap);
        }
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.trim().trim_end_matches('s').parse().ok().filter(|&seconds| seconds > 0.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).context("expected a positive number")
}

/// A usage error and its hint, without the usage text.
pub fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim).filter(|line| !line.is_empty());
    let lines = lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"));
    // clap takes any unknown flag for a value that lacks its `--`, which is seldom so.
    let lines = lines.filter(|line| !line.starts_with("tip: to pass"));
    lines.collect::<Vec<_>>().join(" ").replace(" tip: ", "; ")
}
