//! What a command does when it is told to end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Runs `work`, which can ask whether a signal has come. If one has, it then ends the process.
pub fn deferring_signals<T>(work: impl FnOnce(&(dyn Fn() -> bool + Sync)) -> T) -> T {
    let received = Arc::new(AtomicUsize::new(0));
    system::record_signals(&received);
    let outcome = work(&|| received.load(Ordering::Relaxed) != 0);
    if let signal @ 1.. = received.load(Ordering::Relaxed) {
        system::end_by(signal as i32);
    }
    outcome
}

#[cfg(feature = "serve")]
pub use system::succeed_on_signal;

/// Where a handler cannot be set, the signal just ends the process at once.
#[cfg(unix)]
mod system {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::{flag, low_level};

    pub fn record_signals(received: &Arc<AtomicUsize>) {
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)) {
            _ = flag::register_usize(signal, received.clone(), signal as usize);
        }
    }

    pub fn end_by(signal: i32) {
        _ = low_level::emulate_default_handler(signal);
    }

    #[cfg(feature = "serve")]
    pub fn succeed_on_signal() {
        for signal in [SIGINT, SIGTERM] {
            _ = flag::register_conditional_shutdown(signal, 0, Arc::new(true.into()));
        }
    }

    /// Whether the process was started with this signal ignored, as it is under `nohup`.
    fn is_ignored(_signal: i32) -> bool {
        #[cfg(mounts)]
        return _signal.try_into().is_ok_and(crate::linux::processes::ignores);
        #[cfg(not(mounts))]
        false
    }
}

/// `signal-hook` goes through the C runtime here, and crashes with Wine's.
#[cfg(windows)]
mod system {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;

    pub fn record_signals(received: &Arc<AtomicUsize>) {
        let received = received.clone();
        _ = ctrlc::set_handler(move || received.store(1, Ordering::Relaxed));
    }

    pub fn end_by(_signal: i32) {
        std::process::exit(STATUS_CONTROL_C_EXIT);
    }

    #[cfg(feature = "serve")]
    pub fn succeed_on_signal() {
        _ = ctrlc::set_handler(|| std::process::exit(0));
    }
}
