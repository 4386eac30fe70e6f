//! Remembers whether a file has passed its checksum, so that each version is checked only once.

use parking_lot::Mutex;

/// The result of verifying one version of a file against its checksum.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    #[default]
    Unknown,
    Sound,
    Damaged,
}

/// Holds the [`Health`] of one version of a file. The lock is held while the whole file is being
/// verified, so other readers of the file wait for the result and do not verify it again.
#[derive(Default)]
pub struct HealthCell(Mutex<Health>);

impl HealthCell {
    /// Calls `action` with the health, which no other thread can read or change meanwhile.
    pub fn with<T>(&self, action: impl FnOnce(&mut Health) -> T) -> T {
        action(&mut self.0.lock())
    }

    /// Whether a check has ended. Unlike `with`, this does not wait for one that is running.
    pub fn is_known(&self) -> bool {
        self.0.try_lock().is_some_and(|health| *health != Health::Unknown)
    }
}
