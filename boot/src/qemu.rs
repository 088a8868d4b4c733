//! Turns a [`Machine`] into a QEMU command line. No other file knows a QEMU flag.
//!
//! What QEMU would reject in its own words, or a guest would hang on, is checked here first.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Boot, Forward, Machine, Memory, Network, Nic, Protocol, setup};

/// The guest writes its exit status to this port, which QEMU appends to a file.
const STATUS_PORT: u16 = 0xe9;
/// A write to this port then ends QEMU. Its own exit status has room for only seven bits of the guest's.
const EXIT_PORT: u16 = 0xf4;
/// The most that the kernel supports.
const MOST_CORES: usize = 64;
/// With less, the firmware runs out of memory before the kernel starts.
const UEFI_MINIMUM: Memory = Memory::mib(128);
const SECTOR_BYTES: u64 = 512;

impl Machine {
    /// Refuses a machine that cannot boot, and returns it with a free host port for each forward that has none.
    pub(crate) fn checked(&self) -> Result<Self> {
        ensure!((1..=MOST_CORES).contains(&self.smp), "--smp must be from 1 to {MOST_CORES}, not {}", self.smp);
        let (minimum, who) = match self.boot {
            Boot::Uefi => (UEFI_MINIMUM, "UEFI boot"),
            Boot::Direct | Boot::Bios => (Memory::MINIMUM, "Hata"),
        };
        ensure!(self.memory >= minimum, "--mem {} is too little RAM: {who} needs at least {minimum}", self.memory);
        ensure!(self.nic != Nic::None || self.tap.is_none(), "--tap needs a network card, but --nic is none");
        ensure!(self.nic != Nic::None || self.forwards.is_empty(), "--forward needs a network card, but --nic is none");
        ensure!(self.tap.is_none() || self.forwards.is_empty(), "--forward does not work with --tap");
        self.accel.choose()?;
        setup::qemu_program()?;
        self.disks.iter().try_for_each(|disk| check_disk(disk))?;
        Ok(Self { forwards: free_ports(&self.forwards)?, ..self.clone() })
    }

    /// The command that boots `image` and leaves the guest's exit status in the file `status`.
    pub(crate) fn command(&self, image: &Path, status: &Path) -> Result<Command> {
        let mut words = self.launcher.clone();
        words.push(setup::qemu_program()?.into());
        let mut qemu = Command::new(&words[0]);
        qemu.args(&words[1..]);

        let accel = if self.accel.choose()?.kvm { "kvm" } else { "tcg,thread=multi" };
        qemu.args(["-machine", "q35", "-accel", accel, "-cpu", "max"]);
        qemu.args(["-smp", &self.smp.to_string(), "-m", &self.memory.to_string()]);
        qemu.args(["-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"]);
        qemu.arg("-chardev").arg(option("file,id=status,path=", status));
        qemu.args(["-device", &format!("isa-debugcon,iobase={STATUS_PORT:#x},chardev=status")]);
        qemu.args(["-device", &format!("isa-debug-exit,iobase={EXIT_PORT:#x},iosize=4")]);
        self.add_network(&mut qemu);
        self.add_disks(&mut qemu);
        if let Some((file, bytes)) = &self.recorder {
            let backend = option(&format!("memory-backend-file,id=recorder,share=on,size={bytes},mem-path="), file);
            qemu.arg("-object").arg(backend).args(["-device", "ivshmem-plain,memdev=recorder"]);
        }
        self.add_boot(&mut qemu, image)?;
        qemu.args(&self.qemu_args);
        Ok(qemu)
    }

    /// Has the machine wait, before its first instruction, for gdb to connect to the Unix socket `socket`.
    pub(crate) fn awaiting_gdb(self, socket: &Path) -> Self {
        let device = option("socket,id=gdb,server=on,wait=off,path=", socket);
        self.qemu_args(["-S", "-gdb", "chardev:gdb", "-chardev"]).qemu_args([device])
    }

