//! What `cargo hata test` makes of the tests in `guest/examples/probe/verdicts.rs`.

use qemu_tests::*;

fn test_probe(args: &[&str]) -> Result<(i32, String)> {
    let (status, out, err) = outcome(cargo_hata()?.args(["test", "--example", "probe"]).args(args))?;
    Ok((status, out + &err))
}

#[test]
fn every_test_gets_its_verdict_whatever_the_others_did() -> Result<()> {
    let (status, out) = test_probe(&[])?;
    let failures = [
        ("d_panics", "output of a failing test"),
        ("e_returns_an_error", "no luck"),
        ("f_crashes", "triple fault"),
        ("g_hangs", "timed out after 2s"),
        ("g_hangs", "at probe::hang"),
        ("h_exits", "exited with status 0"),
        ("j_panics_with_another_message", "does not contain \"stood up\""),
        ("k_does_not_panic", "did not panic"),
        ("l_overflows", "overflow"),
    ];
    for (name, cause) in failures {
        let section = out.split("---- verdicts::").find(|section| section.starts_with(name));
        assert!(section.is_some_and(|section| section[name.len()..].contains(cause)), "{name}: {cause}\n{out}");
    }
    assert!(out.contains("FAILED. 4 passed; 8 failed; 1 ignored;"), "{out}");
    assert!(!out.contains("from a passing test"), "{out}");
    assert_eq!(status, 101);
    Ok(())
}

#[test]
fn libtests_options_choose_the_tests_and_show_output() -> Result<()> {
    let cases: [(&[&str], &str); 5] = [
        (&["--list"], "verdicts::m_is_ignored: test\n"),
        (&["a_passes", "--nocapture"], "an unfinished line from a passing test\n"),
        (&["--", "--ignored"], "ok. 1 passed; 0 failed; 0 ignored; 0 measured; 12 filtered out"),
        (&["_panics", "--", "--skip", "d_panics", "--skip", "another"], "ok. 1 passed"),
        (&["--", "--exact", "a_passes"], "running 0 tests"),
    ];
    for (args, expected) in cases {
        let (status, out) = test_probe(args)?;
        assert!(status == 0 && out.contains(expected), "{args:?}\n{out}");
    }
    Ok(())
}

#[test]
fn a_failed_wait_carries_the_guests_output() -> Result<()> {
    let mut guest = machine().args(["panic"]).boot(&example("probe")?)?;
    let error = guest.wait_for("never printed").unwrap_err().to_string();
    assert!(error.contains("status 101") && error.contains("fell over"), "{error}");
    Ok(())
}
