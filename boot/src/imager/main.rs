//! Wraps a kernel in a bootable disk image. Usage: `hata-imager bios|uefi KERNEL IMAGE`.

use std::path::PathBuf;

use bootloader::{BootConfig, DiskImageBuilder};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [firmware, kernel, image] = &args[..] else { return Err("usage: hata-imager bios|uefi KERNEL IMAGE".into()) };

    // The serial port is the program's standard output, and drawing text is slow.
    let mut config = BootConfig::default();
    config.serial_logging = false;
    config.frame_buffer_logging = false;

    let mut builder = DiskImageBuilder::new(kernel.clone());
    builder.set_boot_config(&config);
    if firmware.as_os_str() == "uefi" {
        builder.create_uefi_image(image)?
    } else {
        builder.create_bios_image(image)?
    }
    Ok(())
}
