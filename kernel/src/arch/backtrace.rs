//! Backtraces, by the frame pointers that the guest target always keeps.

use core::arch::asm;
use core::fmt;
use core::ops::Range;

/// Deep recursion would bury the rest of a report.
const MAX_FRAMES: usize = 48;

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

/// Code addresses, innermost first. They print in the form that the runner turns into names and lines.
pub struct Backtrace(heapless::Vec<usize, MAX_FRAMES>);

impl Backtrace {
    /// Follows the frames from `start` for as long as they lie in `stack`.
    ///
    /// # Safety
    /// All of `stack` is readable.
    pub unsafe fn walk(start: Frame, mut stack: Range<usize>) -> Self {
        let (mut addresses, mut bp) = (heapless::Vec::from_array([start.ip]), start.bp);
        while stack.contains(&bp) && bp + size_of::<[usize; 2]>() <= stack.end {
            // SAFETY: both words are inside the stack.
            let [caller_bp, returns_to] = unsafe { (bp as *const [usize; 2]).read_unaligned() };
            // One byte back is inside the call instruction, and so on the caller's line.
            if returns_to == 0 || addresses.push(returns_to - 1).is_err() {
                break;
            }
            (stack.start, bp) = (bp + 1, caller_bp);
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

    /// Shows at most `count` frames, after the innermost `skipped`.
    pub fn part(self, skipped: usize, count: usize) -> impl fmt::Display {
        fmt::from_fn(move |f| self.show(f, skipped, count))
    }

    fn show(&self, f: &mut fmt::Formatter, skipped: usize, count: usize) -> fmt::Result {
        let mut frames = self.0.iter().skip(skipped);
        frames.by_ref().take(count).try_for_each(|address| write!(f, "\n    at {address:#018x}"))?;
        if self.is_cut() || frames.next().is_some() { f.write_str("\n    ...") } else { Ok(()) }
    }
}

impl fmt::Display for Backtrace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.show(f, 0, MAX_FRAMES)
    }
}
