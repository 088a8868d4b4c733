//! Files, and what is known about them.

use libc::*;

use super::c::{self, Out, Text};
use super::descriptor::{self, Description, Object};
use super::errno::{Errno, Result, require, status, unsupported, value};
use super::io::{gather, scatter, transfer};
use super::path::{self, resolve};
use crate::arch::PAGE;
use crate::fs::{self, File, Metadata};
use crate::io::{self, ErrorKind, Seek, SeekFrom};
use crate::time::{SystemTime, UNIX_EPOCH};

/// FAT records only whether a file may be written.
const READABLE: mode_t = S_IRUSR | S_IRGRP | S_IROTH;
const SEARCHABLE: mode_t = S_IXUSR | S_IXGRP | S_IXOTH;
/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

/// The files that are there with or without a disk.
fn device(path: &str) -> Option<Object> {
    match path.strip_prefix("/dev/")? {
        "null" => Some(Object::Null),
        "zero" => Some(Object::Zero),
        "random" | "urandom" => Some(Object::Random),
        _ => None,
    }
}

fn open_path(path: alloc::string::String, flags: c_int) -> Result<Object> {
    let has = |flag| flags & flag == flag;
    if has(O_DSYNC) || has(O_TMPFILE) {
        return Err(unsupported("opening with O_SYNC, O_DSYNC or O_TMPFILE"));
    }
    let writes = has(O_WRONLY) || has(O_RDWR);
    if has(O_DIRECTORY) {
        require(fs::metadata(&path)?.is_dir(), ENOTDIR)?;
    }
    // The descriptor keeps to its access mode, so the file may allow more.
    let mut options = File::options();
    options.read(true).write(writes || has(O_CREAT)).append(writes && has(O_APPEND));
    options.create(has(O_CREAT)).create_new(has(O_CREAT | O_EXCL));
    match options.open(&path) {
        Ok(file) if writes && has(O_TRUNC) => Ok(file.set_len(0).map(|()| Object::File(file, path::inode(&path)))?),
        Ok(file) => Ok(Object::File(file, path::inode(&path))),
        Err(error) if error.kind() == ErrorKind::IsADirectory && !writes && !has(O_CREAT) => {
            Ok(Object::Directory(path))
        }
        Err(error) => Err(error.into()),
    }
}

