//! The attributes that `stat` shows for a file or folder, and the TTLs with which the kernel caches
//! them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Ino, Settings};
use crate::layer::File;
use crate::tree::Folder;

/// A TTL with no practical limit. The kernel keeps such a reply until arcfs invalidates it.
pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// The type of a file. Archives and mods hold only files and folders, so the other types occur only
/// in the branches of a writable tree.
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
    /// The space that the file takes, in blocks of 512 bytes.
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
    /// How long the kernel may cache these attributes.
    pub ttl: Duration,
}

/// The reply to a lookup.
pub struct Found {
    /// The attributes of what was found, or `None` if the name does not exist.
    pub attributes: Option<Attributes>,
    /// How long the kernel may cache the dentry, whether that is positive or negative.
    pub ttl: Duration,
}

pub fn forever_if(may_cache: bool) -> Duration {
    if may_cache { FOREVER } else { Duration::ZERO }
}

impl Attributes {
    /// The attributes of an empty file or folder whose three timestamps are all `time`.
    fn plain(ino: Ino, kind: Kind, time: SystemTime, ttl: Duration) -> Self {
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
            ttl,
        }
    }

    pub fn of_empty_file(ino: Ino, ttl: Duration) -> Self {
        Self::plain(ino, Kind::File, UNIX_EPOCH, ttl)
    }

    /// The attributes of a folder that has been removed while a program is still in it.
    pub(super) fn of_removed_folder(ino: Ino) -> Self {
        Self { links: 0, ..Self::plain(ino, Kind::Folder, UNIX_EPOCH, Duration::ZERO) }
    }

    /// The attributes of a file from an archive or a loose layer. `size` is `None` if the file
    /// could not be opened to learn its exact size. An estimate is then shown, and is not cached.
    pub(super) fn of_file(settings: &Settings, ino: Ino, file: &File, size: Option<u64>) -> Self {
        let mode = match (settings.fmask, file.loose()) {
            (Some(mask), None) => 0o777 & !mask,
            (mask, _) => file.mode() & !mask.unwrap_or(0),
        };
        let ttl = forever_if(settings.caches() && size.is_some());
        let size = size.unwrap_or(file.rough_size());
        let plain = Self::plain(ino, Kind::File, file.modified(), ttl);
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
