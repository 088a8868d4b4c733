//! What `Builder` and `JoinHandle` offer beyond spawning and joining.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use hata::panic::catch_unwind;
use hata::sync::{Arc, Mutex, WaitError};
use hata::thread::{self, Builder, Interrupted, ThreadState};

use crate::support::*;

#[hata::test]
fn clones_of_a_numbered_builder_share_its_counter() {
    let factory = Builder::new().numbered("worker-", 9);
    let names = [(); 3].map(|()| factory.clone().spawn(|| ()).unwrap().thread().name().unwrap().to_string());
    assert_eq!(names, ["worker-9", "worker-10", "worker-11"]);
}

#[hata::test]
fn an_unstarted_thread_waits_to_be_started_and_keeps_an_interrupt() {
    let unstarted = Builder::new().unstarted(thread::interrupted).unwrap();
    unstarted.thread().interrupt();
    thread::sleep(SHORT).unwrap();
    assert_eq!(unstarted.thread().state(), ThreadState::Unstarted);
    assert!(elsewhere(|| unstarted.start()).join().unwrap());
}

#[hata::test]
fn dropping_an_unstarted_thread_drops_its_closure() {
    let alive = Arc::new(());
    let captured = alive.clone();
    let thread = Builder::new().unstarted(move || unreachable!("{captured:?}")).unwrap().thread().clone();
    assert_eq!((Arc::strong_count(&alive), thread.state()), (1, ThreadState::Finished));
}

#[hata::test]
fn a_join_can_be_timed_and_interrupted_and_tried_again() {
    let mut sleeper = thread::spawn(|| thread::sleep(HOUR));
    assert_eq!(sleeper.wait_timeout(SHORT), Err(WaitError::TimedOut));
    assert_eq!(interrupting(|| sleeper.wait()), Err(Interrupted));
    sleeper.thread().interrupt();
    assert_eq!((sleeper.wait_timeout(HOUR), sleeper.is_finished()), (Ok(()), true));
    assert_eq!(sleeper.join().unwrap(), Err(Interrupted));
}

#[hata::test]
fn the_hook_hears_of_uncaught_panics_only() {
    static HEARD: Mutex<Vec<String>> = Mutex::new(Vec::new());
    thread::set_uncaught_panic_hook(Some(|thread, payload| {
        let message = payload.downcast_ref::<String>().unwrap();
        HEARD.lock().push(alloc::format!("{}: {message}", thread.name().unwrap_or("?")));
        panic!("in the hook");
    }));
    let joined = named("clumsy", || catch_unwind(|| panic!("caught")).map_err(|_| panic!("uncaught"))).join();
    thread::set_uncaught_panic_hook(None);
    assert_eq!(joined.unwrap_err().panic_message(), Some("uncaught"));
    assert_eq!(*HEARD.lock(), ["clumsy: uncaught"]);
}
