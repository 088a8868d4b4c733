//! Thread-specific data. `std` has one key, whose destructor drops all of a thread's locals.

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

/// The first key's value needs no allocation.
#[thread_local]
static FIRST: Cell<*mut c_void> = Cell::new(null_mut());
/// Boxed, since every word here is in every thread's stack.
#[thread_local]
static OTHERS: Cell<Option<Values>> = Cell::new(None);

type Values = Box<Vec<*mut c_void>>;

#[inline(always)]
fn index(key: pthread_key_t) -> Option<usize> {
    Some(key.wrapping_sub(FIRST_KEY) as usize).filter(|&index| index < KEYS)
}

/// Sets the calling thread's value, and returns the one before.
#[inline(always)]
fn replace(index: usize, value: *mut c_void) -> *mut c_void {
    #[inline(never)]
    fn replace_other(index: usize, value: *mut c_void) -> *mut c_void {
        let mut values = OTHERS.take().unwrap_or_default();
        values.resize(values.len().max(index + 1), null_mut());
        let before = core::mem::replace(&mut values[index], value);
        OTHERS.set(Some(values));
        before
    }
    if index == 0 { FIRST.replace(value) } else { replace_other(index, value) }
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
pub fn run_key_destructors() {
    #[cold]
    fn run_the_rest() {
        let round = || (0..MADE.load(Relaxed)).filter(|&index| destroy(index)).count();
        (0..ROUNDS).take_while(|_| round() > 0).for_each(drop);
        OTHERS.take();
    }
    destroy(0);
    if has_key_values() {
        run_the_rest();
    }
}

/// Whether the calling thread may have a value for any key.
#[inline(always)]
pub fn has_key_values() -> bool {
    // SAFETY: only this thread uses it, and not meanwhile.
    !FIRST.get().is_null() || unsafe { (*OTHERS.as_ptr()).is_some() }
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
