//! The dump in the JSON of JDK 25, where numbers are strings. Each thread is one line.

use core::fmt::{self, Display, Write};

use super::tree::{self, Entry};
use super::{parked_millis, timestamp};
use crate::diag::name_of;
use crate::sched::ThreadState;

/// There is one process.
const PROCESS_ID: u32 = 1;
const VERSION: &str = concat!("hata-", env!("CARGO_PKG_VERSION"));

/// A JSON string.
fn string(value: impl Display) -> impl Display {
    struct Escaped<'a, 'b>(&'a mut fmt::Formatter<'b>);

    impl Write for Escaped<'_, '_> {
        fn write_str(&mut self, mut text: &str) -> fmt::Result {
            while let Some(at) = text.bytes().position(|byte| byte < b' ' || b"\"\\".contains(&byte)) {
                write!(self.0, "{}\\u{:04x}", &text[..at], text.as_bytes()[at])?;
                text = &text[at + 1..];
            }
            self.0.write_str(text)
        }
    }

    fmt::from_fn(move |f| {
        f.write_char('"')?;
        write!(Escaped(f), "{value}")?;
        f.write_char('"')
    })
}

fn nullable(value: Option<impl Display>) -> impl Display {
    fmt::from_fn(move |f| match &value {
        Some(value) => string(value).fmt(f),
        None => f.write_str("null"),
    })
}

fn comma(is_first: bool) -> &'static str {
    if is_first { "" } else { "," }
}

pub(super) fn write(f: &mut fmt::Formatter) -> fmt::Result {
    let time = timestamp();
    write!(f, r#"{{"threadDump":{{"processId":"{PROCESS_ID}","time":"{time}","runtimeVersion":"{VERSION}","#)?;
    f.write_str(r#""threadContainers":["#)?;
    tree::walk(|container, parent, entries| {
        let (name, owner) = (string(container), nullable(container.owner().map(|owner| owner.id().as_u64())));
        writeln!(f, "{}", comma(parent.is_none()))?;
        write!(f, r#"{{"container":{name},"parent":{},"owner":{owner},"threads":["#, nullable(parent))?;
        let mut count = 0;
        for entry in entries {
            writeln!(f, "{}", comma(count == 0))?;
            write_thread(f, &entry)?;
            count += 1;
        }
        write!(f, r#"],"threadCount":"{count}"}}"#)
    })?;
    f.write_str("\n]}}")
}

fn write_thread(f: &mut fmt::Formatter, Entry { thread, seen, lock }: &Entry) -> fmt::Result {
    let state = match seen.state {
        ThreadState::Unstarted => "NEW",
        ThreadState::Parked(_) if seen.is_timed => "TIMED_WAITING",
        ThreadState::Parked(_) => "WAITING",
        _ => "RUNNABLE",
    };
    let (id, name) = (thread.id().as_u64(), string(thread.name().unwrap_or_default()));
    write!(f, r#"{{"tid":"{id}","time":"{}","virtual":true,"name":{name},"state":"{state}","#, timestamp())?;
    lock.map_or(Ok(()), |lock| write!(f, r#""parkBlocker":{{"object":{}}},"#, string(lock)))?;
    seen.carrier.map_or(Ok(()), |core| write!(f, r#""carrier":"{core}","#))?;
    if let (ThreadState::Parked(reason), Some(since)) = (seen.state, seen.since) {
        write!(f, r#""parkReason":"{reason:?}","parkedMillis":"{}","#, parked_millis(since))?;
    }
    write!(f, r#""frozen":{},"spawnSite":{},"stack":["#, seen.is_frozen, string(thread.spawn_site()))?;
    for (index, &address) in seen.calls.addresses().iter().enumerate() {
        let name = name_of(address).unwrap_or("unknown");
        write!(f, "{}{}", comma(index == 0), string(format_args!("{name}({address:#x})")))?;
    }
    f.write_str("]}")
}
