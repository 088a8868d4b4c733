//! Lets a forwarded port take a burst of connections.
//!
//! QEMU's user networking listens with a backlog of one, and has no option for it. The host then drops most of a
//! burst, and the clients retry seconds later. Linux lets a parent borrow a child's socket and `listen` again.

/// Raises the backlog of every listening socket of the child `pid`. Where that is not allowed, bursts stay slow.
#[cfg(target_os = "linux")]
pub fn widen(pid: u32) -> Option<()> {
    use rustix::net::{listen, sockopt::socket_acceptconn};
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

    let child = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
    for entry in std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten() {
        let number = entry.file_name().to_str()?.parse().ok()?;
        if let Ok(socket) = pidfd_getfd(&child, number, PidfdGetfdFlags::empty())
            && socket_acceptconn(&socket) == Ok(true)
        {
            // The kernel lowers this to its own limit.
            listen(&socket, i32::MAX).ok()?;
        }
    }
    Some(())
}

#[cfg(not(target_os = "linux"))]
pub fn widen(_pid: u32) -> Option<()> {
    None
}
