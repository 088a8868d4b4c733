//! The report of last resort: what each core is doing, written by that core from a non-maskable interrupt.

use core::fmt::Write;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::arch::{self, apic, clock, cpu, serial};
use crate::sched::sample::Struck;

const NOBODY: usize = usize::MAX;
/// Long enough for a full report at 115,200 baud.
const PATIENCE_NANOS: u64 = 2_000_000_000;

/// The core whose turn it is.
static ASKED: AtomicUsize = AtomicUsize::new(NOBODY);

/// Has every core report, one after the other.
pub(super) fn report(struck: &Struck) {
    let _ =
        writeln!(serial::unlocked(), "\nhata: the kernel does not answer, so this dump has only what the cores run");
    for core in 0..arch::core_count() {
        ASKED.store(core, SeqCst);
        if core == arch::core_id() {
            report_if_asked(struck)
        } else {
            apic::send_non_maskable(struck.section, core)
        }
        if !clock::spin_until(clock::now() + PATIENCE_NANOS, || ASKED.load(SeqCst) == NOBODY) {
            let _ = writeln!(serial::unlocked(), "\ncore {core} does not answer");
        }
    }
    ASKED.store(NOBODY, SeqCst);
    let _ = writeln!(serial::unlocked(), "\nEnd of thread dump: {} cores", arch::core_count());
}

pub(super) fn report_if_asked(struck: &Struck) {
    let core = arch::core_id();
    if ASKED.load(SeqCst) != core {
        return;
    }
    let mut out = serial::unlocked();
    let _ = write!(out, "\ncore {core} runs ");
    let _ = struck.with_thread(|thread| write!(out, "thread {thread}")).unwrap_or_else(|| write!(out, "no thread"));
    let holds = [(struck.was_in_section(), ", inside a kernel section"), (cpu::pins() > 0, ", pinned")];
    let _ = holds.into_iter().filter(|(holds, _)| *holds).try_for_each(|(_, text)| out.write_str(text));
    let _ = writeln!(out, "{}{}", struck.trap.registers(), struck.calls());
    let _ = ASKED.compare_exchange(core, NOBODY, SeqCst, SeqCst);
}
