//! Waiting for one of several descriptors.

use alloc::boxed::Box;
use alloc::vec::Vec;

use libc::*;

use super::descriptor::{self, Description, Object};
use super::errno::{Errno, value};
use super::socket::Role;
use super::{c, stdio};
use crate::sched::{self, ParkReason, Wait, WaitError, Watching};
use crate::time::Duration;

const READ: c_short = POLLIN | POLLRDNORM;
const WRITE: c_short = POLLOUT | POLLWRNORM;

/// The events among `wanted` that have happened. For the others it adds to `watches`.
fn events<'a>(description: &'a Description, wanted: c_short, watches: &mut Vec<Box<dyn Watching + 'a>>) -> c_short {
    let mut found = 0;
    for way in [READ, WRITE].into_iter().filter(|way| wanted & way != 0) {
        let ready = match &description.object {
            Object::Socket(socket) => socket.poll(way == READ),
            Object::Input if way == READ => stdio::poll(),
            _ => Ok(()),
        };
        ready.map_or_else(|watch| watches.push(watch), |()| found |= wanted & way);
    }
    match description.socket().ok().and_then(|socket| socket.role.get()) {
        Some(Role::Stream(stream)) if stream.failure().is_some() => found | POLLERR | POLLHUP,
        _ => found,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn poll(asked: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
    // SAFETY: the caller's array.
    let asked = unsafe { c::items_mut(asked, count as usize) };
    let descriptions: Vec<_> = asked.iter().map(|one| descriptor::get(one.fd)).collect();
    let wait = Wait::new(ParkReason::Socket);
    let wait = u64::try_from(millis).map_or(wait, |millis| wait.timeout(Duration::from_millis(millis)));
    value(|| {
        loop {
            let mut watches = Vec::new();
            for (one, description) in asked.iter_mut().zip(&descriptions) {
                one.revents = match description {
                    Ok(description) => events(description, one.events, &mut watches),
                    Err(_) if one.fd < 0 => 0,
                    Err(_) => POLLNVAL,
                };
            }
            match asked.iter().filter(|one| one.revents != 0).count() {
                0 => match wait.check() {
                    Ok(()) => _ = sched::park(wait),
                    Err(WaitError::TimedOut) => return Ok(0),
                    Err(WaitError::Interrupted) => return Err(Errno(ECANCELED)),
                },
                ready => return Ok(ready as c_int),
            }
        }
    })
}
