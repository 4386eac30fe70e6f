//! The bytes of a pak.

use std::hash::Hasher;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::fnv32;

pub const MAGIC: &[u8; 8] = b"PLYPAK1\0";
pub const VERSION: u32 = 1;

/// The 32 bytes at the start of a pak.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    pub version: U32,
    pub count: U32,
    pub index_position: U32,
    /// The size of the index, including its container header.
    pub index_size: U32,
    pub check: U32,
    pub unused: U32,
}

impl Header {
    pub fn own_check(&self) -> u32 {
        fnv32::hash(&self.as_bytes()[..24])
    }
}

/// One record of the index. The keys follow the last record.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Record {
    pub key_hash: U64,
    pub position: U32,
    /// The size of the entry, including its container header.
    pub stored_size: U32,
    pub key_position: U32,
    pub key_length: U32,
}

pub const HEADER_SIZE: usize = size_of::<Header>();
pub const RECORD_SIZE: usize = size_of::<Record>();

pub fn key_hash(key: &[u8]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(key);
    hasher.finish()
}
