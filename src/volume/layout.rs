//! The bytes at the start of segment 0.

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::NameHash;

pub const MAGIC: &[u8; 8] = b"NWBVOL1\0";
/// The magic without its version.
pub const MAGIC_STEM: &[u8; 6] = b"NWBVOL";
pub const VERSION: u32 = 1;

/// The 48 bytes at the start of a volume.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    pub segment_size: U64,
    /// Room for the header and the index. Payloads start here.
    pub metadata_size: U64,
    pub count: U64,
    pub index_size: U64,
    /// Where the payloads end.
    pub next_free: U64,
}

/// One record of the index. Offsets count through all segments.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Record {
    pub hash: NameHash,
    pub offset: U64,
    pub size: U64,
}

pub const HEADER_SIZE: u64 = size_of::<Header>() as u64;
pub const RECORD_SIZE: u64 = size_of::<Record>() as u64;
