//! One request queue of a disk, and the threads that wait on it.
//!
//! A thread reserves a slot, submits, and parks on that slot alone. The lane's own thread parks on the interrupt and
//! hands each completion to its slot. A thread that gives up early leaves the slot and its buffer behind, and the lane's
//! thread frees them when the device has finished.
//!
//! Halting a core and waking it can take as long as a fast disk does. So a thread with the only request, on a core with
//! nothing else to do, first watches the ring for a moment, as long as that has lately been enough.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use hata_drivers::virtio::Isr;
use hata_drivers::virtio::blk::{self, Completion, Operation, Requests, Status};

use crate::arch::{Section, clock};
use crate::io::{Error, ErrorKind, Result};
use crate::irq::Interrupt;
use crate::pci::DmaBuffer;
use crate::sched::{self, Monitor, ParkReason, Wait, WaitError};

type Data = blk::Data<DmaBuffer>;

/// The two sizes of buffer. A small one holds the largest sector.
const SMALL: usize = 4096;
const LARGE: usize = 128 * 1024;
/// How many large buffers a lane lends at once. Beyond that, long transfers go on in small pieces.
const LARGE_BUFFERS: usize = 16;
/// A request that takes longer than this marks the device as dead.
const PATIENCE: Duration = Duration::from_secs(60);
/// The longest that a thread watches the ring. It is how long KVM, by default, polls before it lets a core halt.
const WATCH_NANOS: u64 = 200_000;

pub struct Lane {
    /// Threads wait here for a slot.
    shared: Monitor<Shared>,
    slots: Box<[Monitor<Slot>]>,
    /// Whether the last lone transfer was over within `WATCH_NANOS`.
    is_quick: AtomicBool,
}

struct Shared {
    requests: Requests<DmaBuffer>,
    free: Vec<u16>,
    /// How many of `free` are not promised to a thread that has been woken. Promising keeps the order fair.
    unpromised: usize,
    small: Vec<Data>,
    large: Vec<Data>,
    large_made: usize,
    /// Why the device is no longer trusted.
    broken: Option<&'static str>,
}

enum Slot {
    /// Unused, or in flight with its thread waiting.
    Empty,
    Finished(Data, Status),
    Abandoned,
    Broken(&'static str),
}

/// A slot and a buffer, which go back to the lane on drop.
pub struct Request {
    lane: &'static Lane,
    slot: u16,
    /// `None` while the device has it.
    data: Option<Data>,
    len: usize,
}

impl Shared {
    /// A large buffer if `len` calls for one and one can be had, or else a small one. Buffers are kept for reuse.
    #[inline]
    fn buffer(&mut self, len: usize) -> Option<Data> {
        if len > SMALL {
            if self.large.is_empty() && self.large_made < LARGE_BUFFERS {
                self.large.extend(Data::allocate(LARGE));
                self.large_made += self.large.len();
            }
            if let Some(large) = self.large.pop() {
                return Some(large);
            }
        }
        self.small.pop().or_else(|| Data::allocate(SMALL))
    }
}

impl Lane {
    pub fn new(requests: Requests<DmaBuffer>) -> Self {
        let count = requests.slots();
        let shared = Shared {
            requests,
            free: (0..count).rev().collect(),
            unpromised: count.into(),
            small: Vec::with_capacity(count.into()),
            large: Vec::with_capacity(LARGE_BUFFERS),
            large_made: 0,
            broken: None,
        };
        let slots = (0..count).map(|_| Monitor::new(Slot::Empty)).collect();
        Self { shared: Monitor::new(shared), slots, is_quick: AtomicBool::new(false) }
    }

    /// Waits for a slot, with a buffer for as much of `len` bytes as one request carries.
    #[track_caller]
    pub fn reserve(&'static self, len: usize, wait: Wait) -> Result<Request> {
        wait.check()?;
        let mut shared = self.shared.lock();
        if shared.unpromised != 0 {
            shared.unpromised -= 1;
        } else if shared.broken.is_none() {
            shared.wait(0, wait)?;
        }
        if let Some(cause) = shared.broken {
            return Err(Error::message(ErrorKind::Other, cause));
        }
        let (slot, data) = (shared.free.pop().expect("a slot was promised"), shared.buffer(len));
        drop(shared);
        let Some(mut data) = data else {
            self.release(slot, None);
            return Err(Error::message(ErrorKind::OutOfMemory, "no memory for a disk request"));
        };
        Ok(Request { lane: self, slot, len: len.min(data.bytes().len()), data: Some(data) })
    }

    #[inline]
    fn release(&self, slot: u16, data: Option<Data>) {
        let mut shared = self.shared.lock();
        if let Some(mut data) = data {
            if data.bytes().len() == LARGE { shared.large.push(data) } else { shared.small.push(data) }
        }
        shared.free.push(slot);
        if !shared.wake_one(0) {
            shared.unpromised += 1;
        }
    }

