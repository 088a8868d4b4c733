//! Runs under libFuzzer the target whose corpus folder `HATA_FUZZ` names. Without that, it lists the targets.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use hata_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let Some(corpus) = env::var_os("HATA_FUZZ").map(PathBuf::from) else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0)
    };
    let target = TARGETS.iter().find(|target| corpus.ends_with(target.name)).expect("there is no such target");
    fs::create_dir_all(&corpus).expect("cannot make the corpus");
    for (index, seed) in (target.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed{index}")), seed).expect("cannot write to the corpus");
    }
    target
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&CHOSEN); }, |input: &[u8]| { (CHOSEN.check)(input); });
