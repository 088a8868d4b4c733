//! Threads. A `pthread_t` is the address of a virtual thread's block, which is all that a `JoinHandle` holds.

use alloc::string::String;
use core::mem::{self, ManuallyDrop};

use libc::*;

use super::c::{self, Out, Text};
use super::errno::unsupported;
use super::start::DEFAULT_STACK_BYTES;
use crate::arch::cpu;
use crate::rt::tls;
use crate::sched::{self, SpawnError, Thread};
use crate::settings;
use crate::thread::{Builder, JoinHandle};

/// The longest name that Linux keeps, and so that `std` passes on.
const NAME_BYTES: usize = 15;

/// What this library keeps in a `pthread_attr_t`.
struct Attributes {
    stack_bytes: usize,
}

/// Holds a pointer, which the thread is given and returns.
type Word = usize;

/// # Safety
/// The id is that of a thread which has been neither joined nor detached, or the result is not dropped.
#[inline(always)]
unsafe fn handle(id: pthread_t) -> JoinHandle<Word> {
    // SAFETY: by the contract.
    unsafe { mem::transmute(id) }
}

#[unsafe(no_mangle)]
extern "C" fn pthread_attr_init(attributes: Out<Attributes>) -> c_int {
    attributes.write(Attributes { stack_bytes: DEFAULT_STACK_BYTES });
    0
}

#[unsafe(no_mangle)]
extern "C" fn pthread_attr_setstacksize(attributes: &mut Attributes, bytes: size_t) -> c_int {
    attributes.stack_bytes = bytes;
    0
}

#[unsafe(no_mangle)]
extern "C" fn pthread_attr_destroy(_: &mut Attributes) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(
    id: Out<JoinHandle<Word>>,
    attributes: Option<&Attributes>,
    start: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    let argument = argument.expose_provenance();
    let work = move || {
        let result = start(core::ptr::with_exposed_provenance_mut(argument));
        // The scheduler would see to this too, but on its slow path.
        tls::end();
        result.expose_provenance()
    };
    // `std` always names a size. Its default stands for none, so that `hata.stack_limit` applies.
    let made = match attributes.map(|attributes| attributes.stack_bytes) {
        None | Some(DEFAULT_STACK_BYTES) => Builder::new().spawn(work),
        Some(bytes) => spawn_sized(bytes, work),
    };
    match made {
        Ok(thread) => {
            id.write(thread);
            0
        }
        Err(SpawnError::OutOfMemory) => EAGAIN,
        Err(_) => EINVAL,
    }
}

/// A request is a limit, and programs ask for gigabytes just to be safe. So one that is too high gets the highest.
#[inline(never)]
fn spawn_sized(bytes: usize, work: impl FnOnce() -> Word + Send + 'static) -> Result<JoinHandle<Word>, SpawnError> {
    Builder::new().stack_size(bytes.min(crate::memory::stack::Limit::MAX - tls::whole_pages())).spawn(work)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_join(id: pthread_t, result: Option<Out<Word>>) -> c_int {
    if id == pthread_self() {
        return EDEADLK;
    }
    // SAFETY: the caller's thread to join.
    let Ok(value) = unsafe { handle(id) }.join() else {
        // It was stopped, and that ends the program.
        sched::retire()
    };
    result.map(|result| result.write(value));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_detach(id: pthread_t) -> c_int {
    // SAFETY: the caller's thread to detach.
    drop(unsafe { handle(id) });
    0
}

#[unsafe(no_mangle)]
extern "C" fn pthread_self() -> pthread_t {
    cpu::thread() as pthread_t
}

#[unsafe(no_mangle)]
pub extern "C" fn gettid() -> pid_t {
    (sched::current_id().as_u64().get() % pid_t::MAX as u64) as pid_t
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(id: pthread_t, name: Text) -> c_int {
    let given = name.bytes();
    if given.len() > NAME_BYTES {
        return ERANGE;
    }
    // `std` has cut the name short, and a dump should show all of it.
    let own = (id == pthread_self() && given.len() == NAME_BYTES).then(std::thread::current);
    let whole = own.as_ref().and_then(|own| own.name()).filter(|whole| whole.as_bytes().starts_with(given));
    let name = whole.map_or_else(|| String::from_utf8_lossy(given).into_owned(), String::from);
    // SAFETY: the handle is only borrowed.
    let thread = ManuallyDrop::new(unsafe { handle(id) });
    if Thread::christen(thread.thread(), name) { 0 } else { unsupported("renaming a thread").0 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_getname_np(id: pthread_t, buffer: *mut u8, size: size_t) -> c_int {
    // SAFETY: the handle is only borrowed, and the buffer is the caller's.
    let (thread, buffer) = unsafe { (ManuallyDrop::new(handle(id)), c::items_mut(buffer, size)) };
    let name = thread.thread().name().unwrap_or_default().as_bytes();
    if c::fill(buffer, &name[..name.len().min(NAME_BYTES)]) { 0 } else { ERANGE }
}

#[unsafe(no_mangle)]
pub extern "C" fn sched_yield() -> c_int {
    sched::yield_now();
    0
}

#[unsafe(no_mangle)]
extern "C" fn sched_getcpu() -> c_int {
    cpu::core_id() as c_int
}

/// Every thread may run on every carrier.
#[unsafe(no_mangle)]
unsafe extern "C" fn sched_getaffinity(_: pid_t, size: size_t, set: *mut u8) -> c_int {
    // SAFETY: the caller's buffer.
    let (set, carriers) = (unsafe { c::items_mut(set, size) }, u64::MAX >> (u64::BITS as usize - settings::carriers()));
    super::errno::status(|| {
        set.fill(0);
        *set.first_chunk_mut().ok_or(super::errno::Errno(EINVAL))? = carriers.to_le_bytes();
        Ok(())
    })
}
