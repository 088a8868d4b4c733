//! The description of a virtual machine, and the parsing of its parts as people type them.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};

use crate::Accel;

const MIB: u64 = 1 << 20;
/// More cores than this must be asked for.
const MOST_DEFAULT_CORES: usize = 8;

/// How the kernel gets into memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Boot {
    /// QEMU loads the ELF itself (PVH); the quickest
    #[default]
    Direct,
    /// From a disk image with a master boot record
    Bios,
    /// From a disk image with an EFI system partition
    Uefi,
}

/// The network card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Nic {
    /// virtio-net
    #[default]
    Virtio,
    /// Intel 82540EM
    E1000,
    /// No card
    None,
}

/// What the guest can reach through QEMU's user networking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Network {
    /// Nothing; forwarded ports still lead in
    #[default]
    Isolated,
    /// Whatever the host can, and the host itself as 10.0.2.2
    Open,
}

/// An amount of RAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Memory {
    pub(crate) mib: u64,
}

impl Memory {
    /// The least that the kernel boots in.
    pub const MINIMUM: Self = Self::mib(32);

    /// So many MiB.
    pub const fn mib(mib: u64) -> Self {
        Self { mib }
    }

    /// So many GiB.
    pub const fn gib(gib: u64) -> Self {
        Self::mib(gib << 10)
    }
}

impl FromStr for Memory {
    type Err = Error;

    /// Units are binary however they are spelt, and a bare number is MiB, as for QEMU.
    fn from_str(text: &str) -> Result<Self> {
        const EXPECTED: &str = "expected a size such as 512M or 2G";
        let text = text.trim().to_ascii_lowercase();
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let unit = match unit.trim_start() {
            "k" | "kb" | "kib" => MIB >> 10,
            "" | "m" | "mb" | "mib" => MIB,
            "g" | "gb" | "gib" => MIB << 10,
            "t" | "tb" | "tib" => MIB << 20,
            _ => bail!(EXPECTED),
        };
        let number: f64 = number.parse().ok().context(EXPECTED)?;
        Ok(Self::mib((number * unit as f64) as u64 / MIB))
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mib {
            mib if mib > 0 && mib.is_multiple_of(1 << 10) => write!(f, "{}G", mib >> 10),
            mib => write!(f, "{mib}M"),
        }
    }
}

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

/// A virtual machine, and the arguments of the program that it will run.
#[derive(Clone, Debug)]
pub struct Machine {
    pub(crate) smp: usize,
    pub(crate) memory: Memory,
    pub(crate) boot: Boot,
    pub(crate) accel: Accel,
    pub(crate) nic: Nic,
    pub(crate) network: Network,
    pub(crate) forwards: Vec<Forward>,
    pub(crate) tap: Option<String>,
    pub(crate) disks: Vec<PathBuf>,
    /// The file of the flight recorder, and its length.
    pub(crate) recorder: Option<(PathBuf, u64)>,
    pub(crate) qemu_args: Vec<OsString>,
    pub(crate) launcher: Vec<OsString>,
    pub(crate) args: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) verbose: bool,
}

/// The host's cores (at most 8), 1 GiB, direct boot, and a virtio card on an isolated network.
impl Default for Machine {
    fn default() -> Self {
        Self {
            smp: std::thread::available_parallelism().map_or(1, usize::from).min(MOST_DEFAULT_CORES),
            memory: Memory::gib(1),
            boot: Boot::default(),
            accel: Accel::default(),
            nic: Nic::default(),
            network: Network::default(),
            forwards: Vec::new(),
            tap: None,
            disks: Vec::new(),
            recorder: None,
            qemu_args: Vec::new(),
            launcher: Vec::new(),
            args: Vec::new(),
            timeout: None,
            verbose: false,
        }
    }
}

impl Machine {
    /// Sets the number of cores.
    pub fn smp(self, smp: usize) -> Self {
        Self { smp, ..self }
    }

    /// Sets the RAM.
    pub fn memory(self, memory: Memory) -> Self {
        Self { memory, ..self }
    }

    /// Sets how the kernel is loaded.
    pub fn boot_by(self, boot: Boot) -> Self {
        Self { boot, ..self }
    }

    /// Sets the accelerator.
    pub fn accel(self, accel: Accel) -> Self {
        Self { accel, ..self }
    }

    /// Sets the network card.
    pub fn nic(self, nic: Nic) -> Self {
        Self { nic, ..self }
    }

    /// Sets what the guest can reach through user networking.
    pub fn network(self, network: Network) -> Self {
        Self { network, ..self }
    }

    /// Attaches the card to an existing tap device instead of user networking.
    pub fn tap(self, name: impl Into<String>) -> Self {
        Self { tap: Some(name.into()), ..self }
    }

    /// Sets how long each wait for the guest, or each of its tests, may take. The default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Starts QEMU through a command that ends by executing its arguments, such as `ip netns exec NAME`.
    pub fn launcher(self, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { launcher: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// Adds a forwarded port.
    pub fn forward(mut self, forward: Forward) -> Self {
        self.forwards.push(forward);
        self
    }

    /// Adds a raw image as a virtio disk. It is read-only if the file is. A folder is copied into a temporary FAT image.
    pub fn disk(mut self, image: impl Into<PathBuf>) -> Self {
        self.disks.push(image.into());
        self
    }

    /// Adds arguments for QEMU. They come last, so `-machine pc` or `-cpu qemu64` replaces the default.
    pub fn qemu_args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.qemu_args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds arguments for the program, or `hata.KEY=VALUE` settings for the kernel.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_as_people_type_them() {
        for text in ["2G", "2gb", "2 GiB", " 2048 ", "2048m", "2097152K", "2.0g"] {
            assert_eq!(text.parse::<Memory>().unwrap(), Memory::gib(2), "{text}");
        }
        assert_eq!("1.5G".parse::<Memory>().unwrap().to_string(), "1536M");
        for text in ["", "G", "-1G", "2X", "1.2.3G", "two"] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }

    #[test]
    fn forwards_parse_with_and_without_a_protocol() {
        assert_eq!("8080:80".parse::<Forward>().unwrap(), Forward { host: 8080, ..Forward::tcp(80) });
        assert_eq!("0:53/UDP".parse::<Forward>().unwrap(), Forward::udp(53));
        for text in ["80", "1:0", "70000:80", "1:2/sctp", "a:b", "1:2:3"] {
            assert!(text.parse::<Forward>().is_err(), "{text}");
        }
    }
}
