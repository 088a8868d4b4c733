//! Where things are on a volume, from its boot sector.

use core::mem::offset_of;
use core::ops::Range;

use bytemuck::{AnyBitPattern, pod_read_unaligned};
use hadris_common::types::endian::Endian;
use hadris_fat::raw::{RawBpb, RawBpbExt16, RawBpbExt32, RawFsInfo};

use super::entry::ENTRY_SIZE;
use super::{Error, Outcome, Storage};

/// The length of the boot sector's fields, whatever the sector size.
pub const BOOT_LEN: usize = 512;
/// The flag, in the boot sector's first reserved byte, that Linux and Windows also set while a volume is in use.
pub const IN_USE: u8 = 1;
/// Table entries 0 and 1 stand for no cluster.
pub const FIRST_CLUSTER: u32 = 2;

const SECTOR_SIZES: [u64; 4] = [512, 1024, 2048, 4096];
const MAX_FAT12_CLUSTERS: u64 = 4084;
const LOWEST_MEDIA_TYPE: u8 = 0xF0;
/// In FAT32's extended flags: only the table that the low bits number is kept up.
const NOT_MIRRORED: u8 = 0x80;
const ACTIVE_TABLE: u8 = 0x0F;
const FS_INFO_SIGNATURE: [u8; 4] = *b"RRaA";

/// The width of a table entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Fat12 = 12,
    Fat16 = 16,
    Fat32 = 32,
}

impl Width {
    /// The bits of an entry that count, and so also the usual mark for the end of a chain.
    pub fn mask(self) -> u32 {
        match self {
            Self::Fat12 => 0xFFF,
            Self::Fat16 => 0xFFFF,
            Self::Fat32 => 0x0FFF_FFFF,
        }
    }

    /// The mark of an unusable cluster. All higher values end a chain.
    pub fn bad(self) -> u32 {
        self.mask() - 8
    }
}

/// Offsets are in bytes from the start of the disk.
#[derive(Clone, Copy)]
pub struct Layout {
    pub width: Width,
    /// The table that is read. Writes go to it and to the `copies - 1` that follow.
    pub table: u64,
    pub table_len: u64,
    pub copies: u8,
    /// The root directory of FAT12 and FAT16, which lies before the clusters.
    pub fixed_root: u64,
    /// The root's first cluster on FAT32, and otherwise 0.
    pub root: u32,
    pub data: u64,
    pub cluster_size: u32,
    /// One more than the last cluster's number.
    pub end: u32,
    pub flags: u8,
    pub flags_offset: u64,
    /// Where FAT32 keeps its count of free clusters.
    pub free_count: Option<u64>,
}

fn field<T: AnyBitPattern>(bytes: &[u8], offset: usize) -> T {
    pod_read_unaligned(&bytes[offset..offset + size_of::<T>()])
}

