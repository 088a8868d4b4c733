//! The x87, SSE and AVX registers of a preempted thread.
//!
//! A thread that blocks has none of them live, by the calling convention, so only preemption saves them.

use core::arch::asm;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::mxcsr::{self, MxCsr};
use x86_64::registers::xcontrol::{XCr0, XCr0Flags};

// Trap stubs save the low halves of the vector registers, which is all that SSE code can change.
#[cfg(all(guest, target_feature = "avx"))]
compile_error!("Hata cannot be built with AVX on everywhere: use #[target_feature(enable = \"avx\")] on functions");

const WITH_AVX: XCr0Flags = XCr0Flags::X87.union(XCr0Flags::SSE).union(XCr0Flags::AVX);

static HAS_AVX: AtomicBool = AtomicBool::new(false);

/// The standard XSAVE layout (SDM volume 1, 13.4). FXSAVE uses the first part.
#[repr(C, align(64))]
struct SaveArea {
    legacy: MaybeUninit<[u8; 512]>,
    /// XRSTOR faults unless the bytes that XSAVE leaves alone are zero.
    header: [u8; 64],
    upper_halves: MaybeUninit<[u8; 256]>,
}

/// Turns AVX on for this core if it has it. The entry code has turned SSE on.
pub(super) fn enable() {
    if raw_cpuid::CpuId::new().get_feature_info().is_some_and(|cpu| cpu.has_xsave() && cpu.has_avx()) {
        // SAFETY: the CPU has these features, and `preserving` saves their state.
        unsafe {
            Cr4::update(|flags| flags.insert(Cr4Flags::OSXSAVE));
            XCr0::write(WITH_AVX);
        }
        HAS_AVX.store(true, Relaxed);
    }
    reset();
}

/// Gives the control registers the values that compiled code assumes.
pub fn reset() {
    // SAFETY: no x87 register is live across a call.
    unsafe { asm!("fninit", clobber_abi("C"), options(nomem, nostack)) };
    mxcsr::write(MxCsr::default());
}

/// Runs `switch` with default state, and then puts back the state that was interrupted.
pub fn preserving(switch: impl FnOnce()) {
    let mut area = SaveArea { legacy: MaybeUninit::uninit(), header: [0; 64], upper_halves: MaybeUninit::uninit() };
    let (area, avx, parts) = (&raw mut area, HAS_AVX.load(Relaxed), WITH_AVX.bits());
    // SAFETY: the area is aligned and big enough for the enabled parts, and is restored as it was saved.
    unsafe {
        if avx {
            asm!("xsave64 [{}]", "vzeroupper", in(reg) area, in("rax") parts, in("rdx") 0, clobber_abi("C"));
        } else {
            asm!("fxsave64 [{}]", in(reg) area);
        }
        reset();
        switch();
        if avx {
            asm!("xrstor64 [{}]", in(reg) area, in("rax") parts, in("rdx") 0, clobber_abi("C"));
        } else {
            asm!("fxrstor64 [{}]", in(reg) area, clobber_abi("C"));
        }
    }
}
