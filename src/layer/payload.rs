//! The bytes of one file, wherever they lie: a range, how to unscramble it, and how to check it.

use std::hash::Hasher as _;
use std::path::Path;
use std::sync::Arc;

use fnv::FnvHasher;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::error::{At, Error, Result, ensure};
use crate::pak::{Keystream, Pepper, container, fnv32};
use crate::source::ReadAt;
use crate::volume::artifact::Span;

/// How much is read at a time. It stays in the processor's cache from reading to hashing.
const CHUNK: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checksum {
    None,
    Xxh3([u8; 16]),
    Fnv32(u32),
    Fnv64(u64),
    /// A container that lacks its end, and so can never pass.
    CutShort {
        stated: u64,
    },
}

impl Checksum {
    /// Equal for equal content within one source. Only a cecal is sure to have a hash for every file.
    pub fn fingerprint(self) -> u128 {
        match self {
            Self::Xxh3(hash) => u128::from_be_bytes(hash).min(u128::from_le_bytes(hash)),
            _ => 0,
        }
    }
}

#[derive(Clone)]
pub struct Payload {
    store: Arc<dyn ReadAt>,
    start: u64,
    size: u64,
    /// With the salt that it came from.
    keystream: Option<(Keystream, u32)>,
    checksum: Checksum,
}

impl Payload {
    /// The range lies within the store.
    pub fn plain(store: Arc<dyn ReadAt>, start: u64, size: u64, checksum: Checksum) -> Self {
        Self { store, start, size, keystream: None, checksum }
    }

    pub fn of_artifact(store: Arc<dyn ReadAt>, span: Span) -> Self {
        Self::plain(store, span.position, span.size, Checksum::Fnv64(span.checksum))
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        let size = bytes.len() as u64;
        Self::plain(Arc::new(bytes), 0, size, Checksum::None)
    }

    /// The header, if these bytes are a container that is not yet unwrapped.
    pub fn container_header(&self) -> Result<Option<container::Header>> {
        if self.keystream.is_some() {
            return Ok(None);
        }
        Ok(container::Header::parse(&self.head(container::HEADER_SIZE)?))
    }

    /// The content of the container that these bytes are.
    pub fn unwrap(self, header: &container::Header, pepper: Pepper) -> Self {
        let wrapping = container::HEADER_SIZE as u64;
        let size = header.size().min(self.size - wrapping);
        let checksum = match header.checksum() {
            _ if size < header.size() => Checksum::CutShort { stated: header.size() },
            Some(checksum) => Checksum::Fnv32(checksum),
            None => Checksum::None,
        };
        let keystream = Some((header.keystream(pepper), header.salt()));
        Self { store: self.store, start: self.start + wrapping, size, keystream, checksum }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn checksum(&self) -> Checksum {
        self.checksum
    }

    /// Of the container that it came from.
    pub fn salt(&self) -> Option<u32> {
        self.keystream.map(|(_, salt)| salt)
    }

    pub fn path(&self) -> &Path {
        self.store.path()
    }

    /// Fills `buffer`, which ends within the payload. No checksum is consulted.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        debug_assert!(offset + buffer.len() as u64 <= self.size);
        self.store.read_at(self.start + offset, buffer)?;
        if let Some((keystream, _)) = self.keystream {
            keystream.apply(offset, buffer);
        }
        Ok(())
    }

    /// Up to `length` bytes from the start, unchecked.
    pub fn head(&self, length: usize) -> Result<Vec<u8>> {
        let mut head = vec![0; self.size.min(length as u64) as usize];
        self.read_at(0, &mut head)?;
        Ok(head)
    }

    fn judge(&self, passes: bool) -> Result<()> {
        if passes { Ok(()) } else { Err(self.damage()) }
    }

    /// The error for content that fails the checksum.
    pub fn damage(&self) -> Error {
        let cause = match self.checksum {
            Checksum::CutShort { stated } => {
                format!("damaged: the container is cut off after {} of {stated} bytes", self.size)
            }
            Checksum::Fnv32(_) if self.start == container::HEADER_SIZE as u64 => {
                "it fails its checksum: it is damaged, or needs --pepper A,B".into()
            }
            _ => "damaged: it fails its checksum".into(),
        };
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
        let mut hasher = Hasher::new(self.checksum);
        self.stream_unchecked(|piece| {
            hasher.update(piece);
            sink(piece)
        })?;
        self.judge(hasher.passes())
    }

    pub fn verify(&self) -> Result<()> {
        if self.checksum == Checksum::None { Ok(()) } else { self.stream(|_| Ok(())) }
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
        self.judge(match self.checksum {
            Checksum::Xxh3(stored) => crate::archive::hash_matches(stored, xxh3_128(buffer)),
            checksum => Hasher::new(checksum).with(buffer).passes(),
        })
    }

    /// The whole content, checked.
    pub fn read(&self) -> Result<Vec<u8>> {
        let (mut content, size) = (Vec::new(), self.size);
        let fits = usize::try_from(size).is_ok_and(|size| content.try_reserve_exact(size).is_ok());
        (|| {
            ensure!(fits, refused, "its {size} bytes do not fit in memory");
            content.resize(size as usize, 0);
            self.read_whole(&mut content)
        })()
        .at(self.path())?;
        Ok(content)
    }

    /// Whether both have the same content. Both are checked, even after a difference.
    pub fn same_content(&self, other: &Self) -> Result<bool> {
        if self.size != other.size {
            return self.verify().and(other.verify()).map(|()| false);
        }
        let (mut hasher, mut theirs) = (Hasher::new(other.checksum), Vec::new());
        let (mut offset, mut same) = (0, true);
        self.stream(|ours| {
            theirs.resize(ours.len(), 0);
            other.read_at(offset, &mut theirs)?;
            hasher.update(&theirs);
            offset += ours.len() as u64;
            same &= *ours == *theirs;
            Ok(())
        })?;
        other.judge(hasher.passes()).map(|()| same)
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self[position as usize..][..buffer.len()]);
        Ok(())
    }

    fn path(&self) -> &Path {
        Path::new("memory")
    }
}

/// A checksum under way, with the value that it must reach.
enum Hasher {
    Fixed(bool),
    Xxh3(Box<Xxh3Default>, [u8; 16]),
    Fnv32(u32, u32),
    Fnv64(FnvHasher, u64),
}

impl Hasher {
    fn new(checksum: Checksum) -> Self {
        match checksum {
            Checksum::None => Self::Fixed(true),
            Checksum::CutShort { .. } => Self::Fixed(false),
            Checksum::Xxh3(stored) => Self::Xxh3(Box::default(), stored),
            Checksum::Fnv32(stored) => Self::Fnv32(fnv32::BASIS, stored),
            Checksum::Fnv64(stored) => Self::Fnv64(FnvHasher::default(), stored),
        }
    }

    fn update(&mut self, piece: &[u8]) {
        match self {
            Self::Fixed(_) => {}
            Self::Xxh3(state, _) => state.update(piece),
            Self::Fnv32(state, _) => *state = fnv32::update(*state, piece),
            Self::Fnv64(state, _) => state.write(piece),
        }
    }

    fn with(mut self, content: &[u8]) -> Self {
        self.update(content);
        self
    }

    fn passes(&self) -> bool {
        match self {
            Self::Fixed(passes) => *passes,
            Self::Xxh3(state, stored) => crate::archive::hash_matches(*stored, state.digest128()),
            Self::Fnv32(state, stored) => state == stored,
            Self::Fnv64(state, stored) => state.finish() == *stored,
        }
    }
}
