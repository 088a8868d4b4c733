//! A durable key-value server that speaks the Redis protocol, with one thread for each client.
//!
//! ```text
//! mkfs.fat -C kv.img 262144
//! cargo hata run --release --example kv --disk kv.img
//! redis-cli set greeting hello
//! ```
//!
//! Clients change a map in memory and queue a record. The main thread writes all that is queued with one flush, and a
//! reply leaves only when everything that its command could have seen is on the disk.

#![no_std]
#![no_main]

extern crate alloc;

mod log;
mod resp;
mod store;

use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hata::io::{self, BufReader, ErrorKind, Read, Write};
use hata::net::{TcpListener, TcpStream};
use hata::{env, eprintln, println, thread};
use resp::Replies;
use store::{State, Store};

/// By how much the log may outgrow twice the live data before it is compacted, unless the first argument says.
const DEFAULT_SLACK_BYTES: u64 = 16 << 20;
/// Replies are sent before the next read, or once there are this many bytes of them.
const REPLY_BYTES: usize = 64 << 10;

#[hata::main]
fn main() -> io::Result<()> {
    let slack = env::args().nth(1).map_or(Ok(DEFAULT_SLACK_BYTES), |bytes| bytes.parse());
    let slack = slack.map_err(|_| io::Error::message(ErrorKind::InvalidInput, "usage: kv [LOG_SLACK_IN_BYTES]"))?;
    let (store, log) = Store::recover()?;
    let (store, listener) = (Arc::new(store), TcpListener::bind("0.0.0.0:6379")?);
    println!("listening on port 6379 with {} keys", store.lock().len());

    let shared = store.clone();
    thread::spawn(move || {
        loop {
            let store = shared.clone();
            let spawn = |(stream, _)| Ok(thread::Builder::new().spawn(move || serve(stream, &store))?);
            if let Err::<_, io::Error>(error) = listener.accept().and_then(spawn) {
                eprintln!("kv: a client was turned away: {error}");
            }
        }
    });
    // If the log cannot be written, memory is ahead of the disk for good, and the only honest thing is to stop.
    store.commit_for_ever(log, slack)
}

/// A connection that holds its replies back until it has to wait for input, so that a pipeline shares one commit.
struct Client<'a> {
    stream: TcpStream,
    store: &'a Store,
    replies: Replies,
    /// The version of the store that the replies tell of.
    seen: u64,
}

impl Client<'_> {
    fn answer(&mut self) -> io::Result<()> {
        self.store.wait_until_durable(self.seen)?;
        self.stream.write_all(&self.replies.0)?;
        self.replies.0.clear();
        Ok(())
    }
}

impl Read for Client<'_> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.answer()?;
        self.stream.read(buf)
    }
}

fn serve(stream: TcpStream, store: &Store) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut input = BufReader::new(Client { stream, store, replies: Replies::default(), seen: 0 });
    loop {
        let command = resp::read_command(&mut input);
        let client = input.get_mut();
        match command {
            Ok(Some(mut words)) => client.seen = store.update(|state| execute(&mut words, state, &mut client.replies)),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                client.replies.error(format_args!("Protocol error: {error}"));
                return client.answer();
            }
            end => return end.map(drop),
        }
        if client.replies.0.len() >= REPLY_BYTES {
            client.answer()?;
        }
    }
}

fn execute(words: &mut [Vec<u8>], state: &mut State, replies: &mut Replies) {
    let Some((name, arguments)) = words.split_first_mut() else { return };
    name.make_ascii_lowercase();
    match (&name[..], arguments) {
        (b"ping", []) => replies.status("PONG"),
        (b"ping", [text]) => replies.bulk(Some(text)),
        (b"get", [key]) => replies.bulk(state.get(key)),
        (b"mget", keys @ [_, ..]) => {
            replies.array(keys.len());
            keys.iter().for_each(|key| replies.bulk(state.get(key)));
        }
        (b"set", [key, value]) => {
            state.put(key, Some(value));
            replies.status("OK");
        }
        (b"del", keys @ [_, ..]) => replies.integer(keys.iter().filter(|key| state.put(key, None)).count() as i64),
        (b"incr", [key]) => match state.get(key).map_or(Some(0), resp::integer).and_then(|old| old.checked_add(1)) {
            Some(new) => {
                state.put(key, Some(new.to_string().as_bytes()));
                replies.integer(new);
            }
            None => replies.error(format_args!("value is not an integer or out of range")),
        },
        (b"dbsize", []) => replies.integer(state.len() as i64),
        // redis-benchmark asks for these two.
        (b"config", [verb, key])
            if verb.eq_ignore_ascii_case(b"get") && matches!(&key[..], b"save" | b"appendonly") =>
        {
            replies.array(2);
            replies.bulk(Some(key));
            replies.bulk(Some(if key == b"save" { b"" } else { b"yes" }));
        }
        (b"ping" | b"get" | b"mget" | b"set" | b"del" | b"incr" | b"dbsize", _) => {
            replies.error(format_args!("wrong number of arguments for '{}' command", name.escape_ascii()));
        }
        _ => replies.error(format_args!("unknown command '{}'", name.escape_ascii())),
    }
}
