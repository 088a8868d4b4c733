//! Runs the short examples of the thread API.

use qemu_tests::{Result, example, machine};

fn lines_of(name: &str) -> Result<Vec<String>> {
    Ok(machine().boot(&example(name)?)?.expect_exit(0)?.lines().map(str::to_owned).collect())
}

#[test]
fn unstarted_runs_only_once_started() -> Result<()> {
    assert_eq!(lines_of("unstarted")?, ["duke is Unstarted", "duke is Running", "duke is Finished"]);
    Ok(())
}

#[test]
fn executor_adds_two_results() -> Result<()> {
    assert_eq!(lines_of("executor")?, ["sum: 42"]);
    Ok(())
}

#[test]
fn fair_lock_does_not_deadlock() -> Result<()> {
    assert_eq!(lines_of("fair_lock")?, ["4 threads had their turn on 2 carriers"]);
    Ok(())
}

#[test]
fn request_context_tags_every_line() -> Result<()> {
    let mut lines = lines_of("request_context")?;
    lines.sort();
    let of_request = |id| ["done", "fetched the order", "found the user"].map(|text| format!("[request {id}] {text}"));
    assert_eq!(lines, [1, 2, 3].map(of_request).concat());
    Ok(())
}

#[test]
fn pool_opens_no_more_connections_than_it_has_permits() -> Result<()> {
    let lines = lines_of("pool")?;
    assert!((1..=3).any(|count| lines == [format!("1000 queries over {count} connections")]), "{lines:?}");
    Ok(())
}

#[test]
fn life_shows_chunks_the_size_of_the_live_frames() -> Result<()> {
    let lines = lines_of("life")?;
    let mut lines: Vec<_> = lines.iter().filter_map(|line| Some(line.split_once(": ")?.1)).collect();
    // On a busy host the thread may be preempted.
    while let Some(index) = lines.iter().position(|&line| line == "Yield") {
        lines.drain(index..index + 2);
    }
    let events: Vec<_> = lines.iter().filter_map(|line| line.split([' ', ',']).next()).collect();
    let nap = ["parked", "frozen", "mounted", "thawed"];
    assert_eq!(events, [&["started", "mounted"][..], &nap, &nap, &["finished"]].concat());
    let numbers = |line: &str| line.split(' ').filter_map(|word| word.parse().ok()).collect::<Vec<usize>>();
    let (shallow, deep) = (numbers(lines[3]), numbers(lines[7]));
    assert!(matches!((&shallow[..], &deep[..]), ([100..1000], [1500..2400])), "{lines:?}");
    Ok(())
}
