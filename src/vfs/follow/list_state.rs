//! Decides when a changed list of mods is whole, and is to be read again.

use std::time::{Duration, Instant};

use super::archive_state::WHILE_OPEN;
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, Result};
use crate::layer::{LooseFolder, ModList};
use crate::tree::LoadOrder;

/// How long a list, and a new mod's folders, must lie still.
pub const QUIET: Duration = Duration::from_millis(250);
/// What a bad line names may yet appear, with no event that we hear of.
const RETRY: Duration = Duration::from_millis(700);

/// Where one list stands between a change on disk and its next reading. The lock on the stack
/// guards it.
pub struct ListState {
    /// The real paths on which the list depends. The last is its own.
    pub visited: VisitedPaths,
    /// Why the list on disk is not the one that is served.
    pub trouble: Option<String>,
    due: Option<Instant>,
    is_reading: bool,
    /// A program has written to it, and has not closed it.
    pub has_writer: bool,
}

impl ListState {
    pub fn new(listed: &LoadOrder, disk: &Disk) -> Self {
        let mut visited = VisitedPaths::new();
        let source = ModList::locate(disk, &listed.path, listed.redirect.as_ref(), &mut visited);
        _ = disk.resolve(&source, &mut visited);
        Self { visited, trouble: None, due: None, is_reading: false, has_writer: false }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due.filter(|_| !self.is_reading && !self.has_writer)
    }

    pub fn is_reading(&self) -> bool {
        self.is_reading
    }

    pub fn notice(&mut self, listed: &LoadOrder, changes: &DiskChanges, now: Instant) {
        let own = self.visited.last().cloned().unwrap_or_default();
        if self.visited.iter().any(|real| changes.touch(real)) {
            let is_open = changes.write(&own) == Some(Change::Writing);
            self.has_writer = is_open;
            // Polling marks it again and again, which must not put the reading off for good.
            let due = now + if is_open { WHILE_OPEN } else { QUIET };
            self.due =
                Some(if changes.write(&own).is_some() { due } else { self.due.unwrap_or(due) });
        } else if listed.list.folders.iter().any(|folder| changes.at(folder).is_some()) {
            self.due = self.due.or(Some(now + QUIET));
        }
    }

    /// Whether a reading is due. If so, it counts as begun.
    pub fn start(&mut self, now: Instant) -> bool {
        let is_due = self.due().is_some_and(|due| due <= now);
        if is_due {
            (self.due, self.is_reading) = (None, true);
        }
        is_due
    }

    /// `Ok(false)` means that a new mod was still being written.
    pub fn finish(&mut self, outcome: Result<bool>, now: Instant) {
        let trouble = outcome.as_ref().err().map(Error::to_string);
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            log::warn!("{trouble}; keeping the last good order");
        }
        let again = outcome.map_or(Some(RETRY), |is_done| (!is_done).then_some(QUIET));
        (self.due, self.trouble, self.is_reading) =
            (self.due.or(again.map(|it| now + it)), trouble, false);
    }
}

/// Whether names are still coming to a folder, as while it is being unpacked.
pub fn is_growing(folder: &LooseFolder) -> bool {
    let mut inner = folder.entries.iter().filter_map(|entry| entry.item.folder());
    folder.modified.elapsed().is_ok_and(|age| age < QUIET / 2) || inner.any(|it| is_growing(it))
}
