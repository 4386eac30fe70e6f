//! The real files that the client holds, and which files it has open.
//!
//! A real file has one inode however many names it has, and keeps it through renames. Folders and the
//! files of the lower tree have theirs in the live tree's table.

use std::fs::File;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::home::Home;
use super::real::{FileId, Status};
use crate::disk::source::Source;
use crate::vfs::Ino;
use crate::vfs::ahead::seeks::Stream;
use crate::vfs::inodes::{REAL_FILES, numbers_from};

/// How long after a stale answer a thread's requests count as its retry.
const RETRY_TIME: Duration = Duration::from_secs(1);

/// A name, and the folder that it is in.
pub type Name = (Ino, Box<[u8]>);

/// A real file, link, pipe, socket or device that the client holds.
pub struct RealNode {
    pub home: Home,
    /// Its status when the client's cached content was last known to be right.
    pub cached: Status,
    /// The names under which the client has found it.
    pub names: Vec<Name>,
    pub reader: Option<Arc<File>>,
    pub writer: Option<Arc<File>>,
    /// Keeps it within reach although it may have lost its name.
    pub anchor: Option<Arc<File>>,
    /// When a program in the mount last wrote to it or locked it.
    pub last_write: Option<Instant>,
    pub stream: Stream,
    /// A program has opened it, so the client may have its content.
    pub was_opened: bool,
    /// If it is only a scratch copy: the path of the file that its content is written back to.
    pub write_back: Option<Vec<u8>>,
    /// It was copied only for the sake of its attributes, and has not been written to since.
    pub is_copied_only_for_attributes: bool,
    lookups: u64,
}

impl RealNode {
    /// Any descriptor that is open on it.
    pub fn descriptor(&self) -> Option<Arc<File>> {
        self.writer.as_ref().or(self.reader.as_ref()).or(self.anchor.as_ref()).cloned()
    }

    pub fn add_name(&mut self, folder: Ino, name: &[u8]) {
        if !self.names.iter().any(|known| known.0 == folder && *known.1 == *name) {
            self.names.push((folder, name.into()));
        }
    }
}

/// How often a file is open.
#[derive(Clone, Copy, Default)]
pub struct Opens {
    pub all: u32,
    pub for_writing: u32,
}

/// The table of real files. Nothing touches the disk while its mutex is held.
#[derive(Default)]
pub struct Nodes {
    real: HashMap<Ino, RealNode>,
    by_id: HashMap<FileId, Ino>,
    opens: HashMap<Ino, Opens>,
    /// The loose files of the snapshot that programs have open.
    sources: HashMap<Ino, Arc<Source>>,
    /// The inodes of whose changes an event will tell, so that their attributes may be cached.
    heard: HashSet<Ino>,
    /// The threads that were told that an inode is stale, and are about to try again.
    retrying: HashMap<u32, Instant>,
}

impl Nodes {
    pub fn get(&mut self, ino: Ino) -> Option<&mut RealNode> {
        self.real.get_mut(&ino)
    }

    pub fn ino_of(&self, id: FileId) -> Option<Ino> {
        self.by_id.get(&id).copied()
    }

    /// Counts one more reference by the client to a real file, and returns its inode.
    pub fn acquire(&mut self, home: Home, status: &Status) -> (Ino, &mut RealNode) {
        let ino = self.ino_of(status.id).unwrap_or_else(|| self.free_number(REAL_FILES, status.id));
        if !self.real.contains_key(&ino) {
            self.insert(ino, home, status, 0);
        }
        let node = self.real.get_mut(&ino).expect("it was just inserted");
        node.lookups += 1;
        node.home = home;
        (ino, node)
    }

    /// A file gets the same number again after the client has forgotten it, unless that is taken.
    fn free_number(&self, range: Range<Ino>, id: FileId) -> Ino {
        let seed = FixedState::default().hash_one((id.device, id.inode));
        let mut numbers = numbers_from(range, seed);
        numbers.find(|ino| !self.real.contains_key(ino)).expect("memory ends first")
    }

