//! Forwarded ports, as people type them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

/// The transport of a forwarded port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// TCP.
    Tcp,
    /// UDP.
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Tcp { "tcp" } else { "udp" })
    }
}

/// A port of the host's 127.0.0.1 that leads to a port of the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    /// The host's port, or 0 for any free one.
    pub host: u16,
    /// The guest's port.
    pub guest: u16,
    /// The transport.
    pub protocol: Protocol,
}

impl Forward {
    /// From any free TCP port of the host.
    pub fn tcp(guest: u16) -> Self {
        Self { host: 0, guest, protocol: Protocol::Tcp }
    }

    /// From any free UDP port of the host.
    pub fn udp(guest: u16) -> Self {
        Self { host: 0, guest, protocol: Protocol::Udp }
    }
}

impl FromStr for Forward {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const EXPECTED: &str = "expected HOST:GUEST ports, such as 8080:80 or 5353:53/udp";
        let text = text.to_ascii_lowercase();
        let (ports, protocol) = text.split_once('/').unwrap_or((&text, "tcp"));
        let protocol = match protocol.trim() {
            "tcp" => Protocol::Tcp,
            "udp" => Protocol::Udp,
            _ => bail!(EXPECTED),
        };
        let (host, guest) = ports.split_once(':').context(EXPECTED)?;
        let port = |text: &str| text.trim().parse::<u16>().ok().context(EXPECTED);
        let forward = Self { host: port(host)?, guest: port(guest)?, protocol };
        ensure!(forward.guest != 0, "the guest's port cannot be 0");
        Ok(forward)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwards_parse_with_and_without_a_protocol() {
        assert_eq!("8080:80".parse::<Forward>().unwrap(), Forward { host: 8080, ..Forward::tcp(80) });
        assert_eq!("0:53/UDP".parse::<Forward>().unwrap(), Forward::udp(53));
        for text in ["80", "1:0", "70000:80", "1:2/sctp", "a:b", "1:2:3"] {
            assert!(text.parse::<Forward>().is_err(), "{text}");
        }
    }
}
