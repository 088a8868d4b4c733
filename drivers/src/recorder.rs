//! The flight recorder: memory that the guest writes and the host reads once the machine has stopped.
//!
//! The device is QEMU's `ivshmem-plain`, whose BAR is a file of the host. So recording costs the guest only its stores,
//! and what it wrote outlasts a crash. Both sides take the format from here. It is made of little-endian 64-bit words:
//!
//! | Part | Holds |
//! |---|---|
//! | [`header`] | The [`Plan`], from the host; the clock's rate and the length of the notes, from the guest |
//! | A [`ring`] for each core | The latest [`Record`]s |
//! | The notes | Each [`Note`], until they are full |

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

/// The PCI vendor and device of `ivshmem`.
pub const PCI_IDS: (u16, u16) = (0x1af4, 0x1110);
/// The BAR that is the shared memory.
pub const BAR: u8 = 2;
/// The bytes of a word.
pub const WORD: usize = size_of::<u64>();

/// The words at the start of the memory.
pub mod header {
    /// The [`Plan`](super::Plan).
    pub const PLAN: core::ops::Range<usize> = 0..5;
    /// The cycle count at boot.
    pub const ORIGIN: usize = 5;
    /// Nanoseconds for 2^32 cycles. Zero until the guest has found the recorder.
    pub const RATE: usize = 6;
    /// The words of notes that were offered, which may be more than fit.
    pub const NOTES_END: usize = 7;
    /// The notes that did not fit.
    pub const NOTES_DROPPED: usize = 8;
    pub(super) const WORDS: usize = 16;
}

/// The words of a ring. Its one writer never waits: it overwrites the oldest record, and then counts it.
pub mod ring {
    /// How many records have ever been written.
    pub const HEAD: usize = 0;
    /// The number of slots, a power of two, less one.
    pub const MASK: usize = 1;
    /// Where the slots start.
    pub const SLOTS: usize = 8;
    /// The words of a slot.
    pub const RECORD: usize = 4;

    /// The words of a ring of so many slots.
    pub const fn words(slots: usize) -> usize {
        SLOTS + slots * RECORD
    }

    /// The number of the oldest record that is whole. The slot after the head may be in the middle of a write.
    pub const fn oldest(head: u64, mask: u64) -> u64 {
        head.saturating_sub(mask)
    }

    /// Where record `number` starts.
    pub const fn slot(number: u64, mask: u64) -> usize {
        SLOTS + (number & mask) as usize * RECORD
    }
}

/// Changes with the format, so that a kernel and a command of different versions notice.
const MAGIC: u64 = u64::from_le_bytes(*b"hatarec1");

/// What the host wants recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The number of rings: one for each core, or none.
    pub rings: usize,
    /// The slots of each, a power of two.
    pub slots: usize,
    /// The words for notes.
    pub note_words: usize,
    /// The time between a core's samples, or zero for none.
    pub sample_nanos: u64,
}

impl Plan {
    /// Its words in the header.
    pub fn pack(self) -> [u64; header::PLAN.end] {
        [MAGIC, self.rings as u64, self.slots as u64, self.note_words as u64, self.sample_nanos]
    }

    /// Reads those words, if they are a plan of this version.
    pub fn unpack([magic, rings, slots, note_words, sample_nanos]: [u64; header::PLAN.end]) -> Option<Self> {
        let plan = Self { rings: rings as usize, slots: slots as usize, note_words: note_words as usize, sample_nanos };
        (magic == MAGIC && slots.is_power_of_two()).then_some(plan)
    }

    /// The words of a core's ring.
    pub fn ring(self, core: usize) -> Range<usize> {
        let words = ring::words(self.slots);
        header::WORDS + core * words..header::WORDS + (core + 1) * words
    }

    /// The words of the notes, which come last.
    pub fn notes(self) -> Range<usize> {
        let start = self.ring(self.rings).start;
        start..start + self.note_words
    }
}

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            fn from_byte(byte: u8) -> Option<Self> {
                [$(Self::$variant),*].get(usize::from(byte)).copied()
            }
        }
    };
}

codes! {
    /// What a record says. The first four are *switches*: `thread`, which has `stack`, leaves the core to the thread
    /// `value`, which was spawned at `site`. Zero for either thread is the carrier itself.
    Tag {
        /// The carrier has found a thread.
        Found,
        /// The thread that leaves is still runnable.
        Yield,
        /// It parks, for the reason `detail`.
        Park,
        /// It has ended.
        End,
        /// The carrier took `value` threads from the carrier `detail`.
        Steal,
        /// `stack`, with `value` live bytes, was frozen.
        Freeze,
        /// `stack`, with `value` live bytes, was thawed.
        Thaw,
        /// The device line `value` fired.
        Interrupt,
        /// `thread` has held the pin from `site` for too long.
        Pinned,
        /// `thread` was refused a spawn at `site`, for the reason `detail`.
        Refused,
    }
}

