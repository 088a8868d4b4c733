//! `cargo hata check` and `cargo hata clippy`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::exit_code;
use crate::{Project, project};

pub fn perform(subcommand: &str, args: &[OsString]) -> Result<ExitCode> {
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
