//! The console's UART.

use core::fmt;

use uart_16550::backend::PioBackend;
use uart_16550::spec::registers::IER;
use uart_16550::{Config, Uart16550};

use super::SpinLock;

pub(super) const COM1: u16 = 0x3f8;
/// The ISA interrupt that an arriving byte fires.
pub const INTERRUPT: u8 = 4;

/// How often a dying kernel tries for the lock, which its own core may hold.
const LAST_WORDS_TRIES: usize = 1 << 22;

static UART: SpinLock<Option<Uart16550<PioBackend>>> = SpinLock::new(None);

fn open() -> Uart16550<PioBackend> {
    // SAFETY: COM1 is at this port on every PC.
    unsafe { Uart16550::new_port(COM1) }.expect("the port is in range")
}

/// Sets the UART up. On a machine without one, output is dropped.
pub fn init() {
    let mut uart = open();
    *UART.lock() = uart.init(Config { interrupts: IER::DATA_READY, ..Config::default() }).is_ok().then_some(uart);
}

/// Writes `bytes`, with nothing of anyone else's in between.
pub fn write(bytes: &[u8]) {
    if let Some(uart) = &mut *UART.lock() {
        uart.send_bytes_exact(bytes);
    }
}

/// Whether the machine has the UART.
pub fn is_present() -> bool {
    UART.lock().is_some()
}

/// Takes a byte that has arrived. Receiving shares no state with sending, so it takes no lock.
pub fn read() -> Option<u8> {
    open().try_receive_byte().ok()
}

/// Takes the console for good, so that the machine does not stop in the middle of a line. Needs no heap.
pub fn seize() -> impl fmt::Write {
    core::mem::forget((0..LAST_WORDS_TRIES).find_map(|_| UART.try_lock()));
    unlocked()
}

/// The console, whoever else is writing to it.
pub fn unlocked() -> impl fmt::Write {
    struct LastWords(Uart16550<PioBackend>);

    impl fmt::Write for LastWords {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.send_bytes_exact(text.as_bytes());
            Ok(())
        }
    }

    LastWords(open())
}
