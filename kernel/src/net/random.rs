//! Numbers that a peer cannot predict: sequence numbers, ports, query ids and hash keys.

use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::nic;
use crate::arch::{self, SpinLock};
use crate::eprintln;
use crate::sync::OnceLock;
use crate::time::Instant;

static GENERATOR: SpinLock<Option<ChaCha12Rng>> = SpinLock::new(None);

type Seed = <ChaCha12Rng as SeedableRng>::Seed;

/// Seeds the generator at the first call, and says whether the seed is a secret. It may park.
pub(super) fn start() -> bool {
    static IS_SECRET: OnceLock<bool> = OnceLock::new();
    *IS_SECRET.get_or_init(seed)
}

fn seed() -> bool {
    let secret = from_processor().or_else(nic::entropy);
    let seed = secret.unwrap_or_else(|| {
        eprintln!("hata: no RDSEED, RDRAND or virtio-rng: TCP sequence numbers and ports can be guessed");
        let mut seed = Seed::default();
        seed.as_chunks_mut().0.fill_with(|| Instant::now().as_nanos().to_le_bytes());
        seed
    });
    *GENERATOR.lock() = Some(ChaCha12Rng::from_seed(seed));
    secret.is_some()
}

/// Fills `bytes`, and says whether nobody can guess them. It may park.
#[cfg(hata)]
pub fn fill(bytes: &mut [u8]) -> bool {
    let is_secret = start();
    for piece in bytes.chunks_mut(size_of::<u64>()) {
        piece.copy_from_slice(&next().to_le_bytes()[..piece.len()]);
    }
    is_secret
}

fn from_processor() -> Option<Seed> {
    let mut seed = Seed::default();
    for word in seed.as_chunks_mut().0 {
        *word = arch::random_seed()?.to_le_bytes();
    }
    Some(seed)
}

pub(super) fn next() -> u64 {
    GENERATOR.lock().as_mut().expect("the generator is seeded before the first socket is made").next_u64()
}
