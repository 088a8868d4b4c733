//! Who waits for whom.
//!
//! The graph is gathered while threads run, so its edges are of different moments, and a cycle in it is only a suspect.
//! It is proved by holding all its threads at once, and finding every edge still there.

use alloc::collections::TryReserveError;
use alloc::vec::Vec;

use super::{Deadlocks, Leak, Link, Lock, push};
use crate::arch::Section;
use crate::sched::{self, Held, ParkReason, Thread, ThreadId};

type Result<T> = core::result::Result<T, TryReserveError>;

/// Calls `each` with the threads that `thread` waits for at a lock or a scope, and with the lock.
fn for_holders(thread: &Thread, mut each: impl FnMut(ThreadId, Option<Lock>) -> Result<()>) -> Result<()> {
    let (section, mut result) = (Section::enter(), Ok(()));
    if let Some(held) = thread.hold(&section)
        && let Some(note) = held.note()
    {
        note.blocker.holders(thread.id(), &mut |holder| {
            if result.is_ok() {
                result = each(holder, Lock::of(&held));
            }
        });
    }
    result
}

/// The threads that some thread waits for at a lock or a scope, in order.
fn awaited() -> Result<Vec<ThreadId>> {
    let mut ids = Vec::new();
    let tidy = |ids: &mut Vec<_>| {
        ids.sort_unstable();
        ids.dedup();
    };
    for thread in sched::parked_for(ParkReason::Lock).chain(sched::parked_for(ParkReason::Scope)) {
        // A million threads may wait for the same few.
        if ids.len() == ids.capacity() {
            tidy(&mut ids);
            ids.try_reserve(ids.len())?;
        }
        for_holders(&thread, |holder, _| push(&mut ids, holder))?;
    }
    tidy(&mut ids);
    Ok(ids)
}

/// Adds the cycles, and the threads that wait for abandoned locks.
pub(super) fn search(found: &mut Deadlocks) -> Result<()> {
    let mut ended = awaited()?;
    let (mut is_alive, mut nodes) = (filled(false, ended.len())?, Vec::new());
    for thread in sched::threads() {
        let is_awaited = ended.binary_search(&thread.id()).map(|at| is_alive[at] = true).is_ok();
        if thread.may_wait_for_threads() && (is_awaited || thread.joiner().is_some()) {
            push(&mut nodes, thread)?;
        }
    }
    nodes.sort_unstable_by_key(Thread::id);
    find_cycles(&nodes, &edges(&nodes)?, &mut found.cycles)?;

    // These were there before the walk, which would have met them had they lived. The waiters of a stopped one panic.
    let mut is_alive = is_alive.into_iter();
    ended.retain(|&id| is_alive.next() == Some(false) && sched::stopped(id).is_none());
    for thread in (!ended.is_empty()).then(|| sched::parked_for(ParkReason::Lock)).into_iter().flatten() {
        let mut leak = None;
        for_holders(&thread, |holder, lock| {
            leak = lock.filter(|_| ended.binary_search(&holder).is_ok()).map(|it| Leak::Abandoned(it, holder)).or(leak);
            Ok(())
        })?;
        leak.map_or(Ok(()), |leak| push(&mut found.leaks, (thread, leak)))?;
    }
    Ok(())
}

fn filled<T: Clone>(value: T, count: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(count)?;
    list.resize(count, value);
    Ok(list)
}

/// Pairs of a waiter's position in `nodes` and that of a thread that it waits for, in order.
fn edges(nodes: &[Thread]) -> Result<Vec<(usize, usize)>> {
    let (mut edges, mut by_address) = (Vec::new(), Vec::new());
    nodes.iter().enumerate().try_for_each(|(node, thread)| push(&mut by_address, (thread.address(), node)))?;
    by_address.sort_unstable();
    for (node, thread) in nodes.iter().enumerate() {
        for_holders(thread, |holder, _| {
            nodes.binary_search_by_key(&holder, Thread::id).map_or(Ok(()), |holder| push(&mut edges, (node, holder)))
        })?;
        if let Some(Ok(at)) = thread.joiner().map(|joiner| by_address.binary_search_by_key(&joiner, |pair| pair.0)) {
            push(&mut edges, (by_address[at].1, node))?;
        }
    }
    edges.sort_unstable();
    Ok(edges)
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    /// It is at this place in the path.
    OnPath(usize),
    Done,
}

/// A depth-first search that takes no stack, since a chain of joins may be a million long.
fn find_cycles(nodes: &[Thread], edges: &[(usize, usize)], cycles: &mut Vec<Vec<(Thread, Link)>>) -> Result<()> {
    let mut marks = filled(Mark::Unseen, nodes.len())?;
    // Each node with the next of its edges to follow.
    let mut path: Vec<(usize, usize)> = Vec::new();
    let step_to = |node: usize| (node, edges.partition_point(|&(from, _)| from < node));
    // The path's nodes below this place lead to a cycle that has been found, so no thread is in two.
    let mut spent = 0;
    for root in 0..nodes.len() {
        if marks[root] == Mark::Unseen {
            marks[root] = Mark::OnPath(0);
            push(&mut path, step_to(root))?;
        }
        while let Some((node, edge)) = path.last_mut() {
            let Some(&(_, next)) = edges.get(*edge).filter(|(from, _)| from == node) else {
                marks[*node] = Mark::Done;
                path.pop();
                spent = spent.min(path.len());
                continue;
            };
            *edge += 1;
            match marks[next] {
                Mark::Unseen => {
                    marks[next] = Mark::OnPath(path.len());
                    push(&mut path, step_to(next))?;
                }
                Mark::OnPath(start) if start >= spent => {
                    if let Some(cycle) = prove(path[start..].iter().map(|&(node, _)| &nodes[node]))? {
                        push(cycles, cycle)?;
                        spent = path.len();
                    }
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// How `waiter`, which is `held`, waits for `other`.
fn link(waiter: &Thread, held: &Held, other: &Thread) -> Option<Link> {
    if held.reason() == ParkReason::Join {
        return (other.joiner() == Some(waiter.address())).then_some(Link::Join);
    }
    let mut is_holder = false;
    held.note()?.blocker.holders(waiter.id(), &mut |holder| is_holder |= holder == other.id());
    is_holder.then(|| Lock::of(held).map_or(Link::Scope, Link::Lock))
}

/// The cycle, if each of its threads is waiting for the next at one and the same moment.
fn prove<'a>(threads: impl ExactSizeIterator<Item = &'a Thread> + Clone) -> Result<Option<Vec<(Thread, Link)>>> {
    let (count, mut cycle) = (threads.len(), Vec::new());
    cycle.try_reserve_exact(count)?;
    let section = Section::enter();
    let mut held = Vec::new();
    held.try_reserve_exact(count)?;
    held.extend(threads.clone().map_while(|thread| thread.hold(&section)));
    if held.len() == count {
        let steps = threads.clone().zip(&held).zip(threads.cycle().skip(1));
        cycle.extend(steps.map_while(|((thread, held), next)| Some((thread.clone(), link(thread, held, next)?))));
    }
    Ok((cycle.len() == count && held.into_iter().all(Held::release)).then_some(cycle))
}
