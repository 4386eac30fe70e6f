//! 32-bit FNV-1a, the checksum of containers and headers.

#[cfg(target_arch = "x86_64")]
mod avx2;

pub const BASIS: u32 = 0x811C_9DC5;
const PRIME: u32 = 0x0100_0193;

pub fn hash(bytes: &[u8]) -> u32 {
    update(BASIS, bytes)
}

pub fn update(state: u32, bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    let (state, bytes) = avx2::update(state, bytes);
    update_serially(state, bytes)
}

/// The definition. Each byte waits four cycles for the one before.
fn update_serially(state: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(state, |state, &byte| (state ^ u32::from(byte)).wrapping_mul(PRIME))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_engine() {
        assert_eq!(hash(b"a.lua"), 0x7392_3C90);
        assert_eq!(hash(b"Game/Scripts/Player.lua"), 0xE98C_CE0C);
    }
}
