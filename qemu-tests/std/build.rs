//! Writes the module declarations that take in the toolchain's own tests from `rust-src`, where they lie.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// A file to write, and the modules that it declares, by their paths in `library/std`.
const MODULES: [(&str, &[(&str, &str)]); 3] = [
    (
        "root.rs",
        &[
            ("common", "tests/common/mod.rs"),
            ("sync_api", "tests/sync/lib.rs"),
            ("thread_api", "tests/thread.rs"),
            ("thread_local_api", "tests/thread_local/lib.rs"),
            ("time_api", "tests/time.rs"),
        ],
    ),
    ("thread.rs", &[("tests", "src/thread/tests.rs")]),
    ("net.rs", &[("helpers", "src/net/test.rs"), ("tcp", "src/net/tcp/tests.rs"), ("udp", "src/net/udp/tests.rs")]),
];

fn main() -> io::Result<()> {
    let variable = |name| env::var(name).map_err(io::Error::other);
    let sysroot = Command::new(variable("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    let library = Path::new(String::from_utf8_lossy(&sysroot).trim_end()).join("lib/rustlib/src/rust/library/std");
    for (file, modules) in MODULES {
        let declare = |(name, path): &(&str, &str)| format!("#[path = {:?}]\nmod {name};\n", library.join(path));
        fs::write(Path::new(&variable("OUT_DIR")?).join(file), modules.iter().map(declare).collect::<String>())?;
    }
    println!("cargo::rustc-check-cfg=cfg(hata)");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
