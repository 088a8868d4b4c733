//! The `cargo hata` command.

fn main() -> std::process::ExitCode {
    cargo_hata::cli::main()
}
