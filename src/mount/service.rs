//! What the mount answers, in its own terms.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use nix::errno::Errno;
use parking_lot::Mutex;

use super::inodes::{Ino, Inodes, MARKER};
use super::live::Live;
use super::lookup_read_ahead::LookupReadAhead;
use super::offsets::{self, ListingOffsets};
use super::prefetch::Prefetch;
use super::workers::WorkerPool;
use super::{Cache, Settings, Verify};
use crate::error::{Error, ErrorKind};
use crate::inspect::trace::Event;
use crate::layer::{File, LayerId};
use crate::path::{self, Case, NAME_MAX};
use crate::tree::{Folder, Node};

/// Wine takes a folder with this file to ignore case, and then skips its own search for other
/// spellings of a missing name.
const MARKER_NAME: &[u8] = b".ciopfs";
const DOTS: [&[u8]; 2] = [b".", b".."];

pub type Answer<T> = Result<T, Errno>;

pub struct Attributes {
    pub ino: Ino,
    pub is_folder: bool,
    pub size: u64,
    pub mode: u16,
    pub links: u32,
    pub modified: SystemTime,
    pub may_cache: bool,
}

/// What a name means.
pub struct Found {
    /// `None` for a miss.
    pub attributes: Option<Attributes>,
    pub may_cache: bool,
}

/// One line of a listing.
pub struct Listed<'a> {
    pub name: &'a [u8],
    pub next_offset: u64,
    pub attributes: Attributes,
}

/// What one worker keeps from one request to the next.
#[derive(Default)]
pub struct WorkerBuffers {
    buffer: Vec<u8>,
    after_lookup: LookupReadAhead,
}

pub struct Service {
    pub live: Live,
    pub settings: Settings,
    pub workers: WorkerPool,
    pub prefetch: Option<Prefetch>,
    /// What the mount table shows as mounted.
    pub source: PathBuf,
    pub layer_paths: foldhash::HashMap<LayerId, PathBuf>,
    pub case: Case,
    /// By serial: the path and the error of each entry that was found damaged.
    pub damaged: Mutex<BTreeMap<u64, (Vec<u8>, String)>>,
}

impl Service {
    pub fn caches(&self) -> bool {
        self.settings.cache == Cache::Full
    }

    /// Whether the kernel must tell of each open.
    pub fn needs_opens(&self) -> bool {
        !self.caches() || self.live.trace.is_some()
    }

    /// The folder as it is now.
    fn snapshot(&self, ino: Ino) -> Answer<Arc<Folder>> {
        if !self.caches() {
            self.live.catch_up();
        }
        self.live.inodes.lock().folder(ino).map(|inode| inode.folder.clone()).ok_or(Errno::ESTALE)
    }

    /// `size` is `None` if the file could not be opened to learn it.
    fn file_attributes(&self, ino: Ino, file: &File, size: Option<u64>) -> Attributes {
        let mode = match (self.settings.fmask, file.loose()) {
            (Some(mask), None) => 0o777 & !mask,
            (mask, _) => file.mode() & !mask.unwrap_or(0),
        };
        let may_cache = self.caches() && size.is_some();
        let size = size.unwrap_or(file.rough_size());
        Attributes {
            ino,
            is_folder: false,
            size,
            mode,
            links: 1,
            modified: file.modified(),
            may_cache,
        }
    }

    fn folder_attributes(&self, ino: Ino, folder: &Folder) -> Attributes {
        let mode = match self.settings.dmask {
            Some(mask) if folder.mode & 0o755 == 0o755 => 0o777 & !mask,
            mask => folder.mode & !mask.unwrap_or(0),
        };
        let (links, modified) = (2 + folder.subfolders, folder.modified);
        Attributes {
            ino,
            is_folder: true,
            size: 0,
            mode,
            links,
            modified,
            may_cache: self.caches(),
        }
    }

    fn marker_attributes(&self) -> Attributes {
        let (modified, may_cache) = (SystemTime::UNIX_EPOCH, self.caches());
        Attributes {
            ino: MARKER,
            is_folder: false,
            size: 0,
            mode: 0o644,
            links: 1,
            modified,
            may_cache,
        }
    }

    /// Hands the kernel a reference to a child.
    fn acquire(
        &self,
        inodes: &mut Inodes,
        parent: Ino,
        name: &[u8],
        node: &Node,
        size: Option<u64>,
    ) -> Attributes {
        let ino = inodes.acquire(parent, name, node);
        match node {
            Node::File(file) => self.file_attributes(ino, file, size),
            Node::Folder(folder) => {
                // This reply can carry only the spelling's own number. If it is not cached, the
                // kernel asks `attributes`, and learns the number that all spellings share.
                let has_own_number = inodes.folder(ino).is_some_and(|inode| inode.stat_ino == ino);
                Attributes {
                    may_cache: self.caches() && has_own_number,
                    ..self.folder_attributes(ino, folder)
                }
            }
        }
    }

