//! The keystream that scrambles a container. Each word depends only on its position, so any range
//! decodes by itself, and many words can be made at once.

/// The two constants that an engine build mixes into every key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pepper(pub u32, pub u32);

impl Default for Pepper {
    fn default() -> Self {
        Self(0x5F3A_9C21, 0xB7E1_5163)
    }
}

/// The two keys from which every word of one container's scrambling follows.
#[derive(Clone, Copy)]
pub struct Keystream(u32, u32);

#[inline(always)]
fn mix(x: u32, p: u32, q: u32) -> u32 {
    let h = x ^ p;
    let h = (h ^ (h >> 16)).wrapping_mul(0x85EB_CA6B);
    let h = (h ^ (h >> 13)).wrapping_mul(0xC2B2_AE35);
    let h = h ^ (h >> 16) ^ q;
    let h = (h ^ (h >> 15)).wrapping_mul(0x2545_F491);
    h ^ (h >> 13)
}

impl Keystream {
    pub fn new(salt: u32, pepper: Pepper) -> Self {
        Self(mix(0x9E37_79B9, pepper.0, salt), mix(0x85EB_CA77, pepper.1, salt))
    }

    #[inline(always)]
    pub fn word(self, number: u32) -> u32 {
        mix(number, self.0, self.1)
    }

    /// Scrambles or unscrambles `data`, which starts `offset` bytes into the container's data.
    pub fn apply(self, offset: u64, data: &mut [u8]) {
        let ragged = (offset.next_multiple_of(4) - offset) as usize;
        let (head, rest) = data.split_at_mut(ragged.min(data.len()));
        let (words, tail) = rest.as_chunks_mut::<4>();
        let first = offset.div_ceil(4);
        self.apply_bytes(offset, head);
        self.apply_bytes((first + words.len() as u64) * 4, tail);
        self.apply_widest(first as u32, words);
    }

    fn apply_bytes(self, offset: u64, data: &mut [u8]) {
        for (at, byte) in (offset..).zip(data) {
            *byte ^= self.word((at / 4) as u32).to_le_bytes()[(at % 4) as usize];
        }
    }

    fn apply_widest(self, first: u32, words: &mut [[u8; 4]]) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has the one feature that the function needs.
            return unsafe { self.apply_avx512(first, words) };
        } else if is_x86_feature_detected!("avx2") {
            // SAFETY: as above.
            return unsafe { self.apply_avx2(first, words) };
        }
        self.apply_words(first, words);
    }

    /// The compiler vectorises this loop anew for the instruction set of each caller.
    #[inline(always)]
    fn apply_words(self, first: u32, words: &mut [[u8; 4]]) {
        let mut number = first;
        for word in words {
            *word = (u32::from_le_bytes(*word) ^ self.word(number)).to_le_bytes();
            number = number.wrapping_add(1);
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn apply_avx2(self, first: u32, words: &mut [[u8; 4]]) {
        self.apply_words(first, words);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f")]
    fn apply_avx512(self, first: u32, words: &mut [[u8; 4]]) {
        self.apply_words(first, words);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_match_the_engine() {
        for (salt, words) in [
            (0, [0xBB46_F5A3, 0x99CD_702C, 0xABC4_4B56, 0x6325_705F]),
            (0x1234_5678, [0x7E79_D177, 0x4F28_768C, 0x180B_BDD4, 0x3AAB_13C1]),
            (u32::MAX, [0x57D6_C2E2, 0xF9E6_D460, 0x599F_4BCA, 0x6702_FA03]),
        ] {
            let stream = Keystream::new(salt, Pepper::default());
            assert_eq!([0, 1, 2, 0x3FFF_FFFF].map(|number| stream.word(number)), words);
        }
    }

    fn bytewise(stream: Keystream, offset: u64, length: usize) -> Vec<u8> {
        let mut data = vec![0x5A; length];
        stream.apply_bytes(offset, &mut data);
        data
    }

    #[test]
    fn any_range_decodes_by_itself() {
        let stream = Keystream::new(7, Pepper(1, 2));
        for offset in (0..9).chain([u64::from(u32::MAX) - 400]) {
            for length in 0..300 {
                let mut data = vec![0x5A; length];
                stream.apply(offset, &mut data);
                assert_eq!(data, bytewise(stream, offset, length), "{offset}+{length}");
            }
        }
    }

    #[test]
    fn each_vector_path_equals_the_scalar_one() {
        let stream = Keystream::new(9, Pepper::default());
        let check = |apply: &dyn Fn(&mut [[u8; 4]])| {
            for count in 0..200 {
                let mut words = vec![[0x5A; 4]; count];
                apply(&mut words);
                assert_eq!(words.as_flattened(), bytewise(stream, 4 * 77, 4 * count));
            }
        };
        check(&|words| stream.apply_words(77, words));
        #[cfg(target_arch = "x86_64")]
        {
            if crate::testing::has("AVX2", is_x86_feature_detected!("avx2")) {
                // SAFETY: the feature is there.
                check(&|words| unsafe { stream.apply_avx2(77, words) });
            }
            if crate::testing::has("AVX-512", is_x86_feature_detected!("avx512f")) {
                // SAFETY: the feature is there.
                check(&|words| unsafe { stream.apply_avx512(77, words) });
            }
        }
    }
}