    fn add_network(&self, qemu: &mut Command) {
        let card = match self.nic {
            Nic::Virtio => "virtio-net-pci",
            Nic::E1000 => "e1000",
            Nic::None => return,
        };
        let mut netdev = match &self.tap {
            Some(tap) => option("tap,id=net,script=no,downscript=no,ifname=", tap),
            None if self.network == Network::Isolated => "user,id=net,restrict=on".into(),
            None => "user,id=net".into(),
        };
        for Forward { host, guest, protocol } in &self.forwards {
            netdev.push(format!(",hostfwd={protocol}:127.0.0.1:{host}-:{guest}"));
        }
        let mut card = card.to_owned();
        // A tap that was made for several queues must be opened as such, and gets a pair for each core.
        if self.nic == Nic::Virtio && self.tap.as_deref().is_some_and(|tap| self.is_multi_queue(tap)) {
            let pairs = self.smp.max(2);
            netdev.push(format!(",queues={pairs}"));
            card += &format!(",mq=on,vectors={}", 2 * pairs + 2);
        }
        // Without a boot ROM the firmware does not stop to set up network booting.
        qemu.arg("-netdev").arg(netdev).args(["-device", &format!("{card},netdev=net,romfile=")]);
    }

    /// Asks `ip`, behind the launcher, since the device may be in another network namespace.
    fn is_multi_queue(&self, tap: &str) -> bool {
        let mut words = self.launcher.clone();
        words.extend(["ip", "-details", "link", "show", "dev", tap].map(OsString::from));
        let output = Command::new(&words[0]).args(&words[1..]).output();
        output.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains(" multi_queue "))
    }

    fn add_disks(&self, qemu: &mut Command) {
        for (index, disk) in self.disks.iter().enumerate() {
            let writable = File::options().write(true).open(disk).is_ok();
            let access = if writable { "" } else { "readonly=on," };
            qemu.arg("-drive").arg(raw_drive(&format!("if=none,id=disk{index},{access}"), disk));
            qemu.args(["-device", &format!("virtio-blk-pci,drive=disk{index}")]);
        }
    }

    fn add_boot(&self, qemu: &mut Command, image: &Path) -> Result<()> {
        match self.boot {
            Boot::Direct => {
                // The firmware spends about 10 ms on probing the empty SATA controller. Extra arguments may use it,
                // though, or name a machine that has no such option.
                if self.qemu_args.is_empty() {
                    qemu.args(["-machine", "sata=off"]);
                }
                qemu.arg("-kernel").arg(image);
                return Ok(());
            }
            // The boot loader's BIOS stage hangs without a display adapter.
            Boot::Bios => qemu.args(["-device", "VGA"]),
            Boot::Uefi => qemu.arg("-drive").arg(raw_drive("if=pflash,readonly=on,", &setup::uefi_firmware()?)),
        };
        // On the machine's own controller, so that the guest's virtio disks are the user's alone.
        qemu.arg("-drive").arg(raw_drive("if=none,id=boot,", image));
        qemu.args(["-device", "ide-hd,drive=boot,bootindex=0"]);
        Ok(())
    }
}

/// Appends a value to an option list, in which a literal comma is written twice.
fn option(prefix: &str, value: impl AsRef<OsStr>) -> OsString {
    let parts: Vec<_> = value.as_ref().as_bytes().split(|&byte| byte == b',').collect();
    OsString::from_vec([prefix.as_bytes(), &parts.join(&b",,"[..])].concat())
}

/// Plain `file=` would take a name with a colon for a protocol.
fn raw_drive(options: &str, path: &Path) -> OsString {
    option(&format!("{options}format=raw,file.filename="), path)
}

fn check_disk(path: &Path) -> Result<()> {
    let name = path.display();
    let metadata = path.metadata().with_context(|| format!("cannot open the disk image {name}"))?;
    if metadata.is_file() {
        File::open(path).with_context(|| format!("cannot open the disk image {name}"))?;
        ensure!(metadata.len() >= SECTOR_BYTES, "the disk image {name} is smaller than one sector");
    }
    Ok(())
}

fn free_ports(forwards: &[Forward]) -> Result<Vec<Forward>> {
    // All stay bound until the last is chosen, so that no port is handed out twice.
    let (mut listeners, mut sockets) = (Vec::new(), Vec::new());
    let mut bind = |&forward: &Forward| {
        let wanted = (Ipv4Addr::LOCALHOST, forward.host);
        let bound = match forward.protocol {
            Protocol::Tcp => listeners.push_mut(TcpListener::bind(wanted)?).local_addr(),
            Protocol::Udp => sockets.push_mut(UdpSocket::bind(wanted)?).local_addr(),
        };
        bound.map(|address| Forward { host: address.port(), ..forward })
    };
    let advice = |Forward { host, guest, .. }: &Forward| {
        format!("cannot listen on 127.0.0.1:{host} (choose another port with --forward PORT:{guest})")
    };
    forwards.iter().map(|forward| bind(forward).with_context(|| advice(forward))).collect()
}
