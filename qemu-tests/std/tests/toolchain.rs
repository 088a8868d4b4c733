//! The thread, sync, thread-local, time, TCP and UDP tests of the toolchain, taken from `rust-src` where they lie.
//!
//! Those from inside `std` name it `crate`, so this crate re-exports it. They are not ours to lint.

#![cfg(all(hata, not(clippy)))]
#![allow(warnings)]
#![feature(cfg_target_thread_local, core_io_borrowed_buf, duration_constants, lock_value_accessors)]
#![feature(macro_metavar_expr_concat, mapped_lock_guards, mpmc_channel, nonpoison_condvar, nonpoison_mutex)]
#![feature(nonpoison_rwlock, once_cell_try, oneshot_channel, read_buf, reentrant_lock, std_internals)]
#![feature(sync_nonpoison, tcp_linger, thread_sleep_until, time_saturating_systemtime, time_systemtime_limits)]
#![feature(io_error_uncategorized, sync_poison_mod)]

pub use std::{any, env, ffi, fmt, io, iter, mem, os, panic, result, sync, time};

include!(concat!(env!("OUT_DIR"), "/root.rs"));

mod thread {
    pub use std::thread::*;

    include!(concat!(env!("OUT_DIR"), "/thread.rs"));

    /// Private in `std`, which makes the same call.
    fn current_os_id() -> libc::pid_t {
        unsafe { libc::gettid() }
    }
}

mod net {
    pub use std::net::*;

    include!(concat!(env!("OUT_DIR"), "/net.rs"));

    /// One test reaches for the descriptor through private fields, and its file must compile.
    struct UdpSocket(std::net::UdpSocket);

    impl UdpSocket {
        fn bind(address: impl ToSocketAddrs) -> std::io::Result<Self> {
            std::net::UdpSocket::bind(address).map(Self)
        }
    }

    impl std::ops::Deref for UdpSocket {
        type Target = std::net::UdpSocket;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

    impl std::fmt::Debug for UdpSocket {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            self.0.fmt(f)
        }
    }

    trait Innards: std::os::fd::AsRawFd {
        fn socket(&self) -> &Self {
            self
        }

        fn as_raw(&self) -> libc::c_int {
            self.as_raw_fd()
        }
    }

    impl Innards for std::net::UdpSocket {}

    /// Most tests run once for each family. Hata has no IPv6, so here both rounds are IPv4.
    mod test {
        pub use super::helpers::{compare_ignore_zoneid, next_test_ip4, next_test_ip4 as next_test_ip6};
    }
}
