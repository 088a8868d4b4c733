//! Names and samples for the host. Writing one takes no lock, so an interrupt handler may.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use hata_drivers::recorder::Topic;
use hata_drivers::recorder::{Note, Plan, header};
use spin::Once;

static RECORDER: Once<(&[AtomicU64], Plan)> = Once::new();

/// Sends notes to the recorder from now on.
pub fn direct(memory: &'static [AtomicU64], plan: Plan) {
    RECORDER.call_once(|| (memory, plan));
}

/// Notes a thread's name, if a trace is being recorded.
#[inline]
pub fn name(thread: u64, name: &str) {
    if RECORDER.get().is_some_and(|(_, plan)| plan.rings > 0) {
        write(Topic::ThreadName, thread, &[], name);
    }
}

/// Adds a note, or counts it as dropped.
#[inline(never)]
pub fn write(topic: Topic, key: u64, addresses: &[usize], text: &str) {
    let Some((memory, plan)) = RECORDER.get() else { return };
    let words = Note::pack(topic, key, addresses, text);
    let length = words.clone().count();
    let start = memory[header::NOTES_END].fetch_add(length as u64, Relaxed) as usize;
    match memory[plan.notes()].get(start..start + length) {
        Some(room) => room.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed)),
        None => _ = memory[header::NOTES_DROPPED].fetch_add(1, Relaxed),
    }
}
