//! What a thread carries once it uses a scope, a scoped value or a local. A plain thread has none of it.

#![allow(unsafe_code)]

use alloc::boxed::Box;
use core::any::Any;
use core::cell::Cell;

use super::Thread;
use super::group::Member;
use super::local::Locals;
use crate::sched::Attachment;
use crate::scope::Bindings;

pub(crate) struct Context {
    pub(super) member: Member,
    private: Private,
}

/// The part that only the thread itself uses, and before that whoever starts it.
pub(crate) struct Private {
    pub bindings: Cell<Bindings>,
    pub(super) locals: Locals,
}

// SAFETY: `private` is reached only through the functions below, by one thread at a time. The locals that a starter
// leaves there are `Send`, and `exit` drops every value on the thread itself.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    #[inline(always)]
    pub(super) fn new(bindings: Bindings) -> Self {
        Self { member: Member::new(), private: Private { bindings: Cell::new(bindings), locals: Locals::default() } }
    }

    #[inline(always)]
    pub(super) fn of(thread: &Thread) -> Option<&Self> {
        thread.attachment().map(Self::from_attachment)
    }

    /// The thread's context, made now if it has none.
    #[inline(always)]
    pub(super) fn made_for(thread: &Thread) -> &Self {
        #[cold]
        fn make(thread: &Thread) -> &dyn Attachment {
            thread.attach(|| Box::new(Context::new(Bindings::default())))
        }
        Self::from_attachment(thread.attachment().unwrap_or_else(|| make(thread)))
    }

    #[inline(always)]
    fn from_attachment(attachment: &dyn Attachment) -> &Self {
        debug_assert!((attachment as &dyn Any).is::<Self>());
        // SAFETY: nothing else is ever attached to a thread.
        unsafe { &*core::ptr::from_ref(attachment).cast() }
    }

    /// Lends the current thread's context to `work`, and makes it if need be.
    #[inline]
    pub(super) fn with<R>(work: impl FnOnce(&Self) -> R) -> R {
        Thread::with_current(|thread| work(Self::made_for(thread)))
    }

    /// Lends the current thread's context to `work`, if it has one.
    #[inline(always)]
    pub(super) fn if_any<R>(work: impl FnOnce(&Self) -> R) -> Option<R> {
        Thread::with_current(|thread| Self::of(thread).map(work))
    }
}

impl Private {
    /// As [`Context::with`].
    #[inline]
    pub fn with<R>(work: impl FnOnce(&Self) -> R) -> R {
        Context::with(|context| work(&context.private))
    }

    /// As [`Context::if_any`].
    #[inline(always)]
    pub fn if_any<R>(work: impl FnOnce(&Self) -> R) -> Option<R> {
        Context::if_any(|context| work(&context.private))
    }

    /// That of a thread which is about to start.
    pub(super) fn of<T>(unstarted: &mut super::Unstarted<T>) -> &Self {
        &Context::made_for(unstarted.thread()).private
    }
}

impl Attachment for Context {
    fn exit(&self) {
        #[inline(never)]
        fn drop_all(locals: &Locals) {
            while let Some(value) = locals.take_newest() {
                // The panic has been reported, and the thread's result is already settled.
                let _ = crate::rt::catch_unwind(|| drop(value));
            }
        }
        if !self.private.locals.is_empty() {
            drop_all(&self.private.locals);
        }
        self.member.leave();
    }

    /// The locals stay as they are, since the thread's children may borrow them.
    fn stopped(&self) {
        self.member.leave_stopped();
    }
}
