//! The names of the program's functions and statics, which the runner appends to the image.
//!
//! The table is 32-bit words: its own length in bytes, a count, and that many entries in order of address. The names
//! follow. An image that the runner has not prepared has no entries.

use core::ops::Range;

use super::PAGE;

#[repr(C)]
struct Header {
    bytes: u32,
    count: u32,
}

#[repr(C)]
struct Entry {
    /// The low half of the address. The image lies in the top 4 GiB.
    start: u32,
    size: u32,
    /// Where the name is, from the start of the table.
    name: u32,
    name_bytes: u32,
}

unsafe extern "C" {
    // From `hata.ld`.
    static __symbols: Header;
    static __executable_start: u8;
    static __etext: u8;
}

fn header() -> (usize, &'static Header) {
    // SAFETY: nothing writes it.
    ((&raw const __symbols).expose_provenance(), unsafe { &__symbols })
}

/// The table's pages, which are the last of the image.
pub fn extent() -> Range<usize> {
    let (table, header) = header();
    table..table + (header.bytes as usize).next_multiple_of(PAGE)
}

/// Whether `address` is in the program's code.
pub fn is_code(address: usize) -> bool {
    ((&raw const __executable_start).addr()..(&raw const __etext).addr()).contains(&address)
}

/// The function or static that `address` lies in, and how far in.
pub fn find(address: usize) -> Option<(&'static str, usize)> {
    let (table, header) = header();
    let low = u32::try_from(address.checked_sub(table >> u32::BITS << u32::BITS)?).ok()?;
    // SAFETY: the runner wrote that many entries there.
    let entries: &[Entry] =
        unsafe { core::slice::from_raw_parts((table + size_of::<Header>()) as *const _, header.count as usize) };
    let entry = entries[..entries.partition_point(|entry| entry.start <= low)].last()?;
    let offset = Some(low - entry.start).filter(|&offset| offset < entry.size)?;
    // SAFETY: and each entry's name inside the table.
    let name = unsafe { core::slice::from_raw_parts((table + entry.name as usize) as *const _, entry.name_bytes as _) };
    Some((str::from_utf8(name).ok()?, offset as usize))
}
