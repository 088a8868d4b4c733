//! IP packets with TCP segments in them, and DNS replies.

#[path = "../../../kernel/src/net/dns/message.rs"]
mod message;
#[path = "../../../kernel/src/net/packet.rs"]
#[allow(dead_code)]
mod packet;
#[path = "../../../kernel/src/net/tcp"]
mod tcp {
    #[allow(dead_code)]
    pub mod segment;
}

use message::{Answer, Query};
use packet::{IP_HEADER, Packet};
use smoltcp::wire::Ipv4Packet;
use tcp::segment::{Control, Key, MSS, Options, Outgoing, Segment, Seq};

use crate::Target;

pub const PACKET: Target = Target {
    name: "packet",
    check: |input| {
        let mut bytes = input.to_vec();
        // No fuzzer would get past the checksums.
        if let Ok(mut view) = Ipv4Packet::new_checked(&mut bytes) {
            view.fill_checksum();
        }
        let _ = Packet::parse(&mut bytes, false);
        let Ok(packet) = Packet::parse(&mut bytes, true) else { return false };
        assert!(packet.header_len >= IP_HEADER && packet.header_len + packet.payload().len() <= input.len());
        Segment::parse(packet).is_some_and(|mut segment| {
            let header_len = usize::from(segment.header_mut().header_len());
            assert_eq!(header_len + segment.len, segment.packet.payload().len());
            assert!((1..=MSS).contains(&segment.options.mss));
            true
        })
    },
    seeds: || {
        let key = Key { local: "192.0.2.1:80".parse().unwrap(), remote: "192.0.2.2:4000".parse().unwrap() };
        let syn = Outgoing::new(key, Control::Syn, Seq(1), None, 1000);
        let syn = syn.options(Options { mss: MSS, scale: Some(7), sack: true });
        let write = |segment: Outgoing| {
            let mut bytes = vec![0; segment.size()];
            segment.write(&mut bytes);
            bytes
        };
        [syn, Outgoing::new(key, Control::Fin, Seq(2), Some(Seq(9)), 1000).data(b"some data")].map(write).into()
    },
};

const ID: u16 = 7;

fn query() -> Query {
    Query::new("alias.test").expect("it is a name")
}

pub const DNS: Target = Target {
    name: "dns",
    check: |input| {
        if let Some(asked) = str::from_utf8(input).ok().and_then(Query::new) {
            assert_eq!(asked.decode(ID, &asked.encode(ID)), None, "a query passed for its own reply");
        }
        let Some(Answer::Found(addresses)) = query().decode(ID, input) else { return false };
        assert!(addresses.iter().all(|address| input.windows(4).any(|bytes| bytes == address.octets())));
        true
    },
    seeds: || {
        const FLAGS: usize = 2;
        const ANSWERS: usize = 7;
        let mut reply = query().encode(ID);
        (reply[FLAGS], reply[ANSWERS]) = (0x81, 2);
        // An alias and then an address, each under a pointer to an earlier name.
        reply.extend(b"\xc0\x0c\0\x05\0\x01\0\0\0\x3c\0\x07\x04host\xc0\x12");
        reply.extend(b"\xc0\x28\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x01");
        vec![reply]
    },
};
