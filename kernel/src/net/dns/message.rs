//! A DNS query for IPv4 addresses, and its reply (RFC 1035, 4.1).

use alloc::vec::Vec;
use core::net::Ipv4Addr;

use smoltcp::wire::{
    DnsFlags, DnsOpcode, DnsPacket, DnsQueryType, DnsQuestion, DnsRcode, DnsRecord, DnsRecordData, DnsRepr,
};

const MAX_LABEL: usize = 63;
const MAX_NAME: usize = 255;

/// A name as it is sent: each label after its length, and then an empty one.
pub struct Query(Vec<u8>);

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Found(Vec<Ipv4Addr>),
    NoSuchHost,
    /// Another server, or another try, may do better.
    Failed,
}

impl Query {
    pub fn new(name: &str) -> Option<Self> {
        let mut encoded = Vec::new();
        for label in name.split('.') {
            let allowed = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            encoded.push((allowed && (1..=MAX_LABEL).contains(&label.len())).then_some(label.len() as u8)?);
            encoded.extend(label.bytes());
        }
        encoded.push(0);
        (encoded.len() <= MAX_NAME).then_some(Self(encoded))
    }

    pub fn encode(&self, id: u16) -> Vec<u8> {
        let question = DnsQuestion { name: &self.0, type_: DnsQueryType::A };
        let query =
            DnsRepr { transaction_id: id, opcode: DnsOpcode::Query, flags: DnsFlags::RECURSION_DESIRED, question };
        let mut bytes = alloc::vec![0; query.buffer_len()];
        query.emit(&mut DnsPacket::new_unchecked(&mut bytes[..]));
        bytes
    }

    /// Returns `None` for anything but a reply to this very query.
    pub fn decode(&self, id: u16, bytes: &[u8]) -> Option<Answer> {
        let reply = DnsPacket::new_checked(bytes).ok()?;
        let (mut rest, question) = DnsQuestion::parse(reply.payload()).ok()?;
        let is_ours = reply.transaction_id() == id
            && reply.flags().contains(DnsFlags::RESPONSE)
            && reply.question_count() == 1
            && question.type_ == DnsQueryType::A
            && question.name.eq_ignore_ascii_case(&self.0);
        if !is_ours {
            return None;
        }
        // The server has followed any aliases, so every address in the answer is the name's.
        let (mut addresses, mut whole) = (Vec::new(), !reply.flags().contains(DnsFlags::TRUNCATED));
        for _ in 0..reply.answer_record_count() {
            let Ok((next, record)) = DnsRecord::parse(rest) else {
                whole = false;
                break;
            };
            if let DnsRecordData::A(address) = record.data {
                addresses.push(address);
            }
            rest = next;
        }
        Some(match reply.rcode() {
            DnsRcode::NoError if !addresses.is_empty() => Answer::Found(addresses),
            DnsRcode::NoError if whole => Answer::NoSuchHost,
            DnsRcode::NXDomain => Answer::NoSuchHost,
            _ => Answer::Failed,
        })
    }
}
