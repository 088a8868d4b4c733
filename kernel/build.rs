//! Puts `hata.ld` on the link path of every program that depends on the kernel.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    fs::copy("hata.ld", Path::new(&out).join("hata.ld"))?;
    println!("cargo::rustc-link-search={out}");
    println!("cargo::rerun-if-changed=hata.ld");
    Ok(())
}
