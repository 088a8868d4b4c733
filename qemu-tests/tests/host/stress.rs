//! Runs the stress program over a spread of machines, with network load from the host, and checks its disk afterwards.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `HATA_STRESS_SECONDS` | The time, which is shared out among the machines | A short run on three of them |
//! | `HATA_STRESS_ON` | The machines whose labels contain one of these words, such as `smp4 release std` | All |
//! | `HATA_STRESS_SEED` | The seed | 1 for the short run, else random |
//! | `HATA_STRESS_ONLY` | Names of shapes and weathers | All |

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, ensure};
use qemu_tests::*;

use crate::storage::{fsck, mkfs, noise};

const SHORT_SECONDS: u64 = 2;
/// Longer than the guest's own patience. It prints four times a second for as long as it runs at all.
const SILENCE: Duration = Duration::from_secs(150);

struct Spot {
    cores: usize,
    release: bool,
    nic: Nic,
    /// Whether it runs the program's `std` form.
    std: bool,
}

impl Spot {
    fn label(&self) -> String {
        let (build, api) = (if self.release { "release" } else { "debug" }, if self.std { "-std" } else { "" });
        format!("smp{}-{build}-{:?}{api}", self.cores, self.nic).to_lowercase()
    }

    fn run(&self, seed: u64, seconds: u64) -> Result<String> {
        let name = if self.std { "std_stress" } else { "stress" };
        let program = if self.release { release_example(name) } else { example(name) }?;
        let dir = tempfile::tempdir()?;
        let disk = mkfs(dir.path(), 32 << 10, "")?;
        let machine = machine().smp(self.cores).nic(self.nic).memory(Memory::mib(128)).disk(&disk).timeout(SILENCE);
        let machine = machine.args([seed.to_string(), seconds.to_string()]).args(words("HATA_STRESS_ONLY"));
        let mut guest = machine.forward(Forward::tcp(7)).forward(Forward::tcp(9)).boot(&program)?;
        guest.wait_for("stress: listening")?;

        let (address, stop) = (guest.address(7)?, AtomicBool::new(false));
        let echoes = thread::scope(|scope| {
            let load = scope.spawn(|| load(address, seed, &stop));
            let ran = (|| {
                while !guest.wait_for("stress: ")?.contains("draining") {}
                Ok(())
            })();
            stop.store(true, Relaxed);
            ran.and(load.join().expect("the load does not panic"))
        })?;
        ensure!(echo(address, b"still there?")?, "the card no longer answers\n{}", guest.output());
        let _farewell = TcpStream::connect(guest.address(9)?)?;
        let summary = guest.wait_for("stress: passed")?;
        guest.expect_exit(0)?;
        fsck(&disk)?;
        Ok(format!("{summary}; {echoes} echoes to the host"))
    }
}

/// Says whether all of `bytes` came back. A server that is refused memory may hang up early, but not change a byte.
fn echo(address: SocketAddr, bytes: &[u8]) -> Result<bool> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(SILENCE))?;
    let mut echo = Vec::new();
    let _ = stream.write_all(bytes).and_then(|()| stream.take(bytes.len() as u64).read_to_end(&mut echo));
    ensure!(bytes.starts_with(&echo), "an echo of {} bytes differs", bytes.len());
    Ok(echo.len() == bytes.len())
}

fn load(address: SocketAddr, seed: u64, stop: &AtomicBool) -> Result<usize> {
    let (mut rng, mut whole) = (fastrand::Rng::with_seed(seed), 0);
    while !stop.load(Relaxed) {
        let len = rng.usize(1..60_000);
        whole += usize::from(echo(address, &noise(&mut rng, len))?);
    }
    Ok(whole)
}

fn words(variable: &str) -> Vec<String> {
    env::var(variable).unwrap_or_default().split([' ', ',']).filter(|word| !word.is_empty()).map(Into::into).collect()
}

fn number(variable: &str) -> Result<Option<u64>> {
    words(variable).first().map(|text| text.parse().with_context(|| format!("{variable} must be a number"))).transpose()
}

#[test]
fn a_random_mix_of_every_api_loses_nothing() -> Result<()> {
    let (seconds, wanted) = (number("HATA_STRESS_SECONDS")?, words("HATA_STRESS_ON"));
    let spots = [2, 1, 4, 8].into_iter().flat_map(|cores| {
        let nic = if cores == 4 { Nic::E1000 } else { Nic::Virtio };
        [(false, false), (true, false), (false, true)].map(|(release, std)| Spot { cores, release, nic, std })
    });
    let spots: Vec<_> = spots
        .filter(|spot| match wanted.is_empty() {
            true => seconds.is_some() || !spot.release && (spot.cores == 2 || spot.cores == 1 && !spot.std),
            false => wanted.iter().any(|word| spot.label().contains(word)),
        })
        .collect();
    ensure!(!spots.is_empty(), "no machine's label contains any of {wanted:?}");
    let each = seconds.map_or(SHORT_SECONDS, |seconds| seconds.div_ceil(spots.len() as u64));
    for spot in &spots {
        let seed = number("HATA_STRESS_SEED")?.unwrap_or_else(|| seconds.map_or(1, |_| fastrand::u64(..1 << 32)));
        let run = format!("{} with seed {seed} for {each} s", spot.label());
        println!("{run}: {}", spot.run(seed, each).context(run.clone())?);
    }
    Ok(())
}
