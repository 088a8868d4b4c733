//! Socket addresses, and looking names up.

use alloc::boxed::Box;
use core::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use core::ptr::null_mut;

use libc::*;

use super::c::{Out, Text};
use super::errno::{Errno, Result, fail, log_once, require};
use crate::io::ErrorKind;
use crate::net::ToSocketAddrs;

/// # Safety
/// `address` points at `len` bytes.
pub unsafe fn read(address: *const sockaddr_in, len: socklen_t) -> Result<SocketAddrV4> {
    require(len as usize >= size_of::<sockaddr_in>(), EINVAL)?;
    // SAFETY: by the contract.
    let address = unsafe { address.read_unaligned() };
    require(c_int::from(address.sin_family) == AF_INET, EAFNOSUPPORT)?;
    Ok(SocketAddrV4::new(Ipv4Addr::from_bits(u32::from_be(address.sin_addr.s_addr)), u16::from_be(address.sin_port)))
}

fn encode(address: SocketAddr) -> sockaddr_in {
    let ip = if let SocketAddr::V4(address) = address { *address.ip() } else { Ipv4Addr::UNSPECIFIED };
    let sin_addr = in_addr { s_addr: ip.to_bits().to_be() };
    sockaddr_in { sin_family: AF_INET as _, sin_port: address.port().to_be(), sin_addr, sin_zero: [0; _] }
}

/// Gives the caller as much of a result as it has room for, if it wants any, and returns how much that was.
///
/// # Safety
/// `to` is null, or has as many bytes as `room` points at.
pub unsafe fn give<T>(value: T, to: *mut u8, room: *mut socklen_t) -> usize {
    if to.is_null() {
        return 0;
    }
    // SAFETY: by the contract.
    unsafe {
        let len = size_of::<T>().min(room.replace(size_of::<T>() as _) as usize);
        to.copy_from_nonoverlapping((&raw const value).cast(), len);
        len
    }
}

/// # Safety
/// As for [`give`].
pub unsafe fn write(address: SocketAddr, to: *mut u8, room: *mut socklen_t) {
    // SAFETY: the same contract.
    unsafe { give(encode(address), to, room) };
}

/// One of the list that `getaddrinfo` gives.
#[repr(C)]
struct Found {
    info: addrinfo,
    address: sockaddr_in,
}

/// A service is a port's number, since there is no table of names.
#[unsafe(no_mangle)]
extern "C" fn getaddrinfo(host: Text, service: Text, hints: Option<&addrinfo>, list: Out<*mut addrinfo>) -> c_int {
    // SAFETY: it holds only integers and pointers.
    let blank: addrinfo = unsafe { core::mem::zeroed() };
    let addrinfo { ai_flags, ai_family, ai_socktype, ai_protocol, .. } = *hints.unwrap_or(&blank);
    if !matches!(ai_family, AF_UNSPEC | AF_INET) {
        return EAI_FAMILY;
    }
    let Some(port) = service.get().map_or(Some(0), |port| port.to_str().ok()?.parse::<u16>().ok()) else {
        return EAI_SERVICE;
    };
    let host = match host.get().map(|host| host.to_str()) {
        None if ai_flags & AI_PASSIVE != 0 => "0.0.0.0",
        None => "localhost",
        Some(Ok(host)) if ai_flags & AI_NUMERICHOST == 0 || host.parse::<Ipv4Addr>().is_ok() => host,
        Some(_) => return EAI_NONAME,
    };
    let addresses = match (host, port).to_socket_addrs() {
        Ok(addresses) => addresses.filter(SocketAddr::is_ipv4),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => return EAI_NONAME,
        Err(error) if error.kind() == ErrorKind::Cancelled => {
            fail::<c_int>(Errno(ECANCELED));
            return EAI_SYSTEM;
        }
        Err(error) => {
            log_once(error);
            return EAI_AGAIN;
        }
    };
    let first = *list.write(addresses.rfold(null_mut(), |ai_next, address| {
        let ai_addrlen = size_of::<sockaddr_in>() as _;
        let info = addrinfo { ai_family: AF_INET, ai_socktype, ai_protocol, ai_addrlen, ai_next, ..blank };
        let found = Box::into_raw(Box::new(Found { info, address: encode(address) }));
        // SAFETY: it was just made.
        unsafe { (*found).info.ai_addr = (&raw mut (*found).address).cast() };
        found.cast()
    }));
    if first.is_null() { EAI_NONAME } else { 0 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn freeaddrinfo(mut list: *mut addrinfo) {
    while !list.is_null() {
        // SAFETY: `getaddrinfo` boxed each.
        list = unsafe { Box::from_raw(list.cast::<Found>()) }.info.ai_next;
    }
}

#[unsafe(no_mangle)]
extern "C" fn gai_strerror(error: c_int) -> *const c_char {
    let text = match error {
        EAI_NONAME => c"Name or service not known",
        EAI_AGAIN => c"Temporary failure in name resolution",
        EAI_FAMILY => c"Only IPv4 is supported",
        EAI_SERVICE => c"A service must be a port number",
        _ => c"Unknown error",
    };
    text.as_ptr()
}
