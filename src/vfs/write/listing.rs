//! Listing a folder, a part at a time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::cache::tasks::Task;
use super::entry::{Entry, Site};
use super::home::{is_stale, stale};
use super::tree::WritableTree;
use crate::vfs::{Attributes, Ino, ListingLine};

const DOTS: [&[u8]; 2] = [b".", b".."];

impl WritableTree {
    /// Returns the handle for one listing.
    pub fn open_folder(&self) -> u64 {
        self.listings.last_handle.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn close_folder(&self, handle: u64) {
        self.listings.by_handle.lock().remove(&handle);
    }

    /// Every name that some source has in a folder. Not all of them are listed.
    pub(super) fn candidates(&self, place: &Site) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        for directory in [&place.write, &place.game].into_iter().flatten() {
            names.extend(directory.names()?);
        }
        if let Some(lower) = &place.lower {
            names.extend(lower.children().map(|(name, _)| name.to_vec()));
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// The entries that a listing of the folder shows.
    pub(super) fn children(&self, place: &Arc<Site>) -> io::Result<Vec<Entry>> {
        let mut children = Vec::new();
        for name in self.candidates(place)? {
            let entry = self.entry(place, &name)?;
            if entry.is_listed() {
                children.push(entry);
            }
        }
        Ok(children)
    }

    /// Lists from `offset` on, until `add` says that the reply is full. If the client `keeps` the
    /// inodes, they are counted as looked up.
    pub fn list(
        &self,
        ino: Ino,
        handle: u64,
        offset: u64,
        keeps: bool,
        mut add: impl FnMut(ListingLine) -> bool,
    ) -> io::Result<()> {
        if offset == 0 && !self.vfs.settings.caches() {
            self.vfs.live.catch_up();
        }
        let _names_locked = self.lock_names_to_resolve();
        let generation = self.generation();
        let place = match self.known_place_of(ino) {
            Err(error) if is_stale(&error) => return Err(rustix::io::Errno::NOENT.into()),
            place => place?,
        };
        let known = self.listings.by_handle.lock().get(&handle).filter(|_| offset != 0).cloned();
        let names = match known {
            Some(names) => names,
            None => self.candidates(&place)?.into(),
        };
        self.listings.by_handle.lock().insert(handle, names.clone());

        let numbers = self.vfs.live.inodes().own_and_parent_numbers(ino).ok_or_else(stale)?;
        for position in offset as usize..DOTS.len() + names.len() {
            let next_offset = position as u64 + 1;
            let Some(name) = position.checked_sub(DOTS.len()).map(|at| &names[at]) else {
                let attributes = Attributes::of_removed_folder(numbers[position]);
                let name = DOTS[position];
                if add(ListingLine { name, next_offset, attributes, lifetime: Duration::ZERO }) {
                    break;
                }
                continue;
            };
            let mut outdated = None;
            let found = match self.entry(&place, name) {
                Ok(entry) if !entry.is_listed() => continue,
                Ok(entry) => {
                    let earlier = self.answers().at(&entry.path());
                    outdated = earlier.into_iter().find(|answer| {
                        answer.is_about(ino, name) && answer.meaning != entry.served.meaning()
                    });
                    self.hand_over(ino, name, entry, generation)
                }
                Err(error) => Err(error),
            };
            let (attributes, lifetime) = match found {
                Ok(found) => (found.attributes.ok_or_else(stale)?, found.lifetime),
                Err(error) if is_stale(&error) => continue,
                // The folder may be listed but not entered. The client takes number 0 for a bare name.
                Err(_) => (Attributes::of_empty_file(0, Duration::ZERO), Duration::ZERO),
            };
            let is_full = add(ListingLine { name, next_offset, attributes, lifetime });
            if is_full || !keeps {
                self.forget(attributes.ino, 1);
                // The record has the new answer now, but the client still has the old one.
                if let Some(answer) = outdated {
                    self.tasks.add(Task::Expire(answer));
                }
            }
            if is_full {
                break;
            }
        }
        if keeps && offset == 0 {
            self.vfs.note_listing(&mut self.vfs.live.inodes(), ino);
        }
        Ok(())
    }
}
