//! Attribute macros, re-exported by `hata`.
