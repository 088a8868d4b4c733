//! What a thread drops as it ends: its thread-locals, and then the values of its keys.
//!
//! A `std` thread has one of each at least. Those need no allocation, and the rest are boxed, since every word of
//! thread-locals is in every thread's stack.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::Cell;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use libc::{EAGAIN, EINVAL, c_int, c_void, pthread_key_t};

use super::c::Out;

/// How many can be made. None is used twice, so a deleted key's values need no clearing.
const KEYS: usize = 1024;
/// `PTHREAD_DESTRUCTOR_ITERATIONS`: a destructor may set values again, but not for ever.
const ROUNDS: usize = 4;
/// `std` takes key zero for none.
const FIRST_KEY: pthread_key_t = 1;

type Destructor = Option<extern "C" fn(*mut c_void)>;

static DESTRUCTORS: [AtomicPtr<()>; KEYS] = [const { AtomicPtr::new(null_mut()) }; _];
static MADE: AtomicUsize = AtomicUsize::new(0);

/// A thread-local's destructor and address.
type Local = (extern "C" fn(*mut c_void), *mut c_void);

#[derive(Default)]
struct Others {
    values: Vec<*mut c_void>,
    locals: Vec<Local>,
}

#[thread_local]
static FIRST_VALUE: Cell<*mut c_void> = Cell::new(null_mut());
#[thread_local]
static FIRST_LOCAL: Cell<Option<Local>> = Cell::new(None);
#[thread_local]
static OTHERS: Cell<Option<Box<Others>>> = Cell::new(None);

#[inline(always)]
fn has_others() -> bool {
    // SAFETY: only this thread uses it, and not meanwhile.
    unsafe { (*OTHERS.as_ptr()).is_some() }
}

#[inline(never)]
fn with_others<R>(work: impl FnOnce(&mut Others) -> R) -> R {
    let mut others = OTHERS.take().unwrap_or_default();
    let result = work(&mut others);
    OTHERS.set(Some(others));
    result
}

/// glibc's call for this, which `std` prefers to a list of its own.
#[unsafe(no_mangle)]
extern "C" fn __cxa_thread_atexit_impl(
    destructor: extern "C" fn(*mut c_void),
    local: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    match FIRST_LOCAL.get() {
        None => FIRST_LOCAL.set(Some((destructor, local))),
        Some(_) => with_others(|others| others.locals.push((destructor, local))),
    }
    0
}

/// Drops the calling thread's locals, newest first, and any that are made meanwhile.
#[inline(always)]
pub fn drop_locals() {
    let later = || has_others().then(|| with_others(|others| others.locals.pop()))?;
    while let Some((destructor, local)) = later().or_else(|| FIRST_LOCAL.take()) {
        destructor(local);
    }
}

#[inline(always)]
fn index(key: pthread_key_t) -> Option<usize> {
    Some(key.wrapping_sub(FIRST_KEY) as usize).filter(|&index| index < KEYS)
}

/// Sets the calling thread's value, and returns the one before.
#[inline(always)]
fn replace(index: usize, value: *mut c_void) -> *mut c_void {
    if index == 0 {
        return FIRST_VALUE.replace(value);
    }
    with_others(|Others { values, .. }| {
        values.resize(values.len().max(index + 1), null_mut());
        core::mem::replace(&mut values[index], value)
    })
}

/// Clears a value and gives it to its key's destructor. Says whether there were both.
#[inline(always)]
fn destroy(index: usize) -> bool {
    // SAFETY: only a destructor or null is stored.
    let destructor = unsafe { core::mem::transmute::<*mut (), Destructor>(DESTRUCTORS[index].load(Relaxed)) };
    let value = destructor.map(|_| replace(index, null_mut())).filter(|value| !value.is_null());
    destructor.zip(value).map(|(destructor, value)| destructor(value)).is_some()
}

/// What a thread does last.
#[inline(always)]
pub fn run_destructors() {
    #[inline(never)]
    fn run_the_rest() {
        for _ in 0..ROUNDS {
            let destroyed = (0..MADE.load(Relaxed)).filter(|&index| destroy(index)).count();
            drop_locals();
            if destroyed == 0 {
                break;
            }
        }
        FIRST_VALUE.set(null_mut());
        OTHERS.take();
    }
    drop_locals();
    destroy(0);
    if has_destructors() {
        run_the_rest();
    }
}

/// Whether the calling thread may have anything to drop.
#[inline(always)]
pub fn has_destructors() -> bool {
    !FIRST_VALUE.get().is_null() || FIRST_LOCAL.get().is_some() || has_others()
}

#[unsafe(no_mangle)]
extern "C" fn pthread_key_create(key: Out<pthread_key_t>, destructor: Destructor) -> c_int {
    let Ok(index) = MADE.try_update(Relaxed, Relaxed, |made| (made < KEYS).then_some(made + 1)) else { return EAGAIN };
    DESTRUCTORS[index].store(destructor.map_or(null_mut(), |destructor| destructor as *mut ()), Relaxed);
    key.write(index as pthread_key_t + FIRST_KEY);
    0
}

#[unsafe(no_mangle)]
extern "C" fn pthread_key_delete(key: pthread_key_t) -> c_int {
    index(key).map(|index| DESTRUCTORS[index].store(null_mut(), Relaxed)).map_or(EINVAL, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn pthread_setspecific(key: pthread_key_t, value: *mut c_void) -> c_int {
    index(key).map(|index| replace(index, value)).map_or(EINVAL, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn pthread_getspecific(key: pthread_key_t) -> *mut c_void {
    let Some(index) = index(key) else { return null_mut() };
    let value = replace(index, null_mut());
    replace(index, value);
    value
}
