//! Channels and select.

use alloc::vec::Vec;

use guest_tests::scale;
use hata::sync::mpsc::{self, *};
use hata::sync::{Arc, Mutex, WaitError};
use hata::thread::{self, Interrupted};
use hata::time::Duration;

use crate::support::*;

#[hata::test]
fn messages_arrive_in_order_and_outlast_their_senders() {
    let (sender, receiver) = mpsc::channel();
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    (0..3).for_each(|n| sender.send(n).unwrap());
    assert_eq!(receiver.recv(), Ok(0));
    (3..100).for_each(|n| sender.clone().send(n).unwrap());
    drop(sender);
    assert!(receiver.iter().eq(1..100));
    assert_eq!(receiver.recv(), Err(RecvError::Disconnected));
}

#[hata::test]
fn a_send_that_fails_gives_its_message_back() {
    for capacity in 0..3 {
        let (sender, receiver) = mpsc::sync_channel(capacity);
        (0..capacity).for_each(|n| sender.send(n).unwrap());
        assert_eq!(sender.try_send(10), Err(TrySendError::Full(10)));
        assert_eq!(sender.send_timeout(11, SHORT), Err(SendTimeoutError::Timeout(11)));
        assert_eq!(interrupting(|| sender.send(12)), Err(SendError::Interrupted(12)));
        thread::scope(|scope| {
            let blocked = [parked(scope, || sender.send(13)), parked(scope, || sender.send(14))];
            drop(receiver);
            assert_eq!(blocked.map(|send| send.join().unwrap()), [13, 14].map(|n| Err(SendError::Disconnected(n))));
        });
    }
}

#[hata::test]
fn a_receive_ends_on_a_time_out_an_interrupt_or_the_last_sender() {
    let (sender, receiver) = mpsc::channel::<()>();
    assert_eq!(receiver.recv_timeout(SHORT), Err(RecvTimeoutError::Timeout));
    assert_eq!(interrupting(|| receiver.recv()), Err(RecvError::Interrupted));
    assert_eq!(interrupting(|| (receiver.iter().count(), thread::interrupted())), (0, true));
    thread::scope(|scope| {
        (0..3).for_each(|_| drop(parked(scope, || assert_eq!(receiver.recv(), Err(RecvError::Disconnected)))));
        drop(sender);
    });
}

#[hata::test]
fn a_rendezvous_needs_the_other_side_to_be_there() {
    let (sender, receiver) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        parked(scope, || sender.send(1).unwrap());
        assert_eq!(receiver.try_recv(), Ok(1));
        let receiving = parked(scope, || receiver.recv());
        assert_eq!((sender.try_send(2), sender.try_send(3)), (Ok(()), Err(TrySendError::Full(3))));
        assert_eq!(receiving.join().unwrap(), Ok(2));
    });
}

#[hata::test]
fn the_last_receiver_drops_unread_messages_where_they_may_block() {
    struct Sleepy(#[expect(dead_code)] Arc<()>);
    impl Drop for Sleepy {
        fn drop(&mut self) {
            thread::sleep(SHORT).unwrap();
        }
    }
    let (alive, (sender, receiver)) = (Arc::new(()), mpsc::channel());
    (0..2).for_each(|_| sender.send(Sleepy(alive.clone())).unwrap());
    drop(receiver.clone());
    assert_eq!(Arc::strong_count(&alive), 3);
    drop(receiver);
    assert_eq!(Arc::strong_count(&alive), 1);
    assert!(sender.send(Sleepy(alive)).is_err());
}

/// Half the threads on each side keep timing out, and half the receivers select over both channels.
#[hata::test]
fn each_message_arrives_once_whoever_times_out() {
    let each = scale(100, 10_000);
    for capacity in [0, 1, 4] {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..2).map(|_| mpsc::sync_channel(capacity)).unzip();
        let (receivers, received) = (&receivers, &Mutex::new(Vec::new()));
        let patience = |index: usize, round| if index < 2 { instant(round) } else { HOUR };
        thread::scope(|scope| {
            for index in 0..4 {
                let sender = senders[index % 2].clone();
                scope.spawn(move || {
                    for message in index * each..(index + 1) * each {
                        until(|| sender.send_timeout(message, patience(index, message)).is_ok());
                    }
                });
                scope.spawn(move || {
                    for round in 0.. {
                        let timeout = patience(index, round);
                        let select = || Select::new().recv(&receivers[0], |m| m).recv(&receivers[1], |m| m);
                        match receivers[index % 2].recv_timeout(timeout) {
                            Ok(message) => received.lock().push(message),
                            Err(RecvTimeoutError::Disconnected) => break,
                            Err(_) => {}
                        }
                        received.lock().extend(select().try_now().and_then(Result::ok));
                        let selected = select().wait_timeout(timeout.min(SHORT));
                        received.lock().extend(selected.ok().and_then(Result::ok));
                    }
                });
            }
            drop(senders);
        });
        received.lock().sort_unstable();
        assert!(received.lock().iter().copied().eq(0..4 * each), "capacity {capacity}");
    }
}

