//! Decides when a list of mods that has changed on disk is completely written, so that it can be
//! read again.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::schedule::Schedule;
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::{Disk, VisitedPaths};
use crate::error::Result;
use crate::layer::{LooseFolder, ModList};
use crate::path::escaped;
use crate::tree::LoadOrder;

/// How long a list must stay unchanged before it is applied.
pub const QUIET: Duration = Duration::from_millis(250);
/// The same, if a program has written to the list and not closed it. The wait must end some time, since
/// inotify reports `truncate` and `touch -m` as writes too, and no close follows those.
const WHILE_OPEN: Duration = Duration::from_secs(10);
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
    /// Whether a program has written to the list since its last reading began, and has not closed it yet.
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

    /// When the list is to be read again.
    pub fn due(&self) -> Option<Instant> {
        self.schedule.due()
    }

    /// Takes note of the changes that concern the list, and schedules its next reading.
    pub fn notice(&mut self, listed: &LoadOrder, changes: &DiskChanges, now: Instant) {
        if self.visited.iter().any(|real| changes.touch(real)) {
            let own = self.visited.last().map(PathBuf::as_path);
            let write = own.and_then(|own| changes.write(own));
            let was_replaced = !changes.arrivals(own).is_empty();
            match write {
                Some(Change::Writing) => {
                    self.has_writer = true;
                    log::debug!(
                        "{}: not read yet, since a program is writing it",
                        escaped(&listed.path)
                    );
                    self.schedule.postpone_to(now + WHILE_OPEN);
                }
                // Polling reports the list as possibly changed at every poll. That must not
                // postpone the reading, or it would never happen.
                None if !was_replaced => self.schedule.request(now + QUIET),
                _ => {
                    self.has_writer = false;
                    self.schedule.postpone_to(now + QUIET);
                }
            }
        } else if listed.list.folders.iter().any(|folder| changes.at(folder).is_some()) {
            self.schedule.request(now + QUIET);
        }
    }

    /// Marks a reading as started if one is due, and returns whether it was.
    pub fn start(&mut self, now: Instant) -> bool {
        let is_due = self.due().is_some_and(|due| due <= now);
        if is_due {
            self.has_writer = false;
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
/// being unpacked. The entry that caused this reading is [`QUIET`] old, so only a younger one counts.
pub fn is_growing(folder: &LooseFolder) -> bool {
    let mut inner = folder.entries.iter().filter_map(|entry| entry.item.folder());
    folder.modified.elapsed().is_ok_and(|age| age < QUIET / 2)
        || inner.any(|subfolder| is_growing(subfolder))
}
