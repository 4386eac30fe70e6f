//! The name hash: eight 64-bit FNV-1a lanes over a path's canonical form.

use std::cmp::Ordering;
use std::fmt;
use std::hash::Hasher;

use fnv::FnvHasher;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub const BASIS: u64 = 0xCBF2_9CE4_8422_2325;
const PRIME: u64 = 0x100_0000_01B3;
const LANE_KEYS: [u64; 8] = [
    0,
    0x0123_4567_89AB_CDEF,
    0xFEDC_BA98_7654_3210,
    0x0F1E_2D3C_4B5A_6978,
    0x8796_A5B4_C3D2_E1F0,
    0xDEAD_BEEF_CAFE_BABE,
    0x1234_ABCD_5678_EF01,
    0xA0B1_C2D3_E4F5_0617,
];

/// FNV-1a of the pieces in order, started from `state`.
pub fn fnv64_from(state: u64, pieces: &[&[u8]]) -> u64 {
    let mut hasher = FnvHasher::with_key(state);
    for piece in pieces {
        hasher.write(piece);
    }
    hasher.finish()
}

pub fn fnv64(pieces: &[&[u8]]) -> u64 {
    fnv64_from(BASIS, pieces)
}

fn canonical_byte(byte: u8) -> u8 {
    if byte == b'\\' { b'/' } else { byte.to_ascii_lowercase() }
}

pub fn canonical(path: &[u8]) -> Vec<u8> {
    path.iter().copied().map(canonical_byte).collect()
}

/// Ordered as the engine orders it: by lane, each as a number.
#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    FromBytes,
    IntoBytes,
    KnownLayout,
    Immutable,
    Unaligned,
)]
#[repr(transparent)]
pub struct NameHash(pub [U64; 8]);

impl NameHash {
    pub fn of(path: &[u8]) -> Self {
        // The lanes advance together, so that their multiplications overlap.
        let mut lanes = LANE_KEYS.map(|key| BASIS ^ key);
        for &byte in path {
            let byte = u64::from(canonical_byte(byte));
            lanes = lanes.map(|lane| (lane ^ byte).wrapping_mul(PRIME));
        }
        Self(lanes.map(U64::new))
    }

    /// Whether it is all zeros, which to the engine means "no name".
    pub fn is_null(&self) -> bool {
        *self == Self::default()
    }

    /// Reads 128 hex digits.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (lanes, []) = text.as_chunks::<16>() else { return None };
        let lanes: Option<Vec<U64>> = lanes.iter().map(|l| parse_hex16(l).map(U64::new)).collect();
        lanes?.try_into().ok().map(Self)
    }

    /// The 128 hex digits.
    pub fn digits(&self) -> [u8; 128] {
        let digit = |at: usize| (self.0[at / 16].get() >> (60 - at % 16 * 4)) & 15;
        std::array::from_fn(|at| b"0123456789abcdef"[digit(at) as usize])
    }
}

pub fn parse_hex16(text: &[u8]) -> Option<u64> {
    let add = |sum: u64, &digit: &u8| Some(sum << 4 | u64::from(char::from(digit).to_digit(16)?));
    text.iter().try_fold(0, add).filter(|_| text.len() == 16)
}

impl Ord for NameHash {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.iter().map(|lane| lane.get()).cmp(other.0.iter().map(|lane| lane.get()))
    }
}

impl PartialOrd for NameHash {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The engine's form, with `_` between the lanes.
impl fmt::Display for NameHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|lane| format!("{:016x}", lane.get())).join("_"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_engine() {
        let hash = NameHash::of(br"Project\Materials\MAT_White_Opaque");
        let expected = "f0c94baecf6d0aa2_d0686051b6d6bc69_f9cea0d1ba11b1f2_e20f8a0dce7a3caa_\
                        64b9f546a2743612_ee943e7598d177d0_3393a6b7ade91703_48929ae321fbeae1";
        assert_eq!(hash.to_string(), expected);
        assert_eq!(hash.digits(), expected.replace('_', "").as_bytes());
        assert!(NameHash::parse(&hash.digits()) == Some(hash));
        assert!(NameHash::parse(&hash.digits()[16..]).is_none());
        assert_eq!(NameHash::of("project/É".as_bytes()).0[0], 0xdaf6_eb3a_3b75_552b);
    }
}
