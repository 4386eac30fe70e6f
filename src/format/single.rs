//! One plain file as a layer of its own, such as a mod that was downloaded with no archive around it.

use std::sync::Arc;

use super::payload::Payload;
use super::traits::{Format, Reader};
use crate::disk::source::{ReadAt, Source};
use crate::error::Result;
use crate::{disk, path};

pub static FORMAT: Format = Format::general("file", b"", |source, _| {
    let is_executable = source.metadata().is_ok_and(|metadata| disk::mode(&metadata) & 0o100 != 0);
    Ok(Box::new(Single { source: Arc::new(source), is_executable }))
});

/// An archive whose one entry is the file itself.
struct Single {
    source: Arc<Source>,
    is_executable: bool,
}

impl Reader for Single {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn sources(&self) -> &[Source] {
        std::slice::from_ref(&self.source)
    }

    fn len(&self) -> usize {
        1
    }

    fn path(&self, _: usize) -> Option<&[u8]> {
        self.source.path().file_name().map(path::bytes)
    }

    fn is_executable(&self, _: usize) -> bool {
        self.is_executable
    }

    fn span(&self, _: usize) -> (u64, u64) {
        (0, self.source.size())
    }

    fn open(&self, _: usize) -> Result<Payload> {
        Ok(Payload::new(self.source.clone(), 0, self.source.size(), None))
    }

    fn index_size(&self) -> u64 {
        0
    }
}
