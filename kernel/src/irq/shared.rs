//! Legacy PCI interrupts, whose wires several devices share.
//!
//! One thread watches each wire. It takes every device that is asserting off the wire, at the device's own mask bit,
//! and wakes its driver; the driver's next wait puts it back. So the wire is free again at once, and a slow or dead
//! driver cannot silence its neighbours.

use alloc::collections::btree_map::{BTreeMap, Entry};
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hata_drivers::pci::Pin;

use super::NO_VECTOR;
use crate::arch::SpinLock;
use crate::io;
use crate::pci::Ports;
use crate::sched::{Line, Monitor, ParkReason, Wait, WaitError};
use crate::sync::Mutex;
use crate::thread::Builder;

type Members = Arc<SpinLock<Vec<Arc<Member>>>>;

/// By global system interrupt.
static WIRES: Mutex<BTreeMap<u32, Members>> = Mutex::new(BTreeMap::new());

/// One device on a wire.
pub struct Member {
    pin: Pin<Ports>,
    /// Also guards the pin's mask bit.
    state: Monitor<State>,
}

struct State {
    fired: bool,
    masked: bool,
}

pub fn join(pin: Pin<Ports>, gsi: u32, core: usize) -> io::Result<Arc<Member>> {
    let mut wires = WIRES.lock();
    if let Entry::Vacant(wire) = wires.entry(gsi) {
        let (line, members) = (Line::allocate(core).ok_or(NO_VECTOR)?, Arc::new(SpinLock::new(Vec::new())));
        if !line.route_gsi(gsi) {
            return Err(io::Error::new(io::ErrorKind::NotFound, format!("no I/O APIC has interrupt {gsi}")));
        }
        let watched = members.clone();
        Builder::new().name(format!("hata-irq{gsi}")).spawn(move || watch(&line, &watched))?;
        wire.insert(members);
    }
    let member = Arc::new(Member { pin, state: Monitor::new(State { fired: false, masked: true }) });
    wires[&gsi].lock().push(member.clone());
    Ok(member)
}

fn watch(line: &Line, members: &Members) {
    while line.wait(Wait::new(ParkReason::Device).uninterruptible()).is_ok() {
        for member in members.lock().iter() {
            let mut state = member.state.lock();
            if !state.masked && member.pin.is_asserted() {
                member.pin.set_masked(true);
                *state = State { fired: true, masked: true };
                state.wake_one(0);
            }
        }
    }
}

impl Member {
    #[track_caller]
    pub fn wait(&self, wait: Wait) -> Result<(), WaitError> {
        self.state.lock().wait_for(0, wait, |state| {
            if core::mem::take(&mut state.fired) {
                return Some(());
            }
            if core::mem::take(&mut state.masked) {
                self.pin.set_masked(false);
            }
            None
        })
    }

    pub fn raise(&self) {
        let mut state = self.state.lock();
        state.fired = true;
        state.wake_one(0);
    }
}
