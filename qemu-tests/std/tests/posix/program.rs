use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, io, ptr, thread};

#[test]
fn each_thread_starts_with_fresh_aligned_locals_however_its_stack_was_used() {
    #[repr(align(256))]
    struct Aligned(Cell<[u8; 5000]>);
    thread_local! {
        static SET: Cell<u64> = const { Cell::new(0x1234_5678) };
        static LARGE: Aligned = const { Aligned(Cell::new([0; 5000])) };
    }
    let visit = |number: u8| {
        assert_eq!(SET.replace(number.into()), 0x1234_5678);
        LARGE.with(|large| {
            assert!(black_box(ptr::from_ref(large)).addr().is_multiple_of(256));
            assert_eq!(large.0.replace([number; 5000]), [0; 5000]);
        });
        thread::yield_now();
        assert_eq!((SET.get(), LARGE.with(|large| large.0.get())), (number.into(), [number; 5000]));
    };
    (1..20).for_each(|number| thread::spawn(move || visit(number)).join().unwrap());
    thread::scope(|scope| (1..=200).for_each(|number| _ = scope.spawn(move || visit(number))));
}

#[test]
fn a_stack_is_as_deep_as_was_asked() {
    fn descend(depth: usize) -> usize {
        let frame = black_box([1u8; 1 << 14]);
        if depth == 0 { 0 } else { descend(depth - 1) + usize::from(black_box(&frame)[depth % 99]) }
    }
    assert_eq!(thread::spawn(|| descend(40)).join().unwrap(), 40);
    for bytes in [64 << 20, 1 << 30] {
        assert_eq!(thread::Builder::new().stack_size(bytes).spawn(|| descend(600)).unwrap().join().unwrap(), 600);
    }
}

#[test]
fn the_destructors_of_c_keys_run_and_may_set_values_again() {
    static KEY: AtomicUsize = AtomicUsize::new(0);
    static SUM: AtomicUsize = AtomicUsize::new(0);
    fn set(value: usize) {
        // SAFETY: the key exists.
        assert_eq!(unsafe { libc::pthread_setspecific(KEY.load(SeqCst) as _, ptr::without_provenance(value)) }, 0);
    }
    extern "C" fn count_down(value: *mut libc::c_void) {
        SUM.fetch_add(value.addr(), SeqCst);
        set(value.addr() - 1);
    }
    let mut key = 0;
    // SAFETY: it writes the key.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(count_down)) }, 0);
    KEY.store(key as _, SeqCst);
    thread::spawn(|| set(3)).join().unwrap();
    assert_eq!(SUM.load(SeqCst), 3 + 2 + 1);
}

#[test]
fn the_system_allocator_aligns_zeroes_and_grows() {
    for (size, align) in [(1, 1), (100, 16), (100, 64), (5000, 4096), (1 << 20, 8)] {
        let layout = Layout::from_size_align(size, align).unwrap();
        // SAFETY: each block is used within its layout, and freed once.
        unsafe {
            let block = black_box(System.alloc_zeroed(layout));
            assert!(block.addr().is_multiple_of(align) && (0..size).all(|at| *block.add(at) == 0));
            block.write_bytes(7, size);
            let grown = black_box(System.realloc(block, layout, 3 * size));
            assert!(grown.addr().is_multiple_of(align) && (0..size).all(|at| *grown.add(at) == 7));
            System.dealloc(grown, Layout::from_size_align(3 * size, align).unwrap());
        }
    }
}

#[test]
fn variables_can_be_set_listed_and_removed() {
    let listed = || env::vars().filter(|(name, _)| name.starts_with("POSIX_")).collect::<Vec<_>>();
    // SAFETY: only `std` reads the environment, under its lock.
    unsafe {
        env::set_var("POSIX_A", "old");
        env::set_var("POSIX_AB", "");
        env::set_var("POSIX_A", "x=å");
        assert_eq!(listed(), [("POSIX_A".into(), "x=å".into()), ("POSIX_AB".into(), String::new())]);
        env::remove_var("POSIX_A");
    }
    assert_eq!((env::var("POSIX_A").ok(), env::var("POSIX_AB").ok()), (None, Some(String::new())));
}

#[test]
fn floats_have_their_functions() {
    let close = |found: f64, wanted: f64| assert!((found - wanted).abs() < 1e-6, "{found} is not {wanted}");
    let (x, y) = black_box((0.5f64, 0.5f32));
    close(x.sin().asin() + x.cos().acos() + x.tan().atan(), 1.5);
    close(x.exp().ln() + x.exp2().log2() + 10f64.powf(x).log10() + x.exp_m1().ln_1p(), 2.0);
    close(x.sinh().asinh() + x.cosh().acosh() + x.tanh().atanh() + x.powi(3).cbrt(), 2.0);
    close(x.hypot(1.2) + x.mul_add(3.0, 1.0) % 1.0 + x.round() + x.floor(), 2.8);
    close((y.sin_cos().0.atan2(y.cos()) + y.powf(2.0).sqrt() + y.exp().ln()).into(), 1.5);
}

#[test]
fn randomness_differs_from_call_to_call() {
    let hash = || thread::spawn(|| RandomState::new().hash_one(0)).join().unwrap();
    assert_ne!(hash(), hash());
    let mut bytes = [[0u8; 37]; 2];
    // SAFETY: the buffer is that long.
    assert_eq!(unsafe { libc::getrandom(bytes[0].as_mut_ptr().cast(), 37, 0) }, 37);
    io::Read::read_exact(&mut std::fs::File::open("/dev/urandom").unwrap(), &mut bytes[1]).unwrap();
    assert!(bytes[0] != bytes[1] && bytes.iter().all(|bytes| bytes[29..] != [0; 8]));
}

#[test]
fn the_time_of_day_is_this_centurys() {
    let year = Duration::from_hours(24 * 365);
    assert!((50 * year..130 * year).contains(&SystemTime::now().duration_since(UNIX_EPOCH).unwrap()));
}
