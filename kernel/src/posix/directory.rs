//! Listing and changing directories.

use alloc::boxed::Box;
use core::ptr::null_mut;

use libc::*;

use super::c::{self, Text};
use super::descriptor::{self, Object};
use super::errno::{Errno, status, value};
use super::path::{self, resolve};
use crate::fs::{self, ReadDir};

/// A FAT name has at most 255 UTF-16 units, and each takes up to three bytes here.
const NAME_BYTES: usize = 3 * 255;

/// What a `DIR` pointer points at. It leaves out `.` and `..`, as POSIX allows.
#[repr(C)]
struct Listing {
    entry: dirent,
    /// A long name runs on into this.
    overflow: [u8; NAME_BYTES],
    entries: ReadDir,
    descriptor: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn fdopendir(descriptor: c_int) -> *mut Listing {
    value(|| {
        let Object::Directory(path) = &descriptor::get(descriptor)?.object else { return Err(Errno(ENOTDIR)) };
        // SAFETY: it holds only integers.
        let entry = unsafe { core::mem::zeroed() };
        Ok(Box::into_raw(Box::new(Listing { entry, overflow: [0; _], entries: fs::read_dir(path)?, descriptor })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn opendir(path: Text) -> *mut Listing {
    // SAFETY: these flags need no mode.
    let descriptor = unsafe { super::file::openat(AT_FDCWD, path, O_RDONLY | O_DIRECTORY) };
    let listing = if descriptor < 0 { null_mut() } else { fdopendir(descriptor) };
    if descriptor >= 0 && listing.is_null() {
        descriptor::close(descriptor);
    }
    listing
}

#[unsafe(no_mangle)]
extern "C" fn readdir(listing: &mut Listing) -> *mut dirent {
    value(|| {
        let Some(found) = listing.entries.next().transpose()? else { return Ok(null_mut()) };
        listing.entry.d_ino = path::inode(&found.path());
        listing.entry.d_type = if found.file_type()?.is_dir() { DT_DIR } else { DT_REG };
        let entry = core::ptr::from_mut(listing).cast::<dirent>();
        // SAFETY: the pointer is to the whole listing, in which `overflow` follows the name.
        c::fill(
            unsafe { c::items_mut((&raw mut (*entry).d_name).cast(), NAME_BYTES + 1) },
            found.file_name().as_bytes(),
        );
        Ok(entry)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dirfd(listing: *const Listing) -> c_int {
    // SAFETY: the caller's listing. Another thread may be reading it, so this borrows only the one field.
    unsafe { (*listing).descriptor }
}

#[unsafe(no_mangle)]
extern "C" fn closedir(listing: Box<Listing>) -> c_int {
    descriptor::close(listing.descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn mkdir(path: Text, _mode: mode_t) -> c_int {
    status(|| Ok(fs::create_dir(resolve(AT_FDCWD, &path)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn unlinkat(directory: c_int, path: Text, flags: c_int) -> c_int {
    let remove = if flags & AT_REMOVEDIR != 0 { fs::remove_dir } else { fs::remove_file };
    status(|| Ok(remove(resolve(directory, &path)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn unlink(path: Text) -> c_int {
    unlinkat(AT_FDCWD, path, 0)
}

#[unsafe(no_mangle)]
extern "C" fn rmdir(path: Text) -> c_int {
    unlinkat(AT_FDCWD, path, AT_REMOVEDIR)
}

#[unsafe(no_mangle)]
extern "C" fn rename(from: Text, to: Text) -> c_int {
    status(|| Ok(fs::rename(resolve(AT_FDCWD, &from)?, resolve(AT_FDCWD, &to)?)?))
}
