//! Makes the ELF that is booted: the linker's output without debugging information, and with the arguments and a
//! table of names inside.

use std::fs;

use anyhow::{Context, Result, ensure};
use object::build::elf::{Builder, SectionData};

use crate::{Program, symbols};

/// Zeros that the kernel reserves. They become a little-endian `u32` length and that many bytes of
/// NUL-terminated arguments, the program's name first.
const ARGS_SECTION: &[u8] = b".hata_args";
/// The last section of the image, alone in its segment, so that it can grow.
const SYMBOLS_SECTION: &[u8] = b".hata_symbols";

pub fn bootable(program: &Program, args: &[String]) -> Result<Vec<u8>> {
    let path = program.elf.display();
    let linked = fs::read(&program.elf).with_context(|| format!("cannot read {path}"))?;
    let mut elf = Builder::read(&*linked).with_context(|| format!("{path} is not an ELF file"))?;

    let section = elf.sections.iter_mut().find(|section| *section.name == *ARGS_SECTION);
    let section = section.with_context(|| format!("{path} is not a Hata program"))?;
    section.data = SectionData::Data(encode(&program.name, args, section.sh_size.try_into()?)?.into());

    let table = symbols::table(&elf)?;
    let section = elf.sections.iter_mut().find(|section| *section.name == *SYMBOLS_SECTION);
    let section = section.context("the kernel and cargo-hata differ in version")?;
    let (address, size) = (section.sh_addr, table.len().try_into()?);
    (section.sh_size, section.data) = (size, SectionData::Data(table.into()));
    for segment in elf.segments.iter_mut().filter(|segment| segment.p_vaddr == address) {
        (segment.p_filesz, segment.p_memsz) = (size, size);
    }

    // Firmware reads the whole file, slowly.
    for section in &mut elf.sections {
        section.delete = section.name.starts_with(b".debug_") || matches!(&*section.name, b".symtab" | b".strtab");
    }
    for symbol in &mut elf.symbols {
        symbol.delete = true;
    }
    let mut bytes = Vec::new();
    elf.write(&mut bytes).with_context(|| format!("cannot rewrite {path}"))?;
    Ok(bytes)
}

fn encode(name: &str, args: &[String], capacity: usize) -> Result<Vec<u8>> {
    let mut text = format!("{name}\0");
    for arg in args {
        ensure!(!arg.contains('\0'), "an argument cannot hold a NUL character");
        text.extend([arg, "\0"]);
    }
    let room = capacity.saturating_sub(size_of::<u32>());
    ensure!(text.len() <= room, "the program's arguments take {} bytes; the limit is {room}", text.len());
    let mut bytes = [&u32::try_from(text.len())?.to_le_bytes(), text.as_bytes()].concat();
    bytes.resize(capacity, 0);
    Ok(bytes)
}
