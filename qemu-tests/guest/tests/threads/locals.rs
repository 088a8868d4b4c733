//! Thread-locals and scoped values.

use alloc::string::String;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};

use hata::scope::{Executor, ScopeError, ScopedValue, TaskScope};
use hata::sync::Mutex;
use hata::thread::{self, Builder};
use hata::time::Instant;
use hata::{inheritable_thread_local, thread_local};

use crate::support::*;

#[hata::test]
fn a_local_follows_its_thread_through_yields_and_preemption() {
    thread_local!(static MINE: Cell<usize> = const { Cell::new(0) });
    let end = Instant::now() + 20 * SHORT;
    on_threads(8, |index| {
        MINE.set(index);
        MINE.with(|mine| {
            while Instant::now() < end {
                if index % 2 == 0 {
                    thread::yield_now();
                }
                assert_eq!((mine.get(), MINE.get()), (index, index));
            }
        });
    });
}

#[hata::test]
fn locals_are_dropped_before_join_returns_and_may_block_and_use_each_other() {
    static LOG: Mutex<Vec<(&str, bool)>> = Mutex::new(Vec::new());
    struct Noisy(&'static str);
    impl Drop for Noisy {
        fn drop(&mut self) {
            thread::sleep(SHORT).unwrap();
            LOG.lock().push((self.0, SECOND.try_with(|_| ()).is_ok()));
        }
    }
    thread_local! {
        static FIRST: Noisy = Noisy("first");
        static SECOND: Noisy = Noisy("second");
        static UNUSED: Noisy = Noisy("unused");
    }
    thread::spawn(|| FIRST.with(|_| ())).join().unwrap();
    assert_eq!(*LOG.lock(), [("first", true), ("second", false)]);
    panic_of(|| SECOND.with(|_| panic!("on purpose")));
    assert_eq!(LOG.lock()[2..], [("second", false)]);
    let _ = &UNUSED;
}

#[hata::test]
fn a_panic_in_a_destructor_spares_the_others() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }
    thread_local! {
        static HELD: Cell<Option<hata::sync::Arc<()>>> = Cell::new(None);
        static BOMB: Bomb = Bomb;
    }
    let alive = hata::sync::Arc::new(());
    elsewhere(|| (HELD.set(Some(alive.clone())), BOMB.with(|_| ())));
    assert_eq!(hata::sync::Arc::strong_count(&alive), 1);
}

#[hata::test]
fn an_inheritable_local_is_copied_at_spawn_unless_the_builder_opts_out() {
    inheritable_thread_local!(static PATH: RefCell<String> = RefCell::new("unset".into()));
    thread_local!(static PLAIN: Cell<u32> = Cell::new(0));
    elsewhere(|| {
        PATH.set("parent".into());
        PLAIN.set(1);
        let child = thread::spawn(|| {
            PATH.with_borrow_mut(|path| path.push_str("/child"));
            (elsewhere(|| PATH.take()), PLAIN.get())
        });
        assert_eq!(child.join().unwrap(), ("parent/child".into(), 0));
        assert_eq!(Builder::new().inherit_locals(false).spawn(|| PATH.take()).unwrap().join().unwrap(), "unset");
        assert_eq!(PATH.take(), "parent");
    });
}

static USER: ScopedValue<&str> = ScopedValue::new();
static REQUEST: ScopedValue<u32> = ScopedValue::new();

#[hata::test]
fn a_binding_ends_with_its_call_even_by_a_panic() {
    USER.bind("outer", || {
        let caught = hata::panic::catch_unwind(|| USER.bind("inner", || REQUEST.bind(1, || panic!("{}", USER.get()))));
        assert!(caught.is_err());
        assert_eq!((USER.get(), REQUEST.is_bound()), ("outer", false));
    });
    assert!(panic_of(|| USER.get()).contains("not bound"));
}

#[hata::test]
fn scoped_children_inherit_the_very_value_and_other_threads_nothing() {
    let address = || REQUEST.with(|request| core::ptr::from_ref(request).addr());
    REQUEST.bind(1, || {
        let grandchild = TaskScope::all().run(|scope| scope.fork(|| Ok::<_, ()>(elsewhere(address))).join());
        assert!(matches!(grandchild, Ok::<_, ScopeError<()>>(seen) if seen == address()));
        assert!(!thread::spawn(|| REQUEST.is_bound()).join().unwrap());
        assert!(!Executor::new().submit(|| REQUEST.is_bound()).join().unwrap());
    });
}

#[hata::test]
fn a_child_sees_the_bindings_of_its_scope_not_shorter_ones() {
    let seen = USER.bind("at the scope", || {
        thread::scope(|scope| USER.bind("at the spawn", || scope.spawn(|| USER.get())).join().unwrap())
    });
    assert_eq!(seen, "at the scope");
}
