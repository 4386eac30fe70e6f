//! What the client is told about a file or folder, and how long it may keep that.

use std::fs::Metadata;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Ino, Settings};
use crate::disk;
use crate::layer::File;
use crate::stamp::Stamp;
use crate::tree::Folder;

/// The client may keep an answer until it is told that the answer is stale.
pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// What `stat` shows.
#[derive(Clone, Copy)]
pub struct Attributes {
    pub ino: Ino,
    pub is_folder: bool,
    pub size: u64,
    pub mode: u16,
    pub links: u32,
    pub modified: SystemTime,
    /// How long the client may keep these.
    pub lifetime: Duration,
}

/// What a name means.
pub struct Found {
    /// `None` for a miss.
    pub attributes: Option<Attributes>,
    /// How long the client may keep the name.
    pub lifetime: Duration,
}

pub fn forever_if(may_cache: bool) -> Duration {
    if may_cache { FOREVER } else { Duration::ZERO }
}

impl Attributes {
    pub fn of_empty_file(ino: Ino, lifetime: Duration) -> Self {
        Self {
            ino,
            is_folder: false,
            size: 0,
            mode: 0o644,
            links: 1,
            modified: UNIX_EPOCH,
            lifetime,
        }
    }

    /// `size` is `None` if the file could not be opened to learn it.
    pub(super) fn of_file(settings: &Settings, ino: Ino, file: &File, size: Option<u64>) -> Self {
        let mode = match (settings.fmask, file.loose()) {
            (Some(mask), None) => 0o777 & !mask,
            (mask, _) => file.mode() & !mask.unwrap_or(0),
        };
        let empty = Self::of_empty_file(ino, forever_if(settings.caches() && size.is_some()));
        Self { size: size.unwrap_or(file.rough_size()), mode, modified: file.modified(), ..empty }
    }

    pub(super) fn of_upper(settings: &Settings, ino: Ino, metadata: &Metadata) -> Self {
        let (mode, modified) =
            (disk::mode(metadata) & !settings.fmask.unwrap_or(0), Stamp::of(metadata).modified);
        #[cfg(unix)]
        let links = std::os::unix::fs::MetadataExt::nlink(metadata).min(1) as u32;
        #[cfg(not(unix))]
        let links = 1;
        Self {
            size: metadata.len(),
            mode,
            modified,
            links,
            ..Self::of_empty_file(ino, forever_if(settings.caches()))
        }
    }

    pub(super) fn of_folder(settings: &Settings, ino: Ino, folder: &Folder) -> Self {
        let mode = match settings.dmask {
            Some(mask) if folder.mode & 0o755 == 0o755 => 0o777 & !mask,
            mask => folder.mode & !mask.unwrap_or(0),
        };
        let (links, modified) = (2 + folder.subfolders, folder.modified);
        Self {
            ino,
            is_folder: true,
            size: 0,
            mode,
            links,
            modified,
            lifetime: forever_if(settings.caches()),
        }
    }
}
