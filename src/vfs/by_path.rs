//! Access to the live tree by whole paths, for a front end that has no inodes and caches nothing,
//! such as the WebDAV server.

use std::io::{self, ErrorKind as IoKind};

use super::lookup::MOST_RECHECKS;
use super::{Ino, Notifier, Vfs};
use crate::error::{ErrorKind, Result};
use crate::format::Payload;
use crate::layer::File;
use crate::tree::Node;

/// The notifier of a front end that has no cache to invalidate. Each call does nothing.
pub struct Uncached;

impl Notifier for Uncached {
    fn drop_name(&self, _: Ino, _: &[u8]) {}
    fn expire_name(&self, _: Ino, _: &[u8]) {}
    fn refresh(&self, _: Ino) {}
    fn store(&self, _: Ino, _: u64, _: &[u8]) {}

    fn forget_unused(&self, _: &[Ino]) -> bool {
        true
    }
}

impl Vfs {
    /// Finds the file or folder at a path, and returns the path too, in the letter case that a
    /// listing shows.
    pub fn find(&self, path: &[u8]) -> Option<(Vec<u8>, Node)> {
        let root = self.live.inodes().root().clone();
        root.find_path(path)
    }

    /// The exact size of a file. A loose file is closed again afterwards, so that it does not keep
    /// its drive busy.
    pub fn size_of(&self, file: &File) -> u64 {
        let size = file.size().unwrap_or(file.rough_size());
        if let Some(loose) = file.loose() {
            loose.close();
        }
        size
    }

    /// Opens the file at a path, after verifying the checksum of its whole content.
    ///
    /// A file of at most `at_once` bytes is read into memory, so that a later edit on disk cannot
    /// cut the transfer short. If a loose file turns out to have changed, its folder is scanned
    /// again and the new version is opened.
    pub fn open_checked(&self, path: &[u8], at_once: u64) -> io::Result<(File, Payload)> {
        let open = |file: &File| -> Result<Payload> {
            let payload = file.open()?;
            let length = if payload.size() <= at_once { payload.size() } else { 1 };
            let mut start = vec![0; length as usize];
            file.read_checked(&payload, 0, &mut start)?;
            Ok(if length == payload.size() { Payload::in_memory(start) } else { payload })
        };
        for _ in 0..MOST_RECHECKS {
            let Some((listed, Node::File(file))) = self.find(path) else {
                return Err(IoKind::NotFound.into());
            };
            let opened = open(&file);
            if let Some(loose) = file.loose() {
                loose.close();
            }
            match opened {
                Ok(payload) => return Ok((file, payload)),
                Err(error) if error.kind() == ErrorKind::Changed => self.live.recheck(&file),
                Err(error) => {
                    let error = error.about(&listed);
                    self.warn_once(error.to_string());
                    return Err(io::Error::other(error));
                }
            }
        }
        Err(IoKind::Other.into())
    }
}
