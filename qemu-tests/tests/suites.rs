//! Runs each guest suite of `guest/tests` and `docs/tests` on each of its machines.
//!
//! A test is named `SUITE/MACHINE/module::test`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use qemu_tests::harness::{Arguments, Plan, Suite};
use qemu_tests::*;

const ROWS: &[Row] = &[
    Row::new("threads", "smp1", |_| Ok(machine().smp(1))),
    Row::new("threads", "smp2", |_| Ok(machine())),
    Row::new("threads", "smp4", |_| Ok(machine().smp(4))),
    Row::new("threads", "freeze", |_| Ok(machine().args(["hata.freeze_delay=0"]))),
    Row::new("threads", "no_avx", |_| Ok(machine().qemu_args(["-cpu", "qemu64"]))).only(&["vector_state"]),
    Row::new("threads", "ivy_bridge", |_| Ok(machine().qemu_args(["-cpu", "IvyBridge"]))).only(&["vector_state"]),
    Row::new("threads", "smp8", |_| Ok(machine().smp(8))).only(&["stack_freezing::stacks_grow"]),
    Row::new("threads", "debug", |_| Ok(machine())).unoptimised().only(&["stack"]),
    Row::new("storage", "smp1", |dir| with_disks(machine().smp(1).memory(Memory::mib(64)), dir, "")),
    Row::new("storage", "freeze", |dir| with_disks(machine().args(["hata.freeze_delay=0"]), dir, "")),
    Row::new("storage", "4k-sectors", |dir| with_disks(machine().memory(Memory::gib(4)), dir, LARGE_SECTORS))
        .only(DISK_BASICS),
    Row::new("storage", "shared-line", |dir| with_disks(machine(), dir, ",vectors=0")).only(&[
        "block::no_interrupt",
        "block::two",
        "block::writes",
    ]),
    Row::new("storage", "pc", |dir| {
        with_disks(machine().memory(Memory::gib(8)).qemu_args(["-machine", "pc"]), dir, ",vectors=0")
    })
    .only(DISK_BASICS),
    Row::new("net", "smp2", |_| Ok(machine())),
    Row::new("net", "freeze", |_| Ok(machine().args(["hata.freeze_delay=0"]))).only(&["tcp", "waiting"]),
    Row::new("docs", "smp2", |empty| Ok(machine().disk(empty))),
];

const LARGE_SECTORS: &str = ",logical_block_size=4096,physical_block_size=4096";
const DISK_BASICS: &[&str] = &["block::any", "block::bad", "block::two", "block::writes", "files::seeking", "pci"];

/// Adds what the storage suite needs. The disks are four slots apart, so that without MSI-X they share a line.
fn with_disks(mut machine: Machine, dir: &Path, options: &str) -> Result<Machine> {
    let (fat, raw) = (dir.join("fat.img"), dir.join("raw.img"));
    write_image(tempfile::tempdir()?.path(), &fat)?;
    std::fs::write(&raw, (0..8u64 << 20).step_by(8).flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
    for (slot, image) in [(4, fat), (8, raw)] {
        let drive = format!("if=none,id=slot{slot},format=raw,file.filename={}", image.display());
        let device = format!("virtio-blk-pci,drive=slot{slot},addr={slot}{options}");
        machine = machine.qemu_args(["-drive", &drive, "-device", &device]);
    }
    Ok(machine.qemu_args(["-device", "edu"]))
}

struct Row {
    suite: &'static str,
    label: &'static str,
    /// Gets an empty folder for disk images, which lasts until the run ends.
    machine: fn(&Path) -> Result<Machine>,
    optimised: bool,
    only: &'static [&'static str],
}

impl Row {
    const fn new(suite: &'static str, label: &'static str, machine: fn(&Path) -> Result<Machine>) -> Self {
        Self { suite, label, machine, optimised: true, only: &[""] }
    }

    /// Builds the suite as a user's debug build does: its own code unoptimised, on an optimised kernel.
    const fn unoptimised(self) -> Self {
        Self { optimised: false, ..self }
    }

    /// Keeps the tests whose path starts with one of `prefixes`.
    const fn only(self, prefixes: &'static [&'static str]) -> Self {
        Self { only: prefixes, ..self }
    }

    fn prefix(&self) -> String {
        format!("{}/{}/", self.suite, self.label)
    }

    /// A filter with a slash rules rows out before anything is built for them.
    fn may_match(&self, filter: Option<&str>) -> bool {
        let before_slash = filter.and_then(|filter| filter.rsplit_once('/')).map(|(before, _)| format!("{before}/"));
        before_slash.is_none_or(|before| self.prefix().contains(&before))
    }
}

/// Builds the suites of `rows` in one Cargo run, so that they compile side by side.
fn build(rows: &[&Row], optimised: bool) -> Result<BTreeMap<String, Suite>> {
    let rows = rows.iter().filter(|row| row.optimised == optimised);
    let mut cargo_args: Vec<_> = rows.map(|row| format!("--test={}", row.suite)).collect();
    if cargo_args.is_empty() {
        return Ok(BTreeMap::new());
    }
    cargo_args.extend((!optimised).then(|| format!("--config=profile.dev.package.{GUEST_PACKAGE}.opt-level=0")));
    let build = Build { cargo_args, ..Build::default() };
    let programs = Project::open(checkout())?.tests(&build)?;
    programs.into_iter().map(|program| Ok((program.name.clone(), Suite::load(program)?))).collect()
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::from_args();
    let rows: Vec<_> = ROWS.iter().filter(|row| row.may_match(arguments.filter.as_deref())).collect();
    let (optimised, unoptimised) = (build(&rows, true)?, build(&rows, false)?);

    let scratch = tempfile::tempdir()?;
    let mut plan = Plan::new(arguments);
    for row in rows {
        let suite = &(if row.optimised { &optimised } else { &unoptimised })[row.suite];
        let dir = scratch.path().join(row.prefix());
        std::fs::create_dir_all(&dir)?;
        let machine = (row.machine)(&dir).with_context(|| row.prefix())?.args(scale(None, Some("--full")));
        plan.add(suite, &machine, &row.prefix(), |name| row.only.iter().any(|prefix| name.starts_with(prefix)));
    }
    Ok(plan.run().exit_code())
}
