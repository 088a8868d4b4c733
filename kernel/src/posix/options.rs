//! Socket options. They are kept here, since most can be set before there is a native socket to give them to.

use core::sync::atomic::{AtomicI64, Ordering::Relaxed};

use libc::*;

use super::address::give;
use super::errno::{Errno, Result, require, unsupported};
use super::socket::{Role, Socket};
use super::socket_calls::with_socket;
use crate::time::{Duration, Instant};

const MICROS_PER_SECOND: i64 = 1_000_000;
const DEFAULT_HOPS: i64 = 64;
/// Linux's `tcp_keepalive_time`.
const DEFAULT_IDLE_SECONDS: i64 = 7200;

#[derive(Clone, Copy, PartialEq)]
enum Name {
    /// In microseconds. Zero is none.
    ReceiveTimeout,
    SendTimeout,
    /// In seconds. Negative is off.
    Linger,
    Hops,
    IdleSeconds,
    KeepAlive,
    NoDelay,
    Broadcast,
    /// A port can always be bound again at once.
    ReuseAddress,
}

const NAMES: usize = Name::ReuseAddress as usize + 1;

impl Name {
    fn of(level: c_int, option: c_int) -> Result<Self> {
        Ok(match (level, option) {
            (SOL_SOCKET, SO_RCVTIMEO) => Self::ReceiveTimeout,
            (SOL_SOCKET, SO_SNDTIMEO) => Self::SendTimeout,
            (SOL_SOCKET, SO_LINGER) => Self::Linger,
            (SOL_SOCKET, SO_KEEPALIVE) => Self::KeepAlive,
            (SOL_SOCKET, SO_BROADCAST) => Self::Broadcast,
            (SOL_SOCKET, SO_REUSEADDR) => Self::ReuseAddress,
            (IPPROTO_IP, IP_TTL) => Self::Hops,
            (IPPROTO_TCP, TCP_NODELAY) => Self::NoDelay,
            (IPPROTO_TCP, TCP_KEEPIDLE) => Self::IdleSeconds,
            _ => return Err(unsupported(format_args!("socket option {option} of level {level}"))),
        })
    }
}

pub struct Options([AtomicI64; NAMES]);

impl Default for Options {
    fn default() -> Self {
        let mut values = [0; NAMES];
        values[Name::Linger as usize] = -1;
        values[Name::Hops as usize] = DEFAULT_HOPS;
        values[Name::IdleSeconds as usize] = DEFAULT_IDLE_SECONDS;
        Self(values.map(AtomicI64::new))
    }
}

/// An accepted socket starts with its listener's.
impl Clone for Options {
    fn clone(&self) -> Self {
        Self(self.0.each_ref().map(|value| value.load(Relaxed).into()))
    }
}

impl Options {
    #[inline]
    fn get(&self, name: Name) -> i64 {
        self.0[name as usize].load(Relaxed)
    }

    #[inline]
    fn deadline(&self, timeout: Name, may_wait: bool) -> Option<Instant> {
        match self.get(timeout) {
            _ if !may_wait => Some(Instant::from_nanos(0)),
            0 => None,
            micros => Instant::now().checked_add(Duration::from_micros(micros as u64)),
        }
    }

    #[inline]
    pub fn receive_deadline(&self, may_wait: bool) -> Option<Instant> {
        self.deadline(Name::ReceiveTimeout, may_wait)
    }

    #[inline]
    pub fn send_deadline(&self, may_wait: bool) -> Option<Instant> {
        self.deadline(Name::SendTimeout, may_wait)
    }

    /// With any other time to linger, the data is delivered as always, but `close` does not wait for that.
    pub fn resets_on_close(&self) -> bool {
        self.get(Name::Linger) == 0
    }
}

