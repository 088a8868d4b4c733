//! Frames, page tables, the heap and thread stacks.
//!
//! | Addresses | Hold |
//! |---|---|
//! | below `0x1000_0000_0000` | Nothing, so that null pointers fault. |
//! | the rest of the lower half | Stack slots, 16 TiB for each size class. |
//! | `0xffff_8000_0000_0000` | All free RAM, and so the heap. The kernel's image is left out. |
//! | `0xffff_a000_0000_0000` | One record for each stack slot. |
//! | `0xffff_b000_0000_0000` | Device registers, firmware tables and kernel stacks, with gaps between. |
//! | `0xffff_c000_0000_0000` | Large heap blocks whose frames are not side by side. |
//! | `0xffff_ffff_8020_0000` | The image. |
//!
//! A page fault can strike wherever a thread's stack is in use, inside the allocator too. So all that the fault handler
//! needs is used only with a [`KernelStack`](crate::arch::KernelStack).

mod arena;
mod bitmap;
#[cfg(guest)]
pub mod boot;
mod class;
mod epoch;
pub mod frames;
pub mod heap;
mod paging;
pub mod ring;
pub mod roster;
mod scatter;
pub mod shortage;
pub mod slab;
pub mod stack;
pub mod tlb;
mod window;

pub use class::SLAB_BYTES;
pub use frames::Frames;
pub use paging::LARGE_PAGE;
pub use paging::peek;
pub use window::{map_device, map_shared};

const RECORDS: usize = 0xffff_a000_0000_0000;
const WINDOW: usize = 0xffff_b000_0000_0000;
const SCATTERED: usize = 0xffff_c000_0000_0000;
