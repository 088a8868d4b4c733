//! What the kernel's core shows to the outside: faults, reports, settings and its size.

use qemu_tests::*;

const FATAL: u8 = 70;

fn probe(machine: Machine, args: &[&str], status: u8) -> Result<String> {
    machine.args(args.iter().copied()).boot(&example("probe")?)?.expect_exit(status)
}

#[test]
fn code_is_not_writable_data_is_not_executable_and_page_zero_is_unmapped() -> Result<()> {
    let reads = [("null", "reading 0x8")];
    let writes = ["write-code", "write-constant"].map(|how| (how, "writing"));
    let runs = ["run-data", "run-constant", "run-heap", "run-stack"].map(|how| (how, "executing"));
    for (how, access) in reads.into_iter().chain(writes).chain(runs) {
        let output = probe(machine(), &["trespass", how], FATAL)?;
        assert!(
            output.contains(&format!("page fault {access}")) && output.contains("thread 'main'"),
            "{how}: {output}"
        );
    }
    Ok(())
}

#[test]
fn lines_from_different_threads_never_mix() -> Result<()> {
    let output = probe(machine(), &["chatter", "hata.time_slice=100us"], 0)?;
    assert_eq!(output.lines().count(), 8 * 40);
    for line in output.lines().map(str::as_bytes) {
        assert_eq!(line, vec![line[0]; 11 + 90 * usize::from(line[0] - b'a')]);
    }
    Ok(())
}

#[test]
fn an_overflow_names_its_thread_function_and_line() -> Result<()> {
    let output = probe(machine(), &["overflow"], 0)?;
    let has_line = |parts: &[&str]| output.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(has_line(&["'diver'", "overflowed its stack of 1024 KiB"]), "{output}");
    assert!(has_line(&["bottomless", "kernel.rs:"]) && has_line(&["the joiner was told", "overflowed"]), "{output}");
    Ok(())
}

#[test]
fn an_overflow_stops_one_thread_in_a_release_build_too() -> Result<()> {
    let output = machine().args(["overflow"]).boot(&release_example("probe")?)?.expect_exit(0)?;
    assert!(output.contains("'diver'") && output.contains("the joiner was told"), "{output}");
    Ok(())
}

#[test]
fn settings_are_read_as_people_type_them_and_hidden_from_the_program() -> Result<()> {
    let show = |settings: &[&str]| probe(machine(), &[&["settings"], settings].concat(), 0);
    assert_eq!(show(&[])?, "2 Some(2ms) 1048576 None 100ms 2\n");
    let typed = ["hata.carriers=1", "HATA.Time-Slice=OFF", "hata.stack_limit=1.5 mb", "hata.resident_budget=2GiB"];
    assert_eq!(show(&[&typed[..], &["hata.freeze_delay=0\r"]].concat())?, "1 None 1572864 Some(2147483648) 0ns 2\n");
    Ok(())
}

#[test]
fn a_wrong_setting_stops_the_boot_with_its_name_and_the_cause() -> Result<()> {
    for (setting, cause) in [
        ("hata.carrier=1", "no such setting"),
        ("hata.carriers=3", "from 1 to 2"),
        ("hata.time_slice=5", "such as 500us"),
        ("hata.stack_limit=1G", "at most 256 MiB"),
        ("hata.freeze_delay", "expected `=`"),
        ("hata.resident_budget=-1", "or `auto`"),
    ] {
        let output = probe(machine(), &["settings", setting], FATAL)?;
        assert!(output.lines().count() == 1 && output.contains(setting) && output.contains(cause), "{output}");
    }
    Ok(())
}

#[test]
fn a_million_parked_threads_fit_in_a_gibibyte_and_all_finish() -> Result<()> {
    const LOOMS_BYTES: usize = 690;
    for cores in [1, 2] {
        let machine = machine().smp(cores).memory(Memory::gib(1)).args(["million"]);
        let output = machine.boot(&release_example("probe")?)?.expect_exit(0)?;
        let (finished, bytes_each) = output.trim().split_once(' ').expect("two numbers");
        assert!(finished == "1000000" && bytes_each.parse::<usize>()? < LOOMS_BYTES, "{output}");
    }
    Ok(())
}
