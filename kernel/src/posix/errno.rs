//! Error numbers, and how a C function reports one.

use alloc::collections::BTreeSet;
use alloc::string::{String, ToString};
use core::cell::Cell;
use core::fmt::Display;

use libc::*;

use super::c;
use crate::io::{self, ErrorKind};
use crate::sync::Mutex;

/// A value of `errno`.
#[derive(Clone, Copy, PartialEq)]
pub struct Errno(pub c_int);

pub type Result<T> = core::result::Result<T, Errno>;

#[thread_local]
static ERRNO: Cell<c_int> = Cell::new(0);

#[unsafe(no_mangle)]
extern "C" fn __errno_location() -> *mut c_int {
    ERRNO.as_ptr()
}

/// A type that C functions return.
pub trait Returned {
    /// The value that tells the caller to look at `errno`.
    const FAILED: Self;
}

macro_rules! minus_one {
    ($($type:ty),*) => {$(
        impl Returned for $type {
            const FAILED: Self = -1;
        }
    )*};
}
minus_one!(i32, i64, isize);

impl<T> Returned for *mut T {
    const FAILED: Self = core::ptr::null_mut();
}

/// Sets `errno`, and returns what says so.
#[inline]
pub fn fail<T: Returned>(Errno(number): Errno) -> T {
    ERRNO.set(number);
    T::FAILED
}

/// Runs the body of a function that returns a value.
#[inline(always)]
pub fn value<T: Returned>(body: impl FnOnce() -> Result<T>) -> T {
    body().unwrap_or_else(fail)
}

/// Runs the body of a function that returns zero for success.
#[inline(always)]
pub fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    value(|| body().map(|()| 0))
}

/// Fails with `number` unless `condition` holds.
#[inline(always)]
pub fn require(condition: bool, number: c_int) -> Result<()> {
    if condition { Ok(()) } else { Err(Errno(number)) }
}

/// Logs a line, the first time that it comes up.
#[cold]
pub fn log_once(line: impl Display) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    // A line may quote a host name that a client chose.
    const MOST_LINES: usize = 1000;
    let mut logged = LOGGED.lock();
    if logged.len() < MOST_LINES && logged.insert(line.to_string()) {
        crate::eprintln!("hata: {line}");
    }
}

/// The error for a call that Hata does not have.
#[cold]
pub fn unsupported(call: impl Display) -> Errno {
    log_once(format_args!("{call} is not supported, and fails with ENOSYS"));
    Errno(ENOSYS)
}

impl From<ErrorKind> for Errno {
    fn from(kind: ErrorKind) -> Self {
        use ErrorKind::*;
        Self(match kind {
            NotFound => ENOENT,
            PermissionDenied => EACCES,
            ConnectionRefused => ECONNREFUSED,
            ConnectionReset => ECONNRESET,
            ConnectionAborted => ECONNABORTED,
            HostUnreachable => EHOSTUNREACH,
            NetworkUnreachable => ENETUNREACH,
            NetworkDown => ENETDOWN,
            NotConnected => ENOTCONN,
            AddrInUse => EADDRINUSE,
            AddrNotAvailable => EADDRNOTAVAIL,
            BrokenPipe => EPIPE,
            AlreadyExists => EEXIST,
            WouldBlock => EAGAIN,
            NotADirectory => ENOTDIR,
            IsADirectory => EISDIR,
            DirectoryNotEmpty => ENOTEMPTY,
            ReadOnlyFilesystem => EROFS,
            InvalidInput | InvalidFilename => EINVAL,
            TimedOut => ETIMEDOUT,
            StorageFull => ENOSPC,
            FileTooLarge => EFBIG,
            ResourceBusy => EBUSY,
            // Not EINTR, which `std` answers by trying again.
            Cancelled => ECANCELED,
            Unsupported => EOPNOTSUPP,
            OutOfMemory => ENOMEM,
            _ => EIO,
        })
    }
}

impl From<io::Error> for Errno {
    #[cold]
    fn from(error: io::Error) -> Self {
        let number = Self::from(error.kind());
        // That number says nothing of the cause, such as a damaged volume.
        if number == Self(EIO) {
            log_once(error);
        }
        number
    }
}

/// The words that programs on Linux print.
fn describe(number: c_int) -> &'static str {
    match number {
        0 => "Success",
        EPERM => "Operation not permitted",
        ENOENT => "No such file or directory",
        ESRCH => "No such process",
        EINTR => "Interrupted system call",
        EIO => "Input/output error",
        EBADF => "Bad file descriptor",
        EAGAIN => "Resource temporarily unavailable",
        ENOMEM => "Cannot allocate memory",
        EACCES => "Permission denied",
        EFAULT => "Bad address",
        EBUSY => "Device or resource busy",
        EEXIST => "File exists",
        ENOTDIR => "Not a directory",
        EISDIR => "Is a directory",
        EINVAL => "Invalid argument",
        EMFILE => "Too many open files",
        ENOTTY => "Inappropriate ioctl for device",
        EFBIG => "File too large",
        ENOSPC => "No space left on device",
        ESPIPE => "Illegal seek",
        EROFS => "Read-only file system",
        EPIPE => "Broken pipe",
        ERANGE => "Numerical result out of range",
        EDEADLK => "Resource deadlock avoided",
        ENOSYS => "Function not implemented",
        ENOTEMPTY => "Directory not empty",
        EILSEQ => "Invalid or incomplete multibyte or wide character",
        ENOTSOCK => "Socket operation on non-socket",
        EDESTADDRREQ => "Destination address required",
        EMSGSIZE => "Message too long",
        ENOPROTOOPT => "Protocol not available",
        EOPNOTSUPP => "Operation not supported",
        EAFNOSUPPORT => "Address family not supported by protocol",
        EADDRINUSE => "Address already in use",
        EADDRNOTAVAIL => "Cannot assign requested address",
        ENETDOWN => "Network is down",
        ENETUNREACH => "Network is unreachable",
        ECONNABORTED => "Software caused connection abort",
        ECONNRESET => "Connection reset by peer",
        EISCONN => "Transport endpoint is already connected",
        ENOTCONN => "Transport endpoint is not connected",
        ETIMEDOUT => "Connection timed out",
        ECONNREFUSED => "Connection refused",
        EHOSTUNREACH => "No route to host",
        EALREADY => "Operation already in progress",
        EINPROGRESS => "Operation now in progress",
        ECANCELED => "Operation canceled",
        _ => "Unknown error",
    }
}

#[unsafe(export_name = "__xpg_strerror_r")]
unsafe extern "C" fn strerror_r(number: c_int, buffer: *mut u8, size: size_t) -> c_int {
    // SAFETY: the caller's buffer.
    if c::fill(unsafe { c::items_mut(buffer, size) }, describe(number).as_bytes()) { 0 } else { ERANGE }
}
