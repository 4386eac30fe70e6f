//! FNV-1a, one byte at a time.

pub const PRIME: u32 = 0x0100_0193;

/// The definition. Each byte waits four cycles for the one before.
pub fn update(state: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(state, |state, &byte| (state ^ u32::from(byte)).wrapping_mul(PRIME))
}
