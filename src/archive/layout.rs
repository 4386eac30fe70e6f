//! The bytes of a `.cecal`.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub const MAGIC: &[u8; 6] = b"CECAL\0";
pub const VERSION: u32 = 1;

/// The 26 bytes at the start of a cecal.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 6],
    pub version: U32,
    pub toc_position: U64,
    pub count: U32,
    pub reserved: U32,
}

/// One record of the TOC. Its path follows it.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Record {
    pub flags: U32,
    pub position: U64,
    pub size: U64,
    /// XXH3-128 of the data.
    pub hash: [u8; 16],
    pub path_length: U16,
}

pub const HEADER_SIZE: usize = size_of::<Header>();
pub const RECORD_SIZE: usize = size_of::<Record>();

/// The format's description leaves the hash's byte order open, so both are accepted. This is the
/// form in which the two orders are equal.
pub fn in_either_order(hash: u128) -> u128 {
    hash.min(hash.swap_bytes())
}
