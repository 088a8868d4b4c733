//! A chain of clusters, held in memory as runs of neighbours.

use alloc::vec::Vec;
use core::ops::Range;

use super::layout::{FIRST_CLUSTER, Layout};

#[derive(Clone, Copy, Debug)]
struct Run {
    /// How many clusters of the chain come before this run.
    index: u32,
    first: u32,
    count: u32,
}

/// Where a file's bytes are on the disk.
#[derive(Clone, Debug)]
pub struct Map {
    runs: Vec<Run>,
    data: u64,
    cluster_size: u32,
}

impl Map {
    pub(super) fn new(layout: &Layout) -> Self {
        Self { runs: Vec::new(), data: layout.data, cluster_size: layout.cluster_size }
    }

    /// How many bytes the file has room for.
    #[inline]
    pub fn capacity(&self) -> u64 {
        u64::from(self.len()) * u64::from(self.cluster_size)
    }

    /// Splits the `len` bytes at `offset` into pieces that are contiguous on the disk, and gives each one's disk offset
    /// and its place among those bytes.
    ///
    /// # Panics
    ///
    /// If they reach past the capacity.
    #[inline]
    pub fn pieces(&self, offset: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
        let mut done = 0;
        core::iter::from_fn(move || {
            let run = (done < len).then(|| self.locate(offset + done as u64))?;
            let piece = done..done + (run.end - run.start).min((len - done) as u64) as usize;
            done = piece.end;
            Some((run.start, piece))
        })
    }

    /// The stretch of the disk that holds the file from `offset` to the next gap.
    #[inline]
    pub(super) fn locate(&self, offset: u64) -> Range<u64> {
        assert!(offset < self.capacity());
        let bytes = |clusters: u32| u64::from(clusters) * u64::from(self.cluster_size);
        let run = self.runs[self.runs.partition_point(|run| bytes(run.index) <= offset) - 1];
        let start = self.data + bytes(run.first - FIRST_CLUSTER);
        start + (offset - bytes(run.index))..start + bytes(run.count)
    }

    /// The length of the chain in clusters.
    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.index + run.count)
    }

    pub(super) fn fragments(&self) -> usize {
        self.runs.len()
    }

    pub(super) fn last(&self) -> Option<u32> {
        self.runs.last().map(|run| run.first + run.count - 1)
    }

    /// The clusters of the chain after the first `skip`.
    pub(super) fn clusters(&self, skip: u32) -> impl Iterator<Item = u32> {
        let runs = &self.runs[self.runs.partition_point(|run| run.index + run.count <= skip)..];
        runs.iter().flat_map(move |run| run.first + skip.saturating_sub(run.index)..run.first + run.count)
    }

    pub(super) fn push(&mut self, cluster: u32) {
        let index = self.len();
        match self.runs.last_mut() {
            Some(run) if run.first + run.count == cluster => run.count += 1,
            _ => self.runs.push(Run { index, first: cluster, count: 1 }),
        }
    }

    pub(super) fn truncate(&mut self, len: u32) {
        self.runs.truncate(self.runs.partition_point(|run| run.index < len));
        if let Some(run) = self.runs.last_mut() {
            run.count = run.count.min(len - run.index);
        }
    }

    /// Whether some cluster occurs twice.
    pub(super) fn has_cycle(&self) -> bool {
        let mut runs = self.runs.clone();
        runs.sort_unstable_by_key(|run| run.first);
        runs.windows(2).any(|pair| pair[0].first + pair[0].count > pair[1].first)
    }
}
