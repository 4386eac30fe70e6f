//! Helpers for the server's long-lived threads, which must survive a panic and give back memory.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The stack size of each thread. Trees are walked recursively, and this is enough for the deepest
/// path that the limits allow.
const STACK_SIZE: usize = 16 << 20;

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(work).map(drop)
}

/// Runs `work`, and carries on if it panics, so that one bug does not stop a thread that the mount
/// depends on. The panic hook has logged the panic already.
pub fn catch_panic(work: impl FnOnce()) {
    _ = catch_unwind(AssertUnwindSafe(work));
}

/// Hands freed memory back to the system, which glibc is slow to do by itself.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` takes no pointers, and may be called from any thread.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
