//! The ways to name a socket address.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use core::{iter, option, slice};

use super::dns;
use crate::io::{self, ErrorKind};

/// What can be turned into socket addresses. A host name is looked up by DNS, which parks only the caller.
pub trait ToSocketAddrs {
    /// The addresses, best first.
    type Iter: Iterator<Item = SocketAddr>;

    /// Returns the addresses. A name that does not exist is [`ErrorKind::NotFound`].
    fn to_socket_addrs(&self) -> io::Result<Self::Iter>;
}

macro_rules! literal {
    ($($form:ty),*) => {$(
        impl ToSocketAddrs for $form {
            type Iter = option::IntoIter<SocketAddr>;

            fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
                Ok(Some((*self).into()).into_iter())
            }
        }
    )*};
}
literal!(SocketAddr, SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16));

impl ToSocketAddrs for (&str, u16) {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let &(host, port) = self;
        let addresses: Vec<_> = match host.parse::<IpAddr>() {
            Ok(ip) => vec![(ip, port).into()],
            Err(_) => dns::resolve(host)?.into_iter().map(|ip| (ip, port).into()).collect(),
        };
        Ok(addresses.into_iter())
    }
}

impl ToSocketAddrs for (String, u16) {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        (self.0.as_str(), self.1).to_socket_addrs()
    }
}

impl ToSocketAddrs for str {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        if let Ok(address) = self.trim().parse() {
            return Ok(vec![address].into_iter());
        }
        let parts = self.trim().rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
        parts
            .ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, format!("{self:?} is not HOST:PORT")))?
            .to_socket_addrs()
    }
}

impl ToSocketAddrs for String {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        self.as_str().to_socket_addrs()
    }
}

impl<'a> ToSocketAddrs for &'a [SocketAddr] {
    type Iter = iter::Copied<slice::Iter<'a, SocketAddr>>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        Ok(self.iter().copied())
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {
    type Iter = T::Iter;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        (**self).to_socket_addrs()
    }
}

/// Tries each address until one works or the thread is cancelled, and returns the last result.
pub(super) fn first_that_works<T>(
    addresses: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddrV4) -> io::Result<T>,
) -> io::Result<T> {
    let mut result = Err(io::Error::message(ErrorKind::InvalidInput, "no address was given"));
    for address in addresses.to_socket_addrs()? {
        result = match address {
            SocketAddr::V4(address) => attempt(address),
            SocketAddr::V6(_) => {
                Err(io::Error::new(ErrorKind::Unsupported, format!("{address}: IPv6 is not supported")))
            }
        };
        if result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Cancelled) {
            break;
        }
    }
    result
}

/// Checks an address to send to. As on Linux, 0.0.0.0 means this machine.
pub(super) fn destination(address: SocketAddrV4) -> io::Result<SocketAddrV4> {
    match address.port() {
        0 => Err(io::Error::message(ErrorKind::InvalidInput, "port 0 is not a destination")),
        port if address.ip().is_unspecified() => Ok(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)),
        _ => Ok(address),
    }
}
