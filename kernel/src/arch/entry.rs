//! The two ways in, PVH and the BIOS and UEFI loader, and the one description of the machine that both lead to.

use core::ffi::CStr;
use core::ops::Range;

use bootloader_api::config::Mapping;
use bootloader_api::info::MemoryRegionKind;
use bootloader_api::{BootInfo, BootloaderConfig};

use super::{DIRECT_MAP, cpu, fatal, serial};

/// The image's virtual address less its physical one, under PVH. `hata.ld` has the same number.
const IMAGE_OFFSET: usize = 0xffff_ffff_8000_0000;
const BOOT_STACK_BYTES: usize = 128 << 10;
const ARGUMENT_BYTES: usize = 16 << 10;
const COMMAND_LINE_BYTES: usize = 4096;
const MAX_RANGES: usize = 128;

/// What the kernel needs from its loader, copied out of memory that is about to be reused.
#[derive(Default)]
pub struct Boot {
    /// Usable physical memory. It may include the kernel's image.
    pub ram: heapless::Vec<Range<u64>, MAX_RANGES>,
    /// The ACPI root pointer, or zero.
    pub rsdp: u64,
    /// QEMU's `-append`.
    pub command_line: heapless::Vec<u8, COMMAND_LINE_BYTES>,
}

impl Boot {
    fn add_ram(&mut self, range: Range<u64>) {
        match self.ram.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ram.push(range).unwrap_or_else(|_| fatal(format_args!("RAM is in over {MAX_RANGES} pieces"))),
        }
    }
}

unsafe extern "Rust" {
    /// The start-up path, in `rt`.
    fn hata_start(boot: &Boot) -> !;
}

unsafe extern "C" {
    /// Written into the image by the runner: a 32-bit length, then NUL-terminated arguments.
    safe static hata_arguments: [u8; ARGUMENT_BYTES];
}

/// The NUL-terminated arguments that are stored in the image.
pub fn embedded_arguments() -> &'static [u8] {
    let (length, bytes) = hata_arguments.split_first_chunk().expect("the section is longer than its header");
    &bytes[..bytes.len().min(u32::from_le_bytes(*length) as usize)]
}

#[used]
#[unsafe(link_section = ".bootloader-config")]
static LOADER_CONFIG: [u8; BootloaderConfig::SERIALIZED_LEN] = {
    let mut config = BootloaderConfig::new_default();
    config.mappings.physical_memory = Some(Mapping::FixedAddress(DIRECT_MAP as u64));
    config.serialize()
};

/// `hvm_start_info`, version 1, of Xen's PVH boot ABI.
#[repr(C)]
struct PvhInfo {
    magic: u32,
    version: u32,
    flags: u32,
    module_count: u32,
    modules: u64,
    command_line: u64,
    rsdp: u64,
    memory_map: u64,
    memory_map_entries: u32,
}

#[repr(C)]
struct PvhRange {
    start: u64,
    length: u64,
    kind: u32,
}

const PVH_RAM: u32 = 1;

/// Takes over the first core, lets `describe` read the loader's data, and starts the kernel.
fn start(describe: impl FnOnce(&mut Boot)) -> ! {
    // SAFETY: this runs once, on the first core, before anything else.
    unsafe {
        cpu::add();
        cpu::enter(0);
    }
    serial::init();
    let mut boot = Boot::default();
    describe(&mut boot);
    // SAFETY: as above.
    unsafe { hata_start(&boot) }
}

extern "C" fn from_pvh(info: u32) -> ! {
    let at = |physical: u64| DIRECT_MAP + physical as usize;
    // SAFETY: the loader passed these addresses, which lie in the 4 GiB that the entry code has mapped.
    start(|boot| unsafe {
        let info = &*(at(info.into()) as *const PvhInfo);
        if info.version == 0 {
            fatal(format_args!("the PVH loader gave no memory map"));
        }
        let map = core::slice::from_raw_parts(at(info.memory_map) as *const PvhRange, info.memory_map_entries as usize);
        map.iter()
            .filter(|range| range.kind == PVH_RAM)
            .for_each(|ram| boot.add_ram(ram.start..ram.start + ram.length));
        boot.rsdp = info.rsdp;
        let line = if info.command_line == 0 { c"" } else { CStr::from_ptr(at(info.command_line) as *const _) };
        if boot.command_line.extend_from_slice(line.to_bytes()).is_err() {
            fatal(format_args!("the command line is longer than {COMMAND_LINE_BYTES} bytes"));
        }
    })
}

extern "C" fn from_loader(info: &BootInfo) -> ! {
    start(|boot| {
        let usable = info.memory_regions.iter().filter(|region| region.kind == MemoryRegionKind::Usable);
        usable.for_each(|region| boot.add_ram(region.start..region.end));
        boot.rsdp = info.rsdp_addr.into_option().unwrap_or(0);
    })
}

core::arch::global_asm!(
    include_str!("entry.s"),
    to_physical = const IMAGE_OFFSET.wrapping_neg(),
    boot_stack_bytes = const BOOT_STACK_BYTES,
    argument_bytes = const ARGUMENT_BYTES,
    console_port = const serial::COM1,
    status_port = const super::power::STATUS_PORT,
    exit_port = const super::power::EXIT_PORT,
    fatal_status = const super::power::FATAL_STATUS,
    from_pvh = sym from_pvh,
    from_loader = sym from_loader,
    options(att_syntax),
);
