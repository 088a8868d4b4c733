//! The commands and the log of the example `kv`.

#[path = "../../../kernel/examples/kv/log.rs"]
#[allow(dead_code)]
mod log;
#[path = "../../../kernel/examples/kv/resp.rs"]
#[allow(dead_code)]
mod resp;

use crate::{Target, however_cut, owned};

pub const RESP: Target = Target {
    name: "resp",
    check: |input| {
        let commands =
            however_cut(input, |stream| core::iter::from_fn(|| resp::read_command(stream).ok()?).collect::<Vec<_>>());
        assert!(commands.iter().flatten().map(Vec::len).sum::<usize>() <= input.len());
        !commands.is_empty()
    },
    seeds: || owned(&[b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$4\r\nb\r\nc\r\n*1\r\n$4\r\nPING\r\n", b"GET  a\n"]),
};

/// A log of one frame, made from what `docs/storage.md` says of the format.
fn framed(records: &[u8]) -> Vec<u8> {
    const SALT: u32 = 9;
    const FIRST_FRAME: u32 = 512;
    let words = |words: [u32; 2]| words.map(u32::to_le_bytes).concat();
    let mut log = [b"hata-kv\n".into(), words([1, SALT])].concat();
    log.resize(FIRST_FRAME as usize, 0);
    let sum = crc32fast::hash(&[&words([SALT, FIRST_FRAME]), records].concat());
    [log, words([8 + records.len() as u32, sum]), records.into()].concat()
}

/// The input is tried as a whole log, and as the records of a frame with the right checksum.
pub const LOG: Target = Target {
    name: "kv-log",
    check: |input| {
        let mut again = Vec::new();
        let are_records = log::replay(&framed(input), |key, value| log::encode(&mut again, key, value)).is_ok();
        assert!(input.starts_with(&again) && are_records == (again == input));
        are_records || log::replay(input, |_, _| {}).is_ok()
    },
    seeds: || {
        let mut records = Vec::new();
        log::encode(&mut records, b"key", Some(b"value"));
        log::encode(&mut records, b"gone", None);
        vec![framed(&records), records]
    },
};
