//! The example that `cargo run` boots, with the clients that its README names.

use std::fs;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use qemu_tests::*;

use super::{connect, curl, wrk};

const BLOCK: usize = 4096;
const BLOCKS: usize = 16;
const SLEEPERS: u32 = 500;

fn the_demo_serves_real_clients(smp: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (disk, fetched) = (folder.path().join("disk.img"), folder.path().join("block"));
    let mut image = vec![0; BLOCK * BLOCKS];
    fastrand::Rng::with_seed(1).fill(&mut image);
    fs::write(&disk, &image)?;
    let threads = scale(20_000, 1_000_000).to_string();
    let mut guest = machine().smp(smp).forward(Forward::tcp(80)).disk(disk).args([&threads]).boot(&example("demo")?)?;
    guest.wait_for(&format!("{threads} slept and joined"))?;
    guest.wait_for(&format!("carrier {}", smp - 1))?;
    guest.wait_for("listening")?;
    let address = guest.address(80)?;
    let url = |path: &str| format!("http://{address}{path}");

    assert!(curl(&[&url("/")])?.starts_with("Hello"));
    let fetch = |path: &str| curl(&["--write-out", "%{http_code}", "--output", fetched.to_str().unwrap(), &url(path)]);
    for block in [0, 7, BLOCKS - 1] {
        assert_eq!(fetch(&format!("/block/{block}"))?, "200");
        assert!(fs::read(&fetched)? == image[block * BLOCK..][..BLOCK], "block {block} differs");
    }
    for (path, status) in
        [("/block/16", "404"), ("/block/18446744073709551615", "404"), ("/sleep/x", "400"), ("/x", "404")]
    {
        assert_eq!(fetch(path)?, status, "{path}");
    }
    wrk(&url("/"), 64)?;

    let mut sleepers = (0..SLEEPERS).map(|_| connect(address)).collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    for stream in &mut sleepers {
        stream.write_all(b"GET /sleep/1000 HTTP/1.0\r\n\r\n")?;
    }
    for mut stream in sleepers {
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        assert!(answer.ends_with("slept for 1000 ms\n") && start.elapsed() > Duration::from_millis(950), "{answer}");
    }
    // One after another they would take 500 s.
    assert!(start.elapsed() < Duration::from_secs(20), "the sleeps took {:?}", start.elapsed());
    Ok(())
}

#[test]
fn the_demo_serves_real_clients_on_one_core() -> Result<()> {
    the_demo_serves_real_clients(1)
}

#[test]
fn the_demo_serves_real_clients_on_two_cores() -> Result<()> {
    the_demo_serves_real_clients(2)
}
