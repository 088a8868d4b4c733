//! The error of every I/O call.

use alloc::boxed::Box;
use core::{error, fmt};

use hata_drivers::virtio;

use crate::sched::{SpawnError, WaitError};
use crate::scope::ScopeError;
use crate::thread::Interrupted;

/// The result of an I/O call.
pub type Result<T> = core::result::Result<T, Error>;

type Cause = dyn error::Error + Send + Sync;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $text:literal,)*) => {
        /// What went wrong, in a form to match on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        impl ErrorKind {
            const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$kind => $text,)*
                }
            }
        }
    };
}

kinds! {
    /// There is no such file, device or name.
    NotFound = "not found",
    /// The operation is not allowed on this object.
    PermissionDenied = "permission denied",
    /// The peer refused the connection.
    ConnectionRefused = "connection refused",
    /// The peer reset the connection.
    ConnectionReset = "connection reset",
    /// The connection was closed on this side.
    ConnectionAborted = "connection aborted",
    /// The host cannot be reached.
    HostUnreachable = "host unreachable",
    /// There is no route to the network.
    NetworkUnreachable = "network unreachable",
    /// There is no working network device.
    NetworkDown = "network down",
    /// The socket has no peer.
    NotConnected = "not connected",
    /// Another socket has the address.
    AddrInUse = "address in use",
    /// The address is not one of this machine's.
    AddrNotAvailable = "address not available",
    /// The stream is closed for writing.
    BrokenPipe = "broken pipe",
    /// The name is taken.
    AlreadyExists = "already exists",
    /// The call would have to wait, and was asked not to.
    WouldBlock = "operation would block",
    /// A path goes through something that is not a directory.
    NotADirectory = "not a directory",
    /// The path names a directory.
    IsADirectory = "is a directory",
    /// The directory still has entries.
    DirectoryNotEmpty = "directory not empty",
    /// The disk cannot be written.
    ReadOnlyFilesystem = "read-only disk",
    /// An argument is wrong.
    InvalidInput = "invalid input",
    /// What was read is malformed.
    InvalidData = "invalid data",
    /// The file system cannot hold that name.
    InvalidFilename = "invalid file name",
    /// The time-out ran out.
    TimedOut = "timed out",
    /// A writer took no more bytes.
    WriteZero = "the writer took no more bytes",
    /// The disk is full.
    StorageFull = "the disk is full",
    /// The file would outgrow what the file system can hold.
    FileTooLarge = "file too large",
    /// Something else is using the object.
    ResourceBusy = "resource busy",
    /// The thread was interrupted, or its scope cancelled, while it waited.
    Cancelled = "cancelled",
    /// Hata, or the device, cannot do that.
    Unsupported = "unsupported",
    /// The stream ended too soon.
    UnexpectedEof = "unexpected end of stream",
    /// Memory, or another limited resource, ran out.
    OutOfMemory = "out of memory",
    /// None of the above.
    Other = "other error",
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// An [`ErrorKind`] and its cause in words.
pub struct Error {
    kind: ErrorKind,
    detail: Detail,
}

enum Detail {
    Text(&'static str),
    Cause(Box<Cause>),
}

impl Error {
    /// An error caused by another one, or described by a string.
    pub fn new(kind: ErrorKind, cause: impl Into<Box<Cause>>) -> Self {
        Self { kind, detail: Detail::Cause(cause.into()) }
    }

    /// An error of the kind [`ErrorKind::Other`].
    pub fn other(cause: impl Into<Box<Cause>>) -> Self {
        Self::new(ErrorKind::Other, cause)
    }

    /// An error with a fixed message. It allocates nothing.
    pub const fn message(kind: ErrorKind, text: &'static str) -> Self {
        Self { kind, detail: Detail::Text(text) }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause that was given to [`new`](Self::new).
    pub fn get_ref(&self) -> Option<&(dyn error::Error + Send + Sync + 'static)> {
        match &self.detail {
            Detail::Text(_) => None,
            Detail::Cause(cause) => Some(&**cause),
        }
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self::message(kind, kind.as_str())
    }
}

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        ErrorKind::Cancelled.into()
    }
}

impl From<WaitError> for Error {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Interrupted => ErrorKind::Cancelled.into(),
            WaitError::TimedOut => ErrorKind::TimedOut.into(),
        }
    }
}

impl From<ScopeError<Error>> for Error {
    fn from(error: ScopeError<Error>) -> Self {
        match error {
            ScopeError::Failed(error) => error,
            ScopeError::Panicked(panic) => Self::other(alloc::format!("{panic}")),
            ScopeError::Refused(refusal) => refusal.into(),
            ScopeError::TimedOut => ErrorKind::TimedOut.into(),
            ScopeError::Interrupted | ScopeError::Cancelled => ErrorKind::Cancelled.into(),
        }
    }
}

impl From<SpawnError> for Error {
    fn from(error: SpawnError) -> Self {
        Self::new(
            if error == SpawnError::OutOfMemory { ErrorKind::OutOfMemory } else { ErrorKind::InvalidInput },
            error,
        )
    }
}

impl From<virtio::Error> for Error {
    fn from(error: virtio::Error) -> Self {
        let kind = match error {
            virtio::Error::NotModern => ErrorKind::Unsupported,
            virtio::Error::OutOfMemory => ErrorKind::OutOfMemory,
            _ => ErrorKind::Other,
        };
        Self::message(kind, error.as_str())
    }
}

impl From<alloc::collections::TryReserveError> for Error {
    fn from(_: alloc::collections::TryReserveError) -> Self {
        ErrorKind::OutOfMemory.into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Detail::Text(text) => f.write_str(text),
            Detail::Cause(cause) => fmt::Display::fmt(cause, f),
        }
    }
}

/// Readable, because this is the form in which `main` and `unwrap` print an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind)
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.get_ref()?.source()
    }
}
