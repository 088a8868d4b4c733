//! `cargo hata image`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{Boot, Build, Project, image};

#[derive(clap::Args)]
pub struct Image {
    /// The program's arguments, and hata.KEY=VALUE settings for the kernel
    #[arg(last = true)]
    args: Vec<String>,
    /// The folder to write to [default: target/hata/images]
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Write only this kind of image; may be repeated
    #[arg(long, ignore_case = true, default_values = ["direct", "bios", "uefi"])]
    boot: Vec<Boot>,
    #[command(flatten)]
    build: Build,
}

impl Image {
    pub fn perform(self, project: &Project) -> Result<()> {
        let program = project.program(&self.build)?;
        let dir = self.out.unwrap_or_else(|| project.target_dir().join("images"));
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        for boot in self.boot {
            let ending = match boot {
                Boot::Direct => ".elf",
                Boot::Bios => "-bios.img",
                Boot::Uefi => "-uefi.img",
            };
            let path = dir.join(format!("{}{ending}", program.name));
            image::write(&program, &self.args, boot, &path)?;
            println!("{}", path.display());
        }
        Ok(())
    }
}
