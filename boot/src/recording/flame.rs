//! Draws samples as a flame graph, with a tower for each thread name, or for the unnamed threads of each spawn site.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::Path;

use addr2line::Loader;
use anyhow::{Result, anyhow};
use hata_drivers::recorder::{Note, Topic};
use inferno::flamegraph::{self, Options};

use super::{SAMPLE_NANOS, Sites};
use crate::source::frames_at;

/// How many samples found each stack, whose frames are joined by `;`, the outermost first.
pub type Stacks = BTreeMap<String, usize>;

pub fn fold(notes: &[Note], elf: &Path, sites: &mut Sites) -> Result<Stacks> {
    let symbols = Loader::new(elf).map_err(|error| anyhow!("cannot read {}: {error}", elf.display()))?;
    let name = |address| match &frames_at(&symbols, address)[..] {
        [] => format!(";{address:#x}"),
        frames => {
            let telling = frames.iter().rev().filter(|frame| !frame.is_plumbing());
            telling.map(|frame| format!(";{}", as_frame(&frame.function))).collect()
        }
    };
    let (mut names, mut stacks) = (HashMap::new(), Stacks::new());
    for sample in notes.iter().filter(|note| matches!(note.topic, Topic::Sample | Topic::CutSample)) {
        let mut stack = as_frame(&match (sample.key, &*sample.text) {
            (0, _) => "carrier".into(),
            (site, "") => format!("threads from {}", sites.describe(site as u32)),
            (_, name) => format!("thread '{name}'"),
        });
        stack.extend((sample.topic == Topic::CutSample).then_some(";..."));
        for &address in sample.addresses.iter().rev() {
            stack.push_str(names.entry(address).or_insert_with(|| name(address)));
        }
        *stacks.entry(stack).or_default() += 1;
    }
    Ok(stacks)
}

/// Replaces what would end a frame or a line, and what XML cannot hold.
fn as_frame(text: &str) -> String {
    let spell = |letter: char| match letter {
        ';' => "\u{ff1b}".into(),
        _ if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') => letter.escape_default().to_string(),
        _ => letter.to_string(),
    };
    text.chars().map(spell).collect()
}

pub fn draw(out: &mut impl Write, program: &str, stacks: &Stacks) -> io::Result<()> {
    let lines: Vec<_> = stacks.iter().map(|(stack, count)| format!("{stack} {count}")).collect();
    let mut options = Options::default();
    options.title = program.into();
    options.subtitle =
        Some(format!("{} samples a second from each core that is not halted", 1_000_000_000 / SAMPLE_NANOS));
    options.deterministic = true;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}
