//! Power cuts: the FAT driver's writes are replayed up to each barrier, with any part of the next batch.

use hata_drivers::fat::Error;
use qemu_tests::*;

use super::volume::{Mounted, Ram, SECTOR};
use super::{Tree, fsck, mkfs, noise, outline};

/// Makes one random change to both the volume and the model, and describes it.
fn change(mounted: &mut Mounted, model: &mut Tree, rng: &mut fastrand::Rng) -> Result<String, Error> {
    let mut pick = |is_dir: bool| {
        let paths: Vec<_> = model.iter().filter(|(_, contents)| contents.is_none() == is_dir).collect();
        rng.choice(paths).map(|(path, _)| path.clone())
    };
    let (file, other, dir, parent) = (pick(false), pick(false), pick(true), pick(true));
    let fresh = format!("{}/{} {}", parent.unwrap_or_default(), "name".repeat(rng.usize(1..30)), rng.u32(..));
    let below = |dir: &str, path: &str| path.starts_with(&format!("{dir}/"));

    let done = match (rng.u8(..12), file, other, dir) {
        (0..=3, Some(file), ..) => {
            let len = rng.usize(1..6000);
            let bytes = noise(rng, len);
            mounted.append(&file, &bytes)?;
            model.get_mut(&file).unwrap().as_mut().unwrap().extend(bytes);
            format!("append to {file}")
        }
        (4, Some(file), ..) => {
            let contents = model.get_mut(&file).unwrap().as_mut().unwrap();
            contents.truncate(rng.usize(..=contents.len()) * rng.usize(..2));
            mounted.truncate(&file, contents.len())?;
            format!("truncate {file}")
        }
        (5, Some(file), ..) => {
            mounted.volume.remove_file(&file)?;
            model.remove(&file);
            format!("remove {file}")
        }
        (6 | 7, Some(file), Some(other), _) => {
            let target = if rng.bool() { other } else { fresh };
            mounted.volume.rename(&file, &target)?;
            let contents = model.remove(&file).unwrap();
            model.insert(target.clone(), contents);
            format!("rename {file} to {target}")
        }
        (8, _, _, Some(dir)) if !model.keys().any(|path| below(&dir, path)) => {
            mounted.volume.remove_dir(&dir)?;
            model.remove(&dir);
            format!("remove {dir}")
        }
        (8, _, _, Some(dir)) if !below(&dir, &fresh) => {
            mounted.volume.rename(&dir, &fresh)?;
            let moved =
                |path: String| if path == dir || below(&dir, &path) { path.replacen(&dir, &fresh, 1) } else { path };
            *model = std::mem::take(model).into_iter().map(|(path, contents)| (moved(path), contents)).collect();
            format!("rename {dir} to {fresh}")
        }
        (9, ..) => {
            mounted.volume.create_dir(&fresh)?;
            model.insert(fresh.clone(), None);
            format!("make {fresh}")
        }
        _ => {
            mounted.append(&fresh, b"")?;
            model.insert(fresh.clone(), Some(Vec::new()));
            format!("create {fresh}")
        }
    };
    mounted.volume.commit_all().map(|()| done)
}

/// Empty files hold nothing to lose. A cut can leave a new one under its alias, or a renamed one under both names.
fn is_state(found: &Tree, state: &Tree) -> bool {
    let is_empty = |contents: &Option<Vec<u8>>| contents.as_ref().is_some_and(Vec::is_empty);
    let mut extra = found.iter().filter(|(path, _)| !state.contains_key(*path));
    state.iter().all(|(path, contents)| found.get(path) == Some(contents))
        && extra.next().is_none_or(|(_, contents)| is_empty(contents))
        && extra.next().is_none()
}

