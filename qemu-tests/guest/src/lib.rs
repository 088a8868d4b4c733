//! What the guest suites share.

#![no_std]

extern crate alloc;

pub mod workload;

use alloc::vec::Vec;
use core::hint::black_box;

use hata::settings;
use hata::time::Duration;

/// Picks the size of a scenario: `full` if the host has `HATA_FULL=1` and so passed `--full`, else `quick`.
pub fn scale<T>(quick: T, full: T) -> T {
    if hata::env::args().any(|arg| arg == "--full") { full } else { quick }
}

/// Sleeps until `condition` holds. If it never does, the runner's time-out fails the test.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        hata::thread::sleep(Duration::from_millis(1)).expect("nothing interrupts a test");
    }
}

/// Calls `work` with about `bytes` more of the stack in use, to within 16.
pub fn at_depth<T>(bytes: usize, work: &mut dyn FnMut() -> T) -> T {
    extern "C-unwind" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    /// Touches each page on the way down, as compiled code does.
    #[unsafe(naked)]
    extern "C-unwind" fn lower(work: &mut &mut dyn FnMut(), bytes: usize) {
        core::arch::naked_asm!(
            ".cfi_startproc", "push rbp", ".cfi_def_cfa_offset 16", ".cfi_offset rbp, -16",
            "mov rbp, rsp", ".cfi_def_cfa_register rbp",
            "2: push 0", "push 0", "sub rsi, 16", "jg 2b",
            "call {call}",
            "leave", ".cfi_def_cfa rsp, 8", "ret", ".cfi_endproc",
            call = sym call,
        )
    }
    let mut result = None;
    lower(&mut (&mut (|| result = Some(work())) as _), bytes);
    result.expect("`work` has returned")
}

/// Takes all of the heap but about `spare` bytes.
pub fn hoard(spare: usize) -> Vec<Vec<u8>> {
    let (mut hoard, kept) = (Vec::with_capacity(1000), Vec::<u8>::with_capacity(spare));
    for size in (12..32).rev().map(|bits| 1 << bits) {
        let mut block = Vec::new();
        while hoard.len() < hoard.capacity() && block.try_reserve_exact(size).is_ok() {
            hoard.push(core::mem::take(&mut block));
        }
    }
    drop(black_box(kept));
    hoard
}

/// Puts the settings back when it is dropped, for the next test of the boot.
pub struct Restore {
    carriers: usize,
    time_slice: Option<Duration>,
    stack_limit: usize,
    resident_budget: Option<usize>,
    freeze_delay: Duration,
}

impl Restore {
    /// Notes the present settings.
    pub fn settings() -> Self {
        Self {
            carriers: settings::carriers(),
            time_slice: settings::time_slice(),
            stack_limit: settings::stack_limit(),
            resident_budget: settings::resident_budget(),
            freeze_delay: settings::freeze_delay(),
        }
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        settings::set_resident_budget(self.resident_budget);
        settings::set_freeze_delay(self.freeze_delay);
        (settings::set_carriers(self.carriers))
            .and(settings::set_time_slice(self.time_slice))
            .and(settings::set_stack_limit(self.stack_limit))
            .expect("they were the settings before");
    }
}
