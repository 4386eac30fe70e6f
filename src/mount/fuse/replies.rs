//! Puts the live tree's answers and errors into the kernel's terms.

use std::io::{self, ErrorKind};

use fuser::{Errno, FileAttr, FileType, Generation, INodeNo, ReplyAttr, ReplyEmpty, ReplyEntry};

use crate::vfs::{Attributes, Found};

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

/// Completes attributes with the owner that every file is shown to have.
pub struct Replier {
    pub uid: u32,
    pub gid: u32,
}

impl Replier {
    pub fn entry(&self, found: io::Result<Found>, reply: ReplyEntry) {
        match found {
            Ok(Found { attributes: Some(found), lifetime }) => {
                reply.entry_with_ttls(
                    &found.lifetime,
                    &lifetime,
                    &self.convert(&found),
                    Generation(0),
                );
            }
            Ok(Found { attributes: None, lifetime }) if lifetime.is_zero() => {
                reply.error(Errno::ENOENT)
            }
            // Only as inode 0 is a miss cached.
            Ok(Found { attributes: None, lifetime }) => {
                reply.entry(
                    &lifetime,
                    &self.convert(&Attributes::of_empty_file(0, lifetime)),
                    Generation(0),
                );
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn attributes(&self, found: io::Result<Attributes>, reply: ReplyAttr) {
        match found {
            Ok(found) => reply.attr(&found.lifetime, &self.convert(&found)),
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn convert(&self, attributes: &Attributes) -> FileAttr {
        let &Attributes { ino, is_folder, size, mode, links, modified, .. } = attributes;
        FileAttr {
            ino: INodeNo(ino.into()),
            size,
            blocks: size.div_ceil(512),
            atime: modified,
            mtime: modified,
            ctime: modified,
            crtime: modified,
            kind: if is_folder { FileType::Directory } else { FileType::RegularFile },
            perm: mode,
            nlink: links,
            uid: self.uid,
            gid: self.gid,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        }
    }
}
