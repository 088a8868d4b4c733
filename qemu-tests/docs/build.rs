//! Turns each Rust code block of the documentation into a module with a `#[hata::test]`, so that one link and one
//! boot check them all. The fences' words mean what they mean to rustdoc.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SOURCES: [&str; 3] = ["README.md", "docs", "kernel/src"];
const FENCE: &str = "```";
const MAIN: &str = "#[hata::main]";

fn main() -> io::Result<()> {
    let (checkout, out) = (Path::new("../.."), PathBuf::from(env::var_os("OUT_DIR").unwrap()));
    let with_failures = env::var_os("CARGO_FEATURE_COMPILE_FAIL").is_some();
    let mut modules = String::new();
    for source in SOURCES.map(|source| checkout.join(source)) {
        println!("cargo::rerun-if-changed={}", source.display());
        for file in files_in(source)? {
            let name = file.strip_prefix(checkout).unwrap().to_string_lossy().to_ascii_lowercase();
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            if !name.ends_with("_rs") && !name.ends_with("_md") {
                continue;
            }
            for block in blocks(&fs::read_to_string(&file)?, name.ends_with("_rs")) {
                let name = format!("{name}_{}", block.line);
                let must_fail = block.says("compile_fail");
                if !block.is_rust() || (must_fail && !with_failures) {
                    continue;
                }
                // Each block has a file, so that an error's location says where it came from and what was expected.
                let expected = if must_fail { block.error_code().unwrap_or("any") } else { "none" };
                let path = out.join(format!("{name}.{expected}.rs"));
                fs::write(&path, block.items())?;
                modules += &format!("#[allow(unused, clippy::all)] #[path = {path:?}] mod {name};\n");
            }
        }
    }
    assert!(!modules.is_empty(), "the documentation has no programs");
    fs::write(out.join("programs.rs"), modules)
}

fn files_in(path: PathBuf) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        files.extend(files_in(entry?.path())?);
    }
    files.sort();
    Ok(files)
}

struct Block {
    line: usize,
    words: Vec<String>,
    code: String,
}

fn blocks(text: &str, is_rust: bool) -> Vec<Block> {
    let prose = text.lines().zip(1..).filter_map(|(line, number)| {
        let comment = || ["///", "//!"].iter().find_map(|marker| line.trim_start().strip_prefix(marker));
        let line = if is_rust { comment().map(|line| line.strip_prefix(' ').unwrap_or(line))? } else { line };
        Some((line, number))
    });
    let (mut blocks, mut open) = (Vec::new(), None::<Block>);
    for (text, line) in prose {
        match (text.trim_start().strip_prefix(FENCE), &mut open) {
            (Some(_), Some(_)) => blocks.extend(open.take()),
            // Only rustdoc takes a bare fence for Rust.
            (Some(info), None) => {
                let info = if info.is_empty() && !is_rust { "text" } else { info };
                let words = info.split([',', ' ']).filter(|word| !word.is_empty()).map(String::from).collect();
                open = Some(Block { line, words, code: String::new() });
            }
            (None, Some(block)) => block.code.extend([shown_to_compiler(text), "\n"]),
            (None, None) => {}
        }
    }
    blocks
}

fn shown_to_compiler(line: &str) -> &str {
    match line.trim_start() {
        "#" | "#![no_std]" | "#![no_main]" => "",
        trimmed => trimmed.strip_prefix("# ").map_or(line, shown_to_compiler),
    }
}

impl Block {
    fn says(&self, word: &str) -> bool {
        self.words.iter().any(|said| said == word)
    }

    fn error_code(&self) -> Option<&str> {
        self.words.iter().map(String::as_str).find(|word| word.starts_with("E0"))
    }

    fn is_rust(&self) -> bool {
        let known = ["rust", "no_run", "should_panic", "compile_fail", self.error_code().unwrap_or_default()];
        self.words.iter().all(|word| known.contains(&word.as_str()))
    }

    fn items(&self) -> String {
        let test = match (self.says("no_run"), self.says("should_panic")) {
            (true, _) => "",
            (false, true) => "#[hata::test(alone)] #[should_panic]",
            (false, false) => "#[hata::test(alone)]",
        };
        let code = &self.code;
        if code.contains(MAIN) || code.contains("#[hata::test") {
            code.replace(MAIN, test)
        } else if code.trim_end().ends_with("(())") {
            format!("{test} fn main() -> Result<(), impl core::fmt::Debug> {{\n{code}}}")
        } else {
            format!("{test} fn main() {{\n{code}}}")
        }
    }
}
