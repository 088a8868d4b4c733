//! When a scope is cancelled, and what it returns: the counterpart of Java's `Joiner`.

use core::marker::PhantomData;
use core::ops::ControlFlow;

use super::ScopeError;

/// How a subtask or a scope ended.
pub type Outcome<T, E> = Result<T, ScopeError<E>>;

/// Decides what a [`TaskScope`](super::TaskScope) returns. A policy is also a [`Judge`] of each type that its subtasks
/// may return.
pub trait Policy: Send {
    /// The error type of the subtasks and of the scope's body.
    type Error: Send;
    /// What the scope returns when its body returns `R`.
    type Output<R>;

    /// Makes the scope's result from its body's, once every subtask has ended. It is not asked if the scope timed out
    /// or was interrupted.
    fn finish<R>(self, body: Outcome<R, Self::Error>) -> Outcome<Self::Output<R>, Self::Error>;
}

/// A [`Policy`] for subtasks that return `T`.
pub trait Judge<T>: Policy {
    /// Sees each outcome that comes before the scope is cancelled, one at a time, on the subtask's thread. `Break`
    /// cancels the scope. What it leaves in `outcome` is what [`Subtask::join`](super::Subtask::join) returns.
    fn judge(&mut self, outcome: &mut Outcome<T, Self::Error>) -> ControlFlow<()>;

    /// Whether [`judge`](Self::judge) would do nothing with `outcome`. If so it is not asked, and the subtask need not
    /// wait its turn.
    fn ignores(_outcome: &Outcome<T, Self::Error>) -> bool {
        false
    }
}

fn take<T, E>(outcome: &mut Outcome<T, E>) -> Outcome<T, E> {
    core::mem::replace(outcome, Err(ScopeError::Cancelled))
}

/// The policy of [`TaskScope::all`](super::TaskScope::all).
#[derive(Debug)]
pub struct All<E> {
    pub(super) failure: Option<ScopeError<E>>,
}

impl<E: Send> Policy for All<E> {
    type Error = E;
    type Output<R> = R;

    fn finish<R>(self, body: Outcome<R, E>) -> Outcome<R, E> {
        self.failure.map_or(body, Err)
    }
}

impl<T, E: Send> Judge<T> for All<E> {
    fn judge(&mut self, outcome: &mut Outcome<T, E>) -> ControlFlow<()> {
        if outcome.is_ok() {
            return ControlFlow::Continue(());
        }
        self.failure = take(outcome).err();
        ControlFlow::Break(())
    }

    #[inline]
    fn ignores(outcome: &Outcome<T, E>) -> bool {
        outcome.is_ok()
    }
}

/// The policy of [`TaskScope::any`](super::TaskScope::any).
#[derive(Debug)]
pub struct Any<T, E> {
    /// The success, or else the first failure.
    pub(super) best: Option<Outcome<T, E>>,
}

impl<T: Send, E: Send> Policy for Any<T, E> {
    type Error = E;
    type Output<R> = T;

    fn finish<R>(self, body: Outcome<R, E>) -> Outcome<T, E> {
        match (self.best, body) {
            (Some(Ok(success)), Ok(_) | Err(ScopeError::Cancelled)) => Ok(success),
            (Some(Err(failure)), Ok(_) | Err(ScopeError::Cancelled)) | (_, Err(failure)) => Err(failure),
            (None, Ok(_)) => Err(ScopeError::Cancelled),
        }
    }
}

impl<T: Send, E: Send> Judge<T> for Any<T, E> {
    fn judge(&mut self, outcome: &mut Outcome<T, E>) -> ControlFlow<()> {
        let succeeded = outcome.is_ok();
        if succeeded || self.best.is_none() {
            self.best = Some(take(outcome));
        }
        if succeeded { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// The policy of [`TaskScope::each`](super::TaskScope::each).
#[derive(Debug)]
pub struct Each<E>(pub(super) PhantomData<fn() -> E>);

impl<E: Send> Policy for Each<E> {
    type Error = E;
    type Output<R> = R;

    fn finish<R>(self, body: Outcome<R, E>) -> Outcome<R, E> {
        body
    }
}

impl<T, E: Send> Judge<T> for Each<E> {
    fn judge(&mut self, _: &mut Outcome<T, E>) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    #[inline]
    fn ignores(_: &Outcome<T, E>) -> bool {
        true
    }
}

/// The policy of [`TaskScope::until`](super::TaskScope::until).
#[derive(Debug)]
pub struct Until<F, T, E> {
    pub(super) is_enough: F,
    pub(super) judges: PhantomData<fn(T) -> E>,
}

impl<F: Send, T, E: Send> Policy for Until<F, T, E> {
    type Error = E;
    type Output<R> = R;

    fn finish<R>(self, body: Outcome<R, E>) -> Outcome<R, E> {
        body
    }
}

impl<F: FnMut(&Outcome<T, E>) -> bool + Send, T, E: Send> Judge<T> for Until<F, T, E> {
    fn judge(&mut self, outcome: &mut Outcome<T, E>) -> ControlFlow<()> {
        if (self.is_enough)(outcome) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
