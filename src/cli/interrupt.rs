//! Lets a command clean up before a signal ends it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::signal::*;
use signal_hook::{flag, low_level};

/// Runs `work`, which can ask whether a signal has come. If one has, it then ends the process.
pub fn deferring_signals<T>(work: impl FnOnce(&(dyn Fn() -> bool + Sync)) -> T) -> T {
    #[cfg(unix)]
    let signals = [SIGINT, SIGTERM, SIGHUP];
    #[cfg(not(unix))]
    let signals = [SIGINT, SIGTERM];
    let received = Arc::new(AtomicUsize::new(0));
    for signal in signals.into_iter().filter(|&signal| !is_ignored(signal)) {
        // Without the handler, the signal just ends the process at once.
        _ = flag::register_usize(signal, received.clone(), signal as usize);
    }
    let outcome = work(&|| received.load(Ordering::Relaxed) != 0);
    if let signal @ 1.. = received.load(Ordering::Relaxed) {
        _ = low_level::emulate_default_handler(signal as i32);
    }
    outcome
}

/// As under `nohup`.
fn is_ignored(_signal: i32) -> bool {
    #[cfg(all(feature = "mount", target_os = "linux"))]
    return _signal.try_into().is_ok_and(crate::mount::linux::processes::ignores);
    #[cfg(not(all(feature = "mount", target_os = "linux")))]
    false
}
