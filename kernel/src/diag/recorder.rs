//! Attaching the host's [flight recorder](hata_drivers::recorder), for `cargo hata run --trace` and `--profile`.

use alloc::string::ToString;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hata_drivers::recorder::{BAR, PCI_IDS, Plan, WORD, header};

use crate::arch::{self, PAGE, clock, fatal, sampler};
use crate::pci::Device;
use crate::record::Ring;
use crate::record::notes::{self, Topic};
use crate::sched::{self, ParkReason, REFUSALS};
use crate::{memory, settings};

/// Starts recording, if the host has asked for that. No thread exists yet, so the host learns every name.
pub fn attach() {
    if settings::value("recorder").is_some() {
        start().unwrap_or_else(|why| fatal(format_args!("hata.recorder: {why}")));
    }
}

fn start() -> Result<(), &'static str> {
    let memory = map().ok_or("the machine has no recorder; `cargo hata run --trace` and `--profile` add one")?;
    let plan = Plan::unpack(core::array::from_fn(|index| memory[header::PLAN][index].load(Relaxed)))
        .filter(|plan| plan.notes().end <= memory.len())
        .ok_or("this kernel and `cargo hata` are of different versions")?;
    let (origin, rate) = clock::calibration();
    memory[header::ORIGIN].store(origin, Relaxed);
    memory[header::RATE].store(rate, Relaxed);
    notes::direct(memory, plan);
    if plan.rings > 0 {
        trace(memory, plan).ok_or("the machine has more cores than `--smp` says")?;
    }
    sampler::set_period(plan.sample_nanos);
    sched::policy_changed();
    Ok(())
}

fn map() -> Option<&'static [AtomicU64]> {
    let (physical, bytes) = Device::find(PCI_IDS.0, PCI_IDS.1).ok()?.function().memory(BAR)?;
    let start = memory::map_shared(physical, bytes as usize)?;
    // SAFETY: the BAR is RAM, aligned to its size and mapped for ever, and the claim makes it ours.
    Some(unsafe { core::slice::from_raw_parts(start.as_ptr().cast(), bytes as usize / WORD) })
}

fn trace(memory: &'static [AtomicU64], plan: Plan) -> Option<()> {
    ParkReason::ALL.iter().for_each(|&reason| notes::write(Topic::ParkReason, reason as u64, &[], &reason.to_string()));
    REFUSALS.iter().for_each(|&error| notes::write(Topic::Refusal, error as u64, &[], &error.to_string()));
    let ring = |core| {
        let words = &memory[plan.ring(core)];
        // The host takes microseconds over the first write to a page, which would otherwise show in the trace.
        words.iter().step_by(PAGE / WORD).for_each(|word| word.store(0, Relaxed));
        Ring::new(words)
    };
    let rings = (0..arch::core_count()).map(|core| (core < plan.rings).then(|| ring(core))?);
    super::events::record_for_good(rings.collect::<Option<_>>()?);
    Some(())
}
