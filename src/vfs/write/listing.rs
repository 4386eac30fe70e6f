//! Lists a directory, a part at a time.
//!
//! The names are collected once, when a listing starts, and each is resolved when its turn comes.
//! So a name that is deleted during the listing is skipped, and none is listed twice.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::lookup::Lookups;
use super::real::{is_stale, stale};
use crate::vfs::{Attributes, Found, Ino, ListingLine};

const DOTS: [&[u8]; 2] = [b".", b".."];

/// The open directories of a writable tree.
pub struct Listings {
    lookups: Arc<Lookups>,
    /// The names of each open directory, as they were when its listing began. An offset is a position in
    /// that list, so it keeps its meaning whatever happens to the directory.
    by_handle: Mutex<HashMap<u64, Arc<[Vec<u8>]>>>,
    last_handle: AtomicU64,
}

impl Listings {
    pub(super) fn new(lookups: &Arc<Lookups>) -> Self {
        Self {
            lookups: lookups.clone(),
            by_handle: Mutex::default(),
            last_handle: AtomicU64::default(),
        }
    }

    /// Returns the handle for one listing.
    pub fn open(&self) -> u64 {
        self.last_handle.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn close(&self, handle: u64) {
        self.by_handle.lock().remove(&handle);
    }

    /// Lists from `offset` on, until `add` says that the reply is full. With `is_plus`, the request is a
    /// READDIRPLUS, and the kernel keeps a reference to each inode.
    pub fn list(
        &self,
        ino: Ino,
        handle: u64,
        offset: u64,
        is_plus: bool,
        mut add: impl FnMut(ListingLine) -> bool,
    ) -> io::Result<()> {
        let Lookups { vfs, resolver, cache, .. } = &*self.lookups;
        if offset == 0 && !vfs.settings.caches() {
            vfs.live.catch_up();
        }
        let _names = resolver.lock_to_read();
        let generation = resolver.dir_cache.generation();
        let dir = match resolver.cached_dir_of(ino) {
            Err(error) if is_stale(&error) => return Err(rustix::io::Errno::NOENT.into()),
            dir => dir?,
        };
        let known = self.by_handle.lock().get(&handle).filter(|_| offset != 0).cloned();
        let names = match known {
            Some(names) => names,
            None => dir.candidate_names()?.into(),
        };
        self.by_handle.lock().insert(handle, names.clone());

        let dot_numbers = vfs.live.inodes().own_and_parent_numbers(ino).ok_or_else(stale)?;
        for position in offset as usize..DOTS.len() + names.len() {
            let next_offset = position as u64 + 1;
            let Some(name) = position.checked_sub(DOTS.len()).map(|index| &names[index]) else {
                // The kernel uses only the inode number and the type of `.` and `..`, so any
                // folder's attributes will do.
                let attributes = Attributes::of_removed_folder(dot_numbers[position]);
                let name = DOTS[position];
                if add(ListingLine { name, next_offset, attributes, ttl: Duration::ZERO }) {
                    break;
                }
                continue;
            };
            let found = match resolver.entry(&dir, name) {
                Ok(entry) if !entry.is_listed() => continue,
                Ok(entry) => {
                    // `reply` records the new dentry in `KernelCache`, as if the kernel had it. But
                    // the kernel keeps its old dentry if this entry does not fit in the reply, or
                    // if the request is a plain READDIR. So a stale old dentry is expired first.
                    cache.expire_if_changed(ino, name, &entry);
                    self.lookups.reply(ino, name, entry, generation)
                }
                Err(error) => Err(error),
            };
            let (attributes, ttl) = match found {
                Ok(Found { attributes: Some(attributes), ttl }) => (attributes, ttl),
                Ok(Found { attributes: None, .. }) => continue,
                Err(error) if is_stale(&error) => continue,
                // The name exists but cannot be examined, as in a directory that may be listed but
                // not entered. It is listed with no attributes, which inode 0 stands for, and a
                // `stat` of it reports the error.
                Err(_) => (Attributes::of_empty_file(0, Duration::ZERO), Duration::ZERO),
            };
            let is_full = add(ListingLine { name, next_offset, attributes, ttl });
            if is_full || !is_plus {
                self.lookups.forget(attributes.ino, 1);
            }
            if is_full {
                break;
            }
        }
        if is_plus && offset == 0 {
            vfs.note_listing(&mut vfs.live.inodes(), ino);
        }
        Ok(())
    }
}
