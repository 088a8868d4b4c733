//! One request queue of a disk, and the threads that wait on it.
//!
//! A thread reserves a slot, submits, and parks on that slot alone. The lane's own thread parks on the interrupt and
//! hands each completion to its slot. A thread that gives up early leaves the slot and its buffer behind, and the lane's
//! thread frees them when the device has finished.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use hata_drivers::virtio::Isr;
use hata_drivers::virtio::blk::{self, Completion, Operation, Requests, Status};

use crate::io::{Error, ErrorKind, Result};
use crate::irq::Interrupt;
use crate::pci::DmaBuffer;
use crate::sched::{Monitor, ParkReason, Wait, WaitError};

type Data = blk::Data<DmaBuffer>;

/// The two sizes of buffer. A small one holds the largest sector.
const SMALL: usize = 4096;
const LARGE: usize = 128 * 1024;
/// How many large buffers a lane lends at once. Beyond that, long transfers go on in small pieces.
const LARGE_BUFFERS: usize = 16;
/// A request that takes longer than this marks the device as dead.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Lane {
    /// Threads wait here for a slot.
    shared: Monitor<Shared>,
    slots: Box<[Monitor<Slot>]>,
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
        Self { shared: Monitor::new(shared), slots: (0..count).map(|_| Monitor::new(Slot::Empty)).collect() }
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
            loop {
                let completed = self.shared.lock().requests.complete();
                match completed {
                    Ok(Some(completion)) => self.deliver(completion),
                    Ok(None) => break,
                    Err(error) => return self.fail(error.as_str()),
                }
            }
        }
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
        let mut shared = self.lane.shared.lock();
        shared.requests.submit(self.slot, operation, data);
        let doorbell = shared.requests.publish();
        drop(shared);
        if let Some(doorbell) = doorbell {
            doorbell.ring();
        }

        let mut state = self.lane.slots[usize::from(self.slot)].lock();
        let waited = if matches!(*state, Slot::Empty) { state.wait(0, wait.timeout(PATIENCE)) } else { Ok(()) };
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
