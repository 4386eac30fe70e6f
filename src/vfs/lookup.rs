//! Looking up names and attributes, and deciding how long the client may keep each.

use std::io::{self, ErrorKind as IoKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attributes::forever_if;
use super::cache::leases;
use super::inodes::{Inodes, MARKER};
use super::{Attributes, FOREVER, Found, Ino, Vfs};
use crate::disk::source::Source;
use crate::error::{ErrorKind, Result};
use crate::layer::{File, Opening};
use crate::path::{self, Case, NAME_MAX};
use crate::trace::Event;
use crate::tree::{Folder, Node};

/// Wine takes a folder with this file to ignore case, and then skips its own search for other
/// spellings of a missing name.
pub(super) const MARKER_NAME: &[u8] = b".ciopfs";
/// How long the name of a packed file is cached once there is no more room for lasting ones.
pub const BRIEFLY: Duration = Duration::from_millis(500);
/// How often a lookup reads a folder anew because its file has changed again.
pub(super) const MOST_RECHECKS: usize = 8;

/// What was learnt from the disk about a child, before it is handed to the client.
#[derive(Default)]
pub(super) enum Opened {
    /// It is a folder, or a file that was not opened.
    #[default]
    Not,
    /// The file's size, and its descriptor if it is a loose file.
    Version(u64, Option<Arc<Source>>),
}

impl Vfs {
    /// The present version of the folder `ino`. Under `--cache strict` this first takes in all changes.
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

    /// Hands the client a reference to a child. Returns its attributes, and the name's lifetime.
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
                let (size, lifetime) = match opened {
                    Opened::Version(size, Some(open)) => {
                        let is_leased =
                            self.leases.grant(ino, (parent, name), open, Instant::now());
                        (Some(*size), if is_leased { leases::TERM } else { Duration::ZERO })
                    }
                    Opened::Version(size, None) => {
                        (Some(*size), if inodes.make_lasting(ino) { FOREVER } else { BRIEFLY })
                    }
                    _ => (None, Duration::ZERO),
                };
                (
                    Attributes::of_file(&self.settings, ino, file, size),
                    lifetime.min(forever_if(caches)),
                )
            }
            Node::Folder(folder) => {
                // This reply can carry only the spelling's own number, and what the tree knows. If it
                // is not cached, the client asks `attributes`, and learns the rest.
                let has_own_number = inodes.folder(ino).is_some_and(|inode| inode.stat_ino == ino);
                let lifetime = forever_if(caches && has_own_number);
                (
                    Attributes { lifetime, ..Attributes::of_folder(&self.settings, ino, folder) },
                    forever_if(caches),
                )
            }
        }
    }

    /// Answers what `name` means in the folder `parent`. The client then holds one more reference to
    /// the inode.
    pub fn lookup(&self, parent: Ino, name: &[u8]) -> io::Result<Found> {
        if name.len() > NAME_MAX {
            return Err(IoKind::InvalidFilename.into());
        }
        let mut rechecks = 0;
        loop {
            let folder = self.snapshot(parent)?;
            let child = folder.find(name);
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
            if !inodes.shows(parent, &folder) {
                continue;
            }
            inodes.note_answer(parent);
            let lasting = forever_if(self.settings.caches());
            let (attributes, lifetime) = match (child, &self.live.trace) {
                (Some((_, node)), _) => {
                    let (attributes, lifetime) =
                        self.acquire(&mut inodes, parent, name, node, &opened);
                    (Some(attributes), lifetime)
                }
                _ if self.case == Case::Insensitive && self.case.same(name, MARKER_NAME) => {
                    (Some(Attributes::of_empty_file(MARKER, lasting)), lasting)
                }
                (None, Some(trace)) => {
                    let asked = inodes.folder(parent).map(|inode| path::join(&inode.path, name));
                    drop(inodes);
                    trace.record(Event::Miss, &asked.unwrap_or_default());
                    return Ok(Found { attributes: None, lifetime: Duration::ZERO });
                }
                (None, None) => (None, lasting),
            };
            // A folder's inode is its own record of the spelling.
            let is_on_record =
                child.is_some_and(|(listed, node)| listed == name || node.folder().is_some());
            let may_cache =
                !lifetime.is_zero() && (is_on_record || inodes.remember_spelling(parent, name));
            return Ok(Found { attributes, lifetime: lifetime.min(forever_if(may_cache)) });
        }
    }

    /// Takes back `count` of the references that lookups and listings gave the client.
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

    /// Answers `stat` for an inode that the client holds.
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
            if !inodes.shows(ino, &folder) {
                continue;
            }
            inodes.note_answer(ino);
            let stat_ino = inodes.folder(ino).ok_or(IoKind::StaleNetworkFileHandle)?.stat_ino;
            return Ok(Attributes::of_folder(&self.settings, stat_ino, &folder));
        }
    }

    /// Gives up a version's inode for a real copy of it. Returns how many references the client has.
    pub(super) fn surrender(&self, ino: Ino) -> Option<u64> {
        let lookups = self.live.inodes().surrender(ino)?;
        self.leases.end(ino);
        Some(lookups)
    }
}
