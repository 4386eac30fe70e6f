//! Threads that must outlive a fault.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Enough for the deepest tree that the limits allow.
const STACK_SIZE: usize = 16 << 20;

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(work).map(drop)
}

/// Survives a panic, which would otherwise end the thread. The panic hook logs it.
pub fn catch_panic(work: impl FnOnce()) {
    _ = catch_unwind(AssertUnwindSafe(work));
}

/// Hands freed memory back to the system, which glibc is slow to do by itself.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointers, and may be called from any thread.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
