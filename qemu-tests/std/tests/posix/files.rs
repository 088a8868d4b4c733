use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::{env, process};

fn in_new_folder(name: &str, test: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let dir = env::temp_dir().join(format!("posix-{}-{name}", process::id()));
    fs::create_dir_all(&dir)?;
    test(&dir)?;
    fs::remove_dir_all(&dir)?;
    assert!(!fs::exists(dir)?);
    Ok(())
}

#[track_caller]
fn fails<T>(result: io::Result<T>, kind: ErrorKind) {
    assert_eq!(result.err().map(|error| error.kind()), Some(kind));
}

#[test]
fn a_file_is_written_sought_cut_and_appended_to() -> io::Result<()> {
    in_new_folder("data", |dir| {
        let path = dir.join("a long name, with å.txt");
        let mut file = File::create_new(&path)?;
        assert_eq!(file.write_vectored(&[IoSlice::new(b"hello"), IoSlice::new(b""), IoSlice::new(b" world")])?, 11);
        file.write_all_at(b"J", 0)?;
        assert_eq!(file.try_clone()?.seek(SeekFrom::End(-8))?, 3);
        let (mut first, mut second) = ([0; 3], [0; 9]);
        assert_eq!(file.read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)])?, 8);
        assert_eq!((&first, &second[..5]), (b"lo ", &b"world"[..]));
        file.set_len(5)?;
        file.sync_all()?;
        File::options().append(true).open(&path)?.write_all(b"!")?;
        assert_eq!((fs::read_to_string(&path)?, file.metadata()?.len()), ("Jello!".into(), 6));
        assert!(file.metadata()?.modified()?.elapsed().unwrap_or_default().as_secs() < 3600);
        File::create(&path)?;
        assert_eq!(file.read_at(&mut first, 0)?, 0);
        Ok(())
    })
}

#[test]
fn folders_are_listed_copied_into_and_renamed() -> io::Result<()> {
    in_new_folder("tree", |dir| {
        let data: Vec<u8> = (0..100_000u32).map(|number| (number % 251) as u8).collect();
        fs::create_dir_all(dir.join("a/b/c"))?;
        fs::write(dir.join("a/one"), &data)?;
        assert_eq!(fs::copy(dir.join("a/one"), dir.join("a/b/two"))?, 100_000);
        fs::rename(dir.join("a/b"), dir.join("moved"))?;
        File::open(dir)?.sync_all()?;
        assert_eq!(fs::read(dir.join("moved/two"))?, data);

        let describe =
            |entry: fs::DirEntry| Ok((entry.file_name(), entry.file_type()?.is_dir(), entry.metadata()?.is_file()));
        let mut entries =
            fs::read_dir(dir.join("moved"))?.map(|entry| describe(entry?)).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        assert_eq!(entries, [("c".into(), true, false), ("two".into(), false, true)]);

        let roundabout = dir.join("moved/./c/../../a//one");
        assert_eq!(roundabout.canonicalize()?, dir.canonicalize()?.join("a/one"));
        assert_eq!(roundabout.metadata()?.ino(), File::open(dir.join("a/one"))?.metadata()?.ino());
        assert_ne!(roundabout.metadata()?.ino(), dir.join("moved/two").metadata()?.ino());
        Ok(())
    })
}

#[test]
fn mistakes_get_the_errors_of_linux() -> io::Result<()> {
    in_new_folder("errors", |dir| {
        let file = dir.join("file");
        fs::write(&file, "text")?;
        let missing = File::open(dir.join("missing")).unwrap_err();
        assert_eq!(missing.to_string(), "No such file or directory (os error 2)");
        fails(File::open(""), ErrorKind::NotFound);
        fails(File::create_new(&file), ErrorKind::AlreadyExists);
        fails(fs::create_dir(dir), ErrorKind::AlreadyExists);
        fails(fs::read(dir), ErrorKind::IsADirectory);
        fails(File::create(dir), ErrorKind::IsADirectory);
        fails(fs::read_dir(&file), ErrorKind::NotADirectory);
        fails(fs::remove_dir(dir), ErrorKind::DirectoryNotEmpty);
        fails(fs::read_link(&file), ErrorKind::InvalidInput);
        fails(File::open(&file)?.seek(SeekFrom::Current(-1)), ErrorKind::InvalidInput);
        assert_eq!(File::open(&file)?.write(b"x").unwrap_err().raw_os_error(), Some(libc::EBADF));
        assert_eq!(File::create(&file)?.read(&mut [0]).unwrap_err().raw_os_error(), Some(libc::EBADF));
        Ok(())
    })
}

#[test]
fn relative_paths_start_at_the_working_directory() -> io::Result<()> {
    let before = env::current_dir()?;
    in_new_folder("working", |dir| {
        env::set_current_dir(dir)?;
        fs::write("here", "found")?;
        assert_eq!((env::current_dir()?, fs::read(dir.join("here"))?), (dir.canonicalize()?, b"found".into()));
        fails(env::set_current_dir("here"), ErrorKind::NotADirectory);
        env::set_current_dir(&before)
    })
}
