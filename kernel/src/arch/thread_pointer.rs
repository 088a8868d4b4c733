//! FS, through which compiled code finds the mounted thread's ELF thread-locals.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use x86_64::VirtAddr;
use x86_64::instructions::segmentation::{FS, Segment64};
use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::model_specific::FsBase;

static HAS_WRFSBASE: AtomicBool = AtomicBool::new(false);

/// Lets this core use the fast instruction, if it has it.
pub(super) fn enable() {
    if raw_cpuid::CpuId::new().get_extended_feature_info().is_some_and(|features| features.has_fsgsbase()) {
        // SAFETY: the CPU has the feature.
        unsafe { Cr4::update(|flags| flags.insert(Cr4Flags::FSGSBASE)) };
        HAS_WRFSBASE.store(true, Relaxed);
    }
}

/// # Safety
/// The address is canonical, and holds the thread-locals of the code that runs next.
#[inline(always)]
pub unsafe fn set(address: usize) {
    // SAFETY: by the contract.
    unsafe {
        let address = VirtAddr::new_unsafe(address as u64);
        if HAS_WRFSBASE.load(Relaxed) { FS::write_base(address) } else { FsBase::write(address) }
    }
}
