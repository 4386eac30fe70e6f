//! Answers LOOKUP, GETATTR and FORGET for the snapshot, and chooses the TTL of each reply.
//!
//! The kernel may cache a dentry only if arcfs could invalidate that dentry later. So a reply gets
//! a TTL of zero whenever the inode table or the table of leases has no room to track it.
//!
//! A file is opened with no lock held, to learn its size. Each request therefore checks afterwards
//! that its folder still has the same snapshot, and starts again if not.

use std::io::{self, ErrorKind as IoKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attributes::forever_if;
use super::cache::leases;
use super::inodes::{Inodes, MARKER};
use super::{Attributes, FOREVER, Found, Ino, Vfs};
use crate::disk::disk_file::DiskFile;
use crate::error::{ErrorKind, Result};
use crate::layer::{File, Opening};
use crate::path::{self, Case, NAME_MAX};
use crate::trace::Event;
use crate::tree::{Folder, Node};

/// The name of an empty file that every case-insensitive folder appears to have. Wine takes this
/// file as a sign that the folder ignores case, and then skips its own slow search for other
/// spellings of a missing name.
pub(super) const MARKER_NAME: &[u8] = b".ciopfs";
/// The TTL of a packed file's dentry, once too many dentries have been given an unlimited TTL.
pub const SHORT_TTL: Duration = Duration::from_millis(500);
/// How many times one lookup rescans a loose file that keeps changing while it is being opened.
pub(super) const MOST_RECHECKS: usize = 8;

/// The result of opening a child of a folder to learn its size, which is done before the inode
/// table is locked.
#[derive(Default)]
pub(super) enum Opened {
    /// The child is a folder, or a file that could not be opened or did not need to be.
    #[default]
    Not,
    /// The file's size, and its descriptor if it is a loose file.
    Version(u64, Option<Arc<DiskFile>>),
}

impl Vfs {
    /// The current snapshot of the folder `ino`. Under `--cache strict`, all pending changes on
    /// disk are applied first.
    pub(super) fn snapshot(&self, ino: Ino) -> io::Result<Arc<Folder>> {
        if !self.settings.caches() {
            self.live.catch_up();
        }
        let folder = self.live.inodes().folder(ino).map(|inode| inode.folder.clone());
        folder.ok_or(IoKind::StaleNetworkFileHandle.into())
    }

    /// Opens a file to learn its exact size.
    pub(super) fn open_version(&self, file: &File, opening: Opening) -> Result<Opened> {
        let descriptor = file.loose().map(|file| file.descriptor(opening)).transpose()?;
        Ok(Opened::Version(file.size()?, descriptor))
    }

    /// Counts a new reference by the kernel to a child of `parent`. Returns the child's attributes,
    /// and the TTL of its dentry.
    pub(super) fn acquire(
        &self,
        inodes: &mut Inodes,
        parent: Ino,
        name: &[u8],
        node: &Node,
        opened: &Opened,
    ) -> (Attributes, Duration) {
        let ino = inodes.acquire(parent, name, node);
        let caches = self.settings.caches();
        match node {
            Node::File(file) => {
                let (size, ttl) = match opened {
                    Opened::Version(size, Some(open)) => {
                        let is_leased =
                            self.leases.grant(ino, (parent, name), open, Instant::now());
                        (Some(*size), if is_leased { leases::TTL } else { Duration::ZERO })
                    }
                    Opened::Version(size, None) => (
                        Some(*size),
                        if inodes.allow_unlimited_ttl(ino) { FOREVER } else { SHORT_TTL },
                    ),
                    _ => (None, Duration::ZERO),
                };
                (Attributes::of_file(&self.settings, ino, file, size), ttl.min(forever_if(caches)))
            }
            Node::Folder(folder) => {
                // Each spelling of a folder has its own inode, yet `stat` must show one number for
                // all of them. A lookup's reply cannot carry that shared number. With a TTL of zero
                // on the attributes, the kernel sends a GETATTR, whose reply can.
                let has_own_number = inodes.folder(ino).is_some_and(|inode| inode.stat_ino == ino);
                let ttl = forever_if(caches && has_own_number);
                (
                    Attributes { ttl, ..Attributes::of_folder(&self.settings, ino, folder) },
                    forever_if(caches),
                )
            }
        }
    }

    /// Looks up `name` in the folder `parent`. If the name exists, the kernel holds one more
    /// reference to its inode afterwards.
    pub fn lookup(&self, parent: Ino, name: &[u8]) -> io::Result<Found> {
        if name.len() > NAME_MAX {
            return Err(IoKind::InvalidFilename.into());
        }
        let mut rechecks = 0;
        loop {
            let folder = self.snapshot(parent)?;
            let child = folder.find(name).filter(|(_, node)| !node.is_absent());
            let opening =
                if rechecks == MOST_RECHECKS { Opening::MayHaveGrown } else { Opening::Exact };
            let file = child.and_then(|(_, node)| node.file());
            let opened = match file.map(|file| (file, self.open_version(file, opening))) {
                Some((file, Err(error)))
                    if error.kind() == ErrorKind::Changed && rechecks < MOST_RECHECKS =>
                {
                    self.live.recheck(file);
                    rechecks += 1;
                    continue;
                }
                outcome => outcome.and_then(|(_, opened)| opened.ok()).unwrap_or_default(),
            };

            let mut inodes = self.live.inodes();
            if !inodes.has_snapshot(parent, &folder) {
                continue;
            }
            inodes.note_reply(parent);
            let longest_ttl = forever_if(self.settings.caches());
            let (attributes, ttl) = match (child, &self.live.trace) {
                (Some((_, node)), _) => {
                    let (attributes, ttl) = self.acquire(&mut inodes, parent, name, node, &opened);
                    (Some(attributes), ttl)
                }
                _ if self.case == Case::Insensitive && self.case.same(name, MARKER_NAME) => {
                    (Some(Attributes::of_empty_file(MARKER, longest_ttl)), longest_ttl)
                }
                (None, Some(trace)) => {
                    let asked = inodes.folder(parent).map(|inode| path::join(&inode.path, name));
                    drop(inodes);
                    trace.record(Event::Miss, &asked.unwrap_or_default());
                    return Ok(Found { attributes: None, ttl: Duration::ZERO });
                }
                (None, None) => (None, longest_ttl),
            };
            // A dentry may be cached only if a later change can find it to invalidate it. That is
            // so for a name in the listed spelling, and for any spelling of a subfolder, which has
            // its own inode. Other spellings and missing names must be recorded first.
            let is_on_record =
                child.is_some_and(|(listed, node)| listed == name || node.folder().is_some());
            let may_cache =
                !ttl.is_zero() && (is_on_record || inodes.remember_spelling(parent, name));
            return Ok(Found { attributes, ttl: ttl.min(forever_if(may_cache)) });
        }
    }

    /// Takes back `count` of the references that lookups and listings gave the kernel.
    pub fn forget(&self, ino: Ino, count: u64) {
        let mut inodes = self.live.inodes();
        let forgotten = inodes.forget(ino, count);
        let may_be_leased = !matches!(forgotten, None | Some(File::Packed(..)));
        let _closed_after_unlocking = may_be_leased.then(|| self.leases.end(ino));
        drop(inodes);
        if let Some(File::Loose(file)) = &forgotten {
            file.close();
        }
    }

    /// Answers `stat` for an inode that the kernel holds.
    pub fn attributes(&self, ino: Ino) -> io::Result<Attributes> {
        if ino == MARKER {
            return Ok(Attributes::of_empty_file(ino, forever_if(self.settings.caches())));
        }
        let version =
            self.live.inodes().file(ino).map(|inode| (inode.file.clone(), inode.added_mode));
        if let Some((file, added_mode)) = version {
            let attributes = Attributes::of_file(&self.settings, ino, &file, file.size().ok());
            return Ok(Attributes { mode: attributes.mode | added_mode, ..attributes });
        }
        loop {
            let folder = self.snapshot(ino)?;
            let mut inodes = self.live.inodes();
            if !inodes.has_snapshot(ino, &folder) {
                continue;
            }
            inodes.note_reply(ino);
            let stat_ino = inodes.folder(ino).ok_or(IoKind::StaleNetworkFileHandle)?.stat_ino;
            return Ok(Attributes::of_folder(&self.settings, stat_ino, &folder));
        }
    }

    /// Takes a file's inode out of the snapshot's table, because the file has been copied up and
    /// its inode number now stands for the copy. Returns the kernel's reference count for that
    /// inode.
    pub(super) fn release_for_copy_up(&self, ino: Ino) -> Option<u64> {
        let lookups = self.live.inodes().release_for_copy_up(ino)?;
        self.leases.end(ino);
        Some(lookups)
    }
}
