//! The FAT driver on the host, over an image in memory.

use std::cell::RefCell;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use hata_drivers::fat::{Access, Error, Storage, Volume};
use qemu_tests::*;

use super::{Tree, assert_same, copy_in, extract, fsck, mkfs, noise};

pub const SECTOR: usize = 512;
/// 2024-02-29 23:59:58.
const NOW: u64 = 1_709_251_198;

/// A sector's number and its contents after a write.
pub type Written = (usize, Vec<u8>);

/// A disk that remembers its writes, in one batch for each barrier.
pub struct Ram {
    pub bytes: RefCell<Vec<u8>>,
    pub batches: RefCell<Vec<Vec<Written>>>,
}

impl Storage for &Ram {
    type Error = Error;

    fn size(&self) -> u64 {
        self.bytes.borrow().len() as u64
    }

    fn sector_size(&self) -> u32 {
        SECTOR as u32
    }

    fn is_read_only(&self) -> bool {
        false
    }

    fn read(&self, offset: u64, buf: &mut [u8]) -> Result<(), Error> {
        buf.copy_from_slice(&self.bytes.borrow()[offset as usize..][..buf.len()]);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), Error> {
        let (mut bytes, offset) = (self.bytes.borrow_mut(), offset as usize);
        bytes[offset..][..data.len()].copy_from_slice(data);
        let sectors = offset / SECTOR..(offset + data.len()).div_ceil(SECTOR);
        let written = sectors.map(|sector| (sector, bytes[sector * SECTOR..][..SECTOR].to_vec()));
        self.batches.borrow_mut().last_mut().unwrap().extend(written);
        Ok(())
    }

    fn barrier(&self) -> Result<(), Error> {
        self.batches.borrow_mut().push(Vec::new());
        Ok(())
    }
}

impl Ram {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), batches: vec![Vec::new()].into() }
    }

    pub fn load(image: &Path) -> Result<Self> {
        Ok(Self::new(fs::read(image)?))
    }

    pub fn mount(&self) -> Result<Mounted<'_>, Error> {
        Ok(Mounted { ram: self, volume: Volume::mount(self, || NOW)? })
    }

    fn is_untouched(&self) -> bool {
        self.batches.borrow().iter().all(Vec::is_empty)
    }
}

/// A volume with the part that the kernel adds: moving data.
pub struct Mounted<'a> {
    ram: &'a Ram,
    pub volume: Volume<&'a Ram>,
}

impl Mounted<'_> {
    pub fn append(&mut self, path: &str, bytes: &[u8]) -> Result<(), Error> {
        let file = self.volume.open(path, Access::Create)?;
        let (mut map, start) = (self.volume.map(file.id()), u64::from(file.size()));
        let reserved = self.volume.reserve(file.id(), start + bytes.len() as u64, &mut map);
        if reserved.is_ok() {
            map.pieces(start, bytes.len()).try_for_each(|(at, piece)| self.ram.write(at, &bytes[piece]))?;
            file.wrote(start as u32 + bytes.len() as u32, NOW);
        }
        self.volume.close(file.id()).and(reserved)
    }

    pub fn truncate(&mut self, path: &str, len: usize) -> Result<(), Error> {
        let id = self.volume.open(path, Access::Write)?.id();
        self.volume.truncate(id, len as u32, &mut self.volume.map(id))?;
        self.volume.close(id)
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        let file = self.volume.open(path, Access::Read)?;
        let (map, mut bytes) = (self.volume.map(file.id()), vec![0; file.size() as usize]);
        map.pieces(0, bytes.len()).try_for_each(|(at, piece)| self.ram.read(at, &mut bytes[piece]))?;
        self.volume.close(file.id()).map(|()| bytes)
    }

    pub fn tree(&mut self) -> Result<Tree, Error> {
        let (mut tree, mut pending) = (Tree::new(), vec![String::new()]);
        while let Some(dir) = pending.pop() {
            for (name, metadata) in self.volume.list(&format!("{dir}/"))? {
                let path = format!("{dir}/{name}");
                tree.insert(path.clone(), if metadata.is_dir { None } else { Some(self.read(&path)?) });
                pending.extend(metadata.is_dir.then_some(path));
            }
        }
        Ok(tree)
    }

    /// Unmounts, and saves the disk as `image`.
    pub fn save(mut self, image: &Path) -> Result<()> {
        self.volume.unmount()?;
        Ok(fs::write(image, &*self.ram.bytes.borrow())?)
    }
}

