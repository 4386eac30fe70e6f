//! One entry of the output, and where its content comes from.

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use crate::disk;
use crate::disk::stamp::Stamp;
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::inspect::packable::{LFS_PROBLEM, is_lfs_pointer};
use crate::layer::{File, LooseFile};
use crate::pak::{Pepper, container};
use crate::volume::artifact::Span;
use crate::volume::{NameHash, hashed};

/// Where an item's content comes from.
pub enum Origin {
    File(File),
    /// A payload in a build artifact, which must still have this stamp.
    Artifact(Box<(PathBuf, Stamp, Span)>),
    Memory(Box<Payload>),
}

/// One entry of the output.
pub struct Item {
    /// The path that the entry has in the output.
    pub path: Vec<u8>,
    pub origin: Origin,
    /// The size of its content. `measure` fills it in.
    pub size: u64,
    /// It is a container already, and so must not be wrapped again. Its content is what is inside.
    pub(super) unwraps: Option<Pepper>,
}

impl Item {
    pub fn new(path: Vec<u8>, origin: Origin) -> Self {
        Self { path, origin, size: 0, unwraps: None }
    }

    /// Returns a copy of this item that has another version of its loose file.
    pub fn with_file(&self, file: Arc<LooseFile>) -> Self {
        Self { path: self.path.clone(), origin: Origin::File(File::Loose(file)), ..*self }
    }

    pub fn file(&self) -> Option<&File> {
        if let Origin::File(file) = &self.origin { Some(file) } else { None }
    }

    /// Names the entry in an error.
    pub fn name_in(&self, error: Error) -> Error {
        error.about(&self.path)
    }

    pub fn open(&self) -> Result<Payload> {
        self.open_with_salt().map(|(payload, _)| payload)
    }

    /// The content, and the salt of the container that it came as, if any. Wrapped with that salt,
    /// the container is copied unchanged.
    pub fn open_with_salt(&self) -> Result<(Payload, Option<u32>)> {
        let payload = match &self.origin {
            Origin::File(file) => file.open()?,
            Origin::Memory(payload) => Payload::clone(payload),
            Origin::Artifact(place) => {
                let (path, stamp, span) = &**place;
                let source = disk::open(path)?;
                if source.stamp() != stamp {
                    return Err(Error::changed().at(path));
                }
                span.payload(Arc::new(source))
            }
        };
        if let Some(pepper) = self.unwraps
            && let Some(header) = container::Header::of(&payload)?
        {
            payload.verify()?;
            let content = header.unscramble(payload, pepper, container::DAMAGED_OR_OTHER_PEPPER);
            return Ok((content, Some(header.salt())));
        }
        let header = self.file().and_then(File::loose).map(|file| file.container()).transpose()?;
        Ok((payload, header.flatten().map(|header| header.salt())))
    }

    /// Frees what opening a loose file has taken.
    pub fn close(&self) {
        if let Some(file) = self.file().and_then(File::loose) {
            file.close();
        }
    }

    pub fn hash(&self) -> NameHash {
        hashed::identify(&self.path).hash
    }
}

/// Learns the sizes, which opens each loose file. Returns their sum. A Git LFS pointer is an error.
pub fn measure(items: &mut [Item]) -> Result<u64> {
    items.par_iter_mut().try_for_each(|item| {
        let size = match &item.origin {
            Origin::File(file) if item.unwraps.is_none() => file.size(),
            Origin::Artifact(place) => Ok(place.2.size),
            _ => item.open().map(|payload| payload.size()),
        };
        item.size = size.map_err(|error| item.name_in(error))?;
        if is_lfs_pointer(item.size, || item.open()) {
            let source = item.open()?;
            return Err(item.name_in(Error::refused(LFS_PROBLEM).at(source.path())));
        }
        item.close();
        Ok::<_, Error>(())
    })?;
    let total = items.iter().try_fold(0u64, |total, item| total.checked_add(item.size));
    total
        .filter(|&total| total < 1 << 62)
        .ok_or_else(|| Error::refused("the output would be too large"))
}

/// Fails if a loose file is not as it was when it was chosen.
pub fn ensure_unchanged(items: &[Item]) -> Result<()> {
    items
        .par_iter()
        .filter_map(|item| item.file()?.loose())
        .try_for_each(|file| file.ensure_unchanged())
}
