//! Environment variables. As in C, the caller keeps a change apart from every other use: `std` has a lock for that.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ptr::null_mut;

use libc::{EINVAL, c_char, c_int};

use super::c::Text;
use super::errno::{Result, require, status};
use crate::arch::SpinLock;

/// Each is `NAME=value`.
static VARIABLES: SpinLock<Vec<CString>> = SpinLock::new(Vec::new());
/// The addresses of the variables, and a zero.
static POINTERS: SpinLock<Vec<usize>> = SpinLock::new(Vec::new());
static NO_POINTERS: usize = 0;

#[unsafe(no_mangle)]
pub static mut environ: *const *mut c_char = (&raw const NO_POINTERS).cast();

fn value_in<'a>(variable: &'a CStr, name: &[u8]) -> Option<&'a [u8]> {
    variable.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

/// Sets a variable, or with `None` removes it.
fn change(name: &[u8], value: Option<&[u8]>) -> Result<()> {
    require(!name.is_empty() && !name.contains(&b'='), EINVAL)?;
    let new = value.and_then(|value| CString::new([name, b"=", value].concat()).ok());
    let (mut variables, mut pointers) = (VARIABLES.lock(), POINTERS.lock());
    let old = variables.iter().position(|variable| value_in(variable, name).is_some());
    let place = old.map_or(variables.len()..variables.len(), |old| old..old + 1);
    variables.splice(place, new);
    *pointers = variables.iter().map(|variable| variable.as_ptr().expose_provenance()).chain([0]).collect();
    // SAFETY: nothing reads the environment meanwhile.
    unsafe { environ = pointers.as_ptr().cast() };
    Ok(())
}

/// Acts on the setting `hata.env`.
pub fn set_variable(pair: &str) -> core::result::Result<(), String> {
    let changed = pair.split_once('=').and_then(|(name, value)| change(name.as_bytes(), Some(value.as_bytes())).ok());
    changed.ok_or_else(|| "expected NAME=VALUE".into())
}

fn find(name: &[u8]) -> Option<*mut c_char> {
    VARIABLES.lock().iter().find_map(|variable| Some(value_in(variable, name)?.as_ptr().cast_mut().cast()))
}

#[unsafe(no_mangle)]
extern "C" fn getenv(name: Text) -> *mut c_char {
    find(name.bytes()).filter(|_| !name.bytes().contains(&b'=')).unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn setenv(name: Text, value: Text, overwrite: c_int) -> c_int {
    let keeps = overwrite == 0 && find(name.bytes()).is_some();
    status(|| if keeps { Ok(()) } else { change(name.bytes(), Some(value.bytes())) })
}

#[unsafe(no_mangle)]
extern "C" fn unsetenv(name: Text) -> c_int {
    status(|| change(name.bytes(), None))
}
