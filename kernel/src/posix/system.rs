//! `syscall`, randomness, and facts about the machine.

#![expect(non_upper_case_globals, reason = "Linux's names for its calls")]

use libc::*;

use super::c;
use super::errno::{Errno, Result, require, status, unsupported, value};
use crate::arch::PAGE;
use crate::memory::frames;
use crate::net::random;
use crate::settings;

/// The one program, which may do anything.
const PROCESS: pid_t = 1;
const ROOT: uid_t = 0;
const HOST_NAME: &[u8] = b"hata";

/// C declares it variadic. On x86_64 such a call passes integers just as this one takes them, and a definition with
/// `...` would put 176 bytes of saved registers in the frames of every parked thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, _: usize, f: usize) -> c_long {
    // SAFETY: the caller's arguments, of which a call uses only those that it has.
    value(|| unsafe {
        match number {
            SYS_futex => super::futex::futex(a as _, b as _, c as _, d as _, f as _),
            _ => seldom(number, a, b, c),
        }
    })
}

/// # Safety
/// The arguments are those of the system call.
#[inline(never)]
unsafe fn seldom(number: c_long, a: usize, b: usize, c: usize) -> Result<c_long> {
    match number {
        SYS_gettid => Ok(super::thread::gettid().into()),
        SYS_getpid => Ok(PROCESS.into()),
        SYS_sched_yield => Ok(super::thread::sched_yield().into()),
        // SAFETY: by the contract.
        SYS_getrandom => unsafe { fill_random(c::items_mut(a as _, b), c as _) }.map(|len| len as _),
        // `std` tries these first, and does without them.
        SYS_copy_file_range | SYS_splice | SYS_statx => Err(Errno(ENOSYS)),
        _ => Err(unsupported(format_args!("system call {number}"))),
    }
}

/// Without a source of entropy, only a caller that says it needs no secret is served.
pub fn fill_random(buffer: &mut [u8], flags: c_uint) -> Result<usize> {
    if !random::fill(buffer) && flags & GRND_INSECURE == 0 {
        return Err(unsupported("getrandom on a machine with no RDSEED, RDRAND or virtio-rng"));
    }
    Ok(buffer.len())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, size: size_t, flags: c_uint) -> ssize_t {
    // SAFETY: the caller's buffer.
    value(|| fill_random(unsafe { c::items_mut(buffer, size) }, flags).map(|len| len as _))
}

#[unsafe(no_mangle)]
extern "C" fn sysconf(name: c_int) -> c_long {
    value(|| {
        Ok(match name {
            _SC_PAGESIZE => PAGE,
            _SC_NPROCESSORS_CONF => settings::cores(),
            _SC_NPROCESSORS_ONLN => settings::carriers(),
            _SC_PHYS_PAGES => frames::total_count(),
            _SC_AVPHYS_PAGES => frames::free_count(),
            _SC_OPEN_MAX => super::descriptor::MOST,
            _SC_IOV_MAX => UIO_MAXIOV as usize,
            _SC_HOST_NAME_MAX => HOST_NAME.len(),
            _ => return Err(Errno(EINVAL)),
        } as c_long)
    })
}

/// There is no auxiliary vector, and zero says that an entry is missing.
#[unsafe(no_mangle)]
extern "C" fn getauxval(entry: c_ulong) -> c_ulong {
    if entry == AT_PAGESZ { PAGE as c_ulong } else { 0 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gethostname(buffer: *mut u8, size: size_t) -> c_int {
    // SAFETY: the caller's buffer.
    status(|| require(c::fill(unsafe { c::items_mut(buffer, size) }, HOST_NAME), ENAMETOOLONG))
}

/// There is no list of users, so none is found.
#[unsafe(no_mangle)]
extern "C" fn getpwuid_r(_: uid_t, _: *mut passwd, _: *mut c_char, _: size_t, found: c::Out<*mut passwd>) -> c_int {
    found.write(core::ptr::null_mut());
    0
}

macro_rules! constants {
    ($($name:ident -> $type:ty = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $type {
            $value
        }
    )*};
}

constants! {
    getpid -> pid_t = PROCESS;
    getppid -> pid_t = 0;
    getuid -> uid_t = ROOT;
    geteuid -> uid_t = ROOT;
    getgid -> gid_t = ROOT;
    getegid -> gid_t = ROOT;
}
