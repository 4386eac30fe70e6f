//! The live tree for a client that asks by whole paths, and keeps nothing.

use std::io::{self, ErrorKind as IoKind};

use super::lookup::MOST_RECHECKS;
use super::{Client, Ino, Vfs};
use crate::error::{ErrorKind, Result};
use crate::format::Payload;
use crate::layer::File;
use crate::tree::Node;

/// A client that need not be told of anything.
pub struct Uncached;

impl Client for Uncached {
    fn drop_name(&self, _: Ino, _: &[u8]) {}
    fn expire_name(&self, _: Ino, _: &[u8]) {}
    fn refresh(&self, _: Ino) {}
    fn store(&self, _: Ino, _: u64, _: &[u8]) {}

    fn forget_unused(&self, _: &[Ino]) -> bool {
        true
    }
}

impl Vfs {
    /// What is at a path now, with the path as it is listed.
    pub fn find(&self, path: &[u8]) -> Option<(Vec<u8>, Node)> {
        let root = self.live.inodes().root().clone();
        root.find_path(path)
    }

    /// The size of a version. It leaves no loose file open.
    pub fn size_of(&self, file: &File) -> u64 {
        let size = file.size().unwrap_or(file.rough_size());
        if let Some(loose) = file.loose() {
            loose.close();
        }
        size
    }

    /// The version that is at a path now, once all of it has passed its check. If it has no more than
    /// `at_once` bytes, it is in memory.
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
