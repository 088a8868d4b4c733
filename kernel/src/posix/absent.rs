//! What Hata does not have, but `std` and common crates link to. Each call fails, and is named in the log once.

use libc::{ENOSYS, c_int};

use super::errno::{Errno, fail, unsupported};

/// Those that return -1 and set `errno`. They ignore their arguments, so one signature serves all.
macro_rules! absent {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> isize {
            fail(unsupported(concat!("`", stringify!($name), "`")))
        }
    )*};
}

// Processes.
absent!(fork execvp execve waitpid waitid setsid setpgid setuid setgid setgroups chroot prctl);
absent!(getrlimit setrlimit getrusage sched_setaffinity);
// Signals.
absent!(kill killpg raise sigaltstack);
// Mappings.
absent!(mmap munmap mremap mprotect madvise msync mlock munlock);
// Other kinds of descriptor.
absent!(pipe pipe2 socketpair eventfd epoll_create1 epoll_ctl epoll_wait sendmsg recvmsg);
// What FAT does not record, or the file system does not do.
absent!(link linkat symlink chown fchown lchown mkfifo futimens utimensat flock);

/// Those that return the error number, and the call that a user knows them by.
macro_rules! absent_parts {
    ($call:literal: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            unsupported($call).0
        }
    )*};
}

absent_parts!("`posix_spawn`": posix_spawn posix_spawnp posix_spawnattr_init posix_spawnattr_destroy);
absent_parts!("`posix_spawn`": posix_spawnattr_setflags posix_spawnattr_setpgroup posix_spawnattr_setsigdefault);
absent_parts!("`posix_spawn`": posix_spawn_file_actions_init posix_spawn_file_actions_destroy);
absent_parts!("`posix_spawn`": posix_spawn_file_actions_adddup2 posix_spawn_file_actions_addchdir_np);
absent_parts!("`pthread_getattr_np`": pthread_getattr_np pthread_attr_getstack pthread_attr_getguardsize);

/// `io::copy` tries this and the next first, and does without them, so they are not worth a line in the log.
#[unsafe(no_mangle)]
extern "C" fn sendfile() -> isize {
    fail(Errno(ENOSYS))
}

#[unsafe(no_mangle)]
extern "C" fn splice() -> isize {
    sendfile()
}

/// There is no `fork`, so the handlers are rightly never called.
#[unsafe(no_mangle)]
extern "C" fn pthread_atfork() -> c_int {
    0
}

/// No symbol can be looked up, and callers take null to mean that a function is missing.
#[unsafe(no_mangle)]
extern "C" fn dlsym() -> *mut () {
    core::ptr::null_mut()
}
