//! Ordinary `std` programs, through the command as a user runs them.

use std::fs::{self, File};
use std::process::Command;

use qemu_tests::*;

use crate::storage::{fsck, mkfs, noise};

const MACHINE: [&str; 6] =
    ["--smp=2", "--network=isolated", "--forward=0:1", "--timeout=200", "--std", "--cargo-arg=-q"];
const ABORTED: i32 = 134;

fn run(example: &str, flags: &[&str]) -> Result<Command> {
    let mut command = cargo_hata()?;
    command.args(["run", "--example", example]).args(MACHINE).args(flags);
    Ok(command)
}

fn on_linux(args: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(args).arg("--quiet").current_dir(checkout());
    cargo
}

/// Runs a suite in a guest, and returns how many tests passed. None may fail or be filtered out.
fn passed(suite: &str) -> Result<usize> {
    let disk = tempfile::tempdir()?;
    let test = ["test", "--package=std-tests", "--test", suite, "--disk"];
    let out = output_of(cargo_hata()?.args(test).arg(disk.path()).args(MACHINE))?;
    let summary = out.split("test result: ok. ").nth(1).filter(|summary| summary.contains(" 0 filtered out"));
    Ok(summary.and_then(|summary| summary.split(' ').next()).unwrap_or_else(|| panic!("{out}")).parse()?)
}

#[test]
fn the_toolchains_own_tests_pass() -> Result<()> {
    assert!(passed("toolchain")? > 400);
    Ok(())
}

#[test]
fn files_sockets_and_threads_behave_as_on_linux() -> Result<()> {
    assert!(passed("posix")? > 20);
    if cfg!(target_os = "linux") {
        output_of(&mut on_linux(&["test", "--package=std-tests", "--test=posix"]))?;
    }
    Ok(())
}

#[test]
fn registry_crates_give_the_same_output_as_on_linux() -> Result<()> {
    let input = || File::open(checkout().join("README.md"));
    for (example, sign) in [("words", " bits each"), ("json_service", r#"200 OK: {"count":3,"largest":4.0,"sum":7.0}"#)]
    {
        let expected = output_of(on_linux(&["run", "--package=std-examples", "--example", example]).stdin(input()?))?;
        assert!(expected.contains(sign), "{expected}");
        assert_eq!(output_of(run(example, &[])?.stdin(input()?))?, expected);
    }
    Ok(())
}

#[test]
fn a_million_threads_are_parked_in_two_gigabytes() -> Result<()> {
    // A debug build's frames are larger, and a twentieth of the threads get an eighth of the memory.
    let (count, flags): (usize, &[_]) = scale((50_000, &["--mem=256M"]), (1_000_000, &["--mem=2G", "--release"]));
    let out = output_of(run("million", flags)?.args(["--", &count.to_string()]))?;
    assert_eq!(out, format!("{count} threads are parked\ntheir numbers add up to {}\n", count * (count - 1) / 2));
    Ok(())
}

#[test]
fn any_bytes_pass_from_input_to_output_apart_from_errors() -> Result<()> {
    // More than the kernel holds unread.
    let (input, bytes) = (tempfile::NamedTempFile::new()?, noise(&mut fastrand::Rng::with_seed(1), 80_000));
    fs::write(&input, &bytes)?;
    let mut echo = run("std_probe", &["--env", "A=b=c d", "--env", "PASSED", "--", "echo", "två ord", ""])?;
    let output = echo.env("PASSED", "on").stdin(File::open(&input)?).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains(r#"["två ord", ""] [("A", "b=c d"), ("PASSED", "on")]"#), "{errors}");
    assert!(output.status.success() && output.stdout == bytes, "{} bytes came back\n{errors}", output.stdout.len());
    Ok(())
}

#[test]
fn a_program_ends_with_the_status_that_it_would_on_linux() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let disk = mkfs(dir.path(), 4 << 10, "")?;
    for (mode, status, output, error) in [
        ("return", 7, "", ""),
        ("exit", 9, "unfinished", ""),
        ("unknown", 1, "", "no such mode"),
        ("panic", 101, "", "at std_probe::main (qemu-tests/std/examples/std_probe.rs:"),
        ("overflow", ABORTED, "", "thread 'digger'"),
        ("abort", ABORTED, "", ""),
    ] {
        let found = outcome(run("std_probe", &["--env=RUST_BACKTRACE=1", "--disk"])?.arg(&disk).args(["--", mode]))?;
        assert!((found.0, &*found.1) == (status, output) && found.2.contains(error), "{mode}: {found:?}");
    }
    fsck(&disk)?;
    assert_eq!(output_of(tool("mtype", "mtools")?.arg("-i").arg(&disk).arg("::/last words"))?, "kept");
    Ok(())
}

#[test]
fn a_missing_call_fails_with_enosys_and_is_logged_once() -> Result<()> {
    let (status, out, err) = outcome(&mut run("std_probe", &["--", "spawn"])?)?;
    assert_eq!((status, out), (0, "Err(Some(38))\n".repeat(3)), "{err}");
    assert_eq!(err.matches("`posix_spawn` is not supported").count(), 1, "{err}");
    Ok(())
}

#[test]
fn a_crate_that_knows_nothing_of_hata_is_run_tested_and_imaged() -> Result<()> {
    let dir = tempfile::TempDir::with_prefix("plain crate, ")?;
    let write = |name: &str, text: &str| fs::write(dir.path().join(name), text);
    let hata = |args: &[&str]| outcome(cargo_hata()?.args(args).current_dir(&dir));
    fs::create_dir(dir.path().join("src"))?;
    write("Cargo.toml", "package = { name = 'plain', edition = '2021' }\nprofile.dev.panic = 'abort'")?;
    write("build.rs", r#"fn main() { println!("cargo:rustc-env=WORD=built") }"#)?;
    write("src/lib.rs", "#[test] fn sums() { assert_eq!(1 + 1, 2) } #[test] fn fails() { panic!(\"so it does\") }")?;
    write("src/main.rs", r#"fn main() { std::thread::spawn(|| println!(env!("WORD"))).join().unwrap(); panic!() }"#)?;

    let (status, _, err) = hata(&["run"])?;
    assert!(status == 1 && err.contains("`--std` runs an ordinary program"), "{err}");
    let (status, out, err) = hata(&[&["run", "--qemu-arg=-cpu", "--qemu-arg=qemu64"], &MACHINE[..]].concat())?;
    assert_eq!((status, &*out), (ABORTED, "built\n"), "{err}");
    let (status, out, err) = hata(&["test", "--std", "--lib", "--timeout=60"])?;
    assert!(status == 101 && out.contains("so it does") && out.contains("1 passed; 1 failed"), "{out}{err}");
    let (status, out, err) = hata(&["image", "--std", "--boot=direct"])?;
    assert!(status == 0 && fs::exists(out.trim_end())?, "{out}{err}");

    write("src/main.rs", r#"extern "C" { fn openpty(); } fn main() { unsafe { openpty() } }"#)?;
    let (status, _, err) = hata(&["build", "--std"])?;
    assert!(status == 1 && err.contains("the program calls `openpty`, which Hata does not have"), "{err}");
    Ok(())
}
