//! Converts the live tree's results and errors to FUSE replies.

use std::io::{self, ErrorKind};

use fuser::{
    Errno, FileAttr, FileType, Generation, INodeNo, ReplyAttr, ReplyEmpty, ReplyEntry, ReplyXattr,
};
use nix::unistd::{getgid, getuid};

use crate::mount::MountOptions;
use crate::vfs::{Attributes, Found, Kind};

pub fn errno(error: io::Error) -> Errno {
    match (error.raw_os_error(), error.kind()) {
        (Some(code), _) => Errno::from_i32(code),
        (_, ErrorKind::StaleNetworkFileHandle) => Errno::ESTALE,
        (_, ErrorKind::InvalidFilename) => Errno::ENAMETOOLONG,
        (_, ErrorKind::PermissionDenied) => Errno::EACCES,
        _ => Errno::EIO,
    }
}

pub fn conclude(outcome: io::Result<()>, reply: ReplyEmpty) {
    match outcome {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(errno(error)),
    }
}

/// Replies with an extended attribute, or with its size if the caller has left no `room` for it.
pub fn reply_value(value: io::Result<Vec<u8>>, room: u32, reply: ReplyXattr) {
    match value {
        Ok(value) if room == 0 => reply.size(value.len() as u32),
        Ok(value) if value.len() <= room as usize => reply.data(&value),
        Ok(_) => reply.error(Errno::ERANGE),
        Err(error) => reply.error(errno(error)),
    }
}

/// Makes the replies that carry attributes, and fills in their owner.
pub struct Replier {
    /// The user and the group who mounted the tree.
    mounter: (u32, u32),
    /// What `-o uid` and `-o gid` show for every file.
    uid: Option<u32>,
    gid: Option<u32>,
}

impl Replier {
    pub fn new(options: &MountOptions) -> Self {
        Self { mounter: (getuid().as_raw(), getgid().as_raw()), uid: options.uid, gid: options.gid }
    }

    pub fn entry(&self, found: io::Result<Found>, reply: ReplyEntry) {
        match found {
            Ok(Found { attributes: Some(found), ttl }) => {
                reply.entry_with_ttls(&found.ttl, &ttl, &self.convert(&found), Generation(0));
            }
            Ok(Found { attributes: None, ttl }) if ttl.is_zero() => {
                reply.error(Errno::ENOENT);
            }
            // The kernel caches a missing name only if the reply is an entry with inode 0, and not
            // ENOENT.
            Ok(Found { attributes: None, ttl }) => {
                reply.entry(&ttl, &self.convert(&Attributes::of_empty_file(0, ttl)), Generation(0));
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn attributes(&self, found: io::Result<Attributes>, reply: ReplyAttr) {
        match found {
            Ok(found) => reply.attr(&found.ttl, &self.convert(&found)),
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn convert(&self, attributes: &Attributes) -> FileAttr {
        let (uid, gid) = attributes.owner.unwrap_or(self.mounter);
        FileAttr {
            ino: INodeNo(attributes.ino.into()),
            size: attributes.size,
            blocks: attributes.blocks,
            atime: attributes.accessed,
            mtime: attributes.modified,
            ctime: attributes.changed,
            crtime: attributes.modified,
            kind: match attributes.kind {
                Kind::File => FileType::RegularFile,
                Kind::Folder => FileType::Directory,
                Kind::Link => FileType::Symlink,
                Kind::Pipe => FileType::NamedPipe,
                Kind::Socket => FileType::Socket,
                Kind::CharacterDevice => FileType::CharDevice,
                Kind::BlockDevice => FileType::BlockDevice,
            },
            perm: attributes.mode,
            nlink: attributes.links,
            uid: self.uid.unwrap_or(uid),
            gid: self.gid.unwrap_or(gid),
            rdev: attributes.device,
            blksize: 4096,
            flags: 0,
        }
    }
}
