//! What a volume can refuse, and why.

use core::fmt;

/// Why an operation on a volume failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// Neither the disk nor any of its partitions holds FAT.
    NotFat,
    /// The file system is larger than the disk or partition that holds it.
    Truncated,
    /// The file system contradicts itself, in the way described.
    Corrupt(&'static str),
    /// The disk is read-only.
    ReadOnly,
    /// An earlier disk error stopped all writing.
    Failed,
    /// The volume has been unmounted.
    Unmounted,
    /// There is no memory for the map of free clusters.
    OutOfMemory,
    /// There is no such file or directory.
    NotFound,
    /// The name is taken.
    Exists,
    /// A directory was needed.
    NotADirectory,
    /// A file was needed.
    IsADirectory,
    /// The directory has entries.
    NotEmpty,
    /// The file has the read-only attribute.
    Protected,
    /// FAT cannot hold that name.
    BadName,
    /// The root cannot be removed or renamed, nor a directory moved into itself.
    BadMove,
    /// There are too few free clusters.
    DiskFull,
    /// The directory cannot take another entry.
    DirectoryFull,
    /// The file would reach 4 GiB.
    TooLarge,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFat => "the disk holds no FAT file system; make one with mkfs.fat",
            Self::Truncated => "the disk is truncated: it is smaller than its FAT file system",
            Self::Corrupt(how) => return write!(f, "the file system is corrupt: {how}; repair it with fsck.fat"),
            Self::ReadOnly => "the disk is read-only",
            Self::Failed => "the file system is read-only after a disk error",
            Self::Unmounted => "the file system is unmounted, because the program is exiting",
            Self::OutOfMemory => "too little memory to mount a disk of this size",
            Self::NotFound => "no such file or directory",
            Self::Exists => "a file or directory of that name exists",
            Self::NotADirectory => "not a directory",
            Self::IsADirectory => "is a directory",
            Self::NotEmpty => "the directory is not empty",
            Self::Protected => "the file is marked read-only",
            Self::BadName => {
                "a FAT name has up to 255 UTF-16 units, no control character, none of \" * : < > ? \\ |, \
                 and no dot or space at its end"
            }
            Self::BadMove => "the root cannot be moved or removed, nor a directory moved into itself",
            Self::DiskFull => "the disk is full",
            Self::DirectoryFull => "the directory is full",
            Self::TooLarge => "a FAT file must be smaller than 4 GiB",
        })
    }
}

impl core::error::Error for Error {}
