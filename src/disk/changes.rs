//! The set of real paths at which something may have changed. These are only hints of where to
//! look, and what is there now is always read from the disk.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Instant;

use foldhash::HashMap;

use crate::path::{self, Case};

/// What is known to have happened at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Anything may have happened, so this path and everything below it must be scanned again.
    Unknown,
    /// The file was written to, and its writer has not closed it.
    Writing,
    /// A writer closed the file.
    Written,
}

/// A set of changed paths, stored as a tree of their components. A path that is in the set is
/// called *marked*.
///
/// Letter case is ignored, because a disk that ignores case reports each name as the writer spelled
/// it. On other disks, that costs at most a needless scan.
#[derive(Default)]
pub struct DiskChanges {
    here: Option<Change>,
    /// The spellings in which this component was reported.
    spellings: Vec<Vec<u8>>,
    /// The times at which a complete file arrived at this path.
    arrivals: Vec<Instant>,
    below: HashMap<Vec<u8>, DiskChanges>,
}

fn key(part: &OsStr) -> Vec<u8> {
    Case::Insensitive.key(path::bytes(part)).into_owned()
}

impl DiskChanges {
    pub fn add(&mut self, real: &Path, change: Change) {
        self.mark(real, change);
    }

    /// Records that a whole file has arrived: its writer has closed it, or it was renamed into place.
    pub fn add_arrival(&mut self, real: &Path, change: Change) {
        self.mark(real, change).arrivals.push(Instant::now());
    }

    fn mark(&mut self, real: &Path, change: Change) -> &mut Self {
        let node = real.iter().fold(self, |node, part| {
            let child = node.below.entry(key(part)).or_default();
            if !child.spellings.iter().any(|known| known == path::bytes(part)) {
                child.spellings.push(path::bytes(part).into());
            }
            child
        });
        if change != Change::Unknown || node.here.is_none() {
            node.here = Some(change);
        }
        node
    }

    /// Adds changes that came later than these.
    pub fn extend(&mut self, later: &Self) {
        if later.here.is_some_and(|change| change != Change::Unknown) || self.here.is_none() {
            self.here = later.here;
        }
        for spelling in &later.spellings {
            if !self.spellings.contains(spelling) {
                self.spellings.push(spelling.clone());
            }
        }
        for (key, node) in &later.below {
            self.below.entry(key.clone()).or_default().extend(node);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.here.is_none() && self.below.is_empty()
    }

    /// The changes at and below `real`.
    pub fn at(&self, real: &Path) -> Option<&Self> {
        real.iter().try_fold(self, |node, part| node.below.get(&key(part)))
    }

    /// Whether `real`, or a folder above it, is marked.
    pub fn touch(&self, real: &Path) -> bool {
        let mut parts = real.iter();
        std::iter::successors(Some(self), |node| node.below.get(&key(parts.next()?)))
            .any(|node| node.here.is_some())
    }

    /// Whether the file at `real` was written to, and if so, whether its writer has closed it.
    pub fn write(&self, real: &Path) -> Option<Change> {
        self.at(real)?.here.filter(|&change| change != Change::Unknown)
    }

    /// Returns `files` in the order in which they arrived. A file that arrived twice is there twice.
    pub fn arrivals<'a>(&self, files: impl IntoIterator<Item = &'a Path>) -> Vec<&'a Path> {
        let mut all = Vec::new();
        for real in files {
            all.extend(
                self.at(real).iter().flat_map(|node| &node.arrivals).map(|&time| (time, real)),
            );
        }
        all.sort_unstable();
        all.into_iter().map(|(_, real)| real).collect()
    }

    /// Each spelling of each child's name, with whether that child is marked itself and not merely
    /// has marks below it.
    pub fn names(&self) -> impl Iterator<Item = (&[u8], bool)> {
        let nodes = self.below.values();
        nodes.flat_map(|node| node.spellings.iter().map(|name| (&name[..], node.here.is_some())))
    }

    /// Calls `visitor` with each marked path, joined to `prefix`.
    pub fn marked_paths(&self, prefix: &[u8], visitor: &mut dyn FnMut(&[u8], Change)) {
        if let Some(change) = self.here {
            return visitor(prefix, change);
        }
        for node in self.below.values() {
            for name in &node.spellings {
                node.marked_paths(&path::join(prefix, name), visitor);
            }
        }
    }

    /// Whether a name directly below is marked, in any spelling.
    pub fn marks(&self, name: &[u8]) -> bool {
        self.below.get(&*Case::Insensitive.key(name)).is_some_and(|node| node.here.is_some())
    }
}
