//! The first instructions of every exception and interrupt.
//!
//! | Vectors | Use |
//! |---|---|
//! | 0 to 31 | Exceptions: save everything and call the scheduler's trap handler. |
//! | 32 to 95 | Level-triggered lines. They would fire again at once, so the checkpoint masks, then acknowledges. |
//! | 96 to 159 | The same lines, edge-triggered: acknowledged here. |
//! | 160 | The timer, while the [`sampler`](super::sampler) runs. |
//! | 161 to 255 | Spurious: ignored. |

#[cfg(target_os = "none")]
use super::{apic, cpu};

/// The number of interrupt lines: one bit each in a core's block.
pub const LINES: u8 = 64;
/// The line of the APIC timer.
pub const TIMER: u8 = 0;
/// The line on which one core asks another for a checkpoint.
pub const KICK: u8 = 1;
/// The first line that is free for a device.
pub const FIRST_DEVICE_LINE: u8 = 2;

pub(super) const LEVEL_VECTORS: u8 = 32;
pub(super) const EDGE_VECTORS: u8 = LEVEL_VECTORS + LINES;
pub(super) const SAMPLE_VECTOR: u8 = EDGE_VECTORS + LINES;
pub(super) const SPURIOUS_VECTOR: u8 = 255;
/// The distance between two vectors' stubs.
pub(super) const STUB_BYTES: usize = 32;

/// The vector of a page fault.
pub const PAGE_FAULT: usize = 14;

/// The registers at an exception.
#[derive(Debug)]
#[repr(C)]
pub struct TrapFrame {
    /// `r11`, `r10`, `r9`, `r8`, `rdi`, `rsi`, `rdx`, `rcx`, `rax`.
    scratch: [usize; 9],
    rbp: usize,
    pub vector: usize,
    pub error: usize,
    rip: usize,
    cs: usize,
    rflags: usize,
    rsp: usize,
    ss: usize,
}

impl TrapFrame {
    /// The code that was interrupted.
    pub fn interrupted(&self) -> super::backtrace::Frame {
        super::backtrace::Frame { ip: self.rip, sp: self.rsp, bp: self.rbp }
    }

    /// The exception's name (SDM table 6-1).
    pub fn name(&self) -> &'static str {
        match self.vector {
            0 => "divide error",
            2 => "non-maskable interrupt",
            3 => "breakpoint",
            6 => "invalid opcode",
            8 => "double fault",
            12 => "stack-segment fault",
            13 => "general protection fault",
            PAGE_FAULT => "page fault",
            16 | 19 => "floating-point error",
            18 => "machine check",
            _ => "exception",
        }
    }
}

#[cfg(target_os = "none")]
core::arch::global_asm!(
    include_str!("traps.s"),
    depth = const cpu::DEPTH,
    fired = const cpu::FIRED,
    unacknowledged = const cpu::UNACKNOWLEDGED,
    not_quiet = const !cpu::QUIET,
    level = const LEVEL_VECTORS,
    edge = const EDGE_VECTORS,
    lines = const LINES,
    stub_bytes = const STUB_BYTES,
    apic = sym apic::REGISTERS,
    end_of_interrupt = const apic::END_OF_INTERRUPT,
    checkpoint = sym super::hata_checkpoint,
    sample_vector = const SAMPLE_VECTOR,
    timer = const TIMER,
    sample = sym super::hata_sample,
    trap = sym super::hata_trap,
);
