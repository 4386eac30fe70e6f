//! Defines [`LooseFile`], which is one version of a file in a loose folder.
//!
//! A scan records only the file's stamp, which is its size, times and inode number. The file is
//! opened later, on demand, and may be closed and reopened to save descriptors. At each open, arcfs
//! must make sure that the file on disk is still this version. If it is not, the open fails with
//! `ErrorKind::Changed`, and the caller scans the file again.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::block_hashes::{BlockHashes, Hashed};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::disk::stamp::{Baseline, Stamp};
use crate::disk::{self, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::layer::health::HealthCell;
use crate::layer::rechecked::with_checksum_fallback;
use crate::layer::{Context, LayerId};
use crate::pak::container;

/// One version of a loose file. The version's content is what the file holds when it is first
/// opened, at which time the file must still have the stamp that the scan saw. From then on, a read
/// gives that content or an error.
pub struct LooseFile {
    pub real: PathBuf,
    pub stamp: Stamp,
    pub mode: u16,
    /// Whether the file has other hard links. A write through one of those sends no event in this
    /// file's folder.
    pub has_other_names: bool,
    pub layer: LayerId,
    pub version_id: u64,
    pub health: HealthCell,
    /// What the first open found out. This is unset before that open. Afterwards it holds `None` if
    /// the file is neither scrambled nor hashed, which saves memory.
    first_open: OnceLock<Option<Box<FirstOpen>>>,
    /// A weak reference to the open file. The lock is held while opening, so that two threads do
    /// not both open the file.
    disk_file: Mutex<Weak<DiskFile>>,
    context: Arc<Context>,
}

/// How strictly the first open of a loose file compares it with the scan.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    /// The file must have exactly the stamp that the scan saw.
    Exact,
    /// The file may have grown since the scan, as a log does. Only the length that the scan saw is
    /// then served.
    MayHaveGrown,
    /// Like `Exact`, for a file that is only to be held open. None of the file is read, unless its
    /// header is needed to tell whether it is scrambled.
    Unread,
}

/// What the first open of a loose file found out. This outlives the descriptor, so that a later
/// open can be checked against it.
struct FirstOpen {
    container: Option<container::Header>,
    baseline: Arc<Baseline>,
    hashes: Option<Arc<BlockHashes>>,
}

impl LooseFile {
    pub fn new(
        context: &Arc<Context>,
        layer: LayerId,
        mut real: PathBuf,
        metadata: &std::fs::Metadata,
    ) -> Self {
        real.shrink_to_fit();
        Self {
            stamp: Stamp::of_path(&real, metadata),
            real,
            mode: disk::mode(metadata),
            has_other_names: disk::has_other_names(metadata),
            layer,
            version_id: crate::layer::ids::reserve_version_ids(1),
            health: HealthCell::default(),
            first_open: OnceLock::new(),
            disk_file: Mutex::default(),
            context: context.clone(),
        }
    }

    /// Returns a new `LooseFile` for whatever is at this file's path now.
    pub fn current(&self) -> Result<Self> {
        let (real, metadata) =
            self.context.disk.resolve(&self.real, &mut VisitedPaths::new()).at(&self.real)?;
        if !metadata.is_file() {
            return Err(std::io::Error::from(std::io::ErrorKind::NotFound)).at(&self.real);
        }
        Ok(Self::new(&self.context, self.layer, real, &metadata))
    }

    /// Fails unless the file on disk still has the same size and times, including its ctime.
    pub fn ensure_unchanged(&self) -> Result<()> {
        let now = self.context.disk.metadata(&self.real).at(&self.real)?;
        if Stamp::of_path(&self.real, &now).same_state(&self.stamp) {
            Ok(())
        } else {
            Err(self.changed())
        }
    }

    fn changed(&self) -> Error {
        Error::changed().at(&self.real)
    }

    pub fn size(&self) -> Result<u64> {
        let stored = self.stamp.size;
        // A scrambled file that is cut off holds less than its header says.
        let content_size =
            |header: container::Header| header.size().min(stored - container::HEADER_SIZE as u64);
        Ok(self.container()?.map_or(stored, content_size))
    }

    /// The file's header, if the file is in Polyphase's scrambled container format and is to be
    /// shown unscrambled.
    pub fn container(&self) -> Result<Option<container::Header>> {
        if self.context.options.raw || self.stamp.size < container::HEADER_SIZE as u64 {
            return Ok(None);
        }
        if self.first_open.get().is_none() {
            self.descriptor(Opening::Exact)?;
        }
        Ok(self.first_open_state().and_then(|first| first.container))
    }

    fn first_open_state(&self) -> Option<&FirstOpen> {
        self.first_open.get()?.as_deref()
    }

    pub fn open(&self) -> Result<Payload> {
        self.open_with_hashes(true)
    }

