//! Reads places in the source from the program's file, so that the guest records no more than their addresses.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use hata_drivers::recorder::lengthen;
use object::{Object, ObjectSegment};

use crate::source::shorten;

/// A `core::panic::Location` is three words: the address of its file's name, that name's length, and the line below the
/// column. Rust does not promise this, so a test would notice a change.
const LOCATION_BYTES: u64 = 24;

pub struct Sites {
    elf: Vec<u8>,
    known: HashMap<u32, String>,
}

impl Sites {
    pub fn read(elf: &Path) -> Result<Self> {
        Ok(Self {
            elf: fs::read(elf).with_context(|| format!("cannot read {}", elf.display()))?,
            known: HashMap::new(),
        })
    }

    /// `FILE:LINE`.
    pub fn describe(&mut self, site: u32) -> &str {
        self.known.entry(site).or_insert_with(|| decode(&self.elf, lengthen(site)).unwrap_or_else(|| "?".into()))
    }
}

fn decode(elf: &[u8], address: u64) -> Option<String> {
    let elf = object::File::parse(elf).ok()?;
    let bytes = |address, length| elf.segments().find_map(|segment| segment.data_range(address, length).ok()?);
    let &[name, length, position] = bytes(address, LOCATION_BYTES)?.as_chunks().0 else { return None };
    let file = str::from_utf8(bytes(u64::from_le_bytes(name), u64::from_le_bytes(length))?).ok()?;
    Some(format!("{}:{}", shorten(file), u64::from_le_bytes(position) as u32))
}
