//! The description of a virtual machine.

mod forward;
mod memory;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use self::forward::{Forward, Protocol};
pub use self::memory::Memory;
use crate::Accel;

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
