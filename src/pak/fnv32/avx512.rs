//! The passes of `wide`, on groups of 512 bytes. A group is turned into eight planes, each of which
//! holds one bit of every byte, so that one instruction works on all 512 positions.

use std::arch::x86_64::*;

use zerocopy::{FromZeros, transmute};

use super::wide::{BLOCK, factor_bit, powers};

type Group = [u8; 512];
type Planes = [__m512i; 8];
/// Which bytes of two vectors go into one new vector, and which into another.
type Deal = [[u8; 64]; 2];

const GROUPS: usize = BLOCK / size_of::<Group>();

/// The first parts even bytes from odd ones, and the second undoes that.
const DEALS: [Deal; 2] = {
    let (mut deals, mut at) = ([[[0; 64]; 2]; 2], 0);
    while at < 128 {
        let from = at % 64 * 2 + at / 64;
        deals[0][at / 64][at % 64] = from as u8;
        deals[1][from / 64][from % 64] = at as u8;
        at += 1;
    }
    deals
};

pub fn update(mut state: u32, bytes: &[u8]) -> (u32, &[u8]) {
    if !is_x86_feature_detected!("avx512vbmi") || !is_x86_feature_detected!("gfni") {
        return (state, bytes);
    }
    let (groups, rest) = bytes.as_chunks();
    for block in groups.chunks(GROUPS) {
        // SAFETY: the processor has both features that the function needs.
        state = unsafe { hash_block(state, block) };
    }
    (state, rest)
}

#[target_feature(enable = "avx512vbmi,gfni")]
fn hash_block(state: u32, block: &[Group]) -> u32 {
    let mut products = [Product::new_zeroed(); GROUPS];
    for (product, group) in products.iter_mut().zip(block) {
        product.planes = to_planes(transmute!(*group));
    }
    // A pass is one long chain of steps, so the groups take turns, which lets theirs overlap.
    for bit in 0..8 {
        let mut before = factor_bit(state, bit) as u8;
        for product in &mut products[..block.len()] {
            product.add_column(bit, &mut before);
        }
    }

    let (powers, mut sums) = (powers(size_of_val(block)), _mm512_setzero_si512());
    for ((product, group), powers) in products.iter().zip(block).zip(powers.as_chunks::<512>().0) {
        let lows: [__m128i; 32] = transmute!(from_planes(product.planes));
        let group: [__m128i; 32] = transmute!(*group);
        for (at, powers) in powers.as_chunks::<16>().0.iter().enumerate() {
            let (low, bytes) = (_mm512_cvtepu8_epi32(lows[at]), _mm512_cvtepu8_epi32(group[at]));
            let d = _mm512_sub_epi32(_mm512_xor_si512(low, bytes), low);
            sums = _mm512_add_epi32(sums, _mm512_mullo_epi32(d, transmute!(*powers)));
        }
    }
    state.wrapping_mul(powers[0]).wrapping_add(_mm512_reduce_add_epi32(sums) as u32)
}

/// The prime ends in `0b1001_0011`, so a factor `f` gives the lowest byte `(f + 2f) + 16f + 128f`.
/// The last term starts in the last column, and so needs no carry.
#[derive(Clone, Copy, FromZeros)]
struct Product {
    /// The input's. Each pass replaces one by that of the lowest bytes.
    planes: Planes,
    factor: Planes,
    carries: [__m512i; 2],
}

impl Product {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn add_column(&mut self, bit: usize, before: &mut u8) {
        let xor = |a, b, c| _mm512_ternarylogic_epi64::<0x96>(a, b, c);
        let majority = |a, b, c| _mm512_ternarylogic_epi64::<0xE8>(a, b, c);
        // The planes that this wraps around to are still zero.
        let shifted = |by: usize| self.factor[(bit + 8 - by) % 8];
        let (f2, f16, f128, [first, second]) = (shifted(1), shifted(4), shifted(7), self.carries);
        let rest = xor(f16, f128, second);
        let f = running_xor(_mm512_xor_si512(xor(f2, first, self.planes[bit]), rest), before);
        let f3 = xor(f, f2, first);
        (self.factor[bit], self.planes[bit]) = (f, _mm512_xor_si512(f3, rest));
        self.carries = [majority(f, f2, first), majority(f3, f16, second)];
    }
}

/// Each bit of the result is the XOR of the bits before it. `before` holds that of earlier vectors,
/// in all its bits.
#[inline]
#[target_feature(enable = "avx512f")]
fn running_xor(mut bits: __m512i, before: &mut u8) -> __m512i {
    for step in 0..6 {
        bits = _mm512_xor_si512(bits, _mm512_sllv_epi64(bits, _mm512_set1_epi64(1 << step)));
    }
    let mut words = _mm512_test_epi64_mask(bits, _mm512_set1_epi64(i64::MIN));
    for step in 0..3 {
        words ^= words << (1 << step);
    }
    let flipped = _mm512_maskz_set1_epi64(*before ^ (words << 1), -1);
    *before ^= (words >> 7).wrapping_neg();
    _mm512_xor_si512(_mm512_slli_epi64::<1>(bits), flipped)
}

#[inline]
#[target_feature(enable = "avx512vbmi,gfni")]
fn to_planes(group: Planes) -> Planes {
    let ([even, odd], mut new): ([__m512i; 2], _) = (transmute!(DEALS[0]), transpose_words(group));
    for _ in 0..3 {
        let old = new;
        for at in 0..4 {
            new[at] = _mm512_permutex2var_epi8(old[2 * at], even, old[2 * at + 1]);
            new[at + 4] = _mm512_permutex2var_epi8(old[2 * at], odd, old[2 * at + 1]);
        }
    }
    new
}

#[inline]
#[target_feature(enable = "avx512vbmi,gfni")]
fn from_planes(mut new: Planes) -> Planes {
    let [front, back]: [__m512i; 2] = transmute!(DEALS[1]);
    for _ in 0..3 {
        let old = new;
        for at in 0..4 {
            new[2 * at] = _mm512_permutex2var_epi8(old[at], front, old[at + 4]);
            new[2 * at + 1] = _mm512_permutex2var_epi8(old[at], back, old[at + 4]);
        }
    }
    transpose_words(new)
}

/// In each word of eight bytes, bit `i` of byte `j` changes places with bit `j` of byte `i`.
#[inline]
#[target_feature(enable = "avx512bw,gfni")]
fn transpose_words(mut vectors: Planes) -> Planes {
    let backwards =
        _mm512_broadcast_i32x4(_mm_set_epi64x(0x0809_0A0B_0C0D_0E0F, 0x0001_0203_0405_0607));
    let each_bit = _mm512_set1_epi64(0x8040_2010_0804_0201_u64 as i64);
    for vector in &mut vectors {
        *vector =
            _mm512_gf2p8affine_epi64_epi8::<0>(each_bit, _mm512_shuffle_epi8(*vector, backwards));
    }
    vectors
}
