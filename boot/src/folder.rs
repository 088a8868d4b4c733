//! Builds a FAT image from a folder, for `--disk FOLDER`. The folder is only ever read.
//!
//! The kernel's own driver fills the image, so names follow the guest's rules. The formatter's library could do it
//! too, but reads a whole directory for each name that it adds.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use hadris_fat::format::{FatFormatOptions, FatTypeSelection, FatVolumeFormatter};
use hata_drivers::fat::{self, Access, Storage, Volume};

const SECTOR_BYTES: u32 = 512;
const SECTORS_PER_CLUSTER: u8 = 8;
const CLUSTER_BYTES: u64 = 4096;
/// Room for what the guest writes. It also makes enough clusters for FAT32, whose root directory can grow. The image
/// is sparse, so this costs the host nothing.
const FREE_BYTES: u64 = 512 << 20;
const COPY_CHUNK: usize = 1 << 20;

/// A file, or a folder and what is in it.
struct Item {
    path: PathBuf,
    metadata: fs::Metadata,
    children: Vec<Item>,
}

impl Item {
    /// Follows symbolic links. `ancestors` are the real paths of the folders above.
    fn read(path: PathBuf, ancestors: &[&Path]) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let metadata = path.metadata().with_context(unreadable)?;
        let mut children = Vec::new();
        if metadata.is_dir() {
            let real = path.canonicalize().with_context(unreadable)?;
            ensure!(!ancestors.contains(&&*real), "{} links to a folder that contains it", path.display());
            let paths = fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            let mut paths: Vec<PathBuf> = paths.with_context(unreadable)?;
            paths.sort();
            let ancestors = [ancestors, &[&real]].concat();
            children = paths.into_iter().map(|path| Self::read(path, &ancestors)).collect::<Result<_>>()?;
        } else {
            ensure!(metadata.is_file(), "{} is neither a file nor a folder", path.display());
            ensure!(metadata.len() <= u32::MAX.into(), "{} is too large: FAT ends at 4 GiB", path.display());
        }
        Ok(Self { path, metadata, children })
    }

    /// An upper bound on the room that it takes, with its name.
    fn bytes(&self) -> u64 {
        let own = if self.metadata.is_dir() { 0 } else { self.metadata.len() };
        own + 2 * CLUSTER_BYTES + self.children.iter().map(Self::bytes).sum::<u64>()
    }

    /// Copies what is in this folder to the directory `into`.
    fn copy_children(&self, image: &Image, volume: &mut Volume<&Image>, into: &str) -> Result<()> {
        for child in &self.children {
            let path = child.copy(image, volume, into).map_err(|error| match error.downcast_ref() {
                Some(fat::Error::Exists) => anyhow!("FAT ignores case, so another name in its folder is the same"),
                _ => error,
            });
            let path = path.with_context(|| format!("cannot put {} on the disk", child.path.display()))?;
            child.copy_children(image, volume, &path)?;
        }
        Ok(())
    }

    /// Copies a file, or makes an empty directory, and returns its path.
    fn copy(&self, image: &Image, volume: &mut Volume<&Image>, into: &str) -> Result<String> {
        let name = self.path.file_name().and_then(|name| name.to_str()).context("its name is not UTF-8")?;
        let (path, len) = (format!("{into}/{name}"), self.metadata.len());
        if self.metadata.is_dir() {
            return volume.create_dir(&path).map(|()| path);
        }
        let (mut source, copy) = (File::open(&self.path)?, volume.open(&path, Access::CreateNew)?);
        let mut map = volume.map(copy.id());
        volume.reserve(copy.id(), len, &mut map)?;
        let mut chunk = vec![0; COPY_CHUNK.min(len as usize)];
        for start in (0..len).step_by(COPY_CHUNK) {
            chunk.truncate((len - start) as usize);
            source.read_exact(&mut chunk)?;
            map.pieces(start, chunk.len()).try_for_each(|(offset, piece)| image.write(offset, &chunk[piece]))?;
        }
        copy.wrote(len as u32, seconds(self.metadata.modified()?));
        volume.close(copy.id()).map(|()| path)
    }
}

struct Image {
    file: File,
    size: u64,
}

impl Storage for &Image {
    type Error = anyhow::Error;

    fn size(&self) -> u64 {
        self.size
    }

    fn sector_size(&self) -> u32 {
        SECTOR_BYTES
    }

    fn is_read_only(&self) -> bool {
        false
    }

    fn read(&self, offset: u64, buf: &mut [u8]) -> Result<()> {
        Ok(self.file.read_exact_at(buf, offset)?)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all_at(bytes, offset)?)
    }

    /// The image is temporary, so a crash of the host loses nothing.
    fn barrier(&self) -> Result<()> {
        Ok(())
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Makes the new file `image`, a FAT32 volume with a copy of `folder`.
pub fn write_image(folder: &Path, image: &Path) -> Result<()> {
    let root = Item::read(folder.into(), &[])?;
    // The two tables take a 512th of the volume.
    let size = (root.bytes() + root.bytes() / 256 + FREE_BYTES).next_multiple_of(CLUSTER_BYTES);
    let file = File::create_new(image).with_context(|| format!("cannot create {}", image.display()))?;
    file.set_len(size)?;
    let options =
        FatFormatOptions::new(size).fat_type(FatTypeSelection::Fat32).sectors_per_cluster(SECTORS_PER_CLUSTER);
    FatVolumeFormatter::format(file.try_clone()?, options)
        .map_err(|error| anyhow!("cannot format the disk: {error}"))?;
    let image = Image { file, size };
    let mut volume = Volume::mount(&image, || seconds(SystemTime::now()))?;
    root.copy_children(&image, &mut volume, "")?;
    volume.unmount()
}
