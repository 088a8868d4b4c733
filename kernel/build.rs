//! Puts `hata.ld` on the link path of every program that depends on the kernel, and says whether this build will boot.

use std::{env, fs, io, path::Path};

/// Ends the lines of the linker script that only a `std` program needs.
const STD_ONLY: &str = "/* std */";

fn main() -> io::Result<()> {
    let std = env::var_os("CARGO_CFG_HATA").is_some();
    println!("cargo::rustc-check-cfg=cfg(guest, hata)");
    if std || env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none") {
        println!("cargo::rustc-cfg=guest");
    }

    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    let script = fs::read_to_string("hata.ld")?;
    let lines: Vec<_> = script.lines().filter(|line| std || !line.ends_with(STD_ONLY)).collect();
    fs::write(Path::new(&out).join("hata.ld"), lines.join("\n"))?;
    println!("cargo::rustc-link-search={out}");
    println!("cargo::rerun-if-changed=hata.ld");
    Ok(())
}
