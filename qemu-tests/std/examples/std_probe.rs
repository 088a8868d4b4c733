//! Does what its first argument says, for tests that look at a `std` program from outside.

use std::hint::black_box;
use std::io::{self, Write};
use std::process::{self, Command, ExitCode};
use std::{env, thread};

fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { descend(depth + 1) + black_box(1) }
}

fn main() -> io::Result<ExitCode> {
    let args: Vec<_> = env::args().skip(1).collect();
    match args.first().map_or("", String::as_str) {
        "echo" => {
            eprintln!("{:?} {:?}", &args[1..], env::vars().collect::<Vec<_>>());
            io::copy(&mut io::stdin(), &mut io::stdout())?;
        }
        "return" => return Ok(ExitCode::from(7)),
        "exit" => {
            print!("unfinished");
            thread::spawn(|| process::exit(9)).join().expect("it does not return");
        }
        "panic" => panic!("on purpose"),
        "abort" => {
            std::fs::File::create("/last words")?.write_all(b"kept")?;
            process::abort();
        }
        "overflow" => _ = thread::Builder::new().name("digger".into()).spawn(|| descend(0))?.join(),
        "spawn" => {
            (0..3).for_each(|_| println!("{:?}", Command::new("ls").status().map_err(|error| error.raw_os_error())))
        }
        other => return Err(io::Error::other(format!("no such mode: {other}"))),
    }
    Ok(ExitCode::SUCCESS)
}