impl Socket {
    /// Gives the native socket, if there is one, the options that it acts on.
    pub fn apply_options(&self) -> Result<()> {
        let (is_on, hops) = (|name| self.options.get(name) != 0, self.options.get(Name::Hops) as u8);
        match self.role.get() {
            Some(Role::Stream(stream)) => {
                let idle = Duration::from_secs(self.options.get(Name::IdleSeconds) as u64);
                let keepalive =
                    is_on(Name::KeepAlive).then_some(idle).or_else(crate::net::TcpStream::default_keepalive);
                if stream.keepalive()? != keepalive {
                    stream.set_keepalive(keepalive)?;
                }
                stream.set_hop_limit(hops);
                stream.set_nodelay(is_on(Name::NoDelay))?;
            }
            Some(Role::Datagram(socket)) => {
                socket.set_hop_limit(hops);
                socket.set_broadcast(is_on(Name::Broadcast))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn take_error(&self) -> c_int {
        let kind = match self.role.get() {
            Some(Role::Stream(stream)) => stream.failure().filter(|_| !self.failure_is_known.swap(true, Relaxed)),
            Some(Role::Datagram(socket)) => socket.take_error(),
            _ => None,
        };
        kind.map_or(0, |kind| Errno::from(kind).0)
    }
}

/// # Safety
/// `value` points at `len` bytes.
unsafe fn take<T>(value: *const u8, len: socklen_t) -> Result<T> {
    require(len as usize >= size_of::<T>(), EINVAL)?;
    // SAFETY: by the contract.
    Ok(unsafe { value.cast::<T>().read_unaligned() })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setsockopt(
    descriptor: c_int,
    level: c_int,
    option: c_int,
    value: *const u8,
    len: socklen_t,
) -> c_int {
    // SAFETY: the caller's value, of the type that the option has.
    with_socket(descriptor, |socket| unsafe {
        let name = Name::of(level, option)?;
        let value = match name {
            Name::ReceiveTimeout | Name::SendTimeout => {
                let timeval { tv_sec, tv_usec } = take(value, len)?;
                require(tv_sec >= 0 && (0..MICROS_PER_SECOND).contains(&tv_usec), EDOM)?;
                tv_sec.saturating_mul(MICROS_PER_SECOND).saturating_add(tv_usec)
            }
            Name::Linger => match take(value, len)? {
                linger { l_onoff: 0, .. } => -1,
                linger { l_linger, .. } => (l_linger as u32).into(),
            },
            _ => match (name, take::<c_int>(value, len)?) {
                (Name::Hops, -1) => DEFAULT_HOPS,
                (Name::Hops, hops @ 1..=255) => hops.into(),
                (Name::IdleSeconds, seconds @ 1..) => seconds.into(),
                (Name::Hops | Name::IdleSeconds, _) => return Err(Errno(EINVAL)),
                (_, on) => (on != 0).into(),
            },
        };
        socket.options.0[name as usize].store(value, Relaxed);
        socket.apply_options()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getsockopt(
    descriptor: c_int,
    level: c_int,
    option: c_int,
    to: *mut u8,
    room: *mut socklen_t,
) -> c_int {
    // SAFETY: the caller's buffer. Unlike an address, an option reports the length that was written.
    with_socket(descriptor, |socket| unsafe {
        *room = match (level, option) {
            (SOL_SOCKET, SO_ERROR) => give(socket.take_error(), to, room),
            (SOL_SOCKET, SO_TYPE) => give(if socket.is_stream { SOCK_STREAM } else { SOCK_DGRAM }, to, room),
            _ => match Name::of(level, option).map(|name| (name, socket.options.get(name)))? {
                (Name::ReceiveTimeout | Name::SendTimeout, micros) => {
                    give(timeval { tv_sec: micros / MICROS_PER_SECOND, tv_usec: micros % MICROS_PER_SECOND }, to, room)
                }
                (Name::Linger, seconds) => {
                    give(linger { l_onoff: (seconds >= 0).into(), l_linger: seconds.max(0) as c_int }, to, room)
                }
                (_, value) => give(value as c_int, to, room),
            },
        } as socklen_t;
        Ok(())
    })
}
