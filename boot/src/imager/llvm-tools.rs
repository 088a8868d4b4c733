//! Stands in for the `llvm-tools` crate, through which the boot loader's build script looks for `llvm-objcopy`.
//!
//! The real one needs a rustup component. Every toolchain has the same program under the name `rust-objcopy`.

use std::path::PathBuf;

pub struct LlvmTools;

impl LlvmTools {
    pub fn new() -> Result<Self, ()> {
        Ok(Self)
    }

    pub fn tool(&self, _name: &str) -> Option<PathBuf> {
        std::env::var_os("HATA_OBJCOPY").map(PathBuf::from)
    }
}

pub fn exe(name: &str) -> String {
    name.to_owned()
}
