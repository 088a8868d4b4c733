//! The driver's side of a race with a device, which the host plays through shared RAM.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering::*};

use hata::pci::{DmaBuffer, Mmio};
use hata::println;
use hata_drivers::virtio::{Doorbell, Queue};

/// In each round, asks for an interrupt, and then tells the host whether it would have slept.
pub fn race_the_device() -> ! {
    let mailbox = DmaBuffer::new(size_of::<[AtomicU32; 3]>()).unwrap();
    // SAFETY: the buffer is aligned, zeroed and never freed. The window is empty memory that nobody rings.
    let ([start, looked, verdict], window) = unsafe {
        let unused = NonNull::from(alloc::boxed::Box::leak(alloc::boxed::Box::new(0u16)));
        (mailbox.as_ptr().cast::<[AtomicU32; 3]>().as_ref(), Mmio::new(unused.cast(), size_of::<u16>()))
    };
    let mut queue = Queue::new::<DmaBuffer>(1, false, Doorbell::new(window, 0, 0).unwrap()).unwrap();
    queue.disable_interrupts();
    let [_, available, used] = queue.addresses();
    println!("racing {} {available} {used}", mailbox.physical());
    let mut round = 0;
    loop {
        round += 1;
        while start.load(Acquire) != round {}
        let would_sleep = queue.enable_interrupts();
        while looked.load(Acquire) != round {}
        queue.disable_interrupts();
        verdict.store(2 * round + u32::from(would_sleep), Release);
    }
}
