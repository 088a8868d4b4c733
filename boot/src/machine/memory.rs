//! Amounts of RAM, as people type them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

const MIB: u64 = 1 << 20;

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
}