    /// Opens the file's content, unscrambled if need be. With `uses_hashes`, the first read hashes
    /// the file, so that reading can go on after an append.
    pub fn open_with_hashes(&self, uses_hashes: bool) -> Result<Payload> {
        let disk_file = self.descriptor(Opening::Exact)?;
        let size = self.stamp.size;
        let Some(first) = self.first_open_state() else {
            return Ok(Payload::new(disk_file, 0, size, None));
        };
        let stored = match first.hashes.as_ref().filter(|_| uses_hashes) {
            Some(hashes) => {
                Payload::new(Arc::new(Hashed { disk_file, hashes: hashes.clone() }), 0, size, None)
            }
            None => Payload::new(disk_file, 0, size, None),
        };
        let Some(header) = first.container else { return Ok(stored) };
        let content = header.unscramble(
            stored,
            self.context.options.pepper,
            container::DAMAGED_OR_OTHER_PEPPER,
        );
        Ok(with_checksum_fallback(content, self.version_id))
    }

    /// Returns the open file, and opens it first if need be. While the caller holds the result, the
    /// content stays readable even if the file is renamed or deleted.
    pub fn descriptor(&self, opening: Opening) -> Result<Arc<DiskFile>> {
        let mut known = self.disk_file.lock();
        let disk_file = match known.upgrade() {
            Some(disk_file) => disk_file,
            None => Arc::new(self.check_opened(self.open_on_disk()?, opening)?),
        };
        *known = Arc::downgrade(&disk_file);
        drop(known);
        self.context.descriptors.keep(self.version_id, &disk_file);
        Ok(disk_file)
    }

    fn open_on_disk(&self) -> Result<DiskFile> {
        let open = || self.context.disk.open_source(&self.real, &self.real);
        match open() {
            Err(error) if error.is_shortage() => {
                self.context.descriptors.close_all();
                open()
            }
            opened => opened,
        }
        .map_err(|error| if error.is_absence() { self.changed() } else { error })
    }

    /// Checks that a file which has just been opened is still this version.
    fn check_opened(&self, disk_file: DiskFile, opening: Opening) -> Result<DiskFile> {
        let is_same_file = self.stamp.same_file(disk_file.stamp());
        let is_same_state = self.stamp.same_state(disk_file.stamp());
        if let Some(first) = self.first_open_state() {
            // This is a reopen. If the inode is the same, each read checks whether the bytes are
            // still valid. If only the size and times are the same, this is the same file on a disk
            // that renumbers its inodes, as exFAT does.
            if !is_same_file && !is_same_state {
                return Err(self.changed());
            }
            return Ok(disk_file.continuing(self.stamp, first.baseline.clone()));
        }
        let has_grown = opening == Opening::MayHaveGrown
            && is_same_file
            && disk_file.has_grown_past(self.stamp.size);
        if !is_same_state && !has_grown {
            return Err(self.changed());
        }
        self.record_first_open(&disk_file, opening)?;
        Ok(disk_file)
    }

    /// Finds out whether the file is scrambled, and records what later reads are checked against.
    fn record_first_open(&self, disk_file: &DiskFile, opening: Opening) -> Result<()> {
        let wants_hashes = self.context.hashes_loose_files();
        let needs_header = !self.context.options.raw;
        let mut hashes = None;
        let mut head = Vec::new();
        if wants_hashes && opening == Opening::Unread && !needs_header {
            hashes = Some(BlockHashes::unread(self.stamp.size));
        } else if wants_hashes {
            let (started, ends) = BlockHashes::start(disk_file, self.stamp.size)?;
            hashes = Some(started);
            head = ends;
        } else if needs_header {
            head = disk_file.head(container::HEADER_SIZE)?;
        }
        if opening == Opening::Exact && wants_hashes {
            disk_file.ensure_intact()?;
        }
        let container = if needs_header { container::Header::parse(&head) } else { None };
        let has_own_checksum = container.is_some_and(|header| header.checksum().is_some());
        let hashes = if has_own_checksum { None } else { hashes.map(Arc::new) };
        self.first_open.get_or_init(|| {
            let first = FirstOpen { container, baseline: disk_file.baseline().clone(), hashes };
            (container.is_some() || wants_hashes).then(|| Box::new(first))
        });
        Ok(())
    }

    /// Removes the file's descriptor from the cache. Whoever still holds the descriptor keeps it open.
    pub fn close(&self) {
        self.context.descriptors.close(self.version_id);
        // A `Weak` keeps the memory of a dropped `DiskFile` allocated. That would double the memory
        // for each file that was ever opened, so the `Weak` is cleared.
        if let Some(mut known) =
            self.disk_file.try_lock().filter(|disk_file| disk_file.strong_count() == 0)
        {
            *known = Weak::new();
        }
    }
}

impl Drop for LooseFile {
    fn drop(&mut self) {
        if self.first_open.get().is_some() {
            self.close();
        }
    }
}
