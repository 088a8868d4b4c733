//! One test for each way to pass or fail. The host checks what the harness makes of them; they run in name order.

use core::hint::black_box;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hata::{print, println, process};

static DISTURBED: AtomicBool = AtomicBool::new(false);

#[hata::test]
fn a_passes() {
    print!("an unfinished line from a passing test");
    assert!(!DISTURBED.swap(true, Relaxed));
}

#[hata::test]
fn b_shares_the_boot() {
    assert!(DISTURBED.load(Relaxed));
}

#[hata::test(alone)]
fn c_has_its_own_boot() {
    assert!(!DISTURBED.load(Relaxed));
}

#[hata::test]
fn d_panics() {
    println!("output of a failing test");
    crate::fall_over();
}

#[hata::test]
fn e_returns_an_error() -> Result<(), &'static str> {
    Err("no luck")
}

#[hata::test]
fn f_crashes() {
    crate::triple_fault();
}

#[hata::test(timeout = 2)]
fn g_hangs() {
    crate::hang();
}

#[hata::test]
fn h_exits() {
    process::exit(0);
}

#[hata::test]
#[should_panic(expected = "fell over")]
fn i_panics_as_expected() {
    crate::fall_over();
}

#[hata::test]
#[should_panic(expected = "stood up")]
fn j_panics_with_another_message() {
    crate::fall_over();
}

#[hata::test]
#[should_panic]
fn k_does_not_panic() {}

#[hata::test]
#[should_panic]
fn l_overflows() {
    fn descend(depth: u64) -> u64 {
        if black_box(true) { black_box(descend(depth + 1)) } else { depth }
    }
    descend(0);
}

#[hata::test]
#[ignore = "the host asks for it"]
fn m_is_ignored() -> Result<(), &'static str> {
    Ok(())
}
