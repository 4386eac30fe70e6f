//! Decides when a list of mods that has changed on disk is completely written, so that it can be
//! read again.

use std::time::{Duration, Instant};

use super::archive_state::WHILE_OPEN;
use super::schedule::Schedule;
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::{Disk, VisitedPaths};
use crate::error::Result;
use crate::layer::{LooseFolder, ModList};
use crate::path::escaped;
use crate::tree::LoadOrder;

/// How long a list, and the folders of any new mod in it, must stay unchanged before the list is
/// applied.
pub const QUIET: Duration = Duration::from_millis(250);
/// How often a list with an error is read again. A line may name a mod that is still to be
/// installed, in a folder that arcfs does not watch.
const RETRY: Duration = Duration::from_millis(700);

/// What is known about one list of mods between a change on disk and its next reading. The stack's
/// lock guards this.
pub struct ListState {
    /// The real paths on which the list depends, such as the links that lead to it. The last path
    /// is the list file itself.
    pub visited: VisitedPaths,
    pub schedule: Schedule,
    /// Whether a program has written to the list, and has not closed it yet.
    pub has_writer: bool,
}

impl ListState {
    pub fn new(listed: &LoadOrder, disk: &Disk) -> Self {
        let mut visited = VisitedPaths::new();
        let source =
            ModList::current_path(disk, &listed.path, listed.redirect.as_ref(), &mut visited);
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
                // Polling reports the list as possibly changed at every poll. That must not
                // postpone the reading, or it would never happen.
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

/// Whether a folder or one of its subfolders has just got a new entry, as happens while a mod is
/// being unpacked.
pub fn is_growing(folder: &LooseFolder) -> bool {
    let mut inner = folder.entries.iter().filter_map(|entry| entry.item.folder());
    folder.modified.elapsed().is_ok_and(|age| age < QUIET / 2)
        || inner.any(|subfolder| is_growing(subfolder))
}
