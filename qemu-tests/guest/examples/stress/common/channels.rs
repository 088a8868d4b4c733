//! Channels with one receiver.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;

use crate::api::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use crate::round::{Token, crew_with, dawdle, moment};

const MESSAGES: u64 = 40;
const MAX_SENDERS: usize = 6;

enum End {
    Sender(u64, SyncSender<Token>),
    Receiver(Receiver<Token>),
}

fn ends(rng: &mut Rng, senders: usize) -> Vec<End> {
    let (sender, receiver) = mpsc::sync_channel([0, 0, 1, 2, 7, 1000][rng.usize(..6)]);
    (0..senders as u64).map(|index| End::Sender(index, sender.clone())).chain([End::Receiver(receiver)]).collect()
}

fn send(sender: &SyncSender<Token>, token: Token, rng: &mut Rng) -> bool {
    dawdle(rng);
    match if rng.bool() { sender.try_send(token) } else { Err(TrySendError::Full(token)) } {
        Err(TrySendError::Full(token)) => sender.send(token).is_ok(),
        tried => tried.is_ok(),
    }
}

fn receive(receiver: &Receiver<Token>, rng: &mut Rng) -> Option<Token> {
    dawdle(rng);
    match rng.u8(..3) {
        0 => receiver.try_recv().or_else(|_| receiver.recv()).ok(),
        1 => match receiver.recv_timeout(moment(rng)) {
            Err(RecvTimeoutError::Timeout) => receiver.recv().ok(),
            timed => timed.ok(),
        },
        _ => receiver.recv().ok(),
    }
}

/// Every message arrives once, and those of one sender in order.
pub fn pipeline(rng: &mut Rng) {
    let senders = rng.usize(1..=MAX_SENDERS);
    let ends = ends(rng, senders);
    crew_with(rng, ends, |end, rng| match end {
        End::Sender(index, sender) => {
            (0..MESSAGES).for_each(|count| assert!(send(&sender, Token::new(index * MESSAGES + count), rng)));
        }
        End::Receiver(receiver) => {
            let mut counts = [0; MAX_SENDERS];
            while let Some(token) = receive(&receiver, rng) {
                let count = &mut counts[(token.value() / MESSAGES) as usize];
                assert_eq!(token.value() % MESSAGES, *count);
                *count += 1;
            }
            assert!(counts[..senders].iter().all(|&count| count == MESSAGES), "{counts:?}");
        }
    });
}

/// A receiver that leaves frees every sender, and what it did not read is dropped.
pub fn hang_up(rng: &mut Rng) {
    let (senders, wanted, sent) = (rng.usize(1..=MAX_SENDERS), rng.u64(..MESSAGES), AtomicU64::new(0));
    let ends = ends(rng, senders);
    crew_with(rng, ends, |end, rng| match end {
        End::Sender(index, sender) => {
            while send(&sender, Token::new(index), rng) {
                sent.fetch_add(1, Relaxed);
            }
        }
        End::Receiver(receiver) => (0..wanted).for_each(|_| assert!(receive(&receiver, rng).is_some())),
    });
    assert!(sent.into_inner() >= wanted);
}