    pub fn lookup(&self, parent: Ino, name: &[u8]) -> Answer<Found> {
        #[cfg(test)]
        assert_ne!(name, super::adapter::tests::PANICKING_NAME.as_bytes());
        if name.len() > NAME_MAX {
            return Err(Errno::ENAMETOOLONG);
        }
        let mut may_recheck = true;
        loop {
            // The size may need the disk, so it is learnt with no lock held.
            let folder = self.snapshot(parent)?;
            let child = folder.find(name);
            let file = child.and_then(|(_, node)| node.file());
            let size = file.map(File::size);
            if let (Some(file), Some(Err(error))) = (file, &size)
                && error.kind() == ErrorKind::Changed
                && std::mem::take(&mut may_recheck)
            {
                self.live.recheck(file);
                continue;
            }

            let mut inodes = self.live.inodes.lock();
            if !inodes.answer_from(parent, &folder) {
                continue;
            }
            let attributes = match child {
                Some((_, node)) => {
                    Some(self.acquire(&mut inodes, parent, name, node, size.and_then(Result::ok)))
                }
                None if self.case == Case::Insensitive && self.case.same(name, MARKER_NAME) => {
                    Some(self.marker_attributes())
                }
                None => None,
            };
            if let (None, Some(trace)) = (&attributes, &self.live.trace) {
                let asked = inodes.folder(parent).map(|inode| path::join(&inode.path, name));
                drop(inodes);
                trace.record(Event::Miss, &asked.unwrap_or_default());
                return Ok(Found { attributes, may_cache: false });
            }
            let is_listed = child.is_some_and(|(listed, _)| listed == name);
            let may_cache = self.caches() && (is_listed || inodes.remember_spelling(parent, name));
            return Ok(Found { attributes, may_cache });
        }
    }

    /// Uses the time after a lookup's answer. Only a lone worker is sure to get the read as well.
    pub fn after_lookup(&self, ino: Ino, buffers: &mut WorkerBuffers) {
        if self.prefetch.is_some()
            && self.workers.lone_worker().is_some()
            && let Some(file) = self.file(ino)
        {
            buffers.after_lookup.note_lookup(&file);
        }
    }

    pub fn forget(&self, ino: Ino, count: u64) {
        let _dropped_after_unlocking = self.live.inodes.lock().forget(ino, count);
    }

    pub fn file(&self, ino: Ino) -> Option<File> {
        self.live.inodes.lock().file(ino).map(|inode| inode.file.clone())
    }

    /// In the spelling by which it was last asked for.
    pub fn path(&self, ino: Ino) -> Option<Vec<u8>> {
        let mut inodes = self.live.inodes.lock();
        let file = inodes.file(ino).map(|inode| inode.path.to_vec());
        file.or_else(|| inodes.folder(ino).map(|inode| inode.path.to_vec()))
    }

    /// As `ls` prints it.
    fn listed_path(&self, ino: Ino) -> Option<Vec<u8>> {
        let (asked, root) = (self.path(ino)?, self.live.inodes.lock().root().clone());
        let listed = root.descend(asked.split(|&byte| byte == b'/')).map(|(listed, _)| listed);
        Some(listed.unwrap_or(asked))
    }

    pub fn attributes(&self, ino: Ino) -> Answer<Attributes> {
        if ino == MARKER {
            return Ok(self.marker_attributes());
        }
        if let Some(file) = self.file(ino) {
            return Ok(self.file_attributes(ino, &file, file.size().ok()));
        }
        loop {
            let folder = self.snapshot(ino)?;
            let mut inodes = self.live.inodes.lock();
            if inodes.answer_from(ino, &folder) {
                let stat_ino = inodes.folder(ino).map_or(ino, |inode| inode.stat_ino);
                return Ok(self.folder_attributes(stat_ino, &folder));
            }
        }
    }

