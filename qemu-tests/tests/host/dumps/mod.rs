//! How a stuck guest explains itself: reports, the console, JSON and gdb.

mod gdb;
mod json;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use qemu_tests::*;

const DEADLOCKED: u8 = 35;
const STOPPED: u8 = 130;
const FATAL: u8 = 70;
/// The name of a thread of `probe`'s, and how text reports show it.
const HOSTILE: &str = "a \"quoted\" 'name'\n    at 0x0 <script>alert(1)</script> \\ 機 é\u{1b}[31m";
const HOSTILE_SHOWN: &str = r#"'a \"quoted\" \'name\'\n    at 0x0 <script>alert(1)</script> \\ 機 é\u{1b}[31m'"#;
/// Several rounds of the kernel's search for deadlocks.
const A_WHILE: Duration = Duration::from_millis(1200);

fn stuck(machine: Machine, how: &str) -> Result<Guest> {
    machine.args(["stuck", how]).boot(&example("probe")?)
}

fn ready(machine: Machine, how: &str) -> Result<Guest> {
    let mut guest = stuck(machine, how)?;
    guest.wait_for("ready")?;
    Ok(guest)
}

/// Types `command`, and returns the lines up to the one that has `last`.
fn ask(guest: &mut Guest, command: &str, last: &str) -> Result<String> {
    guest.send(command.as_bytes())?;
    let mut answer = String::new();
    loop {
        let line = guest.wait_for("")?;
        answer.extend([&line, "\n"]);
        if line.contains(last) {
            return Ok(answer);
        }
    }
}

/// Asserts that some paragraph of `text` has all of `parts`.
#[track_caller]
fn assert_paragraph(text: &str, parts: &[&str]) {
    assert!(text.split("\n\n").any(|lines| parts.iter().all(|part| lines.contains(part))), "no {parts:?} in\n{text}");
}

#[test]
fn the_deadlock_example_names_the_threads_locks_and_lines_of_its_cycle() -> Result<()> {
    let source = std::fs::read_to_string(checkout().join("kernel/examples/deadlock.rs"))?;
    let line = source.lines().position(|line| line.contains("to.lock()")).expect("it takes the second lock") + 1;
    let (asks, frame) = (format!("waits at kernel/examples/deadlock.rs:{line}:"), format!("deadlock.rs:{line})"));
    let output = machine().boot(&example("deadlock")?)?.expect_exit(DEADLOCKED)?;
    assert_eq!(output.matches("Deadlock: 2 threads").count(), 1, "{output}");
    assert_paragraph(&output, &["thread 'save'", &asks, "for deadlock::SAVINGS", "which thread 'spend'", &frame]);
    assert_paragraph(&output, &["thread 'spend'", &asks, "for deadlock::CHECKING", "which thread 'save'", &frame]);
    Ok(())
}

#[test]
fn a_program_that_can_never_run_again_says_so_and_exits() -> Result<()> {
    let cases = [("lost-unpark", 1, "(Park)"), ("lost-message", 2, "(Receive)"), ("late", 4, "(Latch)")];
    let guests: Vec<_> = cases.iter().map(|(how, cores, _)| stuck(machine().smp(*cores), how)).collect();
    for (guest, (.., reason)) in guests.into_iter().zip(cases) {
        let output = guest?.expect_exit(DEADLOCKED)?;
        assert!(output.contains("no thread can ever run again"), "{output}");
        assert_paragraph(&output, &["'main'", reason, "probe/stuck.rs:"]);
    }
    Ok(())
}

#[test]
fn a_setting_keeps_a_deadlocked_machine_up() -> Result<()> {
    let mut guest = stuck(machine().args(["hata.deadlock=Report"]), "lost-unpark")?;
    guest.wait_for("End of thread dump")?;
    assert!(ask(&mut guest, "threads\n", "End of thread dump")?.contains("'main'"));
    guest.request_stop();
    guest.expect_exit(STOPPED).map(drop)
}

#[test]
fn programs_that_wait_for_the_world_get_no_report() -> Result<()> {
    let mut idle = machine().args(["idle"]).boot(&example("probe")?)?;
    let mut off = stuck(machine().args(["hata.deadlock=off"]), "lost-unpark")?;
    let (mut server, mut listener) = (ready(machine(), "server")?, ready(machine(), "listener")?);
    idle.wait_for("idle")?;
    std::thread::sleep(A_WHILE);
    for guest in [&mut idle, &mut server, &mut listener, &mut off] {
        ask(guest, "\0\0deadlocks\n", "No deadlocks")?;
        guest.request_stop();
        assert!(!guest.expect_exit(STOPPED)?.contains("hata:"));
    }
    Ok(())
}

#[test]
fn a_cycle_beside_a_server_is_reported_once_and_the_server_goes_on() -> Result<()> {
    let mut guest = stuck(machine().forward(Forward::tcp(80)), "cycle-beside-server")?;
    guest.wait_for("Deadlock: 2 threads")?;
    let _client = TcpStream::connect(guest.address(80)?)?;
    guest.wait_for("accepted true")?;
    std::thread::sleep(A_WHILE);
    let output = guest.output();
    assert_eq!(output.matches("Deadlock:").count(), 1, "{output}");
    assert_paragraph(&output, &["thread 'left'", "LOCKS@", &format!("which thread {HOSTILE_SHOWN}")]);
    ask(&mut guest, "deadlocks\n", "Deadlock: 2 threads").map(drop)
}

