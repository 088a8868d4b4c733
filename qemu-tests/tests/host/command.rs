//! `cargo hata run`, as a user at a shell sees it.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use qemu_tests::*;
use rustix::process::{Pid, Signal, kill_process};

/// Runs the example `probe`, and returns the exit status, standard output and standard error.
pub fn probe(flags: &[&str], args: &[&str]) -> Result<(i32, String, String)> {
    outcome(run_probe()?.args(flags).arg("--").args(args))
}

fn run_probe() -> Result<Command> {
    let mut command = cargo_hata()?;
    command.args(["run", "--example", "probe", "--cargo-arg=--quiet", "--timeout", "60"]);
    Ok(command)
}

#[test]
fn arguments_arrive_as_typed_and_output_is_the_guests_alone() -> Result<()> {
    let (status, out, err) = probe(&["-v"], &["args", "two words", "", "a,b", "hata.time_slice=5ms", "機\n--x"])?;
    assert_eq!(out, "[\"probe\", \"args\", \"two words\", \"\", \"a,b\", \"機\\n--x\"]\n", "{err}");
    assert_eq!(status, 0);
    assert!(err.contains("by TCG emulation: ") || err.contains("by KVM: "), "{err}");
    assert!(err.contains("qemu-system-x86_64 -machine q35"), "{err}");
    Ok(())
}

#[test]
fn the_guests_exit_status_is_the_commands() -> Result<()> {
    for status in [1, 128, 255] {
        assert_eq!(probe(&[], &["exit", &status.to_string()])?.0, status);
    }
    let (status, out, _) = probe(&[], &["error"])?;
    assert!(status == 1 && out.contains("as requested"), "{status}: {out}");
    Ok(())
}

#[test]
fn a_panic_shows_function_names_and_lines() -> Result<()> {
    let (status, out, _) = probe(&[], &["panic"])?;
    let source = include_str!("../../guest/examples/probe/main.rs");
    let line = 1 + source.lines().position(|line| line.contains("fell over")).unwrap();
    assert!(out.contains(&format!("at probe::fall_over (qemu-tests/guest/examples/probe/main.rs:{line})")), "{out}");
    assert_eq!(status, 101);
    Ok(())
}

#[test]
fn a_triple_fault_and_a_hang_are_failures() -> Result<()> {
    let (status, _, err) = probe(&[], &["reset"])?;
    assert!(status == 70 && err.contains("triple fault"), "{status}: {err}");
    let (status, _, err) = probe(&["--timeout", "1"], &["idle"])?;
    assert!(status == 124 && err.contains("still ran after 1s"), "{status}: {err}");
    Ok(())
}

#[test]
fn a_mistake_gets_one_line_that_names_it() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let taken = listener.local_addr()?;
    let cases: &[(&[&str], &str)] = &[
        (&["--forward", &format!("{}:80", taken.port())], &format!("cannot listen on {taken}")),
        (&["--forward", "80"], "expected HOST:GUEST"),
        (&["--disk", "no such.img"], "no such.img"),
        (&["--mem", "8M"], "too little RAM"),
        (&["--mem", "64M", "--boot", "uefi"], "too little RAM"),
        (&["--mem", "lots"], "such as 512M"),
        (&["--smp", "0"], "--smp must be"),
        (&["--nic", "none", "--forward", "0:80"], "needs a network card"),
        (&["--smpp", "2"], "'--smp'"),
        (&["--example", "nothing"], "--example probe"),
    ];
    for (flags, cause) in cases {
        let (status, out, err) = probe(flags, &[])?;
        assert!(status != 0 && out.is_empty() && err.lines().count() == 1 && err.contains(cause), "{flags:?}: {err}");
    }
    let (status, _, err) = probe(&[], &[&"x".repeat(20_000)])?;
    assert!(status == 1 && err.contains("the limit is"), "{err}");
    Ok(())
}

#[test]
fn paths_may_hold_spaces_commas_and_colons() -> Result<()> {
    let dir = tempfile::TempDir::with_prefix("a b,c:d")?;
    let disk = dir.path().join("nbd:x, y.img");
    fs::write(&disk, [0; 4096])?;
    let (status, _, err) =
        outcome(run_probe()?.env("TMPDIR", dir.path()).arg("--disk").arg(&disk).args(["--", "exit", "7"]))?;
    assert_eq!(status, 7, "{err}");
    assert_eq!(fs::read_dir(&dir)?.count(), 1, "the command left files behind");
    Ok(())
}

#[test]
fn help_has_examples_and_completions_know_the_flags() -> Result<()> {
    assert!(output_of(cargo_hata()?.arg("--help"))?.contains("cargo hata run --release"));
    assert!(output_of(cargo_hata()?.args(["completions", "bash"]))?.contains("--forward"));
    Ok(())
}

/// Starts an idle guest, and returns the command and its children: QEMU and the watchdog.
#[cfg(target_os = "linux")]
fn start_idle(scratch: &Path) -> Result<(Child, Vec<String>)> {
    let mut runner = run_probe()?
        .env("TMPDIR", scratch)
        .args(["--", "idle"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut line = String::new();
    BufReader::new(runner.stdout.as_mut().unwrap()).read_line(&mut line)?;
    assert_eq!(line, "idle\n");
    let is_child = |pid: &String| process_status(pid).is_some_and(|fields| fields[1] == runner.id().to_string());
    let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let children: Vec<_> = pids.filter(is_child).collect();
    assert_eq!(children.len(), 2);
    Ok((runner, children))
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_outlives_the_command_however_it_is_stopped() -> Result<()> {
    for (signal, status) in [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)] {
        let scratch = tempfile::tempdir()?;
        let (mut runner, children) = start_idle(scratch.path())?;
        kill_process(Pid::from_child(&runner), signal)?;
        assert_eq!(runner.wait()?.code(), status);
        let deadline = Instant::now() + Duration::from_secs(30);
        while children.iter().any(|pid| process_status(pid).is_some_and(|fields| fields[0] != "Z")) {
            assert!(Instant::now() < deadline, "QEMU still runs after {signal:?}");
            thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(fs::read_dir(&scratch)?.count(), 0, "files are left after {signal:?}");
    }
    Ok(())
}

#[test]
fn a_bare_cargo_run_boots_the_optimised_demo_with_a_port_and_a_disk() -> Result<()> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--", "--timeout", "120", "--network", "isolated", "--cargo-arg=--quiet"]);
    cargo.args(["--forward", &format!("{}:80", address.port())]).current_dir(checkout());
    let mut demo = cargo.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

    let lines = BufReader::new(demo.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
    let start_up: Vec<_> = lines.take_while(|line| !line.starts_with("listening")).collect();
    let block = output_of(tool("curl", "curl")?.args(["-sSfm60", "--noproxy", "*", &format!("{address}/block/7")]));
    kill_process(Pid::from_child(&demo), Signal::INT)?;
    let end = demo.wait_with_output()?;

    let shown = format!("{start_up:#?}\n{}", String::from_utf8_lossy(&end.stderr));
    assert!(shown.contains("all 1000000 parked") && shown.contains("1000000 slept and joined"), "{shown}");
    assert!(block?.starts_with("This is block   7 "), "{shown}");
    assert_eq!(end.status.code(), Some(130));
    Ok(())
}