    /// Lists from `offset` on, as much as `room` holds if each line takes `cost`. If the kernel
    /// `keeps` the inodes, they are counted as looked up.
    pub fn list(
        &self,
        ino: Ino,
        offset: u64,
        (room, cost): (usize, impl Fn(&[u8]) -> usize),
        keeps: bool,
        mut emit: impl FnMut(Listed),
    ) -> Answer<()> {
        let dots = &DOTS[offset.min(2) as usize..];
        loop {
            let folder = self.snapshot(ino)?;
            let start = match self
                .live
                .inodes
                .lock()
                .folder(ino)
                .and_then(|inode| inode.offsets.as_ref())
            {
                _ if offset < offsets::FIRST.into() => 0,
                Some(offsets) => offsets.resume(&folder.names, offset),
                None => ListingOffsets::new(&folder.names).resume(&folder.names, offset),
            };
            let mut room = room.saturating_sub(dots.iter().map(|dot| cost(dot)).sum());
            let fitting = (start..folder.len()).map_while(|at| {
                let (name, node) = folder.child(at);
                room = room.checked_sub(cost(name))?;
                Some(node.file().filter(|_| keeps).and_then(|file| file.size().ok()))
            });
            let sizes: Vec<Option<u64>> = fitting.collect();

            let mut inodes = self.live.inodes.lock();
            if !inodes.answer_from(ino, &folder) {
                continue;
            }
            let inode = inodes.folder(ino).ok_or(Errno::ESTALE)?;
            let mut offsets =
                inode.offsets.take().unwrap_or_else(|| ListingOffsets::new(&folder.names));
            let own = [ino, inode.parent]
                .map(|ino| inodes.folder(ino).map_or(ino, |inode| inode.stat_ino));
            for (at, name) in (offset..).zip(dots) {
                emit(Listed {
                    name,
                    next_offset: at + 1,
                    attributes: self.folder_attributes(own[at as usize], &folder),
                });
            }
            for (at, size) in (start..).zip(sizes) {
                let (name, node) = folder.child(at);
                let attributes = self.acquire(&mut inodes, ino, name, node, size);
                if !keeps {
                    inodes.forget(attributes.ino, 1);
                }
                emit(Listed {
                    name,
                    next_offset: offsets.after(&folder.names, at).into(),
                    attributes,
                });
            }
            let inode = inodes.folder(ino).ok_or(Errno::ESTALE)?;
            inode.offsets = Some(offsets);
            if keeps && let Some(prefetch) = &self.prefetch {
                prefetch.note_listing(ino, inode);
            }
            return Ok(());
        }
    }

    pub fn open(&self, ino: Ino) {
        if let Some(trace) = &self.live.trace
            && let Some(path) = self.listed_path(ino)
        {
            trace.record(Event::Open, &path);
        }
    }

    /// Whether a read may have to wait for a check of unbounded length.
    pub fn is_slow_to_read(&self, ino: Ino) -> bool {
        let is_slow = |file: File| {
            !Verify::Auto.covers(file.rough_size())
                && file.is_unchecked()
                && file.open().is_ok_and(|payload| payload.has_checksum())
        };
        self.settings.verify == Verify::Always && self.file(ino).is_some_and(is_slow)
    }

    /// Fewer than `length` bytes come only at the end of the file.
    pub fn read<'a>(
        &self,
        ino: Ino,
        offset: u64,
        length: u32,
        reader: u32,
        WorkerBuffers { buffer, after_lookup }: &'a mut WorkerBuffers,
    ) -> Answer<&'a [u8]> {
        if ino == MARKER {
            return Ok(&[]);
        }
        let file = {
            let mut inodes = self.live.inodes.lock();
            self.prefetch.iter().for_each(|prefetch| prefetch.note_read(&mut inodes, ino, reader));
            inodes.file(ino).ok_or(Errno::ESTALE)?.file.clone()
        };
        if let Some(piece) = after_lookup.note_read(&file, offset, length) {
            return Ok(piece);
        }
        let read = file.open().and_then(|payload| {
            let length = payload.size().saturating_sub(offset).min(length.into()) as usize;
            buffer.resize(buffer.len().max(length), 0);
            let (offset, piece) = (offset.min(payload.size()), &mut buffer[..length]);
            match self.settings.verify.covers(payload.size()) {
                true => file.read_checked(&payload, offset, piece),
                false => payload.read_at(offset, piece),
            }?;
            Ok(&*piece)
        });
        read.map_err(|error| self.report(ino, &file, error))
    }

    fn report(&self, ino: Ino, file: &File, error: Error) -> Errno {
        let path = self.listed_path(ino).unwrap_or_default();
        let error = error.about(&path);
        match error.kind() {
            ErrorKind::Corrupt => {
                if self.damaged.lock().insert(file.serial(), (path, error.to_string())).is_none() {
                    log::error!("{error}");
                }
            }
            ErrorKind::Changed => {
                log::debug!("{error}");
                if file.loose().is_some() {
                    self.live.recheck(file);
                }
            }
            _ => log::warn!("{error}"),
        }
        if error.io_kind() == Some(std::io::ErrorKind::PermissionDenied) {
            Errno::EACCES
        } else {
            Errno::EIO
        }
    }
}
