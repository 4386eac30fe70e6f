//! Hides, until the mount ends, what the game has removed but no whiteout may hide.
//!
//! An upper directory has whiteouts only for files, because a whiteout for a folder would also hide a
//! save that is later made in that folder of the game. Yet a game expects a folder that it has removed to
//! be gone. A tombstone hides such a folder, in memory only, and for only as long as nothing new appears
//! in it. The next mount may show the folder again, empty.

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::path::{self, Case};
use crate::tree::Node;
use crate::vfs::write::entry::{Branch, Entry};
use crate::vfs::write::real::Stat;

/// What was left under a name when the game removed it.
struct Tombstone {
    /// A mod's folder with all its files whited out, or an archive's entry that was shown loose.
    lower: Option<Node>,
    /// A folder of the game that holds only hidden files, or that a mod's file has hidden.
    in_game: Option<Stat>,
}

/// The tombstones of one mount, by the case rule's key of each path.
pub struct Tombstones {
    case: Case,
    by_key: RwLock<HashMap<Vec<u8>, Tombstone>>,
}

impl Tombstones {
    pub fn new(case: Case) -> Self {
        Self { case, by_key: RwLock::default() }
    }

    /// Hides all that is now under the name of `entry`.
    pub fn add(&self, entry: &Entry) {
        let in_game = entry.real_in(Branch::Game).map(|real| real.stat);
        let tombstone = Tombstone { lower: entry.lower.clone(), in_game };
        self.by_key.write().insert(self.case.key(&entry.path()).into_owned(), tombstone);
    }

    /// Ends the tombstone at a path, because something new has been put there.
    pub fn remove(&self, path: &[u8]) {
        self.by_key.write().remove(&*self.case.key(path));
    }

    /// Ends the tombstones at a path and at each directory above it.
    pub fn remove_along(&self, mut path: &[u8]) {
        while !path.is_empty() {
            self.remove(path);
            path = path::split(path).0;
        }
    }

    /// Ends the tombstones at a path and at everything below it.
    pub fn remove_below(&self, path: &[u8]) {
        let prefix = path::join(&self.case.key(path), b"");
        self.by_key.write().retain(|key, _| !key.starts_with(&prefix));
        self.remove(path);
    }

    /// Whether the name of `entry` has a tombstone, and nothing has changed under that name since.
    pub fn hides(&self, entry: &Entry) -> bool {
        let tombstones = self.by_key.read();
        if tombstones.is_empty() {
            return false;
        }
        let Some(tombstone) = tombstones.get(&*self.case.key(&entry.path())) else { return false };
        let is_game_unchanged = match (entry.real_in(Branch::Game), &tombstone.in_game) {
            (Some(real), Some(then)) => real.stat.id == then.id && real.stat.same_state(then),
            (now, _) => now.is_none(),
        };
        let is_lower_unchanged = match (&entry.lower, &tombstone.lower) {
            (Some(Node::Folder(now)), Some(Node::Folder(then))) => {
                let mut has_new_file = false;
                then.changes(now, b"", &mut |path| has_new_file |= then.file_at(path).is_none());
                !has_new_file
            }
            (Some(now), Some(then)) => now.stands_for(then),
            (now, _) => now.is_none(),
        };
        let has_file_in_upper =
            entry.reals.iter().any(|real| real.branch != Branch::Game && !real.is_folder());
        is_game_unchanged && is_lower_unchanged && !has_file_in_upper
    }
}
