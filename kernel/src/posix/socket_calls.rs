//! The calls on a socket.

use libc::*;

use super::descriptor::{self, Description, Object};
use super::errno::{Errno, Result, require, status, unsupported, value};
use super::io::transfer;
use super::options::Options;
use super::socket::{ANYWHERE, Role, Socket, by_deadline};
use super::{address, c};
use crate::net::Shutdown;

/// Runs the body of a function that acts on a socket, and returns zero for success.
pub fn with_socket(descriptor: c_int, body: impl FnOnce(&Socket) -> Result<()>) -> c_int {
    status(|| body(descriptor::get(descriptor)?.socket()?))
}

fn open(socket: Socket, flags: c_int) -> Result<c_int> {
    descriptor::open(Object::Socket(socket), O_RDWR | flags & SOCK_NONBLOCK)
}

#[unsafe(no_mangle)]
extern "C" fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    value(|| match (family, kind & !(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol) {
        (AF_INET, SOCK_STREAM, 0 | IPPROTO_TCP) => open(Socket::new(true, Options::default()), kind),
        (AF_INET, SOCK_DGRAM, 0 | IPPROTO_UDP) => open(Socket::new(false, Options::default()), kind),
        // As on a Linux without IPv6, which programs are ready for.
        (AF_INET6, ..) => Err(Errno(EAFNOSUPPORT)),
        (_, kind, _) => Err(unsupported(format_args!("a `socket` of family {family} and type {kind}"))),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bind(descriptor: c_int, local: *const sockaddr_in, len: socklen_t) -> c_int {
    // SAFETY: the caller's address.
    with_socket(descriptor, |socket| socket.bind(unsafe { address::read(local, len) }?).map(drop))
}

/// The backlog is only a hint, and the native one is longer than what `std` asks for.
#[unsafe(no_mangle)]
extern "C" fn listen(descriptor: c_int, _backlog: c_int) -> c_int {
    with_socket(descriptor, |socket| {
        require(socket.is_stream, EOPNOTSUPP)?;
        require(matches!(socket.bound()?, Role::Listener(_)), EINVAL)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(descriptor: c_int, peer: *mut u8, room: *mut socklen_t, flags: c_int) -> c_int {
    value(|| {
        let description = descriptor::get(descriptor)?;
        let Socket { role, options, .. } = description.socket()?;
        let Some(Role::Listener(listener)) = role.get() else { return Err(Errno(EINVAL)) };
        let (stream, from) =
            by_deadline(listener.accept_by(options.receive_deadline(description.may_wait())), || false)?;
        let accepted = Socket::new(true, options.clone());
        accepted.assume(EINVAL, || Ok(Role::Stream(stream)))?;
        // SAFETY: the caller's buffer.
        unsafe { address::write(from, peer, room) };
        open(accepted, flags)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept(descriptor: c_int, peer: *mut u8, room: *mut socklen_t) -> c_int {
    // SAFETY: the same contract.
    unsafe { accept4(descriptor, peer, room, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(descriptor: c_int, peer: *const sockaddr_in, len: socklen_t) -> c_int {
    status(|| {
        let description = descriptor::get(descriptor)?;
        // SAFETY: the caller's address.
        description.socket()?.connect(unsafe { address::read(peer, len) }?, description.may_wait())
    })
}

/// Says whether a call with these flags may wait, unless one of them is not in `known`.
#[inline]
fn may_wait(description: &Description, flags: c_int, known: c_int) -> Result<bool> {
    match flags & !(known | MSG_DONTWAIT) {
        0 => Ok(flags & MSG_DONTWAIT == 0 && description.may_wait()),
        _ => Err(unsupported("a socket flag other than MSG_PEEK, MSG_DONTWAIT and MSG_NOSIGNAL")),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recvfrom(
    descriptor: c_int,
    buffer: *mut u8,
    size: size_t,
    flags: c_int,
    from: *mut u8,
    room: *mut socklen_t,
) -> ssize_t {
    // SAFETY: the caller's buffers.
    transfer(descriptor, |description| unsafe {
        let may_wait = may_wait(description, flags, MSG_PEEK)?;
        let (len, sender) =
            description.socket()?.receive(c::items_mut(buffer, size), flags & MSG_PEEK == 0, may_wait)?;
        match sender {
            Some(sender) => address::write(sender, from, room),
            None => _ = address::give((), from, room),
        }
        Ok(len)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recv(descriptor: c_int, buffer: *mut u8, size: size_t, flags: c_int) -> ssize_t {
    // SAFETY: the same contract.
    unsafe { recvfrom(descriptor, buffer, size, flags, core::ptr::null_mut(), core::ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendto(
    descriptor: c_int,
    bytes: *const u8,
    size: size_t,
    flags: c_int,
    to: *const sockaddr_in,
    len: socklen_t,
) -> ssize_t {
    // SAFETY: the caller's buffers.
    transfer(descriptor, |description| unsafe {
        let to = (!to.is_null()).then(|| address::read(to, len)).transpose()?;
        description.socket()?.send(c::items(bytes, size), to, may_wait(description, flags, MSG_NOSIGNAL)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(descriptor: c_int, bytes: *const u8, size: size_t, flags: c_int) -> ssize_t {
    // SAFETY: the same contract.
    unsafe { sendto(descriptor, bytes, size, flags, core::ptr::null(), 0) }
}

#[unsafe(no_mangle)]
extern "C" fn shutdown(descriptor: c_int, how: c_int) -> c_int {
    with_socket(descriptor, |socket| match (socket.role.get(), how) {
        (Some(Role::Stream(stream)), SHUT_RD) => Ok(stream.shutdown(Shutdown::Read)?),
        (Some(Role::Stream(stream)), SHUT_WR) => Ok(stream.shutdown(Shutdown::Write)?),
        (Some(Role::Stream(stream)), SHUT_RDWR) => Ok(stream.shutdown(Shutdown::Both)?),
        (Some(Role::Listener(listener)), SHUT_RD | SHUT_RDWR) => {
            listener.close();
            Ok(())
        }
        (_, SHUT_RD | SHUT_WR | SHUT_RDWR) => Err(Errno(ENOTCONN)),
        _ => Err(Errno(EINVAL)),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getsockname(descriptor: c_int, to: *mut u8, room: *mut socklen_t) -> c_int {
    with_socket(descriptor, |socket| {
        let local = match socket.role.get() {
            Some(Role::Stream(stream)) => stream.local_addr()?,
            Some(Role::Listener(listener)) => listener.local_addr()?,
            Some(Role::Datagram(socket)) => socket.source_addr()?,
            None => ANYWHERE.into(),
        };
        // SAFETY: the caller's buffer.
        unsafe { address::write(local, to, room) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getpeername(descriptor: c_int, to: *mut u8, room: *mut socklen_t) -> c_int {
    with_socket(descriptor, |socket| {
        let peer = match socket.role.get() {
            Some(Role::Stream(stream)) => stream.peer_addr()?,
            Some(Role::Datagram(socket)) => socket.peer_addr()?,
            _ => return Err(Errno(ENOTCONN)),
        };
        // SAFETY: the caller's buffer.
        unsafe { address::write(peer, to, room) };
        Ok(())
    })
}
