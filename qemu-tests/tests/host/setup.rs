//! What the command does on a machine without QEMU. A script stands in for the package manager.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{env, fs};

use qemu_tests::*;

/// Runs a program with only `bin` and the toolchain on `PATH`.
fn run_with(bin: &Path, install: &str) -> Result<(i32, String)> {
    let program = example("probe")?;
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    let mut command = cargo_hata()?;
    command.args(["run", "--example", &program.name, "--timeout", "60", "--", "exit", "7"]);
    command.env("PATH", env::join_paths([bin, toolchain])?).env("HATA_INSTALL", install).env_remove("HATA_QEMU");
    let (status, _, err) = outcome(&mut command)?;
    Ok((status, err))
}

fn script(path: &Path, text: &str) -> Result<()> {
    fs::write(path, format!("#!/bin/sh\n{text}\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

#[test]
fn a_missing_qemu_is_installed_or_its_command_is_printed() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let bin = dir.path();
    symlink("/bin/rm", bin.join("rm"))?;
    let (status, err) = run_with(bin, "")?;
    assert!(status == 1 && err.contains("qemu-system-x86 (apt), qemu-system-x86-core (dnf) or qemu (brew)"), "{err}");

    script(&bin.join("sudo"), r#"[ "$1" = -n ] || exec "$@""#)?;
    script(&bin.join("dnf"), &format!("/bin/ln -s {:?} {:?}", qemu_program()?, bin.join("qemu-system-x86_64")))?;
    let (status, err) = run_with(bin, "no")?;
    assert!(status == 1 && err.contains("dnf install -y qemu-system-x86-core"), "{err}");

    let (status, err) = run_with(bin, "")?;
    assert!(status == 7 && err.contains("Installing qemu-system-x86_64"), "{err}");
    Ok(())
}
