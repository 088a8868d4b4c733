//! A crate outside the checkout, taken through the guide, and the manual's plain QEMU lines.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use qemu_tests::*;

/// The first code block of a page whose fence starts with `language`.
fn code_block(page: &str, language: &str) -> Result<String> {
    let text = fs::read_to_string(checkout().join(page))?;
    let block = text.split("```").find(|block| block.starts_with(language)).expect("the page has such a block");
    Ok(block.split_once('\n').unwrap().1.to_owned())
}

#[test]
fn a_new_crate_runs_and_becomes_the_guides_service() -> Result<()> {
    let outside = tempfile::TempDir::with_prefix("my crates, ")?;
    output_of(cargo_hata()?.args(["new", "shout"]).current_dir(&outside))?;
    let dir = outside.path().join("shout");
    // With the checkout's versions and build folder, most dependencies are already built.
    fs::copy(checkout().join("Cargo.lock"), dir.join("Cargo.lock"))?;
    fs::create_dir(dir.join(".cargo"))?;
    let target = Project::open(checkout())?.target_dir();
    fs::write(dir.join(".cargo/config.toml"), format!("build.target-dir = {:?}", target.parent().unwrap()))?;
    let hata = |args: &[&str]| outcome(cargo_hata()?.args(args).current_dir(&dir));

    let (status, out, err) = hata(&["run", "--forward", "0:80", "--timeout", "60"])?;
    assert_eq!((status, &*out), (0, "Hello from shout!\n1,000 virtual threads computed 333833500\n"), "{err}");
    assert!(err.contains(" and 256M"), "the manifest's defaults were not used: {err}");
    let (status, out, err) = hata(&["test"])?;
    assert!(status == 0 && out.contains("test adds_the_squares ... ok"), "{out}{err}");

    fs::write(dir.join("src/main.rs"), code_block("docs/guide.md", "rust")?)?;
    let (status, out, err) = hata(&["test"])?;
    assert!(status == 0 && out.contains("ok. 1 passed"), "{out}{err}");
    let program = Project::open(&dir)?.program(&Build { cargo_args: vec!["--quiet".into()], ..Build::default() })?;
    let mut guest = machine().forward(Forward::tcp(80)).boot(&program)?;
    guest.wait_for("listening")?;
    let mut client = TcpStream::connect(guest.address(80)?)?;
    client.set_read_timeout(Some(std::time::Duration::from_secs(60)))?;
    client.write_all(b"hello\n")?;
    let mut reply = [0; 6];
    client.read_exact(&mut reply)?;
    assert_eq!(&reply, b"HELLO\n");
    Ok(())
}

#[test]
fn new_refuses_a_bad_name_an_existing_folder_and_a_missing_kernel() -> Result<()> {
    let dir = tempfile::tempdir()?;
    fs::create_dir(dir.path().join("taken"))?;
    let cases: [(&[&str], &str); 4] = [
        (&["two words"], "cannot name a package"),
        (&["hata"], "reserved"),
        (&["taken"], "already exists"),
        (&["fine", "--kernel", "taken"], "no Hata kernel in taken"),
    ];
    for (args, cause) in cases {
        let (status, _, err) = outcome(cargo_hata()?.arg("new").args(args).current_dir(&dir))?;
        assert!(status == 1 && err.contains(cause), "{args:?}: {err}");
    }
    assert_eq!(fs::read_dir(&dir)?.count(), 1);
    Ok(())
}

#[test]
fn the_manuals_qemu_lines_boot_the_images() -> Result<()> {
    let dir = tempfile::tempdir()?;
    output_of(
        cargo_hata()?.args(["image", "--example", "probe", "--out"]).arg(dir.path()).args(["--", "args", "a b"]),
    )?;
    // The function bounds each line, and keeps the guest off the host's network.
    let script = format!(
        "qemu() {{ timeout 60 \"$QEMU\" \"${{@/#user,/user,restrict=on,}}\"; echo \"status $?\"; }}\n{}",
        code_block("docs/images.md", "sh")?.replace("qemu-system-x86_64", "qemu").replace("app", "probe")
    );
    let mut shell = Command::new("bash");
    shell.args(["-c", &script]).env("QEMU", qemu_program()?).env("OVMF", uefi_firmware()?).current_dir(&dir);
    let out = output_of(&mut shell)?;
    assert_eq!(out.matches("[\"probe\", \"args\", \"a b\"]\nstatus 1\n").count(), 3, "{out}");
    Ok(())
}