#[test]
fn the_console_takes_commands_as_people_type_them() -> Result<()> {
    let mut guest = ready(machine(), "zoo")?;
    let help = ask(&mut guest, "  HELQ\x7fP \r\n", "Ctrl-C")?;
    assert!(["threads", "dump", "stats", "deadlocks"].iter().all(|word| help.contains(word)), "{help}");
    ask(&mut guest, &format!("{}\n", "x".repeat(5000)), "there is no command `xxx")?;
    ask(&mut guest, "dump \x1b[A\n", r"no command `dump \x1b[A`")?;
    ask(&mut guest, "stats\r", "carrier 1:")?;

    let summary = ask(&mut guest, "threads\n", "End of thread dump")?;
    assert!(summary.contains(HOSTILE_SHOWN) && !summary.contains("\n    at "), "{summary}");
    let all = ask(&mut guest, "dump \t all\n", "End of thread dump")?;
    assert_paragraph(&all, &[HOSTILE_SHOWN, "parked (Latch) for ", "frozen, spawned at ", "wait_in_plain_sight"]);
    assert_paragraph(&all, &["'queuing'", "parked (Lock)", "on probe::stuck::zoo::GATE@"]);
    assert_paragraph(&all, &["== Scope@", "inside Scope@", "owned by thread 'keeper'"]);
    assert_paragraph(&guest.dump(), &["1 thread parked (Sleep, timed)", "'sleeper'"]);
    guest.send(b"exit\n")?;
    guest.expect_exit(STOPPED).map(drop)
}

#[test]
fn input_that_is_piped_in_before_the_boot_is_all_read() -> Result<()> {
    let mut script = tempfile::tempfile()?;
    script.write_all(b"help\nthreads\n\x03")?;
    std::io::Seek::rewind(&mut script)?;
    let (status, out, _) = outcome(cargo_hata()?.args(["run", "--example", "probe", "--", "idle"]).stdin(script))?;
    assert!(status == i32::from(STOPPED) && out.contains("Commands:") && out.contains("End of thread dump"), "{out}");
    Ok(())
}

#[test]
fn a_dump_can_be_had_while_every_carrier_is_held() -> Result<()> {
    let cases = [("pinned", 1, "2ms"), ("spin-lock", 2, "2ms"), ("spinning", 2, "off")];
    for (how, cores, slice) in cases {
        let mut guest = ready(machine().smp(cores).args([format!("hata.time_slice={slice}")]), how)?;
        let dump = ask(&mut guest, "dump\n", "End of thread dump")?;
        for core in 0..cores {
            assert_paragraph(&dump, &[&format!("running on carrier {core}"), "'spinner'", "probe/stuck.rs:"]);
        }
        assert_paragraph(&dump, &["'spinner'", "spin_for_ever"]);
        assert_paragraph(&dump, &["'bystander'", "frozen", "wait_in_plain_sight"]);
        ask(&mut guest, "stats\ndeadlocks\n", "No deadlocks")?;
    }
    Ok(())
}

#[test]
fn cores_that_are_stuck_with_interrupts_off_still_report() -> Result<()> {
    let dump = ready(machine(), "interrupts-off")?.dump();
    for core in 0..2 {
        assert_paragraph(&dump, &[&format!("core {core} runs thread 'spinner'"), "pinned", "rip ", "spin_for_ever"]);
    }
    Ok(())
}

#[test]
fn a_crowd_is_one_entry_of_a_dump_and_the_demo_serves_throughout() -> Result<()> {
    let count = scale(50_000, 1_000_000);
    let mut guest = machine().forward(Forward::tcp(80)).args(["1"]).boot(&example("demo")?)?;
    guest.wait_for("listening")?;
    let address = guest.address(80)?;
    let get = |path: &str| -> Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    };
    assert!(get(&format!("/park/{count}"))?.contains(&format!("{count} threads sleep")));
    let entry = format!("\n{count} threads parked (Sleep, timed)");
    // The last threads may not have parked yet.
    let mut dumps = (0..20).map(|_| ask(&mut guest, "dump\n", "End of thread dump").unwrap());
    assert!(dumps.find(|dump| dump.contains(&entry)).is_some_and(|dump| dump.lines().count() < 200));

    // This one goes on until Ctrl-C.
    ask(&mut guest, "dump all\n", "parked (Sleep, timed)")?;
    assert!(get("/")?.contains("Hello"));
    guest.request_stop();
    let output = guest.expect_exit(STOPPED)?;
    assert!(!output.rsplit("Thread dump at").next().is_some_and(|last| last.contains("End of thread dump")));
    Ok(())
}

#[test]
fn log_macros_reach_the_console_at_the_level_that_is_set() -> Result<()> {
    let log = |settings: &[&str]| stuck(machine().args(settings.iter().copied()), "log")?.expect_exit(0);
    let usual = log(&[])?;
    assert!(usual.ends_with(" WARN  probe::stuck] water is low\n") && usual.lines().count() == 1, "{usual}");
    assert!(log(&["hata.log=DEBUG"])?.ends_with("] a detail\n"));
    assert_eq!(log(&["hata.log=off"])?, "");
    Ok(())
}

#[test]
fn a_cpu_exception_prints_its_cause_registers_thread_and_backtrace() -> Result<()> {
    let output = stuck(machine(), "invalid-opcode")?.expect_exit(FATAL)?;
    let registers = ["r13 0000000000001313", "r8  0000000000000088", "rax 00000000000000aa"];
    assert_paragraph(&output, &[&["invalid opcode", "thread 'main'", "probe::stuck::run"], &registers[..]].concat());
    Ok(())
}
