//! Backtraces, by the frame pointers that the guest target always keeps.

use core::arch::asm;
use core::fmt;
use core::ops::Range;

use super::symbols;

/// Deep recursion would bury the rest of a report.
const MAX_FRAMES: usize = 48;
/// From the frame of an interrupt's stub: above `rbp` the CPU has pushed `rip`, `cs`, `rflags` and `rsp`.
const INTERRUPTED_SP: usize = 4 * size_of::<usize>();

/// The registers that locate a function's frame.
#[derive(Clone, Copy)]
pub struct Frame {
    pub ip: usize,
    pub sp: usize,
    pub bp: usize,
}

impl Frame {
    /// The caller's frame.
    #[inline(always)]
    pub fn here() -> Self {
        let (ip, sp, bp);
        // SAFETY: only copies registers.
        unsafe {
            asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp", out(reg) ip, out(reg) sp, out(reg) bp, options(nomem));
        }
        Self { ip, sp, bp }
    }
}

/// Reads a word that another core may be writing, which Rust's own loads must not.
///
/// # Safety
/// The word is readable.
#[inline(always)]
pub unsafe fn read_racily(address: usize) -> usize {
    let word;
    // SAFETY: by the contract.
    unsafe { asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, preserves_flags)) };
    word
}

/// The caller of code that was interrupted at `ip` before it had made its frame, or after it had left it. The chain of
/// frames leaves that caller out.
fn frameless_caller(ip: usize, sp: usize, read: &mut impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    const PUSH_RBP: u8 = 0x55;
    const MOV_RBP_RSP: [u8; 3] = [0x48, 0x89, 0xe5];
    const RET: u8 = 0xc3;
    let bytes = Some(ip).filter(|&ip| symbols::is_code(ip) && symbols::is_code(ip + MOV_RBP_RSP.len()))?;
    // SAFETY: code is readable.
    let slot = match unsafe { *(bytes as *const [u8; 4]) } {
        [RET, ..] => sp,
        [PUSH_RBP, rest @ ..] if rest == MOV_RBP_RSP => sp,
        [rest @ .., _] if rest == MOV_RBP_RSP => sp + size_of::<usize>(),
        _ => return None,
    };
    read(slot).filter(|&returns_to| symbols::is_code(returns_to)).map(|returns_to| returns_to - 1)
}

/// Code addresses, innermost first. Each prints with its function, in a form that the runner adds source lines to.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Backtrace(heapless::Vec<usize, MAX_FRAMES>);

impl Backtrace {
    /// Follows the frames from `start` for as long as they lie in one of `stacks`.
    ///
    /// # Safety
    /// They are readable.
    pub unsafe fn walk(start: Frame, stacks: &[Range<usize>]) -> Self {
        let holds =
            |stack: &Range<usize>, address| stack.contains(&address) && stack.end - address >= size_of::<usize>();
        Self::follow(start, |address| {
            // SAFETY: the word is inside a stack.
            stacks.iter().any(|stack| holds(stack, address)).then(|| unsafe { read_racily(address) })
        })
    }

    /// Follows the frames from `start` for as long as `read` gives their words.
    #[inline]
    pub fn follow(start: Frame, mut read: impl FnMut(usize) -> Option<usize>) -> Self {
        let (mut addresses, mut bp) = (heapless::Vec::from_array([start.ip]), start.bp);
        let (stubs, mut is_interrupt) = (super::traps::stubs(), false);
        addresses.extend(frameless_caller(start.ip, start.sp, &mut read));
        while bp != 0
            && let Some(caller_bp) = read(bp)
            && let Some(returns_to @ 1..) = read(bp + size_of::<usize>())
            // One byte back is inside the call instruction, and so on the caller's line.
            && addresses.push(returns_to - 1).is_ok()
        {
            if is_interrupt && let Some(sp) = read(bp + INTERRUPTED_SP) {
                frameless_caller(returns_to, sp, &mut read).into_iter().for_each(|caller| _ = addresses.push(caller));
            }
            (bp, is_interrupt) = (caller_bp, stubs.contains(&returns_to));
        }
        Self(addresses)
    }

    pub fn addresses(&self) -> &[usize] {
        &self.0
    }

    /// Whether outer frames may be missing.
    pub fn is_cut(&self) -> bool {
        self.0.is_full()
    }

    /// Shows at most `count` frames.
    pub fn innermost(&self, count: usize) -> impl fmt::Display {
        fmt::from_fn(move |f| self.show(f, count))
    }

    fn show(&self, f: &mut fmt::Formatter, count: usize) -> fmt::Result {
        let mut frames = self.0.iter();
        for &address in frames.by_ref().take(count) {
            write!(f, "\n    at {address:#018x}")?;
            symbols::find(address).map_or(Ok(()), |(name, _)| write!(f, " {name}"))?;
        }
        if self.is_cut() || frames.next().is_some() { f.write_str("\n    ...") } else { Ok(()) }
    }

    /// Drops the frames of a checkpoint, if the code is in one, and leaves those of what it interrupted.
    pub fn trim_checkpoint(&mut self) {
        let (stubs, checkpoint) = (super::traps::stubs(), super::hata_checkpoint as *const () as usize);
        let is_checkpoint = |&address: &usize| symbols::find(address).is_some_and(|(_, at)| address - at == checkpoint);
        if let Some(last) = self.0.iter().rposition(|address| stubs.contains(address) || is_checkpoint(address)) {
            let was_interrupted = stubs.contains(&self.0[last]);
            self.0.drain(..=last);
            // What an interrupt pushed is no return address.
            self.0.first_mut().into_iter().for_each(|first| *first += usize::from(was_interrupted));
        }
    }
}

impl fmt::Display for Backtrace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.show(f, MAX_FRAMES)
    }
}
