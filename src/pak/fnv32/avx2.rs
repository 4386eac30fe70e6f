//! The passes of `wide`, on rows of 64 bytes. One bit of each byte of a row makes a `u64`.

use std::arch::x86_64::*;

use zerocopy::transmute;

use super::PRIME;
use super::wide::{BLOCK, factor_bit, powers};

type Row = [u8; 64];

const ROWS: usize = BLOCK / size_of::<Row>();

pub fn update(mut state: u32, bytes: &[u8]) -> (u32, &[u8]) {
    let (rows, rest) = bytes.as_chunks();
    // A few rows are faster byte by byte.
    if rows.len() < 8 || !is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("pclmulqdq")
    {
        return (state, bytes);
    }
    for block in rows.chunks(ROWS) {
        // SAFETY: the processor has both features that the function needs.
        state = unsafe { hash_block(state, block) };
    }
    (state, rest)
}

#[target_feature(enable = "avx2,pclmulqdq")]
fn hash_block(state: u32, block: &[Row]) -> u32 {
    let mut lows = [[_mm256_setzero_si256(); 2]; ROWS];
    for bit in 0..8 {
        let (mut before, to_top) = (factor_bit(state, bit), _mm256_set1_epi32(7 - bit as i32));
        let share = _mm256_set1_epi8((PRIME << bit) as i8);
        for (low, row) in lows.iter_mut().zip(block) {
            let (row, mut flips): ([__m256i; 2], u64) = (transmute!(*row), 0);
            for half in 0..2 {
                let tops = _mm256_sllv_epi32(_mm256_xor_si256(low[half], row[half]), to_top);
                flips |= u64::from(_mm256_movemask_epi8(tops) as u32) << (32 * half);
            }
            let flipped = running_xor(flips);
            for (low, picked) in low.iter_mut().zip(spread(before ^ (flipped << 1))) {
                *low = _mm256_add_epi8(*low, _mm256_and_si256(picked, share));
            }
            before ^= (flipped >> 63).wrapping_neg();
        }
    }

    let (bytes, mut sums) = (block.as_flattened(), _mm256_setzero_si256());
    let (powers, lows): (_, [i64; BLOCK / 8]) = (powers(bytes.len()), transmute!(lows));
    for ((&low, bytes), powers) in
        lows.iter().zip(bytes.as_chunks().0).zip(powers.as_chunks::<8>().0)
    {
        let mixed = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(low ^ i64::from_le_bytes(*bytes)));
        let d = _mm256_sub_epi32(mixed, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(low)));
        sums = _mm256_add_epi32(sums, _mm256_mullo_epi32(d, transmute!(*powers)));
    }
    let sums: [u32; 8] = transmute!(sums);
    sums.into_iter().fold(state.wrapping_mul(powers[0]), u32::wrapping_add)
}

/// Each bit of the result is the XOR of the bits up to it: a carry-less product with all ones.
#[inline]
#[target_feature(enable = "pclmulqdq")]
fn running_xor(bits: u64) -> u64 {
    let product = _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1));
    _mm_cvtsi128_si64(product) as u64
}

/// Makes a byte of ones or zeros from each bit.
#[inline]
#[target_feature(enable = "avx2")]
fn spread(bits: u64) -> [__m256i; 2] {
    const EACH: i64 = 0x0101_0101_0101_0101;
    let (bits, own_bit) =
        (_mm256_set1_epi64x(bits as i64), _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64));
    let front = _mm256_shuffle_epi8(bits, _mm256_setr_epi64x(0, EACH, 2 * EACH, 3 * EACH));
    let back =
        _mm256_shuffle_epi8(bits, _mm256_setr_epi64x(4 * EACH, 5 * EACH, 6 * EACH, 7 * EACH));
    [
        _mm256_cmpeq_epi8(_mm256_and_si256(front, own_bit), own_bit),
        _mm256_cmpeq_epi8(_mm256_and_si256(back, own_bit), own_bit),
    ]
}
