//! The interface between the live tree and whatever watches the disk, which is inotify on Linux and
//! polling elsewhere.

use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::HashSet;

use super::Observer;
use super::changes::DiskChanges;

/// Learns where the disk may have changed. As an [`Observer`], it is told which folders to watch.
pub trait Watcher: Observer {
    /// Sleeps until there may be changes, until `limit` is over, or until it is woken.
    fn wait(&self, limit: Option<Duration>);

    /// Ends the present `wait`, or else the next.
    fn wake(&self);

    /// Removes and returns all the changes that it has heard of since the last call.
    fn take_changes(&self) -> DiskChanges;

    /// Whether an event will tell of each change to the entries of this folder.
    fn hears(&self, _real: &Path) -> bool {
        false
    }

    /// Whether some folders cannot be watched, and so must be polled.
    fn needs_polling(&self) -> bool;

    /// Marks each folder that cannot be watched as changed.
    fn poll(&self, changes: &mut DiskChanges);

    /// Whether so many watches have been added since the last call of [`Self::folders`] that the
    /// unneeded ones should be looked for.
    fn has_many_new_watches(&self) -> bool;

    /// Returns the real paths of all watched folders, and resets the count of new watches.
    fn folders(&self) -> Vec<PathBuf>;

    fn stop_watching(&self, folders: &HashSet<PathBuf>);
}
