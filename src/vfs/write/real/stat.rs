//! What the disk says about one of its files.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp, makedev, statx};

use crate::vfs::Kind;

/// Tells one file from every other. A disk reuses inode numbers, so the kind and the time of
/// creation are part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    /// In nanoseconds since 1970, or 0 if the disk does not record it.
    pub born: i64,
    pub kind: Kind,
}

/// The result of `lstat`.
#[derive(Clone, Copy)]
pub struct Stat {
    pub id: FileId,
    /// The permission bits, with set-user-ID, set-group-ID and the sticky bit.
    pub mode: u16,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub blocks: u64,
    /// The number of the device that a device file stands for.
    pub device: u32,
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
}

impl Stat {
    /// Whether the last change is so long ago that the next one must get another time, even on a disk
    /// with a coarse clock. Until then the file is what git calls racily clean.
    pub fn has_trustworthy_times(&self) -> bool {
        self.changed.elapsed().is_ok_and(|age| age > Duration::from_secs(2))
    }

    /// The stat of the entry `name` in a folder.
    pub fn at(folder: impl AsFd, name: &[u8]) -> io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
        let found = statx(folder, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let mut born = 0;
        if found.stx_mask & StatxFlags::BTIME.bits() != 0 {
            let seconds = found.stx_btime.tv_sec.wrapping_mul(1_000_000_000);
            born = seconds.wrapping_add(found.stx_btime.tv_nsec.into());
        }
        Ok(Self {
            id: FileId {
                device: makedev(found.stx_dev_major, found.stx_dev_minor),
                inode: found.stx_ino,
                born,
                kind: kind_of(found.stx_mode.into()),
            },
            mode: found.stx_mode & 0o7777,
            links: found.stx_nlink,
            uid: found.stx_uid,
            gid: found.stx_gid,
            size: found.stx_size,
            blocks: found.stx_blocks,
            device: makedev(found.stx_rdev_major, found.stx_rdev_minor) as u32,
            accessed: time_of(found.stx_atime),
            modified: time_of(found.stx_mtime),
            changed: time_of(found.stx_ctime),
        })
    }

    /// The stat of an open file.
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, b"")
    }

    pub fn kind(&self) -> Kind {
        self.id.kind
    }

    /// Whether nothing suggests that the file has changed between the two looks.
    pub fn same_state(&self, other: &Self) -> bool {
        self.size == other.size && self.modified == other.modified && self.changed == other.changed
    }

    /// Whether it is the device with which overlayfs marks a deleted name.
    pub fn is_device_whiteout(&self) -> bool {
        self.kind() == Kind::CharacterDevice && self.device == 0
    }
}

fn kind_of(mode: u32) -> Kind {
    match FileType::from_raw_mode(mode) {
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Link,
        FileType::Fifo => Kind::Pipe,
        FileType::Socket => Kind::Socket,
        FileType::CharacterDevice => Kind::CharacterDevice,
        FileType::BlockDevice => Kind::BlockDevice,
        FileType::RegularFile | FileType::Unknown => Kind::File,
    }
}

fn time_of(time: StatxTimestamp) -> SystemTime {
    let seconds = Duration::from_secs(time.tv_sec.unsigned_abs());
    let whole = if time.tv_sec < 0 {
        UNIX_EPOCH.checked_sub(seconds)
    } else {
        UNIX_EPOCH.checked_add(seconds)
    };
    let fraction = Duration::from_nanos(time.tv_nsec.into());
    whole.and_then(|whole| whole.checked_add(fraction)).unwrap_or(UNIX_EPOCH)
}
