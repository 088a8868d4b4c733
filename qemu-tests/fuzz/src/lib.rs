//! The kernel's own source files, fed with any bytes. `./run` guides the bytes by coverage; `cargo test` only damages
//! the seeds at random.

extern crate alloc;

mod fat;
mod kv;
mod net;
mod text;

// The kernel's files know it by this path.
use hata::io;

/// A parser, and what must hold of it.
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// Panics if the input shows a fault. Returns whether the parser accepted it.
    pub check: fn(&[u8]) -> bool,
    /// Inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: &[Target] = &[fat::VOLUME, kv::LOG, kv::RESP, net::PACKET, net::DNS, text::HTTP, text::UNITS];

fn owned(seeds: &[&[u8]]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.to_vec()).collect()
}

/// Parses `input` whole, and again in pieces of a few bytes. How a stream is cut must make no difference.
fn however_cut<T: PartialEq + core::fmt::Debug>(input: &[u8], parse: impl Fn(&mut io::BufReader<&[u8]>) -> T) -> T {
    let [whole, cut] =
        [input.len() + 1, 1 + input.len() % 7].map(|piece| parse(&mut io::BufReader::with_capacity(piece, input)));
    assert_eq!(whole, cut);
    whole
}

#[cfg(test)]
#[test]
fn damaged_seeds_show_no_fault() {
    const CASES: usize = 1500;
    let mut rng = fastrand::Rng::with_seed(1);
    for Target { name, check, seeds } in TARGETS {
        let (seeds, mut refused) = (seeds(), 0);
        assert!(seeds.iter().all(|seed| check(seed)), "{name} refuses a seed");
        for _ in 0..CASES {
            let mut input = rng.choice(&seeds).unwrap().clone();
            // Zeros are mostly padding.
            let places: Vec<_> = (0..input.len()).filter(|&at| input[at.saturating_sub(2)..=at] != [0; 3]).collect();
            for _ in 0..rng.usize(1..4) {
                input[*rng.choice(&places).unwrap()] =
                    if rng.bool() { rng.u8(..) } else { input[rng.usize(..input.len())] };
            }
            input.truncate(rng.usize(..8 * input.len()));
            refused += usize::from(!check(&input));
        }
        assert!(refused > 0 && refused < CASES, "{name} refused {refused} of {CASES}");
    }
}
