//! The PLYOBF container: a header, and then the scrambled data.

use std::path::Path;
use std::sync::Arc;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Keystream, Pepper, fnv32};
use crate::disk::disk_file::{FileState, ReadAt};
use crate::error::Result;
use crate::format::{Checksum, Digest, Payload};

const MAGIC: &[u8; 6] = b"PLYOBF";
const VERSION: u8 = 1;
const HAS_CHECKSUM: u8 = 1;
pub const HEADER_SIZE: usize = size_of::<Header>();

/// The 24 bytes before a container's data.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    magic: [u8; 6],
    version: u8,
    flags: u8,
    size: U32,
    salt: U32,
    checksum: U32,
    header_check: U32,
}

impl Header {
    pub fn new(size: u32, salt: u32, checksum: u32) -> Self {
        let mut header = Self {
            magic: *MAGIC,
            version: VERSION,
            flags: HAS_CHECKSUM,
            size: size.into(),
            salt: salt.into(),
            checksum: checksum.into(),
            header_check: 0.into(),
        };
        header.header_check = header.own_check().into();
        header
    }

    /// Reads a container's header. As in the engine, a file that fails one of these tests is a plain
    /// file.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, _) = Self::read_from_prefix(bytes).ok()?;
        let known = header.magic == *MAGIC && header.version == VERSION;
        (known && header.header_check == header.own_check()).then_some(header)
    }

    /// The header of `stored`, if that is a container.
    pub fn of(stored: &Payload) -> Result<Option<Self>> {
        Ok(Self::parse(&stored.head(HEADER_SIZE)?))
    }

    /// The content of the container `stored`, which has this header. `failure` is the message for
    /// content that fails the checksum.
    pub fn unscramble(&self, stored: Payload, pepper: Pepper, failure: &'static str) -> Payload {
        let size = self.size().min(stored.size() - HEADER_SIZE as u64);
        let checksum = if size < self.size() {
            let stated = self.size();
            let cause = format!("damaged: the container is cut off after {size} of {stated} bytes");
            Some(Checksum::failing(cause))
        } else {
            let start = || Box::new(Fnv32(fnv32::BASIS)) as Box<dyn Digest>;
            self.checksum().map(|sum| Checksum {
                expected: sum.into(),
                start,
                failure: failure.into(),
            })
        };
        Payload::new(
            Arc::new(Unscrambled { stored, keystream: self.keystream(pepper) }),
            0,
            size,
            checksum,
        )
    }

    fn own_check(&self) -> u32 {
        fnv32::hash(&self.as_bytes()[..HEADER_SIZE - 4])
    }

    /// The length of the plain data.
    pub fn size(&self) -> u64 {
        self.size.get().into()
    }

    pub fn salt(&self) -> u32 {
        self.salt.get()
    }

    /// FNV-1a of the plain data, if the container asks to be checked.
    pub fn checksum(&self) -> Option<u32> {
        (self.flags & HAS_CHECKSUM != 0).then(|| self.checksum.get())
    }

    pub fn keystream(&self, pepper: Pepper) -> Keystream {
        Keystream::new(self.salt(), pepper)
    }
}

/// Why a container may fail its checksum: within an archive, and as a loose file. A pak's index has
/// already shown that the peppers are right.
pub const DAMAGED: &str = "damaged: it fails its checksum";
pub const DAMAGED_OR_OTHER_PEPPER: &str =
    "it fails its checksum: it is damaged, or needs --pepper A,B";

/// The plain data of a container.
struct Unscrambled {
    stored: Payload,
    keystream: Keystream,
}

impl ReadAt for Unscrambled {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.stored.read_at(HEADER_SIZE as u64 + position, buffer)?;
        self.keystream.apply(position, buffer);
        Ok(())
    }

    fn path(&self) -> &Path {
        self.stored.path()
    }

    fn as_it_is_now(&self) -> Result<(Arc<dyn ReadAt>, FileState)> {
        let (stored, state) = self.stored.as_it_is_now()?;
        Ok((Arc::new(Self { stored, keystream: self.keystream }), state))
    }
}

struct Fnv32(u32);

impl Digest for Fnv32 {
    fn update(&mut self, piece: &[u8]) {
        self.0 = fnv32::update(self.0, piece);
    }

    fn value(&self) -> u128 {
        self.0.into()
    }
}

/// A salt from a file's path and the hash of its content: the same from run to run, yet different
/// for equal files.
pub fn salt(path: &[u8], content_hash: u128) -> u32 {
    xxhash_rust::xxh3::xxh3_64_with_seed(path, content_hash as u64) as u32
}

/// A whole container around `plain`.
pub fn wrap(plain: &[u8], salt: u32, pepper: Pepper) -> Vec<u8> {
    let mut container = [&[0; HEADER_SIZE], plain].concat();
    wrap_in_place(&mut container, salt, pepper);
    container
}

/// Makes a container of room for a header, followed by plain content.
pub fn wrap_in_place(container: &mut [u8], salt: u32, pepper: Pepper) {
    let (room, content) = container.split_at_mut(HEADER_SIZE);
    let header = Header::new(content.len() as u32, salt, fnv32::hash(content));
    room.copy_from_slice(header.as_bytes());
    header.keystream(pepper).apply(0, content);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hex;

    #[test]
    fn wraps_as_the_engine_does_and_knows_a_lookalike() {
        let expected =
            hex("504c594f4246 01 01 0c000000 f8d2c04c d66f9ae7 19b7ca4d 0ef8ff2dbc6384ef33818d62");
        assert_eq!(wrap(b"print(\"hi\")\n", 0x4CC0_D2F8, Pepper::default()), expected);
        assert!(Header::parse(&expected).is_some());
        assert!(Header::parse(&expected[..23]).is_none());
        for at in 0..HEADER_SIZE {
            let mut altered = expected.clone();
            altered[at] ^= 2;
            assert!(Header::parse(&altered).is_none(), "{at}");
        }
    }
}
