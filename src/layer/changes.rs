//! The real paths at which something may have changed. They are hints: what is there now is
//! always learnt from the disk.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use foldhash::HashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Look again at this path and all below it.
    Unknown,
    /// The file was written to, and its writer has not closed it.
    Writing,
    /// A writer closed the file.
    Written,
}

/// A tree of path parts.
#[derive(Default)]
pub struct Changes {
    here: Option<Change>,
    below: HashMap<OsString, Changes>,
}

impl Changes {
    pub fn add(&mut self, real: &Path, change: Change) {
        let node = real.iter().fold(self, |node, part| node.below.entry(part.into()).or_default());
        if change != Change::Unknown || node.here.is_none() {
            node.here = Some(change);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.here.is_none() && self.below.is_empty()
    }

    /// The changes at and below `real`.
    pub fn at(&self, real: &Path) -> Option<&Self> {
        real.iter().try_fold(self, |node, part| node.below.get(part))
    }

    /// Whether `real`, or a folder above it, is marked.
    pub fn touch(&self, real: &Path) -> bool {
        let mut parts = real.iter();
        std::iter::successors(Some(self), |node| node.below.get(parts.next()?))
            .any(|node| node.here.is_some())
    }

    /// The last that was seen of a writer of this file.
    pub fn write(&self, real: &Path) -> Option<Change> {
        self.at(real)?.here.filter(|&change| change != Change::Unknown)
    }

    /// The names directly below that are marked themselves.
    pub fn marked(&self) -> impl Iterator<Item = &OsStr> {
        self.below.iter().filter(|(_, node)| node.here.is_some()).map(|(name, _)| &**name)
    }
}
