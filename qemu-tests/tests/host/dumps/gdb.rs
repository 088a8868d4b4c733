//! `cargo hata debug`, with gdb in batch mode.

use qemu_tests::*;

#[test]
fn gdb_lists_virtual_threads_and_shows_the_backtrace_of_any() -> Result<()> {
    tool("gdb", "gdb")?;
    let looks = ["threads", "bt frame", "bt pages", "bt wired", "bt keeper", "bt 1", "bt unstarted", "bt nobody"];
    let mut debug = cargo_hata()?;
    debug.args(["debug", "--example", "probe", "--smp=2", "--timeout=60", "--gdb-arg=--batch", "--gdb-arg=--nx"]);
    let looks = looks.iter().flat_map(|look| [format!("echo \\n== {look}\\n"), format!("hata {look}")]);
    // Going on afterwards shows that the cores' registers are as they were.
    let go_on = ["echo \\n== after\\n", "finish"].map(String::from);
    let commands = ["break zoo_is_open", "continue"].map(String::from).into_iter().chain(looks).chain(go_on);
    debug.args(commands.map(|command| format!("--gdb-arg=--eval-command={command}")));
    let (status, out, err) = outcome(debug.args(["--", "stuck", "zoo"]).env("LC_ALL", "C.UTF-8"))?;

    let expect = |look: &str, parts: &[&str]| {
        let answer = out.split("\n== ").find(|answer| answer.starts_with(look)).unwrap_or_default();
        assert!(parts.iter().all(|part| answer.contains(part)), "{look}: {parts:?}\n{out}{err}");
    };
    let hostile =
        r#"'a "quoted" \'name\'\n    at 0x0 <script>alert(1)</script> \\ 機 é\x1b[31m' parked (Latch), frozen"#;
    expect("threads", &[hostile, "'keeper' running on carrier", "'queuing' parked (Lock)", "probe/stuck.rs:"]);
    expect("bt frame", &["frozen", "wait_in_plain_sight", "wait_below", "probe/stuck.rs:", "run_threads"]);
    expect("bt pages", &["frozen", "wait_in_plain_sight", "wait_below", "run_threads"]);
    expect("bt wired", &["parked (Latch), spawned", "wait_in_plain_sight", "run_threads"]);
    expect("bt keeper", &["zoo_is_open", "run_threads"]);
    expect("bt 1", &["'main' parked (Scope)", "stuck::zoo", "run_threads"]);
    expect("bt unstarted", &["not started", "It has not run yet"]);
    expect("after", &["stuck::zoo"]);
    assert!(out.contains("ready\n"), "{out}{err}");
    assert!(err.contains("There is no thread nobody") && !err.contains("Python") && status == 0, "{out}{err}");
    Ok(())
}
