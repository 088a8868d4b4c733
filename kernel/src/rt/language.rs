//! The panic machinery of a program without `std`.

use alloc::boxed::Box;
use alloc::string::ToString;
use core::alloc::Layout;
use core::any::Any;
use core::panic::PanicInfo;

use crate::arch::backtrace::Frame;
use crate::arch::{self, Section, fatal};
use crate::memory::heap::Emergency;
use crate::println;
use crate::sched::{self, StopCause, Thread};

/// Ends the thread that asked, and no other.
#[alloc_error_handler]
fn out_of_memory(layout: Layout) -> ! {
    if sched::panic_count() > 0 {
        sched::stop_current(StopCause::Abort);
    }
    panic!("out of memory: cannot allocate {} bytes", layout.size())
}

/// Counts a panic until it is thrown. Formatting its message may start another, which then takes its place.
struct Preparing;

impl Drop for Preparing {
    fn drop(&mut self) {
        sched::count_panic(-1);
    }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let frame = Frame::here();
    if !arch::on_thread_stack() {
        core::mem::forget(Section::enter());
        fatal(format_args!("the kernel {info}{}", sched::backtrace(frame)));
    }
    sched::count_panic(1);
    let (preparing, emergency) = (Preparing, Emergency::declare());
    let message = Box::new(info.message().to_string());
    let place = info.location().expect("every panic has one");
    println!("thread {} panicked at {place}:\n{message}{}", Thread::current(), sched::backtrace(frame));
    if info.can_unwind() {
        core::mem::forget(preparing);
        unwinding::panic::begin_panic(message);
    }
    drop(emergency);
    sched::stop_current(StopCause::Abort)
}

/// Unwinds, with no report.
pub fn resume_unwind(payload: Box<dyn Any + Send>) -> ! {
    sched::count_panic(1);
    let emergency = Emergency::declare();
    unwinding::panic::begin_panic(payload);
    drop(emergency);
    sched::stop_current(StopCause::Abort)
}

/// Calls `work`, and stops any panic there.
#[inline(always)]
pub fn catch_unwind<R>(work: impl FnOnce() -> R) -> Result<R, Box<dyn Any + Send>> {
    unwinding::panic::catch_unwind(work).inspect_err(|_| sched::count_panic(-1))
}
