//! Reading, writing and controlling any descriptor.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use libc::*;

use super::descriptor::{self, Description, Object};
use super::errno::{Errno, Result, require, unsupported, value};
use super::{c, stdio, system};
use crate::io::{Read, Write};

/// The most that one vectored call moves. Several buffers go through one, so that they make one datagram or segment.
const GATHERED_BYTES: usize = 64 << 10;

#[inline]
fn read_from(description: &Description, buffer: &mut [u8]) -> Result<usize> {
    match description.refuse(O_WRONLY)? {
        Object::Socket(socket) => Ok(socket.receive(buffer, true, description.may_wait())?.0),
        Object::File(file, _) => Ok(Read::read(&mut &*file, buffer)?),
        Object::Input => stdio::read(buffer, description.may_wait()),
        Object::Random => system::fill_random(buffer, 0),
        Object::Zero => {
            buffer.fill(0);
            Ok(buffer.len())
        }
        Object::Directory(_) => Err(Errno(EISDIR)),
        Object::Null | Object::Output | Object::ErrorOutput => Ok(0),
    }
}

#[inline]
fn write_to(description: &Description, bytes: &[u8]) -> Result<usize> {
    match description.refuse(O_RDONLY)? {
        Object::Socket(socket) => return socket.send(bytes, None, description.may_wait()),
        Object::File(file, _) => return Ok(Write::write(&mut &*file, bytes)?),
        Object::Output => stdio::write(bytes, STDOUT_FILENO),
        Object::ErrorOutput => stdio::write(bytes, STDERR_FILENO),
        Object::Null | Object::Zero | Object::Random | Object::Input | Object::Directory(_) => {}
    }
    Ok(bytes.len())
}

/// Runs the body of a function that returns how many bytes it moved through a descriptor.
#[inline(always)]
pub fn transfer(descriptor: c_int, body: impl FnOnce(&Description) -> Result<usize>) -> ssize_t {
    value(|| Ok(body(&*descriptor::get(descriptor)?)? as ssize_t))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn read(descriptor: c_int, buffer: *mut u8, size: size_t) -> ssize_t {
    // SAFETY: the caller's buffer.
    transfer(descriptor, |description| read_from(description, unsafe { c::items_mut(buffer, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(descriptor: c_int, bytes: *const u8, size: size_t) -> ssize_t {
    // SAFETY: the caller's buffer.
    transfer(descriptor, |description| write_to(description, unsafe { c::items(bytes, size) }))
}

/// # Safety
/// There are `count` of them, and each describes a buffer.
unsafe fn parts<'a>(vectors: *const iovec, count: c_int) -> Result<&'a [iovec]> {
    require((0..=UIO_MAXIOV).contains(&count), EINVAL)?;
    // SAFETY: by the contract.
    Ok(unsafe { c::items(vectors, count as usize) })
}

/// Fills the caller's buffers by one `read`.
///
/// # Safety
/// As for [`parts`], and the buffers are writable.
pub unsafe fn scatter(
    vectors: *const iovec,
    count: c_int,
    read: impl FnOnce(&mut [u8]) -> Result<usize>,
) -> Result<usize> {
    // SAFETY: by the contract.
    let parts = unsafe { parts(vectors, count) }?;
    let room = parts.iter().fold(0, |room, part| part.iov_len.saturating_add(room));
    let mut whole = alloc::vec![0; room.min(GATHERED_BYTES)];
    let len = read(&mut whole)?;
    let mut rest = &whole[..len];
    for part in parts {
        // SAFETY: by the contract.
        rest.read(unsafe { c::items_mut(part.iov_base.cast(), part.iov_len) })?;
    }
    Ok(len)
}

/// The start of the caller's buffers, in one piece.
///
/// # Safety
/// As for [`parts`].
pub unsafe fn gather(vectors: *const iovec, count: c_int) -> Result<Vec<u8>> {
    let mut whole = Vec::new();
    // SAFETY: by the contract.
    unsafe {
        for part in parts(vectors, count)? {
            whole.extend_from_slice(c::items(part.iov_base.cast(), part.iov_len.min(GATHERED_BYTES - whole.len())));
        }
    }
    Ok(whole)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn readv(descriptor: c_int, vectors: *const iovec, count: c_int) -> ssize_t {
    // SAFETY: the caller's buffers.
    transfer(descriptor, |description| unsafe { scatter(vectors, count, |buffer| read_from(description, buffer)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(descriptor: c_int, vectors: *const iovec, count: c_int) -> ssize_t {
    // SAFETY: the caller's buffers.
    transfer(descriptor, |description| write_to(description, &unsafe { gather(vectors, count) }?))
}

fn set_nonblocking(description: &Description, on: bool) -> c_int {
    description.flags.update(Relaxed, Relaxed, |flags| if on { flags | O_NONBLOCK } else { flags & !O_NONBLOCK });
    0
}

/// Nothing is ever executed, so every descriptor may as well close then.
#[unsafe(no_mangle)]
unsafe extern "C" fn fcntl(descriptor: c_int, command: c_int, mut more: ...) -> c_int {
    // SAFETY: it is called for the commands that have an integer.
    let mut argument = || unsafe { more.arg::<c_int>() };
    value(|| {
        let description = descriptor::get(descriptor)?;
        let flags = description.flags.load(Relaxed);
        match command {
            F_DUPFD | F_DUPFD_CLOEXEC => {
                descriptor::install(description, argument().try_into().or(Err(Errno(EINVAL)))?)
            }
            F_GETFD => Ok(FD_CLOEXEC),
            F_SETFD => Ok(0),
            F_GETFL => Ok(flags),
            F_SETFL => match argument() {
                new if (new ^ flags) & O_APPEND != 0 => Err(unsupported("changing O_APPEND")),
                new => Ok(set_nonblocking(&description, new & O_NONBLOCK != 0)),
            },
            _ => Err(unsupported(format_args!("`fcntl` command {command}"))),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: Ioctl, mut more: ...) -> c_int {
    value(|| match (descriptor::get(descriptor)?, request) {
        // SAFETY: this request points at an integer.
        (description, FIONBIO) => Ok(set_nonblocking(&description, unsafe { *more.arg::<*const c_int>() } != 0)),
        (_, FIOCLEX | FIONCLEX) => Ok(0),
        (_, TCGETS | TIOCGWINSZ) => Err(Errno(ENOTTY)),
        _ => Err(unsupported(format_args!("`ioctl` request {request:#x}"))),
    })
}

/// The console may lead to a terminal or to a file, and plain text suits both.
#[unsafe(no_mangle)]
extern "C" fn isatty(descriptor: c_int) -> c_int {
    super::errno::fail::<c_int>(descriptor::get(descriptor).err().unwrap_or(Errno(ENOTTY)));
    0
}
