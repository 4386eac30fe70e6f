//! What the client is told about a file or folder, and how long it may keep that.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Ino, Settings};
use crate::layer::File;
use crate::tree::Folder;

/// The client may keep an answer until it is told that the answer is stale.
pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// What kind of thing a name stands for. Only a real folder can hold more than files and folders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    File,
    Folder,
    Link,
    Pipe,
    Socket,
    CharacterDevice,
    BlockDevice,
}

/// What `stat` shows.
#[derive(Clone, Copy)]
pub struct Attributes {
    pub ino: Ino,
    pub kind: Kind,
    pub size: u64,
    /// The space that it takes, in blocks of 512 bytes.
    pub blocks: u64,
    pub mode: u16,
    pub links: u32,
    /// The user and the group. `None` stands for whoever mounted the tree.
    pub owner: Option<(u32, u32)>,
    /// The number of the device that a device file stands for.
    pub device: u32,
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
    /// How long the client may keep these.
    pub lifetime: Duration,
}

/// What a name means.
pub struct Found {
    /// This is `None` for a miss.
    pub attributes: Option<Attributes>,
    /// How long the client may keep the name.
    pub lifetime: Duration,
}

pub fn forever_if(may_cache: bool) -> Duration {
    if may_cache { FOREVER } else { Duration::ZERO }
}

impl Attributes {
    /// The attributes of something empty that has only one time.
    fn plain(ino: Ino, kind: Kind, time: SystemTime, lifetime: Duration) -> Self {
        Self {
            ino,
            kind,
            size: 0,
            blocks: 0,
            mode: if kind == Kind::Folder { 0o755 } else { 0o644 },
            links: 1,
            owner: None,
            device: 0,
            accessed: time,
            modified: time,
            changed: time,
            lifetime,
        }
    }

    pub fn of_empty_file(ino: Ino, lifetime: Duration) -> Self {
        Self::plain(ino, Kind::File, UNIX_EPOCH, lifetime)
    }

    pub(super) fn of_removed_folder(ino: Ino) -> Self {
        Self { links: 0, ..Self::plain(ino, Kind::Folder, UNIX_EPOCH, Duration::ZERO) }
    }

    /// The attributes of a file of the snapshot. `size` is `None` if the file could not be opened to
    /// learn it.
    pub(super) fn of_file(settings: &Settings, ino: Ino, file: &File, size: Option<u64>) -> Self {
        let mode = match (settings.fmask, file.loose()) {
            (Some(mask), None) => 0o777 & !mask,
            (mask, _) => file.mode() & !mask.unwrap_or(0),
        };
        let lifetime = forever_if(settings.caches() && size.is_some());
        let size = size.unwrap_or(file.rough_size());
        let plain = Self::plain(ino, Kind::File, file.modified(), lifetime);
        Self { size, blocks: size.div_ceil(512), mode, ..plain }
    }

    pub(super) fn of_folder(settings: &Settings, ino: Ino, folder: &Folder) -> Self {
        let mode = match settings.dmask {
            Some(mask) if folder.mode & 0o755 == 0o755 => 0o777 & !mask,
            mask => folder.mode & !mask.unwrap_or(0),
        };
        let plain = Self::plain(ino, Kind::Folder, folder.modified, forever_if(settings.caches()));
        Self { mode, links: 2 + folder.subfolders, ..plain }
    }
}
