//! Writes records as JSON in the Trace Event Format: a track for each carrier, and on it a slice for each mount.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};

use hata_drivers::recorder::{Note, Record, Tag, Topic};
use serde_json::{Value, json};

use super::{Sites, Track};

/// Turns the guest's cycles into time since its boot.
#[derive(Clone, Copy)]
pub struct Clock {
    pub origin: u64,
    /// Nanoseconds for 2^32 cycles.
    pub rate: u64,
}

impl Clock {
    fn nanos(self, record: &Record) -> u64 {
        ((u128::from(record.cycles.saturating_sub(self.origin)) * u128::from(self.rate)) >> 32) as u64
    }
}

/// The format counts in microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// What the notes call things, and the sites, each quoted once.
struct Words<'a> {
    noted: HashMap<(u8, u64), String>,
    quoted_sites: HashMap<u32, String>,
    sites: &'a mut Sites,
}

impl Words<'_> {
    fn noted(&self, topic: Topic, key: impl Into<u64>) -> Option<&str> {
        self.noted.get(&(topic as u8, key.into())).map(String::as_str)
    }

    fn learn(&mut self, site: u32) {
        self.quoted_sites.entry(site).or_insert_with(|| Value::from(self.sites.describe(site)).to_string());
    }
}

/// Writes one carrier's events. They are many, so they are not built as values first.
struct Pen<'a, W> {
    out: &'a mut W,
    /// The format's thread id. Zero would be taken for the idle task.
    tid: usize,
}

impl<W: Write> Pen<'_, W> {
    /// It ends a nanosecond early, so that a reader's rounding cannot make it overlap the next.
    fn slice(&mut self, name: &str, start: u64, end: u64, args: fmt::Arguments) -> io::Result<()> {
        let (tid, ts, dur) = (self.tid, Micros(start), Micros(end.saturating_sub(start + 1)));
        writeln!(self.out, r#"{{"ph":"X","pid":1,"tid":{tid},"ts":{ts},"dur":{dur},"name":{name},"args":{{{args}}}}},"#)
    }

    fn instant(&mut self, name: &str, time: u64, args: fmt::Arguments) -> io::Result<()> {
        let (tid, ts) = (self.tid, Micros(time));
        writeln!(self.out, r#"{{"ph":"i","s":"t","pid":1,"tid":{tid},"ts":{ts},"name":"{name}","args":{{{args}}}}},"#)
    }

    /// The slice that the switch `start` began, and the switch `end` ended unless the machine stopped first.
    fn mount(&mut self, words: &Words, start: &Record, end: Option<&Record>, (from, to): (u64, u64)) -> io::Result<()> {
        let Some((thread, is_new)) = start.mounted() else { return Ok(()) };
        let site = &words.quoted_sites[&start.site];
        let name = words.noted(Topic::ThreadName, thread).unwrap_or(site);
        let starts = if is_new { r#","starts":true"# } else { "" };
        let (key, fate) = match end {
            Some(end) if end.tag == Tag::Park => {
                ("parks", words.noted(Topic::ParkReason, end.detail).unwrap_or("true"))
            }
            Some(end) if end.tag == Tag::Yield => ("yields", "true"),
            Some(_) => ("ends", "true"),
            None => ("unfinished", "true"),
        };
        self.slice(name, from, to, format_args!(r#""thread":{thread},"spawned":{site}{starts},"{key}":{fate}"#))
    }

    /// A record that is not a switch.
    fn mark(&mut self, words: &Words, record: &Record, time: u64, owner: Option<u64>) -> io::Result<()> {
        let &Record { thread, value, detail, .. } = record;
        let owner = fmt::from_fn(|f| owner.iter().try_for_each(|owner| write!(f, r#","thread":{owner}"#)));
        let place = fmt::from_fn(|f| write!(f, r#""thread":{thread},"site":{}"#, words.quoted_sites[&record.site]));
        match record.tag {
            Tag::Steal => self.instant("steal", time, format_args!(r#""from":{detail},"threads":{value}"#)),
            Tag::Freeze => self.instant("freeze", time, format_args!(r#""bytes":{value}{owner}"#)),
            Tag::Thaw => self.instant("thaw", time, format_args!(r#""bytes":{value}{owner}"#)),
            Tag::Interrupt => self.instant("interrupt", time, format_args!(r#""line":{value}"#)),
            Tag::Pinned => self.instant("pinned", time, format_args!("{place}")),
            Tag::Refused => {
                let why = words.noted(Topic::Refusal, detail).unwrap_or("null");
                self.instant("spawn refused", time, format_args!(r#"{place},"why":{why}"#))
            }
            Tag::Found | Tag::Yield | Tag::Park | Tag::End => Ok(()),
        }
    }
}

/// Which thread left which stack, and when. A freeze names only the stack, and may be on another core than the park.
struct Owners(HashMap<u32, Vec<(u64, u64)>>);

impl Owners {
    /// Leaves out the time for which any track is incomplete, since there a stack may have changed hands unseen.
    fn of(tracks: &[Track]) -> Self {
        let cut = tracks.iter().filter(|track| track.dropped > 0).filter_map(|track| track.records.first());
        let whole_since = cut.map(|first| first.cycles).max().unwrap_or(0);
        let mut stacks = HashMap::<_, Vec<_>>::new();
        for record in tracks.iter().flat_map(|track| &track.records) {
            if matches!(record.tag, Tag::Yield | Tag::Park) && record.cycles >= whole_since {
                stacks.entry(record.stack).or_default().push((record.cycles, record.thread));
            }
        }
        stacks.values_mut().for_each(|unmounts| unmounts.sort_unstable());
        Self(stacks)
    }

    fn at(&self, record: &Record) -> Option<u64> {
        let unmounts = self.0.get(&record.stack)?;
        Some(unmounts[..unmounts.partition_point(|&(cycles, _)| cycles <= record.cycles)].last()?.1)
    }
}

pub fn write(
    out: &mut impl Write,
    program: &str,
    tracks: &[Track],
    notes: &[Note],
    clock: Clock,
    sites: &mut Sites,
) -> io::Result<()> {
    let names = notes.iter().filter(|note| note.addresses.is_empty());
    let noted = names.map(|note| ((note.topic as u8, note.key), Value::from(&*note.text).to_string())).collect();
    let (mut words, owners) = (Words { noted, quoted_sites: HashMap::new(), sites }, Owners::of(tracks));
    let last = tracks.iter().filter_map(|track| track.records.last()).map(|last| clock.nanos(last)).max().unwrap_or(0);

    writeln!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    for (core, track) in tracks.iter().enumerate() {
        let (tid, name) = (core + 1, format!("carrier {core}"));
        writeln!(out, "{},", json!({"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": name}}))?;
        let mut pen = Pen { out, tid };
        if let Some(first) = track.records.first().filter(|_| track.dropped > 0) {
            // A gap would look like an idle carrier.
            pen.slice(r#""(dropped)""#, 0, clock.nanos(first), format_args!(r#""records":{}"#, track.dropped))?;
        }
        let mut open = None;
        for record in &track.records {
            words.learn(record.site);
            let time = clock.nanos(record);
            if !record.tag.is_switch() {
                pen.mark(&words, record, time, owners.at(record))?;
            } else if let Some(start) = open.replace(record) {
                pen.mount(&words, start, Some(record), (clock.nanos(start), time))?;
            }
        }
        open.iter().try_for_each(|start| pen.mount(&words, start, None, (clock.nanos(start), last)))?;
    }
    writeln!(out, "{}]}}", json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": program}}))
}