impl Tag {
    /// Whether the core changes hands.
    pub fn is_switch(self) -> bool {
        matches!(self, Self::Found | Self::Yield | Self::Park | Self::End)
    }
}

/// One thing that happened on a core. Its [`Tag`] says what the fields mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Record {
    /// The time-stamp counter.
    pub cycles: u64,
    pub tag: Tag,
    pub detail: u8,
    /// A thread's id, which must be below 2^48.
    pub thread: u64,
    pub value: u64,
    /// The [short](shorten) address of a `core::panic::Location`.
    pub site: u32,
    /// A number that tells a stack from the others.
    pub stack: u32,
}

impl Record {
    /// Set in a switch's `value` if that thread has not run before.
    pub const NEW: u64 = 1 << 63;

    /// A record with nothing but its tag.
    #[inline(always)]
    pub const fn new(tag: Tag) -> Self {
        Self { cycles: 0, tag, detail: 0, thread: 0, value: 0, site: 0, stack: 0 }
    }

    /// Its words in a slot.
    #[inline(always)]
    pub const fn pack(self) -> [u64; ring::RECORD] {
        let what = self.thread << 16 | (self.detail as u64) << 8 | self.tag as u64;
        [self.cycles, what, self.value, (self.stack as u64) << 32 | self.site as u64]
    }

    /// Reads those words.
    pub fn unpack([cycles, what, value, places]: [u64; ring::RECORD]) -> Option<Self> {
        let (tag, detail, thread) = (Tag::from_byte(what as u8)?, (what >> 8) as u8, what >> 16);
        Some(Self { cycles, tag, detail, thread, value, site: places as u32, stack: (places >> 32) as u32 })
    }

    /// Of a switch: the thread that gets the core, and whether it starts.
    pub fn mounted(&self) -> Option<(u64, bool)> {
        (self.tag.is_switch() && self.value != 0).then_some((self.value & !Self::NEW, self.value & Self::NEW != 0))
    }
}

/// An address in the kernel's image, which lies in the top 2 GiB, in four bytes.
#[inline(always)]
pub const fn shorten(address: usize) -> u32 {
    address as u32
}

/// The inverse of [`shorten`].
pub const fn lengthen(address: u32) -> u64 {
    address as i32 as u64
}

codes! {
    /// What a note says.
    Topic {
        /// Nothing: the machine stopped before the note was written.
        Unwritten,
        /// The text is the name of the thread `key`.
        ThreadName,
        /// The text names the park reason `key`.
        ParkReason,
        /// The text explains the refusal `key`.
        Refusal,
        /// A sample of a core. The text is its thread's name, and `key` that thread's [short](shorten) spawn site, or
        /// zero for the carrier itself.
        Sample,
        /// The same, of a stack whose outer frames are left out.
        CutSample,
    }
}

/// What is too long for a record, or must not be overwritten.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Note {
    pub topic: Topic,
    pub key: u64,
    /// Code addresses, innermost first.
    pub addresses: Vec<u64>,
    pub text: String,
}

impl Note {
    /// Longer text is cut.
    pub const MAX_TEXT: usize = 200;

    /// The words of a note. The first holds the topic and the two lengths.
    pub fn pack(topic: Topic, key: u64, addresses: &[usize], text: &str) -> impl Iterator<Item = u64> + Clone {
        let text = &text.as_bytes()[..text.floor_char_boundary(Self::MAX_TEXT)];
        let first = (addresses.len() as u64) << 16 | (text.len() as u64) << 8 | topic as u64;
        let pair = |two: &[usize]| two.iter().rfold(0, |word, &address| word << 32 | u64::from(shorten(address)));
        let letters = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        [first, key].into_iter().chain(addresses.chunks(2).map(pair)).chain(text.chunks(WORD).map(letters))
    }

    /// Takes the next note from `words`.
    pub fn unpack(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let (first, key) = (words.next()?, words.next()?);
        let topic = Topic::from_byte(first as u8).filter(|&topic| topic != Topic::Unwritten)?;
        let (length, count) = (usize::from((first >> 8) as u8), (first >> 16) as usize);
        let pairs = words.by_ref().take(count.div_ceil(2));
        let addresses = pairs.flat_map(|pair| [pair as u32, (pair >> 32) as u32]).take(count).map(lengthen).collect();
        let text: Vec<u8> = words.take(length.div_ceil(WORD)).flat_map(u64::to_le_bytes).take(length).collect();
        Some(Self { topic, key, addresses, text: String::from_utf8_lossy(&text).into() })
    }
}
