//! One plain file as a layer of its own, such as a mod that was downloaded with no archive around it.

use std::sync::Arc;

use super::payload::Payload;
use super::traits::{Format, Reader};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::Result;
use crate::{disk, path};

pub static FORMAT: Format = Format::general("file", b"", |disk_file, _| Ok(open(vec![disk_file])));

/// An archive whose entries are the files themselves. It has several only if they belong together, as
/// the parts of a VPK do.
struct Single(Vec<DiskFile>);

pub fn open(files: Vec<DiskFile>) -> Box<dyn Reader> {
    Box::new(Single(files))
}

impl Reader for Single {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn disk_files(&self) -> &[DiskFile] {
        &self.0
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        self.0[entry].path().file_name().map(path::bytes)
    }

    fn is_executable(&self, entry: usize) -> bool {
        self.0[entry].metadata().is_ok_and(|metadata| disk::mode(&metadata) & 0o100 != 0)
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        (0, self.0[entry].size())
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let file = &self.0[entry];
        Ok(Payload::new(Arc::new(file.clone()), 0, file.size(), None))
    }

    fn index_size(&self) -> u64 {
        0
    }
}
