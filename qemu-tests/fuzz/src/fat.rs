//! Partition tables and FAT volumes. The input is the start of a disk.

use std::cell::RefCell;

use hata_drivers::fat::{Access, Error, Storage, Volume};

use crate::Target;

const SECTOR: usize = 512;
const DISK_SECTORS: usize = 128;
const VOLUME_SECTORS: u8 = 100;
/// Directories of a damaged volume, which can be read, may hold each other.
const MAX_PATHS: usize = 20;

struct Ram(RefCell<Vec<u8>>);

impl Storage for &Ram {
    type Error = Error;

    fn size(&self) -> u64 {
        self.0.borrow().len() as u64
    }

    fn sector_size(&self) -> u32 {
        SECTOR as u32
    }

    fn is_read_only(&self) -> bool {
        false
    }

    fn read(&self, offset: u64, buf: &mut [u8]) -> Result<(), Error> {
        buf.copy_from_slice(&self.0.borrow()[offset as usize..][..buf.len()]);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.0.borrow_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn barrier(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl Ram {
    fn new(start: &[u8]) -> Self {
        let mut bytes = start.to_vec();
        bytes.resize(DISK_SECTORS * SECTOR, 0);
        Self(bytes.into())
    }

    fn mount(&self) -> Result<Volume<&Self>, Error> {
        Volume::mount(self, || 0)
    }
}

/// Makes a file if need be, and lengthens it.
fn grow(volume: &mut Volume<&Ram>, path: &str, by: u32) -> Result<(), Error> {
    let file = volume.open(path, Access::Create)?;
    let (id, len) = (file.id(), file.size().saturating_add(by));
    let reserved = volume.reserve(id, len.into(), &mut volume.map(id)).map(|()| file.wrote(len, 0));
    volume.close(id).and(reserved)
}

/// Lists the tree, and reads each file.
fn paths(volume: &mut Volume<&Ram>, disk: &Ram) -> Vec<String> {
    let (mut paths, mut next) = (vec![String::new()], 0);
    while let Some(path) = paths.get(next).filter(|_| next < MAX_PATHS).cloned() {
        next += 1;
        paths.extend(volume.list(&path).into_iter().flatten().map(|(name, _)| format!("{path}/{name}")));
        if let Ok(file) = volume.open(&path, Access::Read) {
            for (offset, piece) in volume.map(file.id()).pieces(0, file.size() as usize) {
                assert!(offset + piece.len() as u64 <= disk.size(), "{path} reaches past the disk");
            }
            let _ = volume.close(file.id());
        }
    }
    paths.into_iter().skip(1).take(MAX_PATHS).collect()
}

/// Whatever a mount accepts for writing must still be accepted after changes, and after a crash among them.
fn check(input: &[u8]) -> bool {
    let disk = Ram::new(input);
    let Ok(mut volume) = disk.mount() else { return false };
    let is_writable = |volume: &Volume<_>| volume.refusal().is_none();
    let was_writable = is_writable(&volume);
    for (index, path) in paths(&mut volume, &disk).iter().enumerate() {
        let _ = match (index + input.len()) % 4 {
            0 => grow(&mut volume, path, 700).or_else(|_| grow(&mut volume, &format!("{path}/a new file"), 1)),
            1 => volume.rename(path, &format!("/another name {}", index % 2)),
            2 => volume.remove_file(path).or_else(|_| volume.remove_dir(path)),
            _ => volume.create_dir(&format!("{path} folder")),
        };
    }
    if input.len() % 8 < 4 {
        assert!(volume.unmount().is_ok());
    }
    assert!(!was_writable || disk.mount().is_ok_and(|volume| is_writable(&volume)), "the changes did damage");
    was_writable
}

/// Copies each piece to its offset in a sector.
fn sector(pieces: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; SECTOR];
    pieces.iter().for_each(|&(offset, piece)| bytes[offset..][..piece.len()].copy_from_slice(piece));
    bytes
}

/// A small volume with some files, without the zeros at its end.
fn volume(is_fat32: bool) -> Vec<u8> {
    // 512-byte sectors and clusters, one reserved sector and one table; then the root's size and the table's.
    let common: (usize, &[u8]) = (11, &[0, 2, 1, 1, 0, 1, if is_fat32 { 0 } else { 16 }, 0, VOLUME_SECTORS, 0, 0xF8]);
    let disk = Ram::new(&match is_fat32 {
        true => [sector(&[common, (36, &[1]), (44, &[2])]), sector(&[(8, &[0xFF, 0xFF, 0xFF, 0x0F])])].concat(),
        false => sector(&[common, (22, &[1])]),
    });
    let mut volume = disk.mount().unwrap();
    volume.create_dir("/FOLDER").unwrap();
    ["/A.TXT", "/FOLDER/a long name", "/Größe"].iter().for_each(|path| grow(&mut volume, path, 600).unwrap());
    volume.unmount().unwrap();
    let mut bytes = disk.0.take();
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
    bytes
}

fn seeds() -> Vec<Vec<u8>> {
    let mbr = |kind: u8| sector(&[(450, &[kind]), (454, &[1]), (458, &[VOLUME_SECTORS + 2]), (510, &[0x55, 0xAA])]);
    let (primary, extended, protective) = (mbr(0x01), mbr(0x05), mbr(0xEE));
    let gpt = sector(&[(0, b"EFI PART"), (72, &[2]), (80, &[1]), (84, &[128])]);
    let entry = sector(&[(0, &[1]), (32, &[3]), (40, &[VOLUME_SECTORS + 3])]);
    let logical = [extended, primary, volume(false)].concat();
    vec![volume(false), volume(true), logical, [protective, gpt, entry, volume(true)].concat()]
}

pub const VOLUME: Target = Target { name: "fat", check, seeds };
