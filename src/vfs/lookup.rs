//! Looking up names and attributes, and deciding how long the client may keep each.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind as IoKind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attributes::forever_if;
use super::inodes::{Forgotten, Inodes, MARKER};
use super::upper::UpperFile;
use super::{Attributes, FOREVER, Found, Ino, ROOT, Vfs, leases};
use crate::disk;
use crate::error::{At, Error, ErrorKind, Result};
use crate::inspect::trace::Event;
use crate::layer::{File, Opening};
use crate::path::{self, Case, NAME_MAX};
use crate::source::Source;
use crate::stamp::Stamp;
use crate::tree::{Folder, Node};

/// Wine takes a folder with this file to ignore case, and then skips its own search for other
/// spellings of a missing name.
const MARKER_NAME: &[u8] = b".ciopfs";
/// How long the name of a packed file is cached once there is no more room for lasting ones.
pub const BRIEFLY: Duration = Duration::from_millis(500);
/// How often a lookup reads a folder anew because its file has changed again.
pub(super) const MOST_RECHECKS: usize = 8;

/// What must be learnt from the disk before a file is handed to the client.
#[derive(Default)]
pub(super) enum Opened {
    /// It is a folder, or could not be opened, or need not be.
    #[default]
    Not,
    /// Its size, and the descriptor of a loose one.
    Version(u64, Option<Arc<Source>>),
    Upper(Arc<UpperFile>, Metadata),
}

impl Vfs {
    /// The folder as it is now.
    pub(super) fn snapshot(&self, ino: Ino) -> io::Result<Arc<Folder>> {
        if !self.settings.caches() {
            self.live.catch_up();
        }
        let folder = self.live.inodes.lock().folder(ino).map(|inode| inode.folder.clone());
        folder.ok_or(IoKind::StaleNetworkFileHandle.into())
    }

    /// `file` is the child `name` of `parent`.
    pub(super) fn open_child(
        &self,
        parent: Ino,
        name: &[u8],
        file: &File,
        opening: Opening,
    ) -> Result<Opened> {
        if let Some(loose) = file.loose().filter(|_| self.is_upper(file)) {
            return self.open_upper_child(parent, name, &loose.real);
        }
        let descriptor = file.loose().map(|file| file.descriptor(opening)).transpose()?;
        Ok(Opened::Version(file.size()?, descriptor))
    }

    fn open_upper_child(&self, parent: Ino, name: &[u8], real: &Path) -> Result<Opened> {
        let reach = self.live.context.disk.reach(real);
        let metadata = match fs::symlink_metadata(&reach) {
            Err(error) if !disk::is_absence(&error) => return Err(error).at(real),
            found => {
                found.ok().filter(Metadata::is_file).ok_or_else(|| Error::changed().at(real))?
            }
        };
        let inodes = self.live.inodes.lock();
        let held = inodes
            .child_path(parent, name)
            .and_then(|path| Some(inodes.upper_at(&path)?.1.clone()));
        drop(inodes);
        let file = held.filter(|held| held.is(&metadata));
        Ok(Opened::Upper(
            file.unwrap_or_else(|| Arc::new(UpperFile::existing(reach.into_owned(), &metadata))),
            metadata,
        ))
    }

    fn acquire_upper(
        &self,
        inodes: &mut Inodes,
        parent: Ino,
        name: &[u8],
        file: &Arc<UpperFile>,
        metadata: &Metadata,
    ) -> Attributes {
        let path = inodes.child_path(parent, name).unwrap_or_default();
        // Another lookup may have got there first.
        let held = inodes
            .upper_at(&path)
            .map(|it| it.1.clone())
            .filter(|held| Arc::ptr_eq(held, file) || held.is(metadata));
        Attributes::of_upper(
            &self.settings,
            inodes.acquire_upper(&path, held.as_ref().unwrap_or(file)),
            metadata,
        )
    }

    /// Hands the client a reference to a child. Returns its attributes, and the name's lifetime.
    ///
    /// The client cannot know that a change to one spelling of a name changes the others. So no name
    /// of a file that it could change is cached.
    pub(super) fn acquire(
        &self,
        inodes: &mut Inodes,
        parent: Ino,
        name: &[u8],
        node: &Node,
        opened: &Opened,
    ) -> (Attributes, Duration) {
        if let Opened::Upper(file, metadata) = opened {
            return (self.acquire_upper(inodes, parent, name, file, metadata), Duration::ZERO);
        }
        let (ino, caches) = (inodes.acquire(parent, name, node), self.settings.caches());
        match node {
            Node::File(file) => {
                let (size, lifetime) = match opened {
                    Opened::Version(size, Some(open)) => {
                        let is_leased = self.leases.grant(ino, Some(parent), open, Instant::now());
                        (Some(*size), if is_leased { leases::TERM } else { Duration::ZERO })
                    }
                    Opened::Version(size, None) => {
                        (Some(*size), if inodes.make_lasting(ino) { FOREVER } else { BRIEFLY })
                    }
                    _ => (None, Duration::ZERO),
                };
                let is_fixed = self.write_layer.as_ref().is_none_or(|layer| layer.is_beneath);
                (
                    Attributes::of_file(&self.settings, ino, file, size),
                    lifetime.min(forever_if(caches && is_fixed)),
                )
            }
            Node::Folder(folder) => {
                // This reply can carry only the spelling's own number, and what the tree knows. If it
                // is not cached, the client asks `attributes`, and learns the rest.
                let has_own_number = inodes.folder(ino).is_some_and(|inode| inode.stat_ino == ino);
                let is_own =
                    self.live.write_layer.is_some_and(|id| folder.loose_part(id).is_some());
                let lifetime = forever_if(caches && has_own_number && !is_own);
                (
                    Attributes { lifetime, ..Attributes::of_folder(&self.settings, ino, folder) },
                    forever_if(caches),
                )
            }
        }
    }

