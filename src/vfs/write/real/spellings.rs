//! Finds a name in a folder on disk whatever its letter case.

use std::collections::BTreeSet;
use std::io;
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

use super::directory::Directory;
use super::stat::{FileId, Stat};
use crate::path::Case;

const MOST_FOLDERS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// The names of one folder. It may hold names that have gone since, so each match is checked.
struct Index {
    /// The folder's stat when the index was last known to be complete.
    folder: Stat,
    /// Each name in upper case, with the name itself.
    names: BTreeSet<(Vec<u8>, Vec<u8>)>,
}

impl Index {
    fn add(&mut self, name: Vec<u8>) {
        self.names.insert((Case::Insensitive.key(&name).into_owned(), name));
    }

    fn spellings_of(&self, name: &[u8]) -> Vec<Vec<u8>> {
        let key = Case::Insensitive.key(name).into_owned();
        let from_there = self.names.range((key.clone(), Vec::new())..);
        let matching = from_there.take_while(|(other_key, _)| *other_key == key);
        matching.map(|(_, spelling)| spelling.clone()).collect()
    }
}

/// An index of names for each folder in which another spelling was lately looked for.
pub struct Spellings(Mutex<LruCache<FileId, Index>>);

impl Default for Spellings {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_FOLDERS)))
    }
}

impl Spellings {
    /// The entry with exactly this name, or else the bytewise first that has it in another case.
    pub fn find(&self, folder: &Directory, name: &[u8]) -> io::Result<Option<(Vec<u8>, Stat)>> {
        match folder.stat_of(name)? {
            Some(stat) => Ok(Some((name.into(), stat))),
            None => self.find_other(folder, name),
        }
    }

    /// Does what [`Self::find`] does, for a name that is known to be missing in its own spelling.
    pub fn find_other(
        &self,
        folder: &Directory,
        name: &[u8],
    ) -> io::Result<Option<(Vec<u8>, Stat)>> {
        for spelling in self.spellings_of(folder, name)? {
            if let Some(stat) = folder.stat_of(&spelling)? {
                return Ok(Some((spelling, stat)));
            }
        }
        Ok(None)
    }

    /// The names in a folder that equal `name` in some letter case. The folder is listed again only
    /// if it has changed since it was indexed.
    fn spellings_of(&self, folder: &Directory, name: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let now = Stat::of(folder)?;
        if let Some(index) = self.0.lock().get(&now.id)
            && index.folder.same_state(&now)
        {
            return Ok(index.spellings_of(name));
        }
        let mut index = Index { folder: now, names: BTreeSet::new() };
        match folder.names() {
            Ok(names) => {
                for listed in names {
                    index.add(listed);
                }
            }
            // A folder that may be entered but not listed has only its exact spellings.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) => return Err(error),
        }
        let spellings = index.spellings_of(name);
        self.0.lock().put(now.id, index);
        Ok(spellings)
    }

    /// Runs one of our own changes to the entry `name`, and keeps the folder's index valid through
    /// it. Otherwise each new file would cost a whole listing.
    pub fn changing<T>(
        &self,
        folder: &Directory,
        name: &[u8],
        change: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let before = Stat::of(folder)?;
        let outcome = change()?;
        if let Some(index) = self.0.lock().get_mut(&before.id) {
            index.add(name.into());
            if index.folder.same_state(&before) {
                index.folder = Stat::of(folder).unwrap_or(before);
            }
        }
        Ok(outcome)
    }

    /// Adds a name that an event has reported. A folder's times can be too coarse to show it.
    pub fn notice(&self, folder: &Directory, name: &[u8]) {
        if let Ok(stat) = Stat::of(folder)
            && let Some(index) = self.0.lock().peek_mut(&stat.id)
        {
            index.add(name.into());
        }
    }
}
