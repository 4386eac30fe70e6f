//! The content of one file, wherever it lies.

use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::checksum::{Checksum, Digest};
use crate::disk::disk_file::{FileState, ReadAt};
use crate::error::{Error, Result};

/// How much is read at a time. It stays in the processor's cache from reading to hashing.
const CHUNK: u64 = 256 << 10;

/// A file's content: a range of some store of bytes, and the checksum that it must pass.
#[derive(Clone)]
pub struct Payload {
    store: Arc<dyn ReadAt>,
    start: u64,
    size: u64,
    checksum: Option<Checksum>,
}

/// Hashes a payload's content as it passes by, in order, and then gives the verdict.
pub struct Check(Option<(Box<dyn Digest>, Checksum)>);

impl Check {
    pub fn update(&mut self, piece: &[u8]) {
        if let Some((digest, _)) = &mut self.0 {
            digest.update(piece);
        }
    }

    pub fn passes(&self) -> bool {
        self.0.as_ref().is_none_or(|(digest, checksum)| digest.value() == checksum.expected)
    }
}

impl Payload {
    /// The range must lie within the store.
    pub fn new(store: Arc<dyn ReadAt>, start: u64, size: u64, checksum: Option<Checksum>) -> Self {
        Self { store, start, size, checksum }
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        let size = bytes.len() as u64;
        Self::new(Arc::new(bytes), 0, size, None)
    }

    pub fn with_checksum(self, checksum: Checksum) -> Self {
        Self { checksum: Some(checksum), ..self }
    }

    /// Returns `size` of its bytes from `offset` on, which must lie within it. They have no checksum.
    pub fn slice(&self, offset: u64, size: u64) -> Self {
        Self::new(self.store.clone(), self.start + offset, size, None)
    }

    pub(super) fn store(&self) -> &dyn ReadAt {
        &*self.store
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn has_checksum(&self) -> bool {
        self.checksum.is_some()
    }

    /// The file to name in an error.
    pub fn path(&self) -> &Path {
        self.store.path()
    }

    /// Returns a payload with the same size and checksum, whose bytes are read from `store`.
    pub fn through(&self, store: Arc<dyn ReadAt>) -> Self {
        Self { store, start: 0, size: self.size, checksum: self.checksum.clone() }
    }

    /// See [`ReadAt::as_it_is_now`].
    pub fn as_it_is_now(&self) -> Result<(Self, FileState)> {
        let (store, state) = self.store.as_it_is_now()?;
        Ok((Self { store, ..self.clone() }, state))
    }

    /// Fills `buffer`, which ends within the payload. No checksum is consulted.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        debug_assert!(offset + buffer.len() as u64 <= self.size);
        self.store.read_at(self.start + offset, buffer)
    }

    /// Reads up to `length` bytes from the start, without checking them.
    pub fn head(&self, length: usize) -> Result<Vec<u8>> {
        let mut head = vec![0; self.size.min(length as u64) as usize];
        self.read_at(0, &mut head)?;
        Ok(head)
    }

    pub fn start_check(&self) -> Check {
        Check(self.checksum.clone().map(|checksum| ((checksum.start)(), checksum)))
    }

    /// Fails unless `check`, which has seen all the content, passes.
    pub fn finish_check(&self, check: &Check) -> Result<()> {
        if check.passes() { Ok(()) } else { Err(self.damage()) }
    }

    /// The error for content that fails the checksum.
    pub fn damage(&self) -> Error {
        let cause = self.checksum.as_ref().map_or("damaged", |checksum| &checksum.failure);
        Error::corrupt(cause).at(self.path())
    }

    /// Hands over the content piece by piece, with no check.
    pub fn stream_unchecked<E: From<Error>>(
        &self,
        mut sink: impl FnMut(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut buffer = vec![0; self.size.min(CHUNK) as usize];
        for offset in (0..self.size).step_by(CHUNK as usize) {
            let piece = &mut buffer[..(self.size - offset).min(CHUNK) as usize];
            self.read_at(offset, piece)?;
            sink(piece)?;
        }
        Ok(())
    }

    /// Hands over the content piece by piece, and checks it at the end. So what `sink` has made of
    /// it counts only once this has succeeded.
    pub fn stream(&self, mut sink: impl FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        let mut check = self.start_check();
        self.stream_unchecked(|piece| {
            check.update(piece);
            sink(piece)
        })?;
        self.finish_check(&check)
    }

    pub fn verify(&self) -> Result<()> {
        if self.has_checksum() { self.stream(|_| Ok(())) } else { Ok(()) }
    }

    /// The XXH3-128 of the checked content.
    pub fn content_hash(&self) -> Result<u128> {
        let mut hasher = Xxh3Default::new();
        self.stream(|piece| {
            hasher.update(piece);
            Ok(())
        })?;
        Ok(hasher.digest128())
    }

    /// Fills `buffer`, which has the payload's size, and checks it.
    pub fn read_whole(&self, buffer: &mut [u8]) -> Result<()> {
        self.read_at(0, buffer)?;
        let mut check = self.start_check();
        check.update(buffer);
        self.finish_check(&check)
    }

    /// The whole content, checked.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        let size = self.size;
        if !usize::try_from(size).is_ok_and(|size| content.try_reserve_exact(size).is_ok()) {
            return Err(
                Error::refused(format!("its {size} bytes do not fit in memory")).at(self.path())
            );
        }
        // A compressed entry's size is only a claim, so no memory is touched ahead of its bytes.
        self.stream(|piece| {
            content.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(content)
    }

    /// Whether both have the same content. Both are checked, even after a difference.
    pub fn same_content(&self, other: &Self) -> Result<bool> {
        if self.size != other.size {
            return self.verify().and(other.verify()).map(|()| false);
        }
        let mut check = other.start_check();
        let mut theirs = Vec::new();
        let mut offset = 0;
        let mut same = true;
        self.stream(|ours| {
            theirs.resize(ours.len(), 0);
            other.read_at(offset, &mut theirs)?;
            check.update(&theirs);
            offset += ours.len() as u64;
            same &= *ours == *theirs;
            Ok(())
        })?;
        other.finish_check(&check).map(|()| same)
    }

    /// Compares two payloads up to their first difference. Unlike `same_content`, this checks no checksum.
    pub fn has_same_bytes(&self, other: &Self) -> Result<bool> {
        const STEP: u64 = 64 << 10;
        if self.size != other.size {
            return Ok(false);
        }
        for offset in (0..self.size).step_by(STEP as usize) {
            let mut ours = vec![0; STEP.min(self.size - offset) as usize];
            let mut theirs = ours.clone();
            self.read_at(offset, &mut ours)?;
            other.read_at(offset, &mut theirs)?;
            if ours != theirs {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
