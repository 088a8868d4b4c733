//! Floating-point and vector registers across preemption. The suite also runs these on CPUs without AVX and XSAVE.

use alloc::vec::Vec;
use core::arch::asm;
use core::arch::x86_64::__cpuid;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

use guest_tests::wait_until;
use hata::{diag, settings, thread};

const DEFAULT_MXCSR: u32 = 0x1f80;
const DEFAULT_X87_CONTROL: u16 = 0x37f;
/// OSXSAVE and AVX, in ECX of CPUID leaf 1.
const AVX_IS_ON: u32 = 0b11 << 27;

static STOP: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
struct Registers {
    vectors: [[u64; 4]; 16],
    x87: i64,
    mxcsr: u32,
    x87_control: u16,
}

/// Loads the registers, spins until [`STOP`], and stores them again.
macro_rules! hold {
    ($registers:expr, $move:literal, $name:literal) => {
        asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            concat!($move, " ", $name, "\\n, [rdi + 32 * \\n]"),
            ".endr",
            "fild qword ptr [rdi + 512]", "ldmxcsr [rdi + 520]", "fldcw [rdi + 524]",
            "2: cmp byte ptr [rsi], 0", "je 2b",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            concat!($move, " [rdi + 32 * \\n], ", $name, "\\n"),
            ".endr",
            "fistp qword ptr [rdi + 512]", "stmxcsr [rdi + 520]", "fnstcw [rdi + 524]",
            "fninit", "ldmxcsr [rdx]",
            in("rdi") $registers, in("rsi") &STOP, in("rdx") &DEFAULT_MXCSR, clobber_abi("C"),
        )
    };
}

fn control_registers() -> (u32, u16) {
    let (mut mxcsr, mut x87) = (0, 0);
    // SAFETY: only stores to these two variables.
    unsafe { asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut mxcsr, in(reg) &raw mut x87) };
    // The low bits of MXCSR are exception flags.
    (mxcsr & !0x3f_u32, x87)
}

#[hata::test]
fn preempted_threads_keep_every_register_and_new_ones_start_clean() {
    static HOLDING: AtomicUsize = AtomicUsize::new(0);
    let count = 2 * settings::cores() + 1;
    let holder = |seed: u64| {
        let rounding = seed % 3 + 1;
        let pattern = Registers {
            vectors: core::array::from_fn(|n| core::array::from_fn(|lane| seed << 32 | (4 * n + lane) as u64)),
            x87: seed as i64 + 1000,
            mxcsr: DEFAULT_MXCSR | (rounding as u32) << 13,
            x87_control: DEFAULT_X87_CONTROL | (rounding as u16) << 10,
        };
        let mut held = pattern.clone();
        HOLDING.fetch_add(1, Relaxed);
        // SAFETY: AVX is used only where it is on, and the control registers are put back before Rust runs again.
        unsafe {
            match __cpuid(1).ecx & AVX_IS_ON == AVX_IS_ON {
                true => hold!(&raw mut held, "vmovdqu", "ymm"),
                false => hold!(&raw mut held, "movdqu", "xmm"),
            }
        }
        assert_eq!(held, pattern);
    };
    let holders: Vec<_> = (1..=count as u64).map(|seed| thread::spawn(move || holder(seed))).collect();
    let preemptions = || diag::carriers().iter().map(|carrier| carrier.preemptions).sum::<usize>();
    let enough = preemptions() + 10 * count;
    wait_until(|| {
        assert_eq!(thread::spawn(control_registers).join().unwrap(), (DEFAULT_MXCSR, DEFAULT_X87_CONTROL));
        HOLDING.load(Relaxed) == count && preemptions() > enough
    });
    STOP.store(true, Release);
    holders.into_iter().for_each(|holder| holder.join().unwrap());
}
