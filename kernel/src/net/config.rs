//! Starting the stack, and the machine's address on its link.

use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::net::Ipv4Addr;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use smoltcp::wire::Ipv4Cidr;

use super::{daemon, dhcp, link, loopback, random, socket_wait, tcp, timer};
use crate::io::{self, ErrorKind};
use crate::sched::Monitor;
use crate::settings;
use crate::sync::OnceLock;
use crate::time::Instant;

/// The prefix of a static address that names none.
const DEFAULT_PREFIX: u8 = 24;
const NO_CARD: io::Error = io::Error::message(ErrorKind::NetworkDown, "the machine has no network card");

/// The machine's place on its network.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Its address.
    pub address: Ipv4Addr,
    /// How many leading bits of that address its neighbours share.
    pub prefix_len: u8,
    /// The router to every other host.
    pub gateway: Option<Ipv4Addr>,
    /// The DNS servers, in the order in which they are asked.
    pub dns_servers: Vec<Ipv4Addr>,
}

impl Config {
    fn subnet(&self) -> Ipv4Cidr {
        Ipv4Cidr::new(self.address, self.prefix_len)
    }
}

static CONFIG: Monitor<Option<Config>> = Monitor::new(None);
/// Copies from `CONFIG` for the path of every packet. Zero is none.
static ADDRESS: AtomicU32 = AtomicU32::new(0);
static BROADCAST: AtomicU32 = AtomicU32::new(0);

/// Starts the network card if need be, parks until it has an address, and returns that.
///
/// # Errors
///
/// [`ErrorKind::NetworkDown`] if there is no card that works, [`ErrorKind::InvalidInput`] for a bad `hata.ip`,
/// `hata.gateway` or `hata.dns`, and [`ErrorKind::Cancelled`].
pub fn config() -> io::Result<Config> {
    if !start_link()? {
        return Err(NO_CARD);
    }
    Ok(CONFIG.lock().wait_for(0, socket_wait(None), |config| (**config).clone())?)
}

/// Runs `start` once, and gives each caller its result.
fn once<T: Copy>(result: &OnceLock<io::Result<T>>, start: fn() -> io::Result<T>) -> io::Result<T> {
    result.get_or_init(start).as_ref().copied().map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

/// Starts what even loopback needs.
fn start_stack() -> io::Result<()> {
    static STARTED: OnceLock<io::Result<()>> = OnceLock::new();
    once(&STARTED, || {
        random::start();
        tcp::start()?;
        timer::start()?;
        daemon("hata-loopback", loopback::run)
    })
}

/// Returns whether there is a card.
fn start_link() -> io::Result<bool> {
    static STARTED: OnceLock<io::Result<bool>> = OnceLock::new();
    once(&STARTED, || {
        start_stack()?;
        let fixed = from_settings()?;
        let leased = fixed.is_none();
        set(fixed);
        let Some(link) = link::start()? else { return Ok(false) };
        if leased {
            let servers = addresses("dns")?;
            daemon("hata-dhcp", move || dhcp::run(link, &servers))?;
        }
        Ok(true)
    })
}

pub(super) fn bad_setting(key: &str, wanted: &str) -> io::Error {
    let value = settings::value(key).unwrap_or_default();
    io::Error::new(ErrorKind::InvalidInput, format!("hata.{key}={value} is not {wanted}"))
}

fn addresses(key: &str) -> io::Result<Vec<Ipv4Addr>> {
    let words = settings::value(key).unwrap_or_default().split([',', ' ']).filter(|word| !word.is_empty());
    words.map(|word| word.parse().map_err(|_| bad_setting(key, "an IPv4 address such as 10.0.2.2"))).collect()
}

/// The static configuration, if the boot arguments give one.
fn from_settings() -> io::Result<Option<Config>> {
    let gateway = addresses("gateway")?.first().copied();
    let dns_servers = addresses("dns")?;
    let Some(text) = settings::value("ip").map(str::trim).filter(|text| !text.eq_ignore_ascii_case("dhcp")) else {
        return if gateway.is_some() { Err(bad_setting("gateway", "of use without hata.ip")) } else { Ok(None) };
    };
    let subnet = text.parse().ok().or_else(|| Some(Ipv4Cidr::new(text.parse().ok()?, DEFAULT_PREFIX)));
    let is_host = |ip: Ipv4Addr| !(ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || ip.is_broadcast());
    let subnet = subnet.filter(|subnet: &Ipv4Cidr| is_host(subnet.address()));
    let subnet = subnet.ok_or_else(|| bad_setting("ip", "`dhcp` or a host's IPv4 address such as 10.0.2.15/24"))?;
    Ok(Some(Config { address: subnet.address(), prefix_len: subnet.prefix_len(), gateway, dns_servers }))
}

pub(super) fn set(new: Option<Config>) {
    let mut config = CONFIG.lock();
    ADDRESS.store(new.as_ref().map_or(0, |new| new.address.to_bits()), Relaxed);
    BROADCAST.store(new.as_ref().and_then(|new| new.subnet().broadcast()).map_or(0, Ipv4Addr::to_bits), Relaxed);
    *config = new;
    config.wake_all(0);
}

#[inline]
pub(super) fn address() -> Option<Ipv4Addr> {
    Some(Ipv4Addr::from_bits(ADDRESS.load(Relaxed))).filter(|address| !address.is_unspecified())
}

#[inline]
pub(super) fn is_broadcast(address: Ipv4Addr) -> bool {
    address.is_broadcast() || (address.to_bits() == BROADCAST.load(Relaxed) && !address.is_unspecified())
}

#[derive(PartialEq, Eq)]
pub(super) enum NextHop {
    Local,
    Broadcast,
    Neighbour(Ipv4Addr),
    None,
}

pub(super) fn next_hop(destination: Ipv4Addr) -> NextHop {
    if destination.is_loopback() || Some(destination) == address() {
        return NextHop::Local;
    }
    match &*CONFIG.lock() {
        Some(_) if is_broadcast(destination) => NextHop::Broadcast,
        Some(config) if config.subnet().contains_addr(&destination) => NextHop::Neighbour(destination),
        Some(Config { gateway: Some(gateway), .. }) if !destination.is_multicast() => NextHop::Neighbour(*gateway),
        _ => NextHop::None,
    }
}

/// Parks until the link has its address, and returns that.
fn await_address(deadline: Option<Instant>) -> io::Result<Ipv4Addr> {
    match address() {
        Some(address) => Ok(address),
        None => Ok(CONFIG.lock().wait_for(0, socket_wait(deadline), |_| address())?),
    }
}

/// Readies the stack for a socket on `local`, which must be an address of this machine.
pub(super) fn prepare_to_bind(local: Ipv4Addr) -> io::Result<()> {
    if local.is_loopback() {
        return start_stack();
    }
    let own = if start_link()? { Some(await_address(None)?) } else { None };
    if local.is_unspecified() || Some(local) == own {
        return Ok(());
    }
    Err(io::Error::new(ErrorKind::AddrNotAvailable, format!("{local} is not an address of this machine")))
}

/// Readies the stack to send to `destination`, and returns the address to send from.
pub(super) fn source_for(destination: Ipv4Addr, deadline: Option<Instant>) -> io::Result<Ipv4Addr> {
    if destination.is_loopback() {
        return start_stack().map(|()| Ipv4Addr::LOCALHOST);
    }
    if !start_link()? {
        return Err(NO_CARD);
    }
    let source = await_address(deadline)?;
    if next_hop(destination) == NextHop::None {
        return Err(io::Error::new(ErrorKind::NetworkUnreachable, format!("no route to {destination}")));
    }
    Ok(source)
}
