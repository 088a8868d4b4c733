//! The map, and the group commit that makes its changes durable.

use alloc::vec::Vec;
use core::mem;

use hashbrown::HashMap;
use hata::io;
use hata::sync::{Condvar, Mutex, MutexGuard};

use crate::log::{self, Log};

pub struct Store {
    state: Mutex<State>,
    /// Wakes the committer.
    changed: Condvar,
    /// Wakes the clients whose replies wait for a commit.
    committed: Condvar,
}

#[derive(Default)]
pub struct State {
    map: HashMap<Vec<u8>, Vec<u8>>,
    /// How long a log of just the map would be.
    live_bytes: u64,
    /// The records that the log has yet to get.
    pending: Vec<u8>,
    /// How many changes there have been, and how many of those are on the disk.
    version: u64,
    durable: u64,
}

impl State {
    pub fn len(&self) -> usize {
        self.map.len()
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.map.get(key).map(Vec::as_slice)
    }

    /// Sets a key, or with `None` deletes it, and tells whether it was there.
    pub fn put(&mut self, key: &[u8], value: Option<&[u8]>) -> bool {
        let existed = self.apply(key, value);
        if existed || value.is_some() {
            log::encode(&mut self.pending, key, value);
            self.version += 1;
        }
        existed
    }

    fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> bool {
        let old = match (value, self.map.get_mut(key)) {
            (Some(value), Some(old)) => Some(mem::replace(old, value.into())),
            (Some(value), None) => self.map.insert(key.into(), value.into()),
            (None, _) => self.map.remove(key),
        };
        let bytes = |value: Option<&[u8]>| value.map_or(0, |value| log::record_len(key, value));
        self.live_bytes = self.live_bytes + bytes(value) - bytes(old.as_deref());
        old.is_some()
    }
}

impl Store {
    pub fn recover() -> io::Result<(Self, Log)> {
        let mut state = State::default();
        let log = Log::open(|key, value| _ = state.apply(key, value))?;
        Ok((Self { state: Mutex::new(state), changed: Condvar::new(), committed: Condvar::new() }, log))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Runs one command, and returns the version that it leaves.
    pub fn update(&self, command: impl FnOnce(&mut State)) -> u64 {
        let mut state = self.lock();
        command(&mut state);
        state.version
    }

    pub fn wait_until_durable(&self, version: u64) -> io::Result<()> {
        let mut state = self.lock();
        while state.durable < version {
            self.changed.notify_one();
            self.committed.wait(&mut state)?;
        }
        Ok(())
    }

    /// Whatever is queued during one commit forms the next, so the busier the server, the larger the groups.
    pub fn commit_for_ever(&self, mut log: Log, slack: u64) -> io::Result<()> {
        loop {
            let mut state = self.lock();
            while state.pending.is_empty() {
                self.changed.wait(&mut state)?;
            }
            let (version, mut records) = (state.version, mem::take(&mut state.pending));
            if log.len() > slack.saturating_add(2 * state.live_bytes) {
                records.clear();
                state.map.iter().for_each(|(key, value)| log::encode(&mut records, key, Some(value)));
                drop(state);
                log = Log::replace(&records)?;
            } else {
                drop(state);
                log.append(&records)?;
            }
            self.lock().durable = version;
            self.committed.notify_all();
        }
    }
}
