//! Polyphase's files as the engine reads them, even where the stack leaves containers scrambled.

use std::path::Path;
use std::sync::Arc;

use crate::disk::disk_file::ReadAt;
use crate::error::Result;
use crate::format::Payload;
use crate::layer::File;
use crate::pak::media::HEAD_SIZE;
use crate::pak::{Pepper, container};
use crate::tree::Stack;

/// One version of a file, and the way to its plain content. It keeps no loose file open.
#[derive(Clone)]
pub struct Asset {
    file: File,
    container: Option<(container::Header, Pepper)>,
    size: u64,
    /// The file on disk that it comes from.
    path: Arc<Path>,
}

impl Asset {
    /// Opens a file as an asset, and also returns its first bytes, unchecked. It reads no more than
    /// those.
    pub fn peek(stack: &Stack, file: &File) -> Result<(Self, Vec<u8>)> {
        let stored = file.open_to_peek()?;
        let size = stored.size();
        let path = stored.path().into();
        let head = stored.head(HEAD_SIZE)?;
        let container =
            container::Header::parse(&head).map(|header| (header, stack.context().options.pepper));
        let asset = Self { file: file.clone(), container, size, path };
        if container.is_none() {
            return Ok((asset, head));
        }
        let plain = asset.unscramble(stored);
        Ok((Self { size: plain.size(), ..asset }, plain.head(HEAD_SIZE)?))
    }

    fn unscramble(&self, stored: Payload) -> Payload {
        match self.container {
            Some((header, pepper)) => {
                header.unscramble(stored, pepper, container::DAMAGED_OR_OTHER_PEPPER)
            }
            None => stored,
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn open(&self) -> Result<Payload> {
        self.file.open().map(|stored| self.unscramble(stored))
    }
}

/// These reads are not checked, so the asset must have passed its check before.
impl ReadAt for Asset {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.open()?.read_at(position, buffer)
    }

    fn path(&self) -> &Path {
        &self.path
    }
}
