//! One version of one file, from any kind of layer.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::health::Health;
use super::rechecked::with_checksum_fallback;
use super::{Archive, DerivedFile, LayerId, LooseFile, Role};
use crate::disk::source::ReadAt;
use crate::error::{ErrorKind, Result};
use crate::format::Payload;
use crate::pak::{Pepper, container};

/// One version of one file. It keeps its archive or its loose file alive. It never yields the bytes of
/// another version: once its own are gone from the disk, reading it fails.
#[derive(Clone)]
pub enum File {
    Packed(Arc<Archive>, u32),
    Loose(Arc<LooseFile>),
    Derived(Arc<DerivedFile>),
}

impl From<DerivedFile> for File {
    fn from(file: DerivedFile) -> Self {
        Self::Derived(Arc::new(file))
    }
}

impl File {
    pub fn is_preview(&self) -> bool {
        matches!(self, Self::Derived(file) if file.role == Role::Preview)
    }

    /// Tells this version of this file from every other.
    pub fn serial(&self) -> u64 {
        match self {
            Self::Packed(archive, entry) => archive.first_serial + u64::from(*entry),
            Self::Loose(file) => file.serial,
            Self::Derived(file) => file.serial,
        }
    }

    pub fn layer(&self) -> LayerId {
        match self {
            Self::Packed(archive, _) => archive.layer,
            Self::Loose(file) => file.layer,
            Self::Derived(file) => file.inputs()[0].layer,
        }
    }

    pub fn loose(&self) -> Option<&LooseFile> {
        match self {
            Self::Packed(..) | Self::Derived(_) => None,
            Self::Loose(file) => Some(file),
        }
    }

    /// The number of its entry, if the file is in an archive.
    pub fn entry(&self) -> Option<usize> {
        match self {
            Self::Packed(_, entry) => Some(*entry as usize),
            Self::Loose(_) | Self::Derived(_) => None,
        }
    }

    pub fn modified(&self) -> SystemTime {
        match self {
            Self::Packed(archive, entry) => {
                archive.reader.modified(*entry as usize).unwrap_or(archive.modified)
            }
            Self::Loose(file) => file.stamp.modified,
            Self::Derived(file) => file.modified,
        }
    }

    pub fn mode(&self) -> u16 {
        match self {
            Self::Loose(file) => file.mode,
            Self::Packed(archive, entry) if archive.is_executable(*entry as usize) => 0o755,
            Self::Packed(..) => 0o644,
            Self::Derived(file) => file.mode,
        }
    }

    /// Whether it starts as a Linux program or a script does. Every file on a Windows drive has the
    /// executable bit, so that alone says nothing.
    pub fn looks_runnable(&self) -> bool {
        self.open()
            .and_then(|payload| payload.head(4))
            .is_ok_and(|head| head.starts_with(b"#!") || head == b"\x7fELF")
    }

    /// The exact size. The first call opens a loose file, to learn whether it is scrambled.
    pub fn size(&self) -> Result<u64> {
        self.loose().map_or(Ok(self.rough_size()), LooseFile::size)
    }

    /// The size as far as it is known without reading the file. It is exact, except that for a
    /// scrambled loose file it includes the header.
    pub fn rough_size(&self) -> u64 {
        match self {
            Self::Packed(archive, entry) => archive.size(*entry as usize),
            Self::Loose(file) => file.stamp.size,
            Self::Derived(file) => file.payload.size(),
        }
    }

    pub fn open(&self) -> Result<Payload> {
        match self {
            Self::Packed(archive, entry) => {
                Ok(with_checksum_fallback(archive.open(*entry as usize)?, self.serial()))
            }
            Self::Loose(file) => file.open(),
            Self::Derived(file) => Ok(file.payload.clone()),
        }
    }

    /// Opens the file, and unscrambles it if it is a container that its layer has left as it is.
    pub fn open_unscrambled(&self, pepper: Pepper) -> Result<Payload> {
        let stored = self.open()?;
        let Some(header) = container::Header::of(&stored)? else { return Ok(stored) };
        stored.verify()?;
        Ok(header.unscramble(stored, pepper, container::DAMAGED_OR_OTHER_PEPPER))
    }

    /// Returns a payload that can be part of a derived file. It keeps nothing open, and its first read
    /// checks the whole file.
    pub fn self_checking(&self) -> Result<Payload> {
        Ok(Payload::new(Arc::new(SelfChecking(self.clone())), 0, self.size()?, None))
    }

    /// Opens the file only to look at its header. Unlike `open`, this does not make the first read hash
    /// a loose file.
    pub fn open_to_peek(&self) -> Result<Payload> {
        self.loose().map_or_else(|| self.open(), |file| file.open_with_hashes(false))
    }

    /// Whether both have the same content. An error names the entry by the path that is given.
    pub fn same_content(&self, path: &[u8], other: &Self) -> Result<bool> {
        let compare = || self.open()?.same_content(&other.open()?);
        compare().map_err(|error| error.about(path))
    }

    /// The result of the file's check. If another thread is checking it, this waits for that.
    pub fn health(&self) -> Health {
        *self.health_lock().lock()
    }

    pub fn set_health(&self, health: Health) {
        *self.health_lock().lock() = health;
    }

    /// This lock is held while the whole file is being checked.
    fn health_lock(&self) -> &Mutex<Health> {
        match self {
            Self::Packed(archive, entry) => &archive.health[*entry as usize],
            Self::Loose(file) => &file.health,
            Self::Derived(file) => &file.health,
        }
    }

    /// Whether `read_checked` would first have to check the file, or wait for that.
    pub fn is_unchecked(&self) -> bool {
        self.health_lock().try_lock().is_none_or(|health| matches!(*health, Health::Unknown))
    }

    /// Fills `buffer` from this file's `payload`, after making sure that the whole file passes its
    /// checksum. The file is checked only once. Other readers of it wait for that result.
    pub fn read_checked(&self, payload: &Payload, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if payload.has_checksum() {
            let mut health = self.health_lock().lock();
            match *health {
                Health::Sound => {}
                Health::Damaged => return Err(payload.damage()),
                Health::Unknown => {
                    let whole = buffer.len() as u64 == payload.size();
                    let outcome = if whole { payload.read_whole(buffer) } else { payload.verify() };
                    match &outcome {
                        Ok(()) => *health = Health::Sound,
                        Err(error) if error.kind() == ErrorKind::Corrupt => {
                            *health = Health::Damaged;
                        }
                        Err(_) => {}
                    }
                    if whole || outcome.is_err() {
                        return outcome;
                    }
                }
            }
        }
        payload.read_at(offset, buffer)
    }
}

struct SelfChecking(File);

impl ReadAt for SelfChecking {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_checked(&self.0.open()?, position, buffer)
    }

    fn path(&self) -> &Path {
        match &self.0 {
            File::Packed(archive, _) => archive.sources()[0].path(),
            File::Loose(file) => &file.real,
            File::Derived(file) => file.payload.path(),
        }
    }
}
