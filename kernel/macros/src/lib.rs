//! Attribute macros, re-exported by `hata`.

mod test;

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, Result};

/// Marks the function that the kernel runs on its first virtual thread.
///
/// It takes no arguments, and returns `()`, an `ExitCode` or a `Result`. When it returns, the machine stops with that
/// status. The crate must be `#![no_std]` and `#![no_main]`.
#[proc_macro_attribute]
pub fn main(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |function| {
        syn::parse::<syn::parse::Nothing>(options)?;
        let name = &function.sig.ident;
        Ok(quote! {
            // Under `cargo hata test` the kernel runs the tests instead.
            #[cfg_attr(test, allow(dead_code))]
            #function
            #[cfg(not(all(test, target_os = "none")))]
            ::hata::__entry!(#name);
        })
    })
}

/// Marks a test that `cargo hata test` runs on a virtual thread in QEMU.
///
/// It takes no arguments, and returns `()` or a `Result`. `#[ignore]`, `#[should_panic]` and
/// `#[should_panic(expected = "text")]` work as with `#[test]`. There are two options:
///
/// - `#[hata::test(timeout = 120)]` gives the test that many seconds instead of the command's `--timeout`.
/// - `#[hata::test(alone)]` gives it a freshly booted machine. Other tests share one, and run one at a time.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |function| test::expand(options, function))
}

/// Checks that `item` is a function that a thread can run, and hands it to `with`.
fn expand(item: TokenStream, with: impl FnOnce(ItemFn) -> Result<proc_macro2::TokenStream>) -> TokenStream {
    let checked = syn::parse::<ItemFn>(item).and_then(|function| {
        let signature = &function.sig;
        if let Some(keyword) = signature.asyncness {
            return Err(Error::new_spanned(keyword, "a virtual thread blocks instead: remove `async`"));
        }
        if !signature.inputs.is_empty() || !signature.generics.params.is_empty() {
            return Err(Error::new_spanned(signature, "this function cannot have parameters"));
        }
        Ok(function)
    });
    checked.and_then(with).unwrap_or_else(Error::into_compile_error).into()
}
