//! The documentation's `compile_fail` blocks. The others run in the guest, as the suite `docs`.

use std::collections::BTreeSet;
use std::process::Command;

use qemu_tests::*;

/// Errors that mean a block is misspelt, rather than refused.
const UNRESOLVED: [&str; 5] = ["E0412", "E0425", "E0432", "E0433", "E0599"];

#[test]
fn each_program_that_must_not_compile_fails_for_its_stated_reason() -> Result<()> {
    let mut grep = Command::new("grep");
    let fences =
        output_of(grep.args(["-rn", "```.*compile_fail", "README.md", "docs", "kernel/src"]).current_dir(checkout()))?;
    let (_, _, errors) = outcome(
        cargo_hata()?.args(["test", "--package=doc-tests", "--features=compile-fail"]).env("CARGO_TERM_COLOR", "never"),
    )?;

    // An error's first line is followed by ` --> FOLDER/BLOCK.EXPECTED.rs:LINE:COLUMN`.
    let mut refused = BTreeSet::new();
    let lines: Vec<_> = errors.lines().collect();
    for pair in lines.windows(2).filter(|pair| pair[0].starts_with("error") && pair[1].contains("--> ")) {
        let file = pair[1].rsplit('/').next().unwrap();
        let [block, expected, _] = file.split('.').collect::<Vec<_>>()[..] else { panic!("{errors}") };
        assert!(expected != "none" && !UNRESOLVED.iter().any(|code| pair[0].contains(code)), "{errors}");
        if expected == "any" || pair[0].contains(expected) {
            refused.insert(block);
        }
    }
    assert_eq!(refused.len(), fences.lines().count(), "only {refused:#?} were refused, of\n{fences}\n{errors}");
    Ok(())
}

#[test]
fn each_scenario_names_tests_that_exist() -> Result<()> {
    let page = std::fs::read_to_string(checkout().join("docs/testing.md"))?;
    let (_, table) = page.split_once("## Scenarios").expect("the page has that heading");
    let functions = output_of(
        Command::new("grep")
            .args(["-rhE", "^fn ", "qemu-tests/tests", "qemu-tests/guest/tests"])
            .current_dir(checkout()),
    )?;
    let cells = table.lines().filter_map(|row| row.rsplit('|').nth(1));
    let names: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let missing: Vec<_> = names.iter().filter(|name| !functions.contains(&format!("fn {name}("))).collect();
    assert!(names.len() > 25 && missing.is_empty(), "{missing:?}");
    Ok(())
}
