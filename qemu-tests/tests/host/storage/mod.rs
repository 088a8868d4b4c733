//! Disks and files. Images are made by `mkfs.fat`, and judged by `fsck.fat` and `mtools`.

mod crash;
mod folder;
mod guest;
mod httpd;
mod kv;
mod volume;
#[path = "../../../guest/src/workload.rs"]
#[expect(dead_code, reason = "only the guest performs the steps")]
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use qemu_tests::*;
use workload::Tree;

/// Makes `dir/disk.img` of `kib` KiB with these arguments for `mkfs.fat`.
pub fn mkfs(dir: &Path, kib: u32, args: &str) -> Result<PathBuf> {
    let image = dir.join("disk.img");
    let _ = fs::remove_file(&image);
    output_of(
        tool("mkfs.fat", "dosfstools")?.args(args.split_whitespace()).arg("-C").arg(&image).arg(kib.to_string()),
    )?;
    Ok(image)
}

/// Fails unless `fsck.fat` has nothing at all to say.
pub fn fsck(image: &Path) -> Result<()> {
    let report = output_of(tool("fsck.fat", "dosfstools")?.arg("-n").arg(image))?;
    anyhow::ensure!(report.lines().count() == 2, "fsck.fat has complaints:\n{report}");
    Ok(())
}

fn mtools(name: &'static str, image: &Path) -> Result<Command> {
    let mut command = tool(name, "mtools")?;
    command.env("LC_ALL", "C.UTF-8").env("MTOOLS_SKIP_CHECK", "1").arg("-i").arg(image);
    Ok(command)
}

fn copy_in(image: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let source = image.with_file_name("source");
    fs::write(&source, bytes)?;
    output_of(mtools("mcopy", image)?.arg(source).arg(format!("::{name}"))).map(drop)
}

/// Adds a disk with QEMU's own options for its drive.
fn with_drive(machine: Machine, drive: &str) -> Machine {
    let drive = format!("if=none,id=special,format=raw,{drive}");
    machine.qemu_args(["-drive", &drive, "-device", "virtio-blk-pci,drive=special"])
}

/// What `mtools` finds in an image.
fn extract(image: &Path) -> Result<Tree> {
    let out = tempfile::tempdir()?;
    output_of(mtools("mcopy", image)?.args(["-s", "::/"]).arg(out.path()))?;
    let mut tree = Tree::new();
    let mut pending = vec![out.path().to_owned()];
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            let name = format!("/{}", path.strip_prefix(out.path())?.display());
            tree.insert(name, if path.is_dir() { None } else { Some(fs::read(&path)?) });
            pending.extend(path.is_dir().then_some(path));
        }
    }
    Ok(tree)
}

/// Sizes by path, which is all of a tree that fits in a failure message.
fn outline(tree: &Tree) -> Vec<(&str, Option<usize>)> {
    tree.iter().map(|(path, contents)| (path.as_str(), contents.as_ref().map(Vec::len))).collect()
}

#[track_caller]
fn assert_same(found: &Tree, expected: &Tree) {
    assert_eq!(outline(found), outline(expected));
    for (path, contents) in expected {
        assert!(found[path] == *contents, "the contents of {path} differ");
    }
}

pub fn noise(rng: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}
