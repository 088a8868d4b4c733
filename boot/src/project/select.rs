//! Which packages of a workspace are for the guest, and which program is meant.

use anyhow::{Result, bail, ensure};
use cargo_metadata::{Package, Target};

use super::{Build, KERNEL, Program, Project};

impl Project {
    pub(crate) fn package_of(&self, program: &Program) -> &Package {
        &self.metadata[&program.package]
    }

    /// The guest package called `name`; else the one that the folder is in; else all of them.
    ///
    /// With `std` any package can be a guest. Without it, those that say `std = true` count only where no other does.
    pub(crate) fn packages(&self, name: Option<&str>, std: bool) -> Result<Vec<&Package>> {
        const HINT: &str = "`--std` runs an ordinary program";
        let is_guest = |package: &&Package| std || says_std(package) || is_native(package);
        let mut guests: Vec<_> = self.metadata.packages.iter().filter(is_guest).collect();
        if let Some(name) = name {
            guests.retain(|package| package.name == name);
            ensure!(!guests.is_empty() || !std, "there is no package named `{name}` here");
            ensure!(!guests.is_empty(), "no package named `{name}` here depends on hata; {HINT}");
        }
        ensure!(!guests.is_empty(), "no package here depends on hata; `cargo hata new NAME` makes one, and {HINT}");
        let in_dir = |dir| guests.iter().find(|package| package.manifest_path.as_std_path().parent() == Some(dir));
        if let Some(&package) = self.dir.ancestors().find_map(in_dir) {
            return Ok(vec![package]);
        }
        let preferred = |package: &&Package| says_std(package) == std;
        Ok(if guests.iter().any(preferred) { guests.into_iter().filter(preferred).collect() } else { guests })
    }

    pub(crate) fn select(&self, build: &Build) -> Result<(&Package, &Target)> {
        let packages = self.packages(build.package.as_deref(), build.std)?;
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

/// Whether its `[package.metadata.hata]` has `std = true`.
pub(crate) fn says_std(package: &Package) -> bool {
    package.metadata["hata"]["std"] == true
}

/// Whether it is written for the kernel, without `std`. A package that depends on it only under `cfg(unix)` is not.
pub(super) fn is_native(package: &Package) -> bool {
    let is_for_the_host =
        |on: &cargo_metadata::Dependency| on.target.as_ref().is_some_and(|cfg| cfg.to_string() == "cfg(unix)");
    let needs_kernel = package.dependencies.iter().any(|on| on.name == KERNEL && !is_for_the_host(on));
    !says_std(package) && (package.name == KERNEL || needs_kernel)
}
