//! Decides when a changed list of mods is whole, and is to be read again.

use std::time::{Duration, Instant};

use super::archive_state::WHILE_OPEN;
use super::schedule::Schedule;
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::{Disk, VisitedPaths};
use crate::error::Result;
use crate::layer::{LooseFolder, ModList};
use crate::path::escaped;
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
    pub schedule: Schedule,
    /// A program has written to it, and has not closed it.
    pub has_writer: bool,
}

impl ListState {
    pub fn new(listed: &LoadOrder, disk: &Disk) -> Self {
        let mut visited = VisitedPaths::new();
        let source = ModList::locate(disk, &listed.path, listed.redirect.as_ref(), &mut visited);
        _ = disk.resolve(&source, &mut visited);
        Self { visited, schedule: Schedule::default(), has_writer: false }
    }

    /// When the list is to be read again. It is never read while a program is writing it.
    pub fn due(&self) -> Option<Instant> {
        if self.has_writer { None } else { self.schedule.due() }
    }

    /// Takes note of the changes that concern the list, and schedules its next reading.
    pub fn notice(&mut self, listed: &LoadOrder, changes: &DiskChanges, now: Instant) {
        if self.visited.iter().any(|real| changes.touch(real)) {
            let write = self.visited.last().and_then(|own| changes.write(own));
            self.has_writer = write == Some(Change::Writing);
            match write {
                Some(Change::Writing) => {
                    log::debug!(
                        "{}: not read yet, since a program is writing it",
                        escaped(&listed.path)
                    );
                    self.schedule.postpone_to(now + WHILE_OPEN);
                }
                Some(_) => self.schedule.postpone_to(now + QUIET),
                // Polling marks the list again and again, which must not put the reading off for ever.
                None => self.schedule.request(now + QUIET),
            }
        } else if listed.list.folders.iter().any(|folder| changes.at(folder).is_some()) {
            self.schedule.request(now + QUIET);
        }
    }

    /// Marks a reading as started if one is due, and returns whether it was.
    pub fn start(&mut self, now: Instant) -> bool {
        let is_due = self.due().is_some_and(|due| due <= now);
        if is_due {
            self.schedule.start();
        }
        is_due
    }

    /// Records how a reading has ended.
    pub fn finish(&mut self, outcome: Result<ListOutcome>, now: Instant) {
        match outcome {
            Ok(ListOutcome::Applied) => self.schedule.succeed(),
            Ok(ListOutcome::StillChanging) => {
                self.schedule.succeed();
                self.schedule.request(now + QUIET);
            }
            Err(error) => {
                self.schedule.fail(&error, "keeping the last good order");
                self.schedule.request(now + RETRY);
            }
        }
    }
}

/// How a reading of a list has ended, if it has not failed.
pub enum ListOutcome {
    Applied,
    /// The list or one of its new mods was still being written, so nothing was changed.
    StillChanging,
}

/// Whether names are still coming to a folder, as while it is being unpacked.
pub fn is_growing(folder: &LooseFolder) -> bool {
    let mut inner = folder.entries.iter().filter_map(|entry| entry.item.folder());
    folder.modified.elapsed().is_ok_and(|age| age < QUIET / 2)
        || inner.any(|subfolder| is_growing(subfolder))
}