#[test]
fn whatever_mkfs_makes_is_read_and_written_as_mtools_does() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
    let long = format!("/{}", "long name ".repeat(15) + "x.txt");
    let names = ["/UPPER.TXT", "/lower.txt", "/.hidden", "/Größe 機.tar.gz", "/thirteen-char", "/a+b", "/σx", &long];
    let formats = [
        (1440, "-F 12"),
        (9000, "-F 16 -s 1 -f 1 -a -n LABEL"),
        (9000, "-F 12 -s 128 -r 64"),
        (20_000, "-F 16 -S 4096 -s 1"),
        (34_000, "-F 32 -s 1"),
    ];
    for (kib, args) in formats {
        let image = mkfs(dir.path(), kib, args)?;
        let mut expected = Tree::from([("/ours".into(), None)]);
        for name in names {
            let len = rng.usize(..20_000);
            let bytes = noise(&mut rng, len);
            copy_in(&image, name, &bytes)?;
            expected.extend([(name.into(), Some(bytes.clone())), (format!("/ours{name}"), Some(bytes))]);
        }
        let ram = Ram::load(&image)?;
        let mut mounted = ram.mount()?;
        mounted.volume.create_dir("ours")?;
        for name in names {
            let bytes = mounted.read(&name.replace('ß', "#").to_uppercase().replace('#', "ß"))?;
            mounted.append(&format!("ours/./../ours/{name}"), &bytes)?;
        }
        assert_same(&mounted.tree()?, &expected);
        mounted.save(&image)?;
        fsck(&image)?;
        assert_same(&extract(&image)?, &expected);
        assert_eq!(Ram::load(&image)?.mount()?.volume.metadata("ours/a+b")?.modified, Some(NOW));
    }
    Ok(())
}

#[test]
fn a_volume_is_found_in_a_primary_a_logical_and_a_gpt_partition() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let bare = mkfs(dir.path(), 1024, "")?;
    copy_in(&bare, "hello", b"partitioned")?;
    let tables = [
        "label: dos\n2048,2048,83\n8192,2048,1\n",
        "label: dos\n2048,,5\n4096,1024,83\n8192,2048,1\n",
        "label: gpt\n2048,2048,L\n8192,2048,U\n",
    ];
    for table in tables {
        let image = dir.path().join("partitioned.img");
        fs::write(&image, [vec![0; 8192 * SECTOR], fs::read(&bare)?, vec![0; 2048 * SECTOR]].concat())?;
        let mut sfdisk = tool("sfdisk", "fdisk")?;
        let sfdisk = sfdisk.args(["-q", "--no-reread", "--no-tell-kernel", "-W", "never"]).arg(&image);
        let mut sfdisk = sfdisk.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        sfdisk.stdin.take().unwrap().write_all(table.as_bytes())?;
        assert!(sfdisk.wait()?.success());
        let ram = Ram::load(&image)?;
        let mut mounted = ram.mount()?;
        mounted.append("hello", b" disk")?;
        mounted.volume.unmount()?;
        fs::write(&image, &ram.bytes.borrow()[8192 * SECTOR..][..2048 * SECTOR])?;
        fsck(&image)?;
        assert_same(&extract(&image)?, &Tree::from([("/hello".into(), Some(b"partitioned disk".into()))]));
    }
    Ok(())
}

#[test]
fn thousands_of_similar_names_share_a_directory() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 4096, "")?;
    let ram = Ram::load(&image)?;
    let mut mounted = ram.mount()?;
    mounted.volume.create_dir("many")?;
    (0..2000).try_for_each(|n| mounted.append(&format!("many/photograph {n}.jpeg"), b""))?;
    mounted.save(&image)?;
    assert_eq!(ram.mount()?.volume.list("many")?.len(), 2000);
    fsck(&image)
}