#[hata::test]
fn select_takes_the_arm_that_becomes_ready() {
    let ((numbers, number), (words, word)) = (mpsc::sync_channel::<u8>(0), mpsc::channel::<&str>());
    let select = || Select::new().recv(&number, |n| n.map(usize::from)).recv(&word, |w| w.map(str::len));
    assert_eq!(select().try_now(), None);
    assert_eq!(select().wait_timeout(SHORT), Err(WaitError::TimedOut));
    assert_eq!(interrupting(|| select().wait()), Err(Interrupted));
    thread::scope(|scope| {
        let selected = |act: &dyn Fn()| {
            let selecting = parked(scope, || select().wait());
            act();
            selecting.join().unwrap().unwrap()
        };
        assert_eq!(selected(&|| numbers.send(7).unwrap()), Ok(7));
        assert_eq!(selected(&|| words.send("four").unwrap()), Ok(4));
    });
    drop(words);
    assert_eq!(select().wait_timeout(Duration::ZERO), Ok(Err(Disconnected)));
}

#[hata::test]
fn select_sends_once_there_is_room() {
    let (sender, receiver) = mpsc::sync_channel(1);
    sender.send(1).unwrap();
    thread::scope(|scope| {
        let selecting = parked(scope, || Select::new().send(&sender, 2, |sent| sent).wait());
        assert_eq!((receiver.recv(), receiver.recv()), (Ok(1), Ok(2)));
        assert_eq!(selecting.join().unwrap(), Ok(Ok(())));
    });
    assert!(panic_of(|| Select::new().send(&mpsc::sync_channel(0).0, 1, drop).try_now()).contains("capacity 0"));
}

#[hata::test]
fn a_select_passes_on_the_wake_up_of_an_arm_that_it_did_not_take() {
    let ((to_first, first), (to_second, second)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        let both = parked(scope, || Select::new().recv(&first, Result::unwrap).recv(&second, Result::unwrap).wait());
        let one = parked(scope, || Select::new().recv(&second, Result::unwrap).wait());
        let pinned = thread::pin();
        to_first.send(1).unwrap();
        to_second.send(2).unwrap();
        drop(pinned);
        assert_eq!((both.join().unwrap(), one.join().unwrap()), (Ok(1), Ok(2)));
    });
}

/// With `hata.freeze_delay=0`, both stacks move at every hand-over.
#[hata::test(timeout = 600)]
fn values_cross_a_rendezvous_once_and_intact() {
    let count = scale(1_000, 1_000_000);
    let value = |n: u64| core::array::from_fn::<_, 8, _>(|i| (n + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15 + i as u64));
    let (sender, receiver) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        scope.spawn(move || (0..count).for_each(|n| sender.send(value(n)).unwrap()));
        assert!(receiver.iter().eq((0..count).map(value)));
    });
}
