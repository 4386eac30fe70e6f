//! Defines [`File`], through which the rest of arcfs reads an archive's entry, a loose file or a
//! derived file in the same way.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::health::{Health, HealthCell};
use super::rechecked::with_checksum_fallback;
use super::{Archive, Context, DerivedFile, Input, LayerId, LooseFile, Role};
use crate::disk::disk_file::ReadAt;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Payload;
use crate::pak::container;

/// One version of one file. An edit on disk or a rebuilt archive gives a new `File`, and never
/// changes this one.
///
/// A `File` keeps its archive or its loose file open. The invariant is that it never yields the
/// bytes of another version: once its own bytes are gone from the disk, reading it fails.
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
    /// Makes a preview of this file, which lies at `path` in the tree.
    ///
    /// `convert` is called when the preview is first listed or looked up, so that mounting converts
    /// nothing. If `convert` fails, the preview is *absent*: it stays in the immutable tree, but
    /// listings and lookups leave it out.
    pub fn preview(
        &self,
        path: &[u8],
        convert: impl FnOnce() -> Result<Payload> + Send + 'static,
    ) -> Self {
        DerivedFile::preview(Input::new(self.layer(), path), self.modified(), convert).into()
    }

    pub fn is_preview(&self) -> bool {
        matches!(self, Self::Derived(file) if file.role == Role::Preview)
    }

    /// If this is a preview that cannot be made, returns the reason. The first call converts the asset.
    pub fn why_absent(&self) -> Option<&str> {
        let Self::Derived(file) = self else { return None };
        file.payload().err()
    }

    /// Whether this file is a virtual archive, which is the archive that `play` builds to show a
    /// game its own entries with the mods applied.
    pub fn is_virtual_archive(&self) -> bool {
        matches!(self, Self::Derived(file) if file.inputs()[0].path.is_empty())
    }

    /// A number that identifies this version of this file. No other file or version in the process
    /// has the same number.
    pub fn version_id(&self) -> u64 {
        match self {
            Self::Packed(archive, entry) => archive.first_version_id + u64::from(*entry),
            Self::Loose(file) => file.version_id,
            Self::Derived(file) => file.version_id,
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

    /// The index of the file's entry, if the file is in an archive.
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

    /// Whether the file's first bytes are those of a Linux program or a script. The executable bit
    /// alone would not tell, since every file on a Windows drive has that bit.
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
            Self::Derived(file) => file.payload().map_or(0, Payload::size),
        }
    }

    pub fn open(&self) -> Result<Payload> {
        match self {
            Self::Packed(archive, entry) => {
                Ok(with_checksum_fallback(archive.open(*entry as usize)?, self.version_id()))
            }
            Self::Loose(file) => file.open(),
            Self::Derived(file) => file.payload().cloned().map_err(Error::unsupported),
        }
    }

    /// Opens the file, and unscrambles it if it is a scrambled Polyphase file. This is for the
    /// layers that otherwise leave such files as they are on disk, as under `play`.
    pub fn open_unscrambled(&self, context: &Context) -> Result<Payload> {
        let stored = self.open()?;
        let Some(header) = container::Header::of(&stored)? else { return Ok(stored) };
        stored.verify()?;
        Ok(header.unscramble(stored, context.options.pepper, container::DAMAGED_OR_OTHER_PEPPER))
    }

    /// Returns the file's content in a form that can be embedded in a derived file, such as a
    /// virtual archive. The payload opens the file only when it is read, and its first read
    /// verifies the whole file's checksum.
    pub fn self_checking(&self) -> Result<Payload> {
        Ok(Payload::new(Arc::new(SelfChecking(self.clone())), 0, self.size()?, None))
    }

    /// Opens the file only to look at its header. With `open`, the first read of a loose file would
    /// hash all of the file.
    pub fn open_to_peek(&self) -> Result<Payload> {
        self.loose().map_or_else(|| self.open(), |file| file.open_with_hashes(false))
    }

    /// Whether this file and `other` have the same content. `path` is used only to name the file in
    /// an error.
    pub fn same_content(&self, path: &[u8], other: &Self) -> Result<bool> {
        let compare = || self.open()?.same_content(&other.open()?);
        compare().map_err(|error| error.about(path))
    }

    /// Whether the file has passed or failed its checksum. If another thread is verifying the file,
    /// this waits for that thread.
    pub fn health(&self) -> Health {
        self.health_cell().with(|health| *health)
    }

    pub fn set_health(&self, health: Health) {
        self.health_cell().with(|known| *known = health);
    }

    fn health_cell(&self) -> &HealthCell {
        match self {
            Self::Packed(archive, entry) => &archive.health[*entry as usize],
            Self::Loose(file) => &file.health,
            Self::Derived(file) => &file.health,
        }
    }

    /// Whether `read_checked` would first have to check the file, or wait for another thread's check.
    pub fn is_unchecked(&self) -> bool {
        !self.health_cell().is_known()
    }

    /// Fills `buffer` from `payload`, which is this file's opened content, after making sure that
    /// the whole file passes its checksum. Each file is verified only once, and other readers wait
    /// for that result.
    pub fn read_checked(&self, payload: &Payload, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let is_filled = payload.has_checksum()
            && self.health_cell().with(|health| check_once(health, payload, buffer))?;
        if is_filled { Ok(()) } else { payload.read_at(offset, buffer) }
    }
}

/// Checks a payload unless its `health` is known, and fails if it is damaged. If `buffer` has just the payload's
/// size, the check reads into it, which saves a second read. Returns whether `buffer` has been filled.
fn check_once(health: &mut Health, payload: &Payload, buffer: &mut [u8]) -> Result<bool> {
    match *health {
        Health::Sound => return Ok(false),
        Health::Damaged => return Err(payload.damage()),
        Health::Unknown => {}
    }
    let is_whole = buffer.len() as u64 == payload.size();
    let outcome = if is_whole { payload.read_whole(buffer) } else { payload.verify() };
    match &outcome {
        Ok(()) => *health = Health::Sound,
        Err(error) if error.kind() == ErrorKind::Corrupt => *health = Health::Damaged,
        // An error in reading says nothing about the content, so the next read checks again.
        Err(_) => {}
    }
    outcome.map(|()| is_whole)
}

struct SelfChecking(File);

impl ReadAt for SelfChecking {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_checked(&self.0.open()?, position, buffer)
    }

    fn path(&self) -> &Path {
        match &self.0 {
            File::Packed(archive, _) => archive.disk_files()[0].path(),
            File::Loose(file) => &file.real,
            File::Derived(file) => file.payload().map_or(Path::new(""), Payload::path),
        }
    }
}
