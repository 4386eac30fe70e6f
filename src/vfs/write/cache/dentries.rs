//! The record of the dentries that the kernel may have cached, and of what each was said to mean.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::path::{self, Case};
use crate::vfs::Ino;
use crate::vfs::write::entry::Identity;

/// Past this many paths, the kernel is made to expire all its dentries, and the record starts afresh.
const MOST_PATHS: usize = 1 << 19;

/// What the kernel was told about one spelling of a name.
#[derive(Clone, PartialEq)]
pub struct Dentry {
    pub parent: Ino,
    pub name: Box<[u8]>,
    pub identity: Identity,
    /// This is `None` for a negative dentry.
    pub ino: Option<Ino>,
}

impl Dentry {
    pub fn is_for(&self, parent: Ino, name: &[u8]) -> bool {
        self.parent == parent && *self.name == *name
    }
}

/// A path in upper case. All spellings of a path share one key, since a change to one of them may concern
/// the others.
pub type Key = Box<[u8]>;

fn key(path: &[u8]) -> Key {
    Case::Insensitive.key(path).into()
}

/// The dentries that the kernel may have, by path.
#[derive(Default)]
pub struct Dentries(Mutex<BTreeMap<Key, Vec<Dentry>>>);

impl Dentries {
    /// Records a dentry, in place of any earlier one for the same spelling.
    pub fn insert(&self, path: &[u8], dentry: Dentry) {
        let mut by_key = self.0.lock();
        let spellings = by_key.entry(key(path)).or_insert_with(|| Vec::with_capacity(1));
        spellings.retain(|earlier| !earlier.is_for(dentry.parent, &dentry.name));
        spellings.push(dentry);
    }

    /// Removes one dentry, unless a newer one has taken its place.
    pub fn remove(&self, path: &[u8], dentry: &Dentry) {
        let key = key(path);
        let mut by_key = self.0.lock();
        if let Some(spellings) = by_key.get_mut(&key) {
            spellings.retain(|other| other != dentry);
            if spellings.is_empty() {
                by_key.remove(&key);
            }
        }
    }

    /// Removes the dentry for one spelling, and returns it.
    pub fn take(&self, path: &[u8], parent: Ino, name: &[u8]) -> Option<Dentry> {
        let dentry = self.at(path).into_iter().find(|dentry| dentry.is_for(parent, name))?;
        self.remove(path, &dentry);
        Some(dentry)
    }

    /// The dentries for all spellings of a path.
    pub fn at(&self, path: &[u8]) -> Vec<Dentry> {
        self.0.lock().get(&key(path)).cloned().unwrap_or_default()
    }

    /// The dentries for everything in a directory, at any depth and in any spelling.
    pub fn below(&self, directory: &[u8]) -> Vec<(Key, Dentry)> {
        let prefix: Key = path::join(&key(directory), b"").into();
        let mut found = Vec::new();
        for (key, spellings) in self.0.lock().range(prefix.clone()..) {
            if !key.starts_with(&prefix) {
                break;
            }
            found.extend(spellings.iter().map(|dentry| (key.clone(), dentry.clone())));
        }
        found
    }

    /// Removes and returns all dentries, if there are too many.
    pub fn take_excess(&self) -> Vec<Dentry> {
        let mut by_key = self.0.lock();
        if by_key.len() < MOST_PATHS {
            return Vec::new();
        }
        std::mem::take(&mut *by_key).into_values().flatten().collect()
    }
}
