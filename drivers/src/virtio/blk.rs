//! The block device (virtio 1.2, 5.2).
//!
//! A [`Requests`] queue takes a buffer with each request and gives it back only on completion, so the device never
//! holds the address of memory that has been freed.

use alloc::boxed::Box;
use core::mem::{ManuallyDrop, offset_of};

use virtio_spec::blk::{F, T};
use virtio_spec::{le32, le64};

use super::{Buffer, Doorbell, Error, Queue, Transport};
use crate::Dma;

/// The features to ask [`Transport::new`] for.
pub const FEATURES: u64 = F::RO.union(F::BLK_SIZE).union(F::FLUSH).union(F::MQ).bits().to_ne() as u64;

/// Capacities and positions count in this unit, whatever the disk's sector size.
const UNIT: u64 = 512;
const MAX_SECTOR_SIZE: u32 = 4096;
/// A header, the data and a status byte.
const DESCRIPTORS_PER_REQUEST: u16 = 3;

/// Offsets in `virtio_blk_config` (5.2.4).
const CAPACITY_LOW: usize = 0;
const CAPACITY_HIGH: usize = 4;
const BLK_SIZE: usize = 20;
const NUM_QUEUES: usize = 34;

const STATUS_OK: u8 = 0;
const STATUS_UNSUPPORTED: u8 = 2;
/// What the status is until the device writes it, so that silence never reads as success.
const STATUS_UNSET: u8 = 0xFF;

/// What a disk says about itself.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// Its size in bytes: a whole number of sectors.
    pub size: u64,
    /// The unit of every transfer: a power of two from 512 to 4096.
    pub sector_size: u32,
    /// Whether it refuses writes.
    pub read_only: bool,
    /// Whether it has a write cache to flush. Without one, a completed write is durable.
    pub needs_flush: bool,
    /// How many request queues it offers.
    pub queues: u16,
}

impl Geometry {
    /// Reads the device's configuration.
    pub fn read(transport: &Transport) -> Result<Self, Error> {
        let has = |feature: F| u128::from(transport.features()) & feature.bits().to_ne() != 0;
        let half = |offset| transport.config::<u32>(offset).map(u64::from);
        let units = transport.consistently(|| Ok(half(CAPACITY_LOW)? | half(CAPACITY_HIGH)? << u32::BITS))?;
        let sector_size = if has(F::BLK_SIZE) { transport.config(BLK_SIZE)? } else { UNIT as u32 };
        let queues = if has(F::MQ) { transport.config(NUM_QUEUES)? } else { 1 };
        if !sector_size.is_power_of_two() || !(UNIT as u32..=MAX_SECTOR_SIZE).contains(&sector_size) || queues == 0 {
            return Err(Error::BadConfig);
        }
        let size = units.checked_mul(UNIT).ok_or(Error::BadConfig)?;
        let size = size - size % u64::from(sector_size);
        Ok(Self { size, sector_size, read_only: has(F::RO), needs_flush: has(F::FLUSH), queues })
    }
}

/// Memory for the data of one request.
pub struct Data<D> {
    memory: D,
    capacity: usize,
}

impl<D: Dma> Data<D> {
    /// Allocates room for `capacity` bytes.
    pub fn allocate(capacity: usize) -> Option<Self> {
        Some(Self { memory: D::allocate(capacity)?, capacity })
    }

    /// The whole buffer.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `Dma` promises this many initialised bytes. While a device has them, a queue owns `self`.
        unsafe { core::slice::from_raw_parts_mut(self.memory.as_ptr().as_ptr(), self.capacity) }
    }
}

/// What to ask of the disk. Offsets and lengths are in bytes, and whole sectors.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// Fill the start of the buffer from the disk.
    Read {
        /// Where on the disk.
        offset: u64,
        /// How much.
        len: u32,
    },
    /// Write the start of the buffer to the disk.
    Write {
        /// Where on the disk.
        offset: u64,
        /// How much.
        len: u32,
    },
    /// Make every completed write durable.
    Flush,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It was done.
    Done,
    /// The device reported an error.
    Failed,
    /// The device does not know the operation.
    Unsupported,
}

/// A request that the device has finished with.
pub struct Completion<D> {
    /// The slot that it was submitted in, now free.
    pub slot: u16,
    /// The buffer that it was submitted with.
    pub data: Data<D>,
    /// How it ended.
    pub status: Status,
}

