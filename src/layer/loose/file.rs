//! One version of a loose file.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::block_hashes::{BlockHashes, Hashed};
use crate::disk::source::{ReadAt, Source};
use crate::disk::stamp::{Baseline, Stamp};
use crate::disk::{self, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::layer::health::Health;
use crate::layer::rechecked::with_checksum_fallback;
use crate::layer::{Context, LayerId};
use crate::pak::container;

/// A loose file as a scan saw it. Its bytes are those that it has when it is first opened, which
/// must be with the stamp that the scan saw. From then on it gives those bytes or an error.
pub struct LooseFile {
    pub real: PathBuf,
    pub stamp: Stamp,
    pub mode: u16,
    /// It had further hard links, through which it can be changed with no event in its folder.
    pub has_other_names: bool,
    pub layer: LayerId,
    pub serial: u64,
    pub health: Mutex<Health>,
    /// This is unset until the file is opened. It then holds `None` if the file is neither scrambled
    /// nor hashed.
    first_open: OnceLock<Option<Box<FirstOpen>>>,
    /// A weak reference to the open file. It is locked during `open`, so that two threads do not both
    /// open the file.
    source: Mutex<Weak<Source>>,
    context: Arc<Context>,
}

/// How a loose file is opened for the first time.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    /// It must be just as the scan saw it.
    Exact,
    /// It may have grown since the scan. Only the length that the scan saw is then served.
    MayHaveGrown,
    /// It is only to be held open. Its ends are not read, unless that is needed to tell whether it is
    /// scrambled.
    Unread,
}

/// What was learnt by opening a loose file, and must outlive that descriptor.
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
            serial: crate::layer::ids::reserve_serials(1),
            health: Mutex::default(),
            first_open: OnceLock::new(),
            source: Mutex::default(),
            context: context.clone(),
        }
    }

    /// The version that is at this file's path now.
    pub fn current(&self) -> Result<Self> {
        let (real, metadata) =
            self.context.disk.resolve(&self.real, &mut VisitedPaths::new()).at(&self.real)?;
        if !metadata.is_file() {
            return Err(std::io::Error::from(std::io::ErrorKind::NotFound)).at(&self.real);
        }
        Ok(Self::new(&self.context, self.layer, real, &metadata))
    }

    /// Fails unless the file is just as it was, ctime included.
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
        // A container that is cut off holds less than its header says.
        let content_size =
            |header: container::Header| header.size().min(stored - container::HEADER_SIZE as u64);
        Ok(self.container()?.map_or(stored, content_size))
    }

    /// The header of the file, if it is a scrambled container that is to be unscrambled.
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

    pub fn open_with_hashes(&self, uses_hashes: bool) -> Result<Payload> {
        let source = self.descriptor(Opening::Exact)?;
        let size = self.stamp.size;
        let Some(first) = self.first_open_state() else {
            return Ok(Payload::new(source, 0, size, None));
        };
        let stored = match first.hashes.as_ref().filter(|_| uses_hashes) {
            Some(hashes) => {
                Payload::new(Arc::new(Hashed { source, hashes: hashes.clone() }), 0, size, None)
            }
            None => Payload::new(source, 0, size, None),
        };
        let Some(header) = first.container else { return Ok(stored) };
        let content = header.unscramble(
            stored,
            self.context.options.pepper,
            container::DAMAGED_OR_OTHER_PEPPER,
        );
        Ok(with_checksum_fallback(content, self.serial))
    }

    /// Opens the file, unless it is open already. While the result is held, a rename or a deletion
    /// cannot take the bytes away.
    pub fn descriptor(&self, opening: Opening) -> Result<Arc<Source>> {
        let mut known = self.source.lock();
        let source = match known.upgrade() {
            Some(source) => source,
            None => Arc::new(self.check_opened(self.open_on_disk()?, opening)?),
        };
        *known = Arc::downgrade(&source);
        drop(known);
        self.context.descriptors.keep(self.serial, &source);
        Ok(source)
    }

    fn open_on_disk(&self) -> Result<Source> {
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

    /// Makes sure that a file which was just opened is this version.
    fn check_opened(&self, source: Source, opening: Opening) -> Result<Source> {
        let is_same_file = self.stamp.same_file(source.stamp());
        let is_same_state = self.stamp.same_state(source.stamp());
        if let Some(first) = self.first_open_state() {
            // With the same inode, each read checks the bytes. With the same size and times, this is
            // the same file on a disk that renumbers its inodes, as exFAT does.
            if !is_same_file && !is_same_state {
                return Err(self.changed());
            }
            return Ok(source.continuing(self.stamp, first.baseline.clone()));
        }
        let has_grown = opening == Opening::MayHaveGrown
            && is_same_file
            && source.has_grown_past(self.stamp.size);
        if !is_same_state && !has_grown {
            return Err(self.changed());
        }
        self.record_first_open(&source, opening)?;
        Ok(source)
    }

    /// Finds out whether the file is scrambled, and records what later reads are checked against.
    fn record_first_open(&self, source: &Source, opening: Opening) -> Result<()> {
        let wants_hashes = self.context.hashes_loose_files();
        let needs_header = !self.context.options.raw;
        let mut hashes = None;
        let mut head = Vec::new();
        if wants_hashes && opening == Opening::Unread && !needs_header {
            hashes = Some(BlockHashes::unread(self.stamp.size));
        } else if wants_hashes {
            let (started, ends) = BlockHashes::start(source, self.stamp.size)?;
            hashes = Some(started);
            head = ends;
        } else if needs_header {
            head = source.head(container::HEADER_SIZE)?;
        }
        if opening == Opening::Exact && wants_hashes {
            source.ensure_intact()?;
        }
        let container = if needs_header { container::Header::parse(&head) } else { None };
        let has_own_checksum = container.is_some_and(|header| header.checksum().is_some());
        let hashes = if has_own_checksum { None } else { hashes.map(Arc::new) };
        self.first_open.get_or_init(|| {
            let first = FirstOpen { container, baseline: source.baseline().clone(), hashes };
            (container.is_some() || wants_hashes).then(|| Box::new(first))
        });
        Ok(())
    }

    /// Removes the file's descriptor from the cache. Whoever still holds the descriptor keeps it open.
    pub fn close(&self) {
        self.context.descriptors.close(self.serial);
        // A dead `Weak` still holds the `Source`'s allocation, which is about as large as this struct.
        if let Some(mut known) = self.source.try_lock().filter(|source| source.strong_count() == 0)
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
