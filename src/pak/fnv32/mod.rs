//! 32-bit FNV-1a, the checksum of containers and headers.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod serial;

pub const BASIS: u32 = 0x811C_9DC5;

pub fn hash(bytes: &[u8]) -> u32 {
    update(BASIS, bytes)
}

pub fn update(state: u32, bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    let (state, bytes) = avx2::update(state, bytes);
    serial::update(state, bytes)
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
