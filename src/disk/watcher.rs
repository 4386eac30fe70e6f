//! What the live tree needs from whoever watches the disk.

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

    /// Whether there are folders that it cannot watch.
    fn needs_polling(&self) -> bool;

    /// Marks all those as changed.
    fn poll(&self, changes: &mut DiskChanges);

    /// Whether enough watches have been added that some are likely to be of no more use.
    fn has_many_new_watches(&self) -> bool;

    /// The real paths of the folders that are watched. From now on, no watch counts as new.
    fn folders(&self) -> Vec<PathBuf>;

    fn stop_watching(&self, folders: &HashSet<PathBuf>);
}
