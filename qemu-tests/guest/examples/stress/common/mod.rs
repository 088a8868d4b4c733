//! The shapes that need nothing which `std` lacks.

mod channels;
pub mod io;
mod locks;
mod memory;
mod threads;

pub const SHAPES: &[crate::round::Shape] = &[
    ("tree", threads::tree),
    ("swarm", threads::swarm),
    ("baton", threads::baton),
    ("sleepers", threads::sleepers),
    ("unwinding", threads::unwinding),
    ("locals", threads::locals),
    ("mutex", locks::mutex),
    ("rwlock", locks::rwlock),
    ("condvar", locks::condvar),
    ("barrier", locks::barrier),
    ("once", locks::once),
    ("pipeline", channels::pipeline),
    ("hang_up", channels::hang_up),
    ("heap", memory::heap),
    ("borrows", memory::borrows),
    ("floats", memory::floats),
    ("tcp", io::tcp),
    ("udp", io::udp),
    ("files", io::files),
];