fn cut_at_every_barrier(kib: u32, format: &str, changes: usize) -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(kib.into()));
    let image = mkfs(dir.path(), kib, format)?;
    let (ram, mut durable) = (Ram::load(&image)?, std::fs::read(&image)?);
    let (mut mounted, mut model) = (ram.mount()?, Tree::new());
    for _ in 0..changes {
        let before = model.clone();
        let what = change(&mut mounted, &mut model, &mut rng)?;
        for batch in ram.batches.replace(vec![Vec::new()]).into_iter().filter(|batch| !batch.is_empty()) {
            let crashed = Ram::new(durable.clone());
            for (sector, bytes) in &batch {
                durable[sector * SECTOR..][..SECTOR].copy_from_slice(bytes);
                if rng.bool() {
                    crashed.bytes.borrow_mut()[sector * SECTOR..][..SECTOR].copy_from_slice(bytes);
                }
            }
            let mut survivor = crashed.mount()?;
            let found = survivor.tree()?;
            assert!(is_state(&found, &before) || is_state(&found, &model), "{what} left {:?}", outline(&found));
            survivor.append("/written after the crash", b"x")?;
            survivor.save(&image)?;
            fsck(&image).map_err(|error| error.context(what.clone()))?;
        }
        assert!(durable == *ram.bytes.borrow(), "{what} was not durable when it returned");
    }
    Ok(())
}

#[test]
fn every_change_on_fat12_is_all_or_nothing() -> Result<()> {
    cut_at_every_barrier(scale(600, 2000), "-F 12 -s 1", scale(120, 2000))
}

#[test]
fn every_change_on_fat32_is_all_or_nothing() -> Result<()> {
    cut_at_every_barrier(33_500, "-F 32 -s 1", scale(12, 1000))
}

/// Cuts the power in each batch of `change`, with just one of the first table's sectors missing.
fn tear_the_table(ram: &Ram, change: impl FnOnce() -> Result<(), Error>, check: impl Fn(&Tree)) -> Result<()> {
    const TABLE: std::ops::Range<usize> = 1..4;
    let mut durable = ram.bytes.borrow().clone();
    ram.batches.replace(vec![Vec::new()]);
    change()?;
    for batch in ram.batches.replace(vec![Vec::new()]) {
        let before = durable.clone();
        batch.iter().for_each(|(sector, bytes)| durable[sector * SECTOR..][..SECTOR].copy_from_slice(bytes));
        for missing in TABLE.map(|sector| sector * SECTOR..(sector + 1) * SECTOR) {
            let crashed = Ram::new(durable.clone());
            crashed.bytes.borrow_mut()[missing.clone()].copy_from_slice(&before[missing]);
            let mut survivor = crashed.mount()?;
            check(&survivor.tree()?);
            survivor.append("/written after the crash", b"x")?;
        }
    }
    Ok(())
}

#[test]
fn a_torn_fat12_entry_does_no_harm() -> Result<()> {
    let dir = tempfile::tempdir()?;
    // The entries of these clusters lie across two sectors.
    for straddler in [341, 682] {
        let image = mkfs(dir.path(), 2000, "-F 12 -s 1")?;
        let (for_directory, for_file) = (Ram::load(&image)?, Ram::load(&image)?);

        let mut mounted = for_directory.mount()?;
        mounted.append("/filler", &vec![1; (straddler - 2) * SECTOR])?;
        mounted.volume.create_dir("/folder")?;
        mounted.append("/more filler", &vec![1; 100 * SECTOR])?;
        mounted.volume.commit_all()?;
        let long_name = format!("/folder/{}", "n".repeat(200));
        let grow = || mounted.append(&long_name, b"").and_then(|()| mounted.volume.commit_all());
        tear_the_table(&for_directory, grow, |tree| assert!(tree.contains_key("/folder")))?;

        let mut mounted = for_file.mount()?;
        let contents = vec![1; (straddler - 1) * SECTOR];
        mounted.append("/file", &contents)?;
        mounted.volume.commit_all()?;
        let grow = || mounted.append("/file", b"more").and_then(|()| mounted.volume.commit_all());
        tear_the_table(&for_file, grow, |tree| assert!(tree["/file"].as_ref().unwrap().starts_with(&contents)))?;
    }
    Ok(())
}