    /// Makes `ino`, to which the client has so many references, stand for a real file.
    pub fn insert(&mut self, ino: Ino, home: Home, status: &Status, lookups: u64) {
        let node = RealNode {
            home,
            cached: *status,
            names: Vec::new(),
            reader: None,
            writer: None,
            anchor: None,
            last_write: None,
            stream: Stream::default(),
            was_opened: false,
            write_back: None,
            is_copied_only_for_attributes: false,
            lookups,
        };
        self.by_id.insert(status.id, ino);
        self.real.insert(ino, node);
    }

    /// Takes a node out of the table, and returns it with the number of the client's references.
    pub fn remove(&mut self, ino: Ino) -> Option<(RealNode, u64)> {
        let node = self.real.remove(&ino)?;
        if self.ino_of(node.cached.id) == Some(ino) {
            self.by_id.remove(&node.cached.id);
        }
        let lookups = node.lookups;
        Some((node, lookups))
    }

    /// Takes back references to a real file. Returns its node if they were the last.
    pub fn forget(&mut self, ino: Ino, count: u64) -> Option<RealNode> {
        let node = self.get(ino)?;
        node.lookups = node.lookups.saturating_sub(count);
        if node.lookups != 0 {
            return None;
        }
        self.heard.remove(&ino);
        self.remove(ino).map(|(node, _)| node)
    }

    pub fn opens(&self, ino: Ino) -> Opens {
        self.opens.get(&ino).copied().unwrap_or_default()
    }

    pub fn count_open(&mut self, ino: Ino, for_writing: bool) {
        let opens = self.opens.entry(ino).or_default();
        opens.all += 1;
        opens.for_writing += u32::from(for_writing);
    }

    pub fn hold_until_closed(&mut self, ino: Ino, source: Arc<Source>) {
        self.sources.insert(ino, source);
    }

    /// Returns the loose file that was held for `ino`, if no program has that open any more.
    pub fn take_unneeded_source(&mut self, ino: Ino) -> Option<Arc<Source>> {
        if self.opens(ino).all == 0 { self.sources.remove(&ino) } else { None }
    }

    /// Returns the descriptors that are no longer needed, to be closed with no lock held.
    pub fn count_close(&mut self, ino: Ino, for_writing: bool) -> Vec<Arc<File>> {
        let mut opens = self.opens(ino);
        opens.all = opens.all.saturating_sub(1);
        opens.for_writing = opens.for_writing.saturating_sub(for_writing.into());
        if opens.all == 0 {
            self.opens.remove(&ino);
        } else {
            self.opens.insert(ino, opens);
        }
        let mut unneeded = Vec::new();
        let Some(node) = self.get(ino) else { return unneeded };
        if node.names.is_empty() && node.anchor.is_none() {
            node.anchor = node.descriptor();
        }
        if opens.for_writing == 0 {
            unneeded.extend(node.writer.take());
        }
        if opens.all == 0 {
            unneeded.extend(node.reader.take());
            if !node.names.is_empty() && node.write_back.is_none() {
                unneeded.extend(node.anchor.take());
            }
        }
        unneeded
    }

    pub fn is_heard(&self, ino: Ino) -> bool {
        self.heard.contains(&ino)
    }

    pub fn set_heard(&mut self, ino: Ino, is_heard: bool) {
        if is_heard {
            self.heard.insert(ino);
        } else {
            self.heard.remove(&ino);
        }
    }

    pub fn expect_retry(&mut self, thread: u32) {
        self.retrying.retain(|_, since| since.elapsed() < RETRY_TIME);
        self.retrying.insert(thread, Instant::now());
    }

    pub fn is_retrying(&self, thread: u32) -> bool {
        self.retrying.get(&thread).is_some_and(|since| since.elapsed() < RETRY_TIME)
    }

    /// Returns whether the thread was retrying.
    pub fn end_retry(&mut self, thread: u32) -> bool {
        self.retrying.remove(&thread).is_some_and(|since| since.elapsed() < RETRY_TIME)
    }
}
