//! The timer for reloading one archive or one list of mods after it has changed on disk.

use std::time::Instant;

use crate::error::Error;

/// The timing of the reloads of one archive or list. At most one reload runs at a time.
#[derive(Default)]
pub struct Schedule {
    due: Option<Instant>,
    is_running: bool,
    /// Why the last reload failed, if it did.
    last_error: Option<String>,
}

impl Schedule {
    /// When the next reload may start. It is `None` if none is needed, or while one is running.
    pub fn due(&self) -> Option<Instant> {
        if self.is_running { None } else { self.due }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.due().is_some_and(|due| due <= now)
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// Whether another reload has been asked for since the last one started.
    pub fn is_pending(&self) -> bool {
        self.due.is_some()
    }

    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Asks for a reload at `due`, in place of any that was asked for before.
    pub fn postpone_to(&mut self, due: Instant) {
        self.due = Some(due);
    }

    /// Asks for a reload at `due`, unless one is pending already.
    pub fn request(&mut self, due: Instant) {
        self.due.get_or_insert(due);
    }

    pub fn start(&mut self) {
        self.due = None;
        self.is_running = true;
    }

    pub fn succeed(&mut self) {
        self.is_running = false;
        self.last_error = None;
    }

    /// Ends a reload that found the files still being written, and asks for another at `due`.
    pub fn try_again(&mut self, due: Instant) {
        self.is_running = false;
        self.request(due);
    }

    /// Ends a reload that failed. A new error is logged, together with its `consequence`.
    pub fn fail(&mut self, error: &Error, consequence: &str) {
        let last_error = Some(error.to_string());
        if self.last_error != last_error {
            log::warn!("{error}; {consequence}");
        }
        self.is_running = false;
        self.last_error = last_error;
    }
}
