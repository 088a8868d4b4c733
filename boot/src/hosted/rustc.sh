#!/bin/sh
# Cargo runs the compiler through this file in a `--std` build. Flags from Cargo's own settings would not do: they
# cannot tell a program from a library or a build script, and a user's RUSTFLAGS would replace them.

# The linker calls back here, once for each thing that it misses.
case $1 in
undefined-symbol)
    echo "hata: the program calls \`$2\`, which Hata does not have: there is no C library, only the part of one that" \
        "Rust's std needs. Turn off the dependency or feature that calls it, or define it with #[unsafe(no_mangle)]." >&2
    exit 0 ;;
missing-lib)
    echo "hata: the program links the C library \`$2\`, which has not been built for Hata." >&2
    exit 0 ;;
esac

guest='' program='' aborts='' kernel=$HATA_KERNEL previous=''
for word; do
    case "$previous $word" in
    "--target x86_64-unknown-linux-musl" | *" --target=x86_64-unknown-linux-musl") guest=yes ;;
    "--crate-type bin" | *" --test" | "--cfg test") program=yes ;;
    "--crate-name panic_abort") aborts=yes ;;
    # The program depends on the kernel itself, and there must be just one.
    "--extern "*/libhata-*.rlib) kernel=${word#*=} ;;
    esac
    case $word in --print*) kernel='' ;; esac
    previous=$word
done

if [ "$guest" ]; then
    export RUSTC_BOOTSTRAP=1
    # rustix would otherwise make system calls by instruction.
    set -- "$@" --cfg hata --check-cfg 'cfg(hata)' --cfg rustix_use_libc ${HATA_SYSROOT:+--sysroot "$HATA_SYSROOT"} \
        -Ccode-model=kernel -Crelocation-model=static -Cno-redzone -Cforce-frame-pointers -Cforce-unwind-tables \
        -Cembed-bitcode -Ztls-model=local-exec -Zplt=yes ${aborts:+-Cpanic=abort}
    if [ "$program" ] && [ "$kernel" ]; then
        set -- "$@" -Zunstable-options -Zbinary-dep-depinfo --extern "force,noprelude:hata_kernel=$kernel" \
            ${HATA_KERNEL_DEPENDENCIES:+-L "dependency=$HATA_KERNEL_DEPENDENCIES" -L "dependency=$HATA_KERNEL_MACROS"} \
            ${HATA_KERNEL_SCRIPT:+-L "$HATA_KERNEL_SCRIPT"} \
            -Clinker=rust-lld -Clinker-flavor=ld.lld -Clink-self-contained=no \
            -Clink-arg=-Thata.ld -Clink-arg=-znorelro "-Clink-arg=--error-handling-script=$0"
    fi
fi
exec ${HATA_RUSTC_WRAPPER:+"$HATA_RUSTC_WRAPPER"} "$@"
