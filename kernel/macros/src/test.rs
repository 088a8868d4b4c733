//! The expansion of `#[hata::test]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Attribute, ItemFn, LitInt, LitStr, Meta, Result};

pub fn expand(options: proc_macro::TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    let (mut timeout_seconds, mut alone) = (0_u32, false);
    let parser = syn::meta::parser(|option| {
        if option.path.is_ident("timeout") {
            timeout_seconds = option.value()?.parse::<LitInt>()?.base10_parse::<std::num::NonZeroU32>()?.get();
        } else if option.path.is_ident("alone") {
            alone = true;
        } else {
            return Err(option.error("expected `timeout = SECONDS` or `alone`"));
        }
        Ok(())
    });
    parser.parse(options)?;

    let ignored = take(&mut function, "ignore").is_some();
    let should_panic = match take(&mut function, "should_panic") {
        Some(attribute) => expected_message(&attribute).map(|text| quote!(::core::option::Option::Some(#text)))?,
        None => quote!(::core::option::Option::None),
    };
    let name = &function.sig.ident;
    Ok(quote! {
        // On the host the function is only checked: a reference to it would pull the kernel into the link.
        #[cfg(test)]
        #[cfg_attr(not(target_os = "none"), allow(dead_code))]
        #function
        #[cfg(all(test, target_os = "none"))]
        const _: () = {
            #[::hata::test::linkme::distributed_slice(::hata::test::TESTS)]
            #[linkme(crate = ::hata::test::linkme)]
            static TEST: ::hata::test::Test = ::hata::test::Test {
                path: ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name)),
                run: || ::hata::process::Termination::report(#name()),
                should_panic: #should_panic,
                ignored: #ignored,
                alone: #alone,
                timeout_seconds: #timeout_seconds,
            };
        };
    })
}

fn take(function: &mut ItemFn, name: &str) -> Option<Attribute> {
    let index = function.attrs.iter().position(|attribute| attribute.path().is_ident(name))?;
    Some(function.attrs.remove(index))
}

/// The text that the panic's message must contain, from any of the three forms of `#[should_panic]`.
fn expected_message(attribute: &Attribute) -> Result<TokenStream> {
    let mut text = quote!("");
    match &attribute.meta {
        Meta::Path(_) => {}
        Meta::NameValue(pair) => text = pair.value.to_token_stream(),
        Meta::List(list) => list.parse_nested_meta(|option| {
            if !option.path.is_ident("expected") {
                return Err(option.error("expected `expected = \"text\"`"));
            }
            text = option.value()?.parse::<LitStr>()?.to_token_stream();
            Ok(())
        })?,
    }
    Ok(text)
}