#[test]
fn a_full_disk_or_root_refuses_and_recovers() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 256, "-r 32")?;
    let ram = Ram::load(&image)?;
    let mut mounted = ram.mount()?;
    let free = mounted.volume.free_bytes();
    assert_eq!(mounted.append("big", &vec![1; free as usize + 1]), Err(Error::DiskFull));
    mounted.append("big", &vec![1; free as usize])?;
    assert_eq!(mounted.volume.create_dir("a directory"), Err(Error::DiskFull));
    mounted.volume.remove_file("big")?;
    let refusal = (0..40).find_map(|n| mounted.append(&format!("F{n}"), b"").err());
    assert_eq!(refusal, Some(Error::DirectoryFull));
    assert_eq!(mounted.volume.create_dir("D"), Err(Error::DirectoryFull));
    assert_eq!(mounted.volume.free_bytes(), free);
    mounted.save(&image)?;
    fsck(&image)
}

/// A FAT16 image of 512-byte clusters with the files `A` in clusters 2 to 5 and `B` in 6 to 9, and `D/` in 10.
fn small_image(dir: &Path) -> Result<Vec<u8>> {
    let ram = Ram::load(&mkfs(dir, 2200, "-F 16 -s 1 -R 1 -a -r 16")?)?;
    let mut mounted = ram.mount()?;
    ["A", "B"].into_iter().try_for_each(|name| mounted.append(name, &[7; 4 * SECTOR]))?;
    mounted.volume.create_dir("D")?;
    mounted.append("D/a long name in a directory", b"text")?;
    mounted.volume.unmount()?;
    Ok(ram.bytes.take())
}

#[test]
fn damage_is_named_and_nothing_is_written() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let good = small_image(dir.path())?;
    assert_eq!(Ram::new(vec![0; 1 << 20]).mount().err(), Some(Error::NotFat));
    assert_eq!(Ram::new(good[..1 << 20].into()).mount().err(), Some(Error::Truncated));
    let links =
        [(4, 2, "cycle"), (5, 3, "cycle"), (10, 10, "cycle"), (3, 0, "free"), (3, 0xFFFF, "shorter"), (3, 8, "share")];
    for (cluster, next, cause) in links {
        let mut bytes = good.clone();
        bytes[SECTOR + 2 * cluster..][..2].copy_from_slice(&u16::to_le_bytes(next));
        let ram = Ram::new(bytes);
        let mut mounted = ram.mount()?;
        assert_eq!(mounted.read("B")?, [7; 4 * SECTOR], "what is whole can be read");
        assert!(cause == "share" || mounted.tree().unwrap_err().to_string().contains(cause));
        for refusal in [mounted.append("new", b"x"), mounted.volume.remove_file("A"), mounted.truncate("B", 0)] {
            assert!(refusal.unwrap_err().to_string().contains(cause), "{refusal:?} does not say {cause}");
        }
        mounted.volume.unmount()?;
        assert!(ram.is_untouched());
    }
    Ok(())
}

#[test]
fn random_damage_never_panics_or_hangs() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(2));
    let good = small_image(dir.path())?;
    let find = |text: &[u8]| good.windows(text.len()).position(|window| window == text).unwrap();
    let targets = [
        11..62,
        SECTOR..SECTOR + 26,
        find(b"A          ")..find(b"D          ") + 32,
        find(b".          ")..find(b"ALONGN~1") + 32,
    ];
    let mut outcomes = [0; 2];
    for _ in 0..scale(600, 50_000) {
        let mut bytes = good.clone();
        for _ in 0..rng.usize(1..4) {
            let target = targets[rng.usize(..targets.len())].clone();
            bytes[rng.usize(target)] = if rng.bool() { rng.u8(..) } else { rng.u8(..12) };
        }
        let ram = Ram::new(bytes);
        let Ok(mut mounted) = ram.mount() else { continue };
        let _ = (mounted.read("A"), mounted.volume.list("D/"), mounted.read("D/a long name in a directory"));
        let _ = (mounted.volume.rename("A", "B"), mounted.volume.rename("D", "E"), mounted.volume.remove_file("B"));
        outcomes[usize::from(mounted.append("new", &[1; 2000]).is_ok())] += 1;
        mounted.volume.unmount()?;
    }
    assert!(outcomes.iter().all(|&count| count > 50), "refused and accepted: {outcomes:?}");
    Ok(())
}
