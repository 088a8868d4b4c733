//! `cargo hata new`: a small crate that depends on the kernel.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use toml::Table;

use crate::util;

const FILES: [(&str, &str); 4] = [
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    ("rust-toolchain.toml", include_str!("template/rust-toolchain.toml.in")),
    ("src/main.rs", include_str!("template/main.rs")),
    (".gitignore", "/target\n"),
];
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Creates the crate at `path`. `kernel` is a folder or a git URL; by default, where this command came from.
pub fn create(path: &Path, kernel: Option<&str>) -> Result<()> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    ensure!(well_formed, "`{name}` cannot name a package: start with a letter, and use letters, digits, - and _");
    let reserved = ["hata", "core", "alloc", "std", "test", "build", "deps", "examples", "incremental"];
    ensure!(!reserved.contains(&name), "`{name}` cannot name a package: the name is reserved");
    ensure!(!path.exists(), "{} already exists", path.display());

    let dependency = match kernel {
        Some(url) if url.contains("://") => format!("hata = {{ git = {} }}", quote(url)),
        Some(dir) => by_path(&kernel_in(Path::new(dir)).with_context(|| format!("no Hata kernel in {dir}"))?),
        None => origin()?,
    };
    for (file, template) in FILES {
        let text = template.replace("@NAME@", name).replace("@KERNEL@", &dependency);
        util::write_if_changed(&path.join(file), text.as_bytes())?;
    }
    Ok(())
}

/// The dependency on the kernel that matches this command.
pub fn origin() -> Result<String> {
    let installed_from = install_record().unwrap_or_default();
    if let Some(source) = installed_from.strip_prefix("git+") {
        let (url, commit) = source.rsplit_once('#').context("Cargo recorded no commit for cargo-hata")?;
        let url = url.split_once('?').map_or(url, |(url, _)| url);
        return Ok(format!("hata = {{ git = {}, rev = {} }}", quote(url), quote(commit)));
    }
    if installed_from.starts_with("registry+") || installed_from.starts_with("sparse+") {
        return Ok(format!("hata = {}", quote(VERSION)));
    }
    let built_in = Path::new(env!("CARGO_MANIFEST_DIR"));
    match built_in.parent().and_then(kernel_in) {
        Some(kernel) => Ok(by_path(&kernel)),
        None => bail!("the sources at {} are gone; name the kernel with --kernel PATH|URL", built_in.display()),
    }
}

/// The source that `cargo install` noted for this executable, such as `git+file:///hata#COMMIT`.
fn install_record() -> Option<String> {
    let root = env::current_exe().ok()?.parent()?.parent()?.to_owned();
    let record: Table = fs::read_to_string(root.join(".crates.toml")).ok()?.parse().ok()?;
    let prefix = format!("cargo-hata {VERSION} (");
    let source = |key: &String| Some(key.strip_prefix(&prefix)?.strip_suffix(')')?.to_owned());
    record.get("v1")?.as_table()?.keys().find_map(source)
}

/// The kernel's package, if `dir` is that, a checkout, or a folder of unpacked packages.
fn kernel_in(dir: &Path) -> Option<PathBuf> {
    let is_kernel = |dir: &PathBuf| {
        let manifest: Table = fs::read_to_string(dir.join("Cargo.toml")).ok()?.parse().ok()?;
        (manifest.get("package")?.get("name")?.as_str()? == "hata").then(|| dir.canonicalize().ok())?
    };
    [dir.to_owned(), dir.join("kernel"), dir.join(format!("hata-{VERSION}"))].iter().find_map(is_kernel)
}

fn by_path(kernel: &Path) -> String {
    let entry = |name, dir: &Path| format!("{name} = {{ path = {} }}", quote(&dir.to_string_lossy()));
    let mut text = entry("hata", kernel);
    // A packaged kernel asks the registry for its parts; take those that were unpacked beside it.
    let parts = ["hata-drivers", "hata-macros"].map(|name| (name, kernel.with_file_name(format!("{name}-{VERSION}"))));
    if parts.iter().all(|(_, dir)| dir.is_dir()) {
        text += "\n\n[patch.crates-io]";
        text.extend(parts.iter().map(|(name, dir)| format!("\n{}", entry(name, dir))));
    }
    text
}

/// JSON's escapes are also TOML's.
fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
