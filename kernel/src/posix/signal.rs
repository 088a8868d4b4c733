//! Signals. None is ever delivered, so each counts as ignored, and a handler is refused.
//!
//! `std` then leaves stack overflows to the kernel, and maps no signal stack for each thread.

use libc::*;

use super::c::Out;
use super::errno::{Result, require, status, unsupported, value};

/// The signals of Linux, which are the first word of a `sigset_t`.
type Set = u64;

fn check(signal: c_int, handler: sighandler_t, call: &str) -> Result<()> {
    require((1..=Set::BITS as c_int).contains(&signal), EINVAL)?;
    if matches!(handler, SIG_IGN | SIG_DFL) {
        Ok(())
    } else {
        Err(unsupported(format_args!("`{call}` with a handler")))
    }
}

#[unsafe(no_mangle)]
extern "C" fn signal(signal: c_int, handler: sighandler_t) -> isize {
    value(|| check(signal, handler, "signal").map(|()| SIG_IGN as isize))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: each is null or the caller's, and may be the other. The structure is valid as zeros.
    status(|| unsafe {
        check(signal, new.as_ref().map_or(SIG_IGN, |new| new.sa_sigaction), "sigaction")?;
        if !old.is_null() {
            old.write(libc::sigaction { sa_sigaction: SIG_IGN, ..core::mem::zeroed() });
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn sigemptyset(set: Out<Set>) -> c_int {
    set.write(0);
    0
}

#[unsafe(no_mangle)]
extern "C" fn sigfillset(set: Out<Set>) -> c_int {
    set.write(Set::MAX);
    0
}

#[unsafe(no_mangle)]
extern "C" fn sigaddset(set: &mut Set, signal: c_int) -> c_int {
    status(|| check(signal, SIG_IGN, "sigaddset").map(|()| *set |= 1 << (signal - 1)))
}

/// In effect every signal is always blocked.
#[unsafe(no_mangle)]
extern "C" fn pthread_sigmask(_how: c_int, _new: *const Set, old: Option<Out<Set>>) -> c_int {
    old.map_or(0, |old| sigfillset(old))
}
