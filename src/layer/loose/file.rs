//! One version of a loose file.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::block_hashes::{BlockHashes, Hashed};
use crate::disk::source::Source;
use crate::disk::stamp::{Baseline, Stamp};
use crate::disk::{self, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::layer::health::Health;
use crate::layer::rechecked::rechecked;
use crate::layer::{Context, LayerId};
use crate::pak::container;

/// A loose file as a scan saw it. Its bytes are those that it has when it is first opened, which
/// must be with the stamp that the scan saw. From then on it gives those bytes or an error.
pub struct LooseFile {
    pub real: PathBuf,
    pub stamp: Stamp,
    pub mode: u16,
    pub layer: LayerId,
    pub serial: u64,
    pub health: Mutex<Health>,
    /// This is set by the first open. It holds `None` if nothing need be kept, since the file is not
    /// scrambled and is read only while it is unchanged.
    first_open: OnceLock<Option<Box<FirstOpen>>>,
    /// Its descriptor, for as long as anyone holds that. The lock is held while it is opened.
    source: Mutex<Weak<Source>>,
    context: Arc<Context>,
}

/// How a loose file is opened for the first time.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    /// It must be just as the scan saw it.
    Exact,
    /// It grows faster than it can be scanned. This version is then its first bytes.
    MayHaveGrown,
    /// It is only to be held open, so none of it is read.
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
        let unwrapped =
            |header: container::Header| header.size().min(stored - container::HEADER_SIZE as u64);
        Ok(self.container()?.map_or(stored, unwrapped))
    }

    /// The header of the file, if it is a scrambled container that is to be unscrambled.
    pub fn container(&self) -> Result<Option<container::Header>> {
        if self.context.options.raw || self.stamp.size < container::HEADER_SIZE as u64 {
            return Ok(None);
        }
        if self.first_open.get().is_none() {
            self.descriptor(Opening::Exact)?;
        }
        Ok(self.first().and_then(|first| first.container))
    }

    fn first(&self) -> Option<&FirstOpen> {
        self.first_open.get()?.as_deref()
    }

    pub fn open(&self) -> Result<Payload> {
        self.open_with_hashes(true)
    }

    pub fn open_with_hashes(&self, uses_hashes: bool) -> Result<Payload> {
        let source = self.descriptor(Opening::Exact)?;
        let size = self.stamp.size;
        let Some(first) = self.first() else { return Ok(Payload::new(source, 0, size, None)) };
        let stored = match first.hashes.as_ref().filter(|_| uses_hashes) {
            Some(hashes) => {
                Payload::new(Arc::new(Hashed { source, hashes: hashes.clone() }), 0, size, None)
            }
            None => Payload::new(source, 0, size, None),
        };
        let Some(header) = first.container else { return Ok(stored) };
        let content =
            header.unwrap(stored, self.context.options.pepper, container::DAMAGED_OR_OTHER_PEPPER);
        Ok(rechecked(content, self.serial))
    }

    /// The open file. While it is held, a rename or a deletion cannot take the bytes away.
    pub fn descriptor(&self, opening: Opening) -> Result<Arc<Source>> {
        let mut known = self.source.lock();
        let source = match known.upgrade() {
            Some(source) => source,
            None => Arc::new(self.continue_with(self.open_on_disk()?, opening)?),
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

    /// Makes sure that a file which was just opened is this version. The first call also records what
    /// later reads are checked against.
    fn continue_with(&self, source: Source, opening: Opening) -> Result<Source> {
        let now = *source.stamp();
        let is_same_file = self.stamp.same_file(&now);
        let is_same_state = self.stamp.same_state(&now);
        if let Some(first) = self.first() {
            // Each read will tell whether the bytes are intact.
            let continued = source.continuing(self.stamp, first.baseline.clone());
            return if is_same_file || is_same_state { Ok(continued) } else { Err(self.changed()) };
        }
        let has_grown = opening == Opening::MayHaveGrown
            && is_same_file
            && source.has_grown_past(self.stamp.size);
        if !is_same_state && !has_grown {
            return Err(self.changed());
        }
        let (hashes, head) = match self.context.hashes_loose_files() {
            true if opening == Opening::Unread && self.context.options.raw => {
                (Some(BlockHashes::unread(self.stamp.size)), Vec::new())
            }
            true => BlockHashes::start(&source, self.stamp.size)
                .map(|(hashes, head)| (Some(hashes), head))?,
            false if self.context.options.raw => (None, Vec::new()),
            false => (None, source.head(container::HEADER_SIZE)?),
        };
        if opening == Opening::Exact && hashes.is_some() {
            source.ensure_intact()?;
        }
        let container = container::Header::parse(&head).filter(|_| !self.context.options.raw);
        let hashes = hashes
            .filter(|_| container.is_none_or(|header| header.checksum().is_none()))
            .map(Arc::new);
        self.first_open.get_or_init(|| {
            let first = FirstOpen { container, baseline: source.baseline().clone(), hashes };
            (container.is_some() || self.context.hashes_loose_files()).then(|| Box::new(first))
        });
        Ok(source)
    }

    /// Removes the file's descriptor from the cache. Whoever still holds the descriptor keeps it open.
    pub fn close(&self) {
        self.context.descriptors.close(self.serial);
        // Even a dead reference keeps its memory, which is as much as all the rest of this.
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
