//! `--disk FOLDER`.

use std::fs;
use std::os::unix::fs::symlink;

use qemu_tests::*;

use super::{Tree, assert_same, extract, fsck, noise};

#[test]
fn a_folder_becomes_a_clean_image_with_the_same_tree() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(3));
    let (folder, image) = (dir.path().join("my site"), dir.path().join("disk.img"));
    let mut tree = Tree::from([("/empty".into(), None), ("/sub folder".into(), None)]);
    let names = ["/Größe 機.txt", "/.hidden", "/longfilename.txt", "/longfile.txt", "/My File.txt", "/myfile.txt"];
    tree.extend(names.map(|name| (name.into(), Some(noise(&mut rng, 70_000)))));
    tree.extend((0..300).map(|n| (format!("/sub folder/photograph {n}.jpeg"), Some(noise(&mut rng, n)))));
    fs::create_dir(&folder)?;
    for (path, contents) in &tree {
        let path = folder.join(&path[1..]);
        contents.as_ref().map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes))?;
    }
    write_image(&folder, &image)?;
    fsck(&image)?;
    assert_same(&extract(&image)?, &tree);
    assert!(write_image(&folder, &image).is_err(), "an image is never overwritten");
    Ok(())
}

#[test]
fn what_fat_cannot_hold_is_refused_by_name() -> Result<()> {
    for (name, cause) in [("a:b", "none of"), ("readme", "ignores case"), ("loop", "links to a folder")] {
        let (folder, out) = (tempfile::tempdir()?, tempfile::tempdir()?);
        fs::write(folder.path().join("README"), "")?;
        if folder.path().join(name).exists() {
            // The host ignores case too, so the clash cannot arise on it.
            continue;
        }
        symlink(if name == "loop" { "." } else { "README" }, folder.path().join(name))?;
        let message = format!("{:#}", write_image(folder.path(), &out.path().join("disk.img")).unwrap_err());
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    Ok(())
}
