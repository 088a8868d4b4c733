//! Paths, and the working directory. The kernel's own paths all start at the root.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use libc::*;

use super::c::{self, Text};
use super::descriptor::{self, Object};
use super::errno::{Errno, Result, require, status, value};
use crate::fs;
use crate::sync::RwLock;

/// Empty for the root.
static WORKING_DIRECTORY: RwLock<String> = RwLock::new(String::new());

/// The path from the root of `path`, which starts at the descriptor `directory` or at `AT_FDCWD`.
pub fn resolve(directory: c_int, path: &Text) -> Result<String> {
    let path = str::from_utf8(path.bytes()).or(Err(Errno(EILSEQ)))?;
    require(!path.is_empty(), ENOENT)?;
    match directory {
        _ if path.starts_with('/') => Ok(path.into()),
        AT_FDCWD => Ok(format!("{}/{path}", *WORKING_DIRECTORY.read())),
        _ => match &descriptor::get(directory)?.object {
            Object::Directory(start) => Ok(format!("{start}/{path}")),
            _ => Err(Errno(ENOTDIR)),
        },
    }
}

/// The path without `.`, `..` or spare slashes, so that the root is empty. There are no links to follow.
fn tidy(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.into_iter().flat_map(|name| ["/", name]).collect()
}

fn or_root(tidy: &str) -> &[u8] {
    if tidy.is_empty() { b"/" } else { tidy.as_bytes() }
}

/// FAT has no inode numbers. Two paths of one file get the same, and so programs can tell files apart.
pub fn inode(path: &str) -> u64 {
    use core::hash::BuildHasher;
    core::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one(tidy(path).to_uppercase())
}

#[unsafe(no_mangle)]
extern "C" fn chdir(path: Text) -> c_int {
    status(|| {
        let path = tidy(&resolve(AT_FDCWD, &path)?);
        require(path.is_empty() || fs::metadata(&path)?.is_dir(), ENOTDIR)?;
        *WORKING_DIRECTORY.write() = path;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getcwd(buffer: *mut u8, size: size_t) -> *mut u8 {
    // SAFETY: the caller's buffer.
    let fits = c::fill(unsafe { c::items_mut(buffer, size) }, or_root(&WORKING_DIRECTORY.read()));
    value(|| require(fits, ERANGE).map(|()| buffer))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: Text, given: *mut u8) -> *mut u8 {
    value(|| {
        let path = resolve(AT_FDCWD, &path)?;
        fs::metadata(&path)?;
        let path = tidy(&path);
        let (path, size) = (or_root(&path), or_root(&path).len() + 1);
        require(size <= PATH_MAX as usize, ENAMETOOLONG)?;
        let buffer = if given.is_null() { super::malloc::malloc(size) } else { given };
        require(!buffer.is_null(), ENOMEM)?;
        // SAFETY: the caller's buffer holds `PATH_MAX` bytes.
        c::fill(unsafe { c::items_mut(buffer, size) }, path);
        Ok(buffer)
    })
}

/// Nothing is a link.
#[unsafe(no_mangle)]
extern "C" fn readlink(path: Text, _buffer: *mut u8, _size: size_t) -> ssize_t {
    value(|| fs::metadata(resolve(AT_FDCWD, &path)?).map_err(Errno::from).and(Err(Errno(EINVAL))))
}