    /// The body of the lane's thread.
    pub fn serve(&self, interrupt: &Interrupt, isr: Isr) {
        while interrupt.wait_with(Wait::new(ParkReason::Device).uninterruptible()).is_ok() {
            isr.acknowledge();
            self.drain();
        }
    }

    /// Delivers every completion, and leaves interrupts on.
    fn drain(&self) {
        loop {
            let completed = self.shared.lock().requests.complete();
            match completed {
                Ok(Some(completion)) => self.deliver(completion),
                Ok(None) => return,
                Err(error) => return self.fail(error.as_str()),
            }
        }
    }

    /// Gives a request to the device. If it is a lone transfer, returns the time by which a quick one is over.
    #[inline]
    fn submit(&self, slot: u16, operation: Operation, data: Data) -> Option<u64> {
        // Others rely on interrupts, so this thread must not be switched out while it has them off.
        let section = Section::enter();
        let mut shared = self.shared.lock();
        let is_lone = shared.free.len() + 1 == self.slots.len() && !matches!(operation, Operation::Flush);
        let watches = is_lone && self.is_quick.load(Ordering::Relaxed) && !sched::is_wanted_elsewhere(&section);
        if watches {
            shared.requests.disable_interrupts();
        }
        shared.requests.submit(slot, operation, data);
        let doorbell = shared.requests.publish();
        drop(shared);
        if let Some(doorbell) = doorbell {
            doorbell.ring();
        }
        let deadline = is_lone.then(|| clock::now() + WATCH_NANOS)?;
        if watches {
            let is_over = || sched::is_wanted_elsewhere(&section) || self.shared.lock().requests.has_completion();
            // No `pause`: a hypervisor may trap it, and QEMU then takes the lock that its disk needs.
            while !is_over() && clock::now() < deadline {}
            self.drain();
        }
        Some(deadline)
    }

    #[inline]
    fn deliver(&self, Completion { slot, data, status }: Completion<DmaBuffer>) {
        let mut state = self.slots[usize::from(slot)].lock();
        match *state {
            Slot::Empty => {
                *state = Slot::Finished(data, status);
                state.wake_one(0);
            }
            Slot::Abandoned => {
                *state = Slot::Empty;
                drop(state);
                self.release(slot, Some(data));
            }
            Slot::Finished(..) | Slot::Broken(_) => {}
        }
    }

    /// Fails every request, now and later. The buffers in flight stay with the device for good.
    #[cold]
    fn fail(&self, cause: &'static str) {
        let mut shared = self.shared.lock();
        shared.broken.get_or_insert(cause);
        shared.wake_all(0);
        drop(shared);
        for slot in &self.slots {
            let mut state = slot.lock();
            *state = Slot::Broken(cause);
            state.wake_one(0);
        }
    }
}

impl Request {
    /// The part of the buffer that the request covers.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.data.as_mut().expect("a request is not used after it has failed").bytes()[..self.len]
    }

    /// Gives the request to the device, and parks until it is done.
    #[track_caller]
    pub fn perform(&mut self, operation: Operation, wait: Wait) -> Result<()> {
        let data = self.data.take().expect("a request is not used after it has failed");
        let quick_until = self.lane.submit(self.slot, operation, data);
        let mut state = self.lane.slots[usize::from(self.slot)].lock();
        let waited = if matches!(*state, Slot::Empty) { state.wait(0, wait.timeout(PATIENCE)) } else { Ok(()) };
        if let Some(deadline) = quick_until {
            self.lane.is_quick.store(clock::now() < deadline, Ordering::Relaxed);
        }
        match (mem::replace(&mut *state, Slot::Empty), waited) {
            (Slot::Finished(data, status), waited) => {
                drop(state);
                self.data = Some(data);
                // The wait has cleared the thread's flag, so the interruption has to be reported.
                if waited == Err(WaitError::Interrupted) {
                    return Err(WaitError::Interrupted.into());
                }
                if status == Status::Done { Ok(()) } else { Err(failure(operation, status)) }
            }
            (Slot::Broken(cause), _) => Err(Error::message(ErrorKind::Other, cause)),
            (_, Err(WaitError::Interrupted)) => {
                *state = Slot::Abandoned;
                Err(WaitError::Interrupted.into())
            }
            _ => {
                const SILENT: &str = "the disk has not answered for a minute";
                drop(state);
                self.lane.fail(SILENT);
                Err(Error::message(ErrorKind::TimedOut, SILENT))
            }
        }
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if let Some(data) = self.data.take() {
            self.lane.release(self.slot, Some(data));
        }
    }
}

#[cold]
fn failure(operation: Operation, status: Status) -> Error {
    let kind = if status == Status::Unsupported { ErrorKind::Unsupported } else { ErrorKind::Other };
    let what = match operation {
        Operation::Read { offset, len } => format!("read {len} bytes at offset {offset}"),
        Operation::Write { offset, len } => format!("write {len} bytes at offset {offset}"),
        Operation::Flush => "flush its cache".into(),
    };
    Error::new(kind, format!("I/O error: the disk failed to {what}"))
}