/// The mode that may follow is of no use on FAT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn openat(directory: c_int, path: Text, flags: c_int, _: ...) -> c_int {
    value(|| {
        let path = resolve(directory, &path)?;
        let object = device(&path).map_or_else(|| open_path(path, flags), Ok)?;
        descriptor::open(object, flags & (O_WRONLY | O_RDWR | O_APPEND | O_NONBLOCK))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: Text, flags: c_int, _: ...) -> c_int {
    // SAFETY: it reads no further argument.
    unsafe { openat(AT_FDCWD, path, flags) }
}

/// The file, or else the error `otherwise`.
fn file(object: &Object, otherwise: c_int) -> Result<&File> {
    if let Object::File(file, _) = object { Ok(file) } else { Err(Errno(otherwise)) }
}

fn unsigned(offset: off_t) -> Result<u64> {
    offset.try_into().or(Err(Errno(EINVAL)))
}

fn read_at(description: &Description, buffer: &mut [u8], offset: off_t) -> Result<usize> {
    Ok(file(description.refuse(O_WRONLY)?, ESPIPE)?.read_at(buffer, unsigned(offset)?)?)
}

fn write_at(description: &Description, bytes: &[u8], offset: off_t) -> Result<usize> {
    Ok(file(description.refuse(O_RDONLY)?, ESPIPE)?.write_at(bytes, unsigned(offset)?)?)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pread(descriptor: c_int, buffer: *mut u8, size: size_t, offset: off_t) -> ssize_t {
    // SAFETY: the caller's buffer.
    transfer(descriptor, |description| read_at(description, unsafe { c::items_mut(buffer, size) }, offset))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite(descriptor: c_int, bytes: *const u8, size: size_t, offset: off_t) -> ssize_t {
    // SAFETY: the caller's buffer.
    transfer(descriptor, |description| write_at(description, unsafe { c::items(bytes, size) }, offset))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn preadv(descriptor: c_int, vectors: *const iovec, count: c_int, offset: off_t) -> ssize_t {
    // SAFETY: the caller's buffers.
    transfer(descriptor, |description| unsafe {
        scatter(vectors, count, |buffer| read_at(description, buffer, offset))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwritev(descriptor: c_int, vectors: *const iovec, count: c_int, offset: off_t) -> ssize_t {
    // SAFETY: the caller's buffers.
    transfer(descriptor, |description| write_at(description, &unsafe { gather(vectors, count) }?, offset))
}

#[unsafe(no_mangle)]
extern "C" fn lseek(descriptor: c_int, offset: off_t, whence: c_int) -> off_t {
    value(|| {
        let to = match whence {
            SEEK_SET => SeekFrom::Start(unsigned(offset)?),
            SEEK_CUR => SeekFrom::Current(offset),
            SEEK_END => SeekFrom::End(offset),
            _ => return Err(Errno(EINVAL)),
        };
        file(&descriptor::get(descriptor)?.object, ESPIPE)?.seek(to)?.try_into().or(Err(Errno(EOVERFLOW)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ftruncate(descriptor: c_int, len: off_t) -> c_int {
    status(|| {
        let description = descriptor::get(descriptor)?;
        Ok(file(description.refuse(O_RDONLY).or(Err(Errno(EINVAL)))?, EINVAL)?.set_len(unsigned(len)?)?)
    })
}

/// A directory has nothing to sync: a rename or removal is durable at once, and a new file's name with the file.
fn sync(descriptor: c_int, how: fn(&File) -> io::Result<()>) -> c_int {
    status(|| match &descriptor::get(descriptor)?.object {
        Object::Directory(_) => Ok(()),
        object => Ok(how(file(object, EINVAL)?)?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    sync(descriptor, File::sync_all)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    sync(descriptor, File::sync_data)
}

fn blank(mode: mode_t) -> libc::stat {
    // SAFETY: it holds only integers.
    let mut stat: libc::stat = unsafe { core::mem::zeroed() };
    (stat.st_mode, stat.st_nlink, stat.st_blksize) = (mode | READABLE, 1, PAGE as _);
    stat
}

fn translate(metadata: Metadata, inode: u64) -> libc::stat {
    let kind = if metadata.is_dir() { S_IFDIR | SEARCHABLE } else { S_IFREG };
    let mut stat = blank(if metadata.is_read_only() { kind } else { kind | S_IWUSR });
    let seconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as _;
    let modified = metadata.modified().map_or(0, seconds);
    (stat.st_atime, stat.st_mtime, stat.st_ctime) = (modified, modified, modified);
    (stat.st_size, stat.st_blocks) = (metadata.len() as _, metadata.len().div_ceil(BLOCK_BYTES) as _);
    stat.st_ino = inode;
    stat
}

fn describe(object: &Object) -> Result<libc::stat> {
    Ok(match object {
        Object::File(file, inode) => translate(file.metadata()?, *inode),
        Object::Directory(path) => translate(fs::metadata(path)?, path::inode(path)),
        Object::Socket(_) => blank(S_IFSOCK | S_IWUSR),
        _ => blank(S_IFCHR | S_IWUSR),
    })
}

fn describe_path(directory: c_int, path: &Text) -> Result<libc::stat> {
    let path = resolve(directory, path)?;
    // That a directory is described by its path is all that matters here.
    describe(&device(&path).unwrap_or(Object::Directory(path)))
}

#[unsafe(no_mangle)]
extern "C" fn fstat(descriptor: c_int, stat: Out<libc::stat>) -> c_int {
    status(|| describe(&descriptor::get(descriptor)?.object).map(|found| _ = stat.write(found)))
}

#[unsafe(no_mangle)]
extern "C" fn fstatat(directory: c_int, path: Text, stat: Out<libc::stat>, flags: c_int) -> c_int {
    if flags & AT_EMPTY_PATH != 0 && path.bytes().is_empty() {
        return fstat(directory, stat);
    }
    status(|| describe_path(directory, &path).map(|found| _ = stat.write(found)))
}

#[unsafe(no_mangle)]
extern "C" fn stat(path: Text, stat: Out<libc::stat>) -> c_int {
    fstatat(AT_FDCWD, path, stat, 0)
}

#[unsafe(no_mangle)]
extern "C" fn lstat(path: Text, stat: Out<libc::stat>) -> c_int {
    fstatat(AT_FDCWD, path, stat, AT_SYMLINK_NOFOLLOW)
}

#[unsafe(no_mangle)]
extern "C" fn access(path: Text, wanted: c_int) -> c_int {
    let needs = |access, bit| if wanted & access != 0 { bit } else { 0 };
    let needed = needs(W_OK, S_IWUSR) | needs(X_OK, S_IXUSR);
    status(|| require(describe_path(AT_FDCWD, &path)?.st_mode & needed == needed, EACCES))
}

/// Only the mode that a file has already can be set, as `fs::copy` does.
fn keep_mode(stat: libc::stat, mode: mode_t) -> Result<()> {
    if (stat.st_mode ^ mode) & !S_IFMT == 0 { Ok(()) } else { Err(unsupported("changing a file's permissions")) }
}

#[unsafe(no_mangle)]
extern "C" fn chmod(path: Text, mode: mode_t) -> c_int {
    status(|| keep_mode(describe_path(AT_FDCWD, &path)?, mode))
}

#[unsafe(no_mangle)]
extern "C" fn fchmod(descriptor: c_int, mode: mode_t) -> c_int {
    status(|| keep_mode(describe(&descriptor::get(descriptor)?.object)?, mode))
}
