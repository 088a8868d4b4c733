//! Long names: the records that spell one, and the 8.3 alias that goes with it.

use alloc::vec::Vec;

use hadris_fat::file::{LFN_MAX_UTF16_UNITS, LfnBuilder, LongFileName, ShortFileName};
use hadris_fat::raw::DirEntryAttrFlags as Attributes;

use super::Error;
use super::entry::{Alias, ENTRY_SIZE, Entry, Record};

/// Where a long-name record keeps what: its text is in three pieces.
const LONG_ATTRIBUTES: usize = 11;
const LONG_CHECKSUM: usize = 13;
const LONG_TEXT: [usize; LongFileName::CHARS_PER_ENTRY] = [1, 3, 5, 7, 9, 14, 16, 18, 20, 22, 24, 28, 30];

/// Feeds one long-name record to `builder`, and tells whether it began a name.
pub fn read(builder: &mut LfnBuilder, record: &Record) -> bool {
    let (sequence, checksum) = (record[0], record[LONG_CHECKSUM]);
    let begins = sequence & LfnBuilder::LAST_ENTRY_MASK != 0;
    if begins {
        builder.start(sequence, checksum);
    }
    let piece = |first: usize| &record[LONG_TEXT[first]..];
    if let (Some(one), Some(two), Some(three)) =
        (piece(0).first_chunk(), piece(5).first_chunk(), piece(11).first_chunk())
    {
        builder.add_entry(sequence, checksum, one, two, three);
    }
    begins
}

/// Chooses an alias for `name` that is not `taken`, and makes the long-name records that go before it, if it needs any.
pub fn encode(name: &str, taken: impl Fn(&Alias) -> bool) -> Result<(Alias, Vec<Record>), Error> {
    let units: Vec<u16> = name.encode_utf16().collect();
    let forbidden = |c: char| c.is_ascii_control() || "\"*/:<>?\\|\u{FFFF}".contains(c);
    if units.len() > LFN_MAX_UTF16_UNITS || name.contains(forbidden) || name.ends_with(['.', ' ']) {
        return Err(Error::BadName);
    }
    let shown = |alias: &ShortFileName| Entry::parse(&[0; _]).named(alias.raw_bytes()).short_name();
    // Attempt 0 has no `~1`, and so is only for a name that it spells in full.
    let alias = (0..=u8::MAX)
        .filter_map(|attempt| {
            let alias = ShortFileName::from_long_name(name, attempt).ok()?;
            (attempt != 0 || shown(&alias).eq_ignore_ascii_case(name)).then_some(alias)
        })
        .find(|alias| !taken(&alias.raw_bytes()))
        .ok_or(Error::DirectoryFull)?;
    if shown(&alias) == name {
        return Ok((alias.raw_bytes(), Vec::new()));
    }

    let mut records = Vec::new();
    for (index, piece) in units.chunks(LONG_TEXT.len()).enumerate().rev() {
        let mut record = [0; ENTRY_SIZE];
        record[0] = (index as u8 + 1) | if records.is_empty() { LfnBuilder::LAST_ENTRY_MASK } else { 0 };
        record[LONG_ATTRIBUTES] = Attributes::LONG_NAME.bits();
        record[LONG_CHECKSUM] = alias.lfn_checksum();
        let padded = piece.iter().copied().chain([0]).chain(core::iter::repeat(u16::MAX));
        for (at, unit) in LONG_TEXT.into_iter().zip(padded) {
            record[at..at + size_of::<u16>()].copy_from_slice(&unit.to_le_bytes());
        }
        records.push(record);
    }
    Ok((alias.raw_bytes(), records))
}
