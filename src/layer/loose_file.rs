//! One version of a loose file, and the descriptors of those read lately.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::health::Health;
use super::{Context, LayerId};
use crate::disk::{self, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::pak::container;
use crate::source::{Source, Stamp};

pub struct LooseFile {
    pub real: PathBuf,
    pub stamp: Stamp,
    pub mode: u16,
    pub(super) layer: LayerId,
    pub(super) serial: u64,
    pub(super) health: Mutex<Health>,
    /// Learnt only when the size or the bytes are wanted.
    container: OnceLock<Option<container::Header>>,
    retired: AtomicBool,
    context: Arc<Context>,
}

impl LooseFile {
    pub(super) fn new(
        context: &Arc<Context>,
        layer: LayerId,
        real: PathBuf,
        metadata: &std::fs::Metadata,
    ) -> Self {
        let stamp = Stamp::of(metadata);
        let is_plain = context.raw || stamp.size < container::HEADER_SIZE as u64;
        Self {
            real,
            stamp,
            mode: disk::mode(metadata),
            layer,
            serial: super::ids::reserve_serials(1),
            health: Mutex::default(),
            container: if is_plain { OnceLock::from(None) } else { OnceLock::new() },
            retired: false.into(),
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
        if Stamp::of(&now) == self.stamp { Ok(()) } else { Err(Error::changed().at(&self.real)) }
    }

    /// Fails every later read, as `Source::retire_if_altered` does.
    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub fn size(&self) -> Result<u64> {
        let stored = self.stamp.size;
        let unwrapped =
            |header: container::Header| header.size().min(stored - container::HEADER_SIZE as u64);
        Ok(self.container()?.map_or(stored, unwrapped))
    }

    pub fn container(&self) -> Result<Option<container::Header>> {
        if let Some(known) = self.container.get() {
            return Ok(*known);
        }
        let header = container::Header::of(&self.stored(false)?)?;
        Ok(*self.container.get_or_init(|| header))
    }

    pub fn open(&self) -> Result<Payload> {
        let stored = self.stored(true)?;
        Ok(match self.container()? {
            Some(header) => {
                header.unwrap(stored, self.context.pepper, container::DAMAGED_OR_OTHER_PEPPER)
            }
            None => stored,
        })
    }

    /// The bytes on disk. Unless they are wanted `for_reading`, the descriptor is the next to go,
    /// so that a listing does not push out the files that are being read.
    pub fn stored(&self, for_reading: bool) -> Result<Payload> {
        if self.retired.load(Ordering::Relaxed) {
            return Err(Error::changed().at(&self.real));
        }
        let descriptors = &self.context.descriptors.0;
        let known = descriptors.lock().get(&self.serial).cloned();
        let source = match known {
            Some(source) => source,
            None => {
                let source = Arc::new(self.open_source()?);
                let mut descriptors = descriptors.lock();
                let evicted = descriptors.push(self.serial, source.clone());
                if !for_reading {
                    descriptors.demote(&self.serial);
                }
                // Closing a file can be slow, so the lock goes first.
                drop((descriptors, evicted));
                source
            }
        };
        Ok(Payload::new(source, 0, self.stamp.size, None))
    }

    fn open_source(&self) -> Result<Source> {
        let open = || self.context.disk.open_real(&self.real);
        let file = open().or_else(|error| {
            if !disk::is_shortage(&error) {
                return Err(error);
            }
            self.context.descriptors.release();
            open()
        });
        let source = match file {
            Err(error) if disk::is_absence(&error) => return Err(Error::changed().at(&self.real)),
            file => Source::new(file.at(&self.real)?, &self.real)?,
        };
        if self.stamp.same_bytes(source.stamp()) {
            Ok(source)
        } else {
            Err(Error::changed().at(&self.real))
        }
    }
}

impl Drop for LooseFile {
    fn drop(&mut self) {
        let _closed_after_unlocking = self.context.descriptors.0.lock().pop(&self.serial);
    }
}