impl Layout {
    /// Reads the volume that fills `place`, or returns `None` if that does not begin like one.
    pub fn read<S: Storage>(storage: &S, place: Range<u64>) -> Outcome<Option<Self>, S> {
        let room = place.end.min(storage.size()).saturating_sub(place.start);
        if room < BOOT_LEN as u64 {
            return Ok(None);
        }
        let mut sector = [0; BOOT_LEN];
        storage.read(place.start, &mut sector)?;
        let (common, fat32): (RawBpb, RawBpbExt32) = (field(&sector, 0), field(&sector, size_of::<RawBpb>()));
        let (sector_size, reserved) = (common.bytes_per_sector.get().into(), common.reserved_sector_count.get());
        let plausible = SECTOR_SIZES.contains(&sector_size)
            && common.sectors_per_cluster.is_power_of_two()
            && reserved != 0
            && common.fat_count != 0
            && common.media_type >= LOWEST_MEDIA_TYPE;
        if !plausible {
            return Ok(None);
        }

        let bytes = |short: [u8; 2], long: u32| match u16::from_le_bytes(short) {
            0 => u64::from(long) * sector_size,
            short => u64::from(short) * sector_size,
        };
        let size = bytes(common.total_sectors_16, u32::from_le_bytes(common.total_sectors_32));
        if size > room {
            return Err(Error::Truncated.into());
        }
        let table_len = bytes(common.sectors_per_fat_16, fat32.sectors_per_fat_32.get());
        let table = place.start + u64::from(reserved) * sector_size;
        let fixed_root = table + u64::from(common.fat_count) * table_len;
        let root_len = u64::from(u16::from_le_bytes(common.root_entry_count)) * ENTRY_SIZE as u64;
        let data = fixed_root + root_len.next_multiple_of(sector_size);
        let cluster_size = u64::from(common.sectors_per_cluster) * sector_size;
        let clusters = (place.start + size).saturating_sub(data) / cluster_size;
        // As in Linux, the form of the boot sector marks FAT32, since mkfs.fat makes it with few clusters too.
        let (width, flags) = match (common.sectors_per_fat_16, clusters) {
            ([0, 0], _) => (Width::Fat32, offset_of!(RawBpbExt32, reserved1)),
            (_, ..=MAX_FAT12_CLUSTERS) => (Width::Fat12, offset_of!(RawBpbExt16, reserved1)),
            _ => (Width::Fat16, offset_of!(RawBpbExt16, reserved1)),
        };
        let end = clusters + u64::from(FIRST_CLUSTER);
        if clusters == 0 || end > width.bad().into() || end * width as u64 > table_len * u64::from(u8::BITS) {
            return Err(Error::Corrupt("the boot sector's sizes do not add up").into());
        }

        let flags = size_of::<RawBpb>() + flags;
        let mut layout = Self {
            width,
            table,
            table_len,
            copies: common.fat_count,
            fixed_root,
            root: 0,
            data,
            cluster_size: cluster_size as u32,
            end: end as u32,
            flags: sector[flags],
            flags_offset: place.start + flags as u64,
            free_count: None,
        };
        if width == Width::Fat32 {
            layout.read_fat32(&fat32)?;
            if (1..reserved).contains(&fat32.fs_info_sector.get()) {
                let info = place.start + u64::from(fat32.fs_info_sector.get()) * sector_size;
                storage.read(info, &mut sector)?;
                layout.free_count =
                    sector.starts_with(&FS_INFO_SIGNATURE).then_some(info + offset_of!(RawFsInfo, free_count) as u64);
            }
        }
        Ok(Some(layout))
    }

    fn read_fat32(&mut self, fields: &RawBpbExt32) -> Result<(), Error> {
        self.root = fields.root_cluster.get();
        if !self.holds(self.root) {
            return Err(Error::Corrupt("the root directory lies outside the disk"));
        }
        if fields.ext_flags[0] & NOT_MIRRORED != 0 {
            let active = fields.ext_flags[0] & ACTIVE_TABLE;
            if active >= self.copies {
                return Err(Error::Corrupt("the active table does not exist"));
            }
            self.table += u64::from(active) * self.table_len;
            self.copies = 1;
        }
        Ok(())
    }

    /// Whether there is a cluster of this number.
    pub fn holds(&self, cluster: u32) -> bool {
        (FIRST_CLUSTER..self.end).contains(&cluster)
    }

    pub fn offset_of(&self, cluster: u32) -> u64 {
        self.data + u64::from(cluster - FIRST_CLUSTER) * u64::from(self.cluster_size)
    }

    /// Where `..` is in the directory that starts at `cluster`: it follows `.`.
    pub fn parent_entry_of(&self, cluster: u32) -> u64 {
        self.offset_of(cluster) + ENTRY_SIZE as u64
    }

    /// How many clusters `size` bytes take.
    pub fn clusters_for(&self, size: u32) -> u32 {
        size.div_ceil(self.cluster_size)
    }
}
