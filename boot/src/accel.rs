//! The choice between hardware virtualisation and emulation.

use std::fs::{self, File};

use anyhow::{Result, bail};

/// How QEMU runs the guest's instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Accel {
    /// KVM where it works, otherwise TCG
    #[default]
    Auto,
    /// Hardware virtualisation
    Kvm,
    /// Emulation
    Tcg,
}

/// The accelerator that a guest gets.
pub(crate) struct Choice {
    pub kvm: bool,
    pub reason: &'static str,
}

impl Accel {
    pub(crate) fn choose(self) -> Result<Choice> {
        if self == Self::Tcg {
            return Ok(Choice { kvm: false, reason: "as asked" });
        }
        match kvm_obstacle() {
            None => Ok(Choice { kvm: true, reason: "the CPU supports it and /dev/kvm opens" }),
            Some(reason) if self == Self::Kvm => bail!("cannot use KVM: {reason}"),
            Some(reason) => Ok(Choice { kvm: false, reason }),
        }
    }
}

fn kvm_obstacle() -> Option<&'static str> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Some("this host is not x86_64 Linux");
    }
    // Inside some virtual machines /dev/kvm opens although the CPU cannot virtualise, and guests then hang.
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    if !cpu.split_ascii_whitespace().any(|flag| flag == "vmx" || flag == "svm") {
        return Some("the CPU shows neither vmx nor svm");
    }
    let opens = File::options().read(true).write(true).open("/dev/kvm").is_ok();
    (!opens).then_some("/dev/kvm does not open (is this user in the kvm group?)")
}
