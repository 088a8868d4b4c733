//! Programs to look into: stuck in each way, and healthy ones that only seem so.

use alloc::string::ToString;
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hata::net::TcpListener;
use hata::scope::Executor;
use hata::sync::{Barrier, Latch, Mutex, SpinLock, mpsc};
use hata::thread::{self, Builder, JoinHandle, ThreadState};
use hata::time::Duration;
use hata::{log, println, settings};

const HOSTILE: &str = "a \"quoted\" 'name'\n    at 0x0 <script>alert(1)</script> \\ 機 é\u{1b}[31m";
const HOUR: Duration = Duration::from_secs(3600);
static NEVER: Latch = Latch::new(1);

fn named<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().name(name.to_string()).spawn(work).unwrap()
}

pub fn run(how: &str) {
    match how {
        "zoo" => zoo(),
        "lost-unpark" => thread::park(),
        "lost-message" => {
            let (_sender, receiver) = mpsc::channel::<()>();
            let _listener = TcpListener::bind("0.0.0.0:80").unwrap();
            receiver.recv().unwrap();
        }
        "late" => {
            thread::sleep(Duration::from_millis(1200)).unwrap();
            NEVER.wait().unwrap();
        }
        "cycle-beside-server" => {
            static LOCKS: [Mutex<()>; 2] = [const { Mutex::new(()) }; _];
            static BOTH: Barrier = Barrier::new(2);
            for (name, first) in [("left", 0), (HOSTILE, 1)] {
                named(name, move || drop((LOCKS[first].lock(), BOTH.wait(), LOCKS[1 - first].lock())));
            }
            serve();
        }
        "server" => {
            named("server", serve);
            thread::park();
        }
        "listener" => {
            let _listener = TcpListener::bind("0.0.0.0:80").unwrap();
            println!("ready");
            thread::park();
        }
        "pinned" => hold_every_carrier(|spin| (thread::pin(), spin()).1),
        "spin-lock" => {
            static LOCK: SpinLock<()> = SpinLock::new(());
            hold_every_carrier(|spin| match (thread::pin(), LOCK.try_lock()) {
                (_, Some(_held)) => spin(),
                _ => (arrive(), drop(LOCK.lock())).1,
            });
        }
        "spinning" => hold_every_carrier(|spin| spin()),
        // SAFETY: the core does nothing else from here on.
        "interrupts-off" => hold_every_carrier(|spin| (thread::pin(), unsafe { core::arch::asm!("cli") }, spin()).2),
        "log" => {
            log::warn!("{} is low", "water");
            log::debug!("a detail");
        }
        // SAFETY: the machine stops here.
        "invalid-opcode" => unsafe { core::arch::asm!("ud2", in("r13") 0x1313, in("r8") 0x88, in("rax") 0xaa) },
        other => panic!("nothing gets stuck by {other}"),
    }
}

fn serve() {
    let listener = TcpListener::bind("0.0.0.0:80").unwrap();
    println!("ready");
    listener.incoming().for_each(|stream| println!("accepted {}", stream.is_ok()));
}

/// Says when every carrier is held.
fn arrive() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    if ARRIVED.fetch_add(1, Relaxed) + 1 == settings::carriers() {
        println!("ready");
    }
}

#[inline(never)]
fn spin_for_ever() {
    arrive();
    while black_box(true) {}
}

/// Runs `hold` on every carrier, and never returns.
fn hold_every_carrier(hold: fn(fn())) {
    let bystander = named("bystander", wait_in_plain_sight);
    until_frozen(&bystander);
    // Without it, this thread might lose its core to one spinner before it has started the others.
    let pin = thread::pin();
    for core in 0..settings::carriers() {
        Builder::new().name("spinner".into()).core(core).spawn(move || hold(spin_for_ever)).unwrap();
    }
    drop(pin);
    crate::hang();
}

#[inline(never)]
fn wait_in_plain_sight() {
    black_box(NEVER.wait()).unwrap();
}

/// Its frames take `BYTES` more.
#[inline(never)]
fn wait_below<const BYTES: usize>() {
    let ballast = black_box([0_u8; BYTES]);
    wait_in_plain_sight();
    black_box(&ballast);
}

fn until_frozen(thread: &JoinHandle<()>) {
    while !thread.thread().stack_use().is_some_and(|stack| stack.is_frozen) {
        thread::sleep(Duration::from_millis(10)).unwrap();
    }
}

/// Where a debugger stops.
#[inline(never)]
#[unsafe(no_mangle)]
fn zoo_is_open() {
    println!("ready");
}

/// A thread in each state and container.
fn zoo() {
    static GATE: Mutex<()> = Mutex::new(());
    let _shut = GATE.lock();
    let executor = Executor::with_factory(Builder::new().name("queuing".into()));
    executor.submit(|| drop(GATE.lock()));
    let _unstarted = Builder::new().name("unstarted".into()).unstarted(|| ()).unwrap();
    let frozen = [(HOSTILE, wait_below::<0> as fn()), ("frame", wait_below::<2500>), ("pages", wait_below::<9000>)];
    let frozen = frozen.map(|(name, wait)| named(name, wait));
    let wired = Builder::new().name("wired".into()).core(0).spawn(wait_in_plain_sight).unwrap();
    thread::scope(|outer| {
        let nested = || {
            thread::scope(|inner| {
                let sleeper = Builder::new().name("sleeper".into()).spawn_scoped(inner, || thread::sleep(HOUR));
                let sleeper = sleeper.unwrap();
                frozen.iter().for_each(until_frozen);
                let is_parked = |thread: &thread::Thread| matches!(thread.state(), ThreadState::Parked(_));
                while !is_parked(sleeper.thread()) || !is_parked(wired.thread()) {
                    thread::yield_now();
                }
                zoo_is_open();
            });
        };
        Builder::new().name("keeper".into()).spawn_scoped(outer, nested).unwrap();
    });
}
