//! A stub resolver. Each look-up has its own socket, so it waits for no other, and a forger must guess port and id.

mod message;

use alloc::vec::Vec;
use alloc::{format, vec};
use core::net::Ipv4Addr;

use message::{Answer, Query};

use super::{UdpSocket, config, random};
use crate::io::{self, ErrorKind};
use crate::time::{Duration, Instant};

const PORT: u16 = 53;
/// Each round asks every server, and waits this many seconds for each.
const ROUNDS: [u64; 3] = [1, 2, 4];
/// The longest reply to a query without extensions (RFC 1035, 4.2.1).
const MAX_REPLY: usize = 512;

pub(super) fn resolve(name: &str) -> io::Result<Vec<Ipv4Addr>> {
    let fail = |kind, why: &str| io::Error::new(kind, format!("cannot resolve {name:?}: {why}"));
    let relative = name.strip_suffix('.').unwrap_or(name);
    // RFC 6761, 6.3.
    if relative.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost")) {
        return Ok(vec![Ipv4Addr::LOCALHOST]);
    }
    let query = Query::new(relative).ok_or_else(|| fail(ErrorKind::InvalidInput, "it is not a host name"))?;
    let servers = config()?.dns_servers;
    let mut failure = fail(ErrorKind::NetworkUnreachable, "no DNS server is known; hata.dns=ADDRESS names one");
    for (seconds, &server) in ROUNDS.iter().flat_map(|&seconds| servers.iter().map(move |server| (seconds, server))) {
        failure = match ask(server, &query, Instant::now() + Duration::from_secs(seconds)) {
            Ok(Answer::Found(addresses)) => return Ok(addresses),
            Ok(Answer::NoSuchHost) => return Err(fail(ErrorKind::NotFound, "it has no IPv4 address")),
            Ok(Answer::Failed) => fail(ErrorKind::Other, &format!("{server} could not answer")),
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => fail(error.kind(), &format!("{server}: {error}")),
        };
    }
    Err(failure)
}

fn ask(server: Ipv4Addr, query: &Query, deadline: Instant) -> io::Result<Answer> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect((server, PORT))?;
    let id = random::next() as u16;
    socket.send(&query.encode(id))?;
    let mut reply = vec![0; MAX_REPLY];
    loop {
        let left = Some(deadline.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero());
        socket.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        let len = socket.recv(&mut reply)?;
        if let Some(answer) = query.decode(id, &reply[..len]) {
            return Ok(answer);
        }
    }
}