/// The device's part of a slot: the header that it reads, then the status that it writes (5.2.6).
#[repr(C)]
struct Control {
    kind: le32,
    reserved: le32,
    sector: le64,
    status: u8,
}

/// One request queue, with a fixed number of slots. Dropping it leaks what the device may still use.
pub struct Requests<D> {
    queue: Queue,
    controls: ManuallyDrop<D>,
    lent: ManuallyDrop<Box<[Option<Data<D>>]>>,
}

impl<D: Dma> Requests<D> {
    /// Uses `queue`, which is empty, for block requests.
    pub fn new(queue: Queue) -> Result<Self, Error> {
        let slots = usize::from(queue.size() / DESCRIPTORS_PER_REQUEST);
        if slots == 0 || queue.free() != queue.size() {
            return Err(Error::NoSuchQueue);
        }
        let controls = ManuallyDrop::new(D::allocate(slots * size_of::<Control>()).ok_or(Error::OutOfMemory)?);
        Ok(Self { queue, controls, lent: ManuallyDrop::new((0..slots).map(|_| None).collect()) })
    }

    /// How many requests can be in flight.
    pub fn slots(&self) -> u16 {
        self.lent.len() as u16
    }

    /// Queues a request. The device sees it after [`publish`](Self::publish).
    ///
    /// # Panics
    ///
    /// If the slot is in use, or the buffer is too small.
    #[inline]
    pub fn submit(&mut self, slot: u16, operation: Operation, data: Data<D>) {
        let (kind, offset, len) = match operation {
            Operation::Read { offset, len } => (T::In, offset, len),
            Operation::Write { offset, len } => (T::Out, offset, len),
            Operation::Flush => (T::Flush, 0, 0),
        };
        assert!(self.lent[usize::from(slot)].is_none() && len as usize <= data.capacity);
        let control = Control {
            kind: u32::from(kind).into(),
            reserved: 0.into(),
            sector: (offset / UNIT).into(),
            status: STATUS_UNSET,
        };
        // SAFETY: the slot exists and the device is not using it.
        unsafe { self.control(slot).write(control) };

        let physical = self.controls.physical() + u64::from(slot) * size_of::<Control>() as u64;
        let header = Buffer::readable(physical, offset_of!(Control, status) as u32);
        let status = Buffer::writable(physical + offset_of!(Control, status) as u64, 1);
        let chain: &[Buffer] = match operation {
            Operation::Read { .. } => &[header, Buffer::writable(data.memory.physical(), len), status],
            Operation::Write { .. } => &[header, Buffer::readable(data.memory.physical(), len), status],
            Operation::Flush => &[header, status],
        };
        self.lent[usize::from(slot)] = Some(data);
        // SAFETY: the controls are never freed, and the data stays in `lent` until the slot's token is popped.
        unsafe { self.queue.add(chain, slot.into()) }.expect("each slot has its share of the descriptors");
    }

    /// See [`Queue::publish`].
    #[inline]
    #[must_use = "the device may sleep until the doorbell rings"]
    pub fn publish(&mut self) -> Option<Doorbell> {
        self.queue.publish()
    }

    /// Asks for no interrupt until [`complete`](Self::complete) has next found nothing.
    #[inline]
    pub fn disable_interrupts(&mut self) {
        self.queue.disable_interrupts();
    }

    /// Whether a request has finished.
    #[inline]
    pub fn has_completion(&self) -> bool {
        self.queue.has_used()
    }

    /// Takes the next finished request. When there is none, the next one will interrupt.
    #[inline]
    pub fn complete(&mut self) -> Result<Option<Completion<D>>, Error> {
        let slot = loop {
            match self.queue.pop()? {
                Some(used) => break used.token as u16,
                None if self.queue.enable_interrupts() => return Ok(None),
                None => {}
            }
        };
        let data = self.lent[usize::from(slot)].take().ok_or(Error::BadId)?;
        // SAFETY: the slot exists, and the device has finished with it.
        let status = match unsafe { (&raw const (*self.control(slot)).status).read_volatile() } {
            STATUS_OK => Status::Done,
            STATUS_UNSUPPORTED => Status::Unsupported,
            _ => Status::Failed,
        };
        Ok(Some(Completion { slot, data, status }))
    }

    #[inline]
    fn control(&self, slot: u16) -> *mut Control {
        self.controls.as_ptr().cast::<Control>().as_ptr().wrapping_add(slot.into())
    }
}
