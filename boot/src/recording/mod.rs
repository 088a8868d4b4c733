//! Traces and profiles: gives the guest a [flight recorder](hata_drivers::recorder), and reads it after the run.

mod flame;
mod sites;
mod trace;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{iter, process};

use anyhow::{Context, Result, ensure};
use hata_drivers::recorder::{Note, Plan, Record, WORD, header, ring};

use crate::util::status;
use crate::{Machine, Program};
use sites::Sites;

/// About 997 a second: a rate that falls into step with no program's own.
const SAMPLE_NANOS: u64 = 1_003_009;
/// Some twenty minutes of one busy core's samples.
const NOTE_BYTES: usize = 128 << 20;
/// As a trace these take about 130 MB.
const DEFAULT_RECORDS: u32 = 1 << 20;
/// The kernel maps no more than 1 GiB of one device.
const RECORDS: std::ops::RangeInclusive<i64> = 1 << 10..=1 << 24;

/// What to record of a run.
#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct Wishes {
    /// Write a trace of the carriers, which Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
    /// How many of the latest records the trace keeps, over all cores
    #[arg(long, value_name = "N", requires = "trace", default_value_t = DEFAULT_RECORDS)]
    #[arg(value_parser = clap::value_parser!(u32).range(RECORDS))]
    trace_records: u32,
    /// Sample the cores, and draw a flame graph
    #[arg(long, value_name = "FILE.svg")]
    profile: Option<PathBuf>,
}

/// The memory that the guest records in.
pub struct Recorder {
    wishes: Wishes,
    plan: Plan,
    /// It has no name, so that it is gone however this process ends.
    memory: File,
}

impl Wishes {
    /// Adds a recorder to `machine`, if anything is to be recorded.
    pub fn prepare(self, machine: &mut Machine) -> Result<Option<Recorder>> {
        if self.trace.is_none() && self.profile.is_none() {
            return Ok(None);
        }
        ensure!(cfg!(target_os = "linux"), "--trace and --profile need QEMU's ivshmem device, which only Linux has");
        ensure!(self.trace != self.profile, "--trace and --profile name the same file");
        self.trace.iter().chain(&self.profile).try_for_each(|path| check_writable(path))?;
        let plan = Plan {
            rings: if self.trace.is_some() { machine.smp } else { 0 },
            slots: 1 << (self.trace_records as usize / machine.smp).ilog2(),
            note_words: NOTE_BYTES / WORD,
            sample_nanos: if self.profile.is_some() { SAMPLE_NANOS } else { 0 },
        };
        // The size of a BAR is a power of two. The file is sparse.
        let bytes = (plan.notes().end * WORD).next_power_of_two() as u64;
        let make = || -> io::Result<File> {
            let memory = tempfile::tempfile()?;
            memory.set_len(bytes)?;
            memory.write_all_at(plan.pack().map(u64::to_le_bytes).as_flattened(), 0).map(|()| memory)
        };
        let memory = make().context("cannot create a temporary file")?;
        machine.recorder = Some((format!("/proc/{}/fd/{}", process::id(), memory.as_raw_fd()).into(), bytes));
        machine.args.push("hata.recorder=on".into());
        Ok(Some(Recorder { wishes: self, plan, memory }))
    }
}

/// Finds a mistake in a path before the run, and leaves what an earlier run wrote there alone.
fn check_writable(path: &Path) -> Result<()> {
    let opened = match File::create_new(path) {
        Ok(_) => std::fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::options().write(true).open(path).map(drop),
        Err(error) => Err(error),
    };
    opened.with_context(|| format!("cannot write {}", path.display()))
}

/// What a core's ring still holds.
struct Track {
    records: Vec<Record>,
    /// The earlier records, which were overwritten.
    dropped: u64,
}

impl Recorder {
    /// Writes the files that were wished for. The machine has stopped, in whatever way.
    pub fn finish(self, program: &Program) -> Result<()> {
        let header = self.words(0..self.plan.ring(0).start)?;
        if header[header::RATE] == 0 {
            status("Recorded", "nothing: the guest stopped before it found the recorder");
            return Ok(());
        }
        let room = self.plan.notes();
        let mut words =
            self.words(room.start..room.end.min(room.start + header[header::NOTES_END] as usize))?.into_iter();
        let notes: Vec<_> = iter::from_fn(|| Note::unpack(&mut words)).collect();
        let mut sites = Sites::read(&program.elf)?;

        if let Some(path) = &self.wishes.trace {
            let tracks = (0..self.plan.rings).map(|core| self.track(core)).collect::<Result<Vec<_>>>()?;
            let clock = trace::Clock { origin: header[header::ORIGIN], rate: header[header::RATE] };
            write_file(path, |out| trace::write(out, &program.name, &tracks, &notes, clock, &mut sites))?;
            let kept: usize = tracks.iter().map(|track| track.records.len()).sum();
            status("Traced", format_args!("{kept} records to {}; open it at https://ui.perfetto.dev", path.display()));
            if let dropped @ 1.. = tracks.iter().map(|track| track.dropped).sum::<u64>() {
                status("Dropped", format_args!("{dropped} earlier records; --trace-records keeps more"));
            }
        }
        if let Some(path) = &self.wishes.profile {
            let stacks = flame::fold(&notes, &program.elf, &mut sites)?;
            if stacks.is_empty() {
                status(
                    "Profiled",
                    format_args!("nothing, as no sample found a core at work; {} is not written", path.display()),
                );
            } else {
                write_file(path, |out| flame::draw(out, &program.name, &stacks))?;
                status("Profiled", format_args!("{} samples to {}", stacks.values().sum::<usize>(), path.display()));
            }
        }
        if let dropped @ 1.. = header[header::NOTES_DROPPED] {
            status(
                "Dropped",
                format_args!("the last {dropped} samples and thread names, past {} MiB", NOTE_BYTES >> 20),
            );
        }
        Ok(())
    }

    fn words(&self, range: Range<usize>) -> Result<Vec<u64>> {
        let mut bytes = vec![0; range.len() * WORD];
        self.memory.read_exact_at(&mut bytes, (range.start * WORD) as u64).context("cannot read the recording")?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    fn track(&self, core: usize) -> Result<Track> {
        let (start, mask) = (self.plan.ring(core).start, self.plan.slots as u64 - 1);
        let head = self.words(start..start + ring::SLOTS)?[ring::HEAD];
        let words = self.words(start..start + ring::words(self.plan.slots.min(head as usize)))?;
        let dropped = ring::oldest(head, mask);
        let record = |number| Record::unpack(*words[ring::slot(number, mask)..].first_chunk()?);
        Ok(Track { records: (dropped..head).filter_map(record).collect(), dropped })
    }
}

fn write_file(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    let written = File::create(path).map(BufWriter::new).and_then(|mut out| fill(&mut out).and_then(|()| out.flush()));
    written.with_context(|| format!("cannot write {}", path.display()))
}
