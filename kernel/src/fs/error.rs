//! The volume's errors as I/O errors.

use hata_drivers::fat;

use crate::io::{Error, ErrorKind};

impl From<fat::Error> for Error {
    fn from(error: fat::Error) -> Self {
        use fat::Error::*;
        let kind = match error {
            NotFat | Truncated | Corrupt(_) => ErrorKind::InvalidData,
            ReadOnly | Failed | Unmounted => ErrorKind::ReadOnlyFilesystem,
            OutOfMemory => ErrorKind::OutOfMemory,
            NotFound => ErrorKind::NotFound,
            Exists => ErrorKind::AlreadyExists,
            NotADirectory => ErrorKind::NotADirectory,
            IsADirectory => ErrorKind::IsADirectory,
            NotEmpty => ErrorKind::DirectoryNotEmpty,
            Protected => ErrorKind::PermissionDenied,
            BadName => ErrorKind::InvalidFilename,
            BadMove => ErrorKind::InvalidInput,
            DiskFull | DirectoryFull => ErrorKind::StorageFull,
            TooLarge => ErrorKind::FileTooLarge,
        };
        Self::new(kind, error)
    }
}
