//! One opened version of an archive, of any format.

use std::slice;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::file::Health;
use super::{Checksum, Payload};
use crate::archive::{self, Cecal};
use crate::error::{At, Result};
use crate::pak::{self, Pak};
use crate::source::{ReadAt, Source};
use crate::volume::{self, Volume};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Cecal,
    Pak,
    Volume,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cecal => "cecal",
            Self::Pak => "pak",
            Self::Volume => "volume",
        }
    }

    /// Whether the engine's own packer would take a loose file at this path.
    pub fn packs(self, path: &[u8]) -> bool {
        match self {
            Self::Cecal => archive::rules::packs(path),
            Self::Pak => pak::rules::packs(path),
            Self::Volume => true,
        }
    }

    /// Whether it would look into this folder.
    pub fn enters(self, folder: &[u8]) -> bool {
        match self {
            Self::Cecal => archive::rules::enters(folder),
            Self::Pak => pak::rules::enters(folder),
            Self::Volume => true,
        }
    }

    pub fn version(self) -> u32 {
        match self {
            Self::Cecal => archive::VERSION,
            Self::Pak => pak::VERSION,
            Self::Volume => volume::VERSION,
        }
    }
}

pub enum Reader {
    Cecal(Cecal),
    Pak(Pak),
    Volume(Arc<Volume>),
}

pub struct Archive {
    pub reader: Reader,
    pub layer: usize,
    pub modified: SystemTime,
    pub(super) first_serial: u64,
    pub(super) health: Box<[Mutex<Health>]>,
}

impl Archive {
    pub fn new(reader: Reader, layer: usize) -> Self {
        let count = match &reader {
            Reader::Cecal(cecal) => cecal.len(),
            Reader::Pak(pak) => pak.len(),
            Reader::Volume(volume) => volume.records().len(),
        };
        let health = std::iter::repeat_with(Mutex::default).take(count).collect();
        let first_serial = super::reserve_serials(count);
        let archive = Self { reader, layer, modified: UNIX_EPOCH, first_serial, health };
        let modified = archive.sources().iter().map(|source| source.stamp().modified).max();
        Self { modified: modified.unwrap_or(UNIX_EPOCH), ..archive }
    }

    pub fn format(&self) -> Format {
        match self.reader {
            Reader::Cecal(_) => Format::Cecal,
            Reader::Pak(_) => Format::Pak,
            Reader::Volume(_) => Format::Volume,
        }
    }

    pub fn volume(&self) -> Option<&Volume> {
        match &self.reader {
            Reader::Volume(volume) => Some(volume),
            _ => None,
        }
    }

    /// Its file, or its segments.
    pub fn sources(&self) -> &[Source] {
        match &self.reader {
            Reader::Cecal(cecal) => slice::from_ref(cecal.source()),
            Reader::Pak(pak) => slice::from_ref(pak.source()),
            Reader::Volume(volume) => volume.segments(),
        }
    }

    pub fn len(&self) -> usize {
        self.health.len()
    }

    /// The path as it is stored. A volume stores none.
    pub fn stored_path(&self, entry: usize) -> Option<&[u8]> {
        match &self.reader {
            Reader::Cecal(cecal) => Some(cecal.path(entry)),
            Reader::Pak(pak) => pak.key(entry),
            Reader::Volume(_) => None,
        }
    }

    pub fn size(&self, entry: usize) -> u64 {
        match &self.reader {
            Reader::Pak(pak) => pak.size(entry),
            _ => self.span(entry).1,
        }
    }

    /// The position and size of what is stored for the entry.
    pub fn span(&self, entry: usize) -> (u64, u64) {
        match &self.reader {
            Reader::Cecal(cecal) => {
                let record = cecal.record(entry);
                (record.position.get(), record.size.get())
            }
            Reader::Pak(pak) => pak.span(entry),
            Reader::Volume(volume) => {
                let record = &volume.records()[entry];
                (record.offset.get(), record.size.get())
            }
        }
    }

    /// Bytes taken by the header and the index, or reserved for them.
    pub fn index_size(&self) -> u64 {
        match &self.reader {
            Reader::Cecal(cecal) => cecal.index_size(),
            Reader::Pak(pak) => pak.index_size(),
            Reader::Volume(volume) => volume.metadata_size(),
        }
    }

    pub fn open(&self, entry: usize) -> Result<Payload> {
        let (start, size) = self.span(entry);
        let plain = |store, checksum| Payload::plain(store, start, size, checksum);
        Ok(match &self.reader {
            Reader::Cecal(cecal) => {
                plain(cecal.source().clone(), Checksum::Xxh3(cecal.record(entry).hash))
            }
            Reader::Pak(pak) => {
                let header = pak.header(entry).at(pak.source().path())?;
                plain(pak.source().clone(), Checksum::None).unwrap(&header, pak.pepper())
            }
            Reader::Volume(volume) => plain(volume.clone(), Checksum::None),
        })
    }
}