    /// The answer for a name that the client itself has just changed.
    fn lookup_pending(&self, parent: Ino, name: &[u8]) -> Option<Found> {
        let layer = self.write_layer.as_ref()?;
        let path = self.live.inodes.lock().child_path(parent, name)?;
        let opened =
            layer.pending(&path)?.map(|own| self.open_upper_child(parent, name, &own.real));
        let attributes = match opened {
            Some(Ok(Opened::Upper(file, metadata))) => Some(self.acquire_upper(
                &mut self.live.inodes.lock(),
                parent,
                name,
                &file,
                &metadata,
            )),
            _ => None,
        };
        Some(Found { attributes, lifetime: Duration::ZERO })
    }

    pub fn lookup(&self, parent: Ino, name: &[u8]) -> io::Result<Found> {
        let takes_backslashes =
            self.engine.as_ref().is_some_and(|engine| engine.takes_backslashes());
        let may_be_a_path = takes_backslashes && name.contains(&b'\\');
        if name.len() > NAME_MAX && !may_be_a_path {
            return Err(IoKind::InvalidFilename.into());
        }
        let _unmoved = self.write_layer.as_ref().map(|layer| layer.paths.read());
        if let Some(found) = self.lookup_pending(parent, name) {
            return Ok(found);
        }
        let mut rechecks = 0;
        loop {
            let folder = self.snapshot(parent)?;
            let child =
                if may_be_a_path { folder.find_with_backslashes(name) } else { folder.find(name) };
            let opening =
                if rechecks == MOST_RECHECKS { Opening::MayHaveGrown } else { Opening::Exact };
            let file = child.and_then(|(_, node)| node.file());
            let opened = match file.map(|file| (file, self.open_child(parent, name, file, opening)))
            {
                Some((file, Err(error)))
                    if error.kind() == ErrorKind::Changed && rechecks < MOST_RECHECKS =>
                {
                    self.live.recheck(file);
                    rechecks += 1;
                    continue;
                }
                Some((file, Err(error))) if self.is_upper(file) => {
                    return Err(self.log_failure(error));
                }
                outcome => outcome.and_then(|(_, opened)| opened.ok()).unwrap_or_default(),
            };

            let mut inodes = self.live.inodes.lock();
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
                (None, None) => (None, forever_if(self.settings.caches() && !self.is_writable())),
            };
            // A folder's inode is its own record of the spelling.
            let is_on_record =
                child.is_some_and(|(listed, node)| listed == name || node.folder().is_some());
            let may_cache = !lifetime.is_zero()
                && !may_be_a_path
                && (is_on_record || inodes.remember_spelling(parent, name));
            return Ok(Found { attributes, lifetime: lifetime.min(forever_if(may_cache)) });
        }
    }

    /// Takes back `count` of the references that lookups and listings gave the client.
    pub fn forget(&self, ino: Ino, count: u64) {
        let mut inodes = self.live.inodes.lock();
        let forgotten = inodes.forget(ino, count);
        let may_be_leased = !matches!(forgotten, None | Some(Forgotten::Version(File::Packed(..))));
        let _closed_after_unlocking = may_be_leased.then(|| self.leases.end(ino));
        drop(inodes);
        if let Some(Forgotten::Version(File::Loose(file))) = &forgotten {
            file.close();
        }
    }

    pub fn attributes(&self, ino: Ino) -> io::Result<Attributes> {
        if ino == MARKER {
            return Ok(Attributes::of_empty_file(ino, forever_if(self.settings.caches())));
        }
        let _unmoved = self.write_layer.as_ref().map(|layer| layer.paths.read());
        if let Some(file) = self.file(ino) {
            return Ok(Attributes::of_file(&self.settings, ino, &file, file.size().ok()));
        } else if let Some(file) = self.upper(ino) {
            return Ok(Attributes::of_upper(&self.settings, ino, &file.metadata()?));
        }
        loop {
            let folder = self.snapshot(ino)?;
            let mut inodes = self.live.inodes.lock();
            if !inodes.shows(ino, &folder) {
                continue;
            }
            inodes.note_answer(ino);
            // This makes the kernel look the path up anew.
            let inode = inodes.folder(ino).filter(|inode| !inode.is_gone || !self.is_writable());
            let stat_ino = inode.ok_or(IoKind::StaleNetworkFileHandle)?.stat_ino;
            drop(inodes);
            return Ok(self.folder_attributes(stat_ino, &folder));
        }
    }

    /// The write layer's folder on disk is ahead of the tree.
    fn folder_attributes(&self, ino: Ino, folder: &Folder) -> Attributes {
        let merged = Attributes::of_folder(&self.settings, ino, folder);
        let Some(own) = self.own_folder_reach(folder).and_then(|reach| fs::metadata(reach).ok())
        else {
            return merged;
        };
        let modified = Stamp::of(&own).modified;
        Attributes {
            modified: if folder.parts().len() == 1 {
                modified
            } else {
                modified.max(merged.modified)
            },
            mode: if ino == ROOT {
                merged.mode
            } else {
                disk::mode(&own) & !self.settings.dmask.unwrap_or(0)
            },
            ..merged
        }
    }
}
