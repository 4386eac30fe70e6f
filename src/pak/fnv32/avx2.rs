//! FNV-1a of one input, with vector instructions.
//!
//! A step is `h = (h ^ byte) * PRIME`, which looks serial through and through. Two facts undo that.
//!
//! 1. `h ^ byte` is `h + d`, where `d` depends only on the byte and on the lowest byte of `h`. Given
//!    that lowest byte at every position, the hash is a sum of each `d` times a power of the prime.
//! 2. The prime is odd, so bit `k` of a product is bit `k` of its other factor, flipped or not by the
//!    bits below `k`. Given those lower bits at every position, bit `k` is a running XOR.
//!
//! So eight passes find the lowest bytes, and a ninth adds up. Before each byte the state is some
//! factor times the prime. Pass `k` finds bit `k` of every factor, and so of every lowest byte.
//!
//! A block is 256 words of eight bytes. A *slice* has one byte of every word, in eight rows of 32.
//! A *plane* has one bit of every byte of a slice, so one instruction works on all the words.

use std::arch::x86_64::{__m256i as Vector, _mm256_and_si256 as and, _mm256_xor_si256 as xor, *};

use zerocopy::{FromZeros, transmute};

use super::serial::PRIME;

type Slice = [Vector; 8];
/// Bit `i` of byte `j` of plane `k` is bit `k` of byte `j` of row `i`.
type Planes = [Vector; 8];

const WORDS: usize = 256;
const BLOCK: usize = 8 * WORDS;
/// Fewer bytes than this are faster one by one.
const SHORTEST: usize = 768;
/// Multiplying by this undoes multiplying by the prime.
const INVERSE: u32 = 0x359C_449B;

/// For each word, in the order in which `weigh` takes them: the prime, to the power of the number of
/// bytes after it. A power is `low + (high << 16)`, so that 16-bit multiplications will do.
const POWERS: [[i16; WORDS]; 2] = {
    let [mut low, mut high] = [[0; WORDS]; 2];
    let mut at = 0;
    while at < WORDS {
        let word = at & !24 | (at & 8) << 1 | (at & 16) >> 1;
        let power = PRIME.wrapping_pow(8 * (WORDS - 1 - word) as u32);
        low[at] = power as i16;
        high[at] = (power.wrapping_add(1 << 15) >> 16) as i16;
        at += 1;
    }
    [low, high]
};

/// Takes in as much of `bytes` as is worth it, which is nothing on a processor without AVX2.
/// Returns the new state, and the rest.
pub fn update(state: u32, bytes: &[u8]) -> (u32, &[u8]) {
    if bytes.len() < SHORTEST || !is_x86_feature_detected!("avx2") {
        return (state, bytes);
    }
    let mut products = FromZeros::new_zeroed();
    // SAFETY: the processor has the one feature that the function needs.
    let mut hash = |state, block: &_| unsafe { hash_block(state, block, &mut products) };
    let (blocks, rest) = bytes.as_chunks();
    let state = blocks.iter().fold(state, &mut hash);
    if rest.len() < SHORTEST {
        return (state, rest);
    }
    // A zero byte only multiplies by the prime, which can be undone.
    let mut padded = [0; BLOCK];
    padded[..rest.len()].copy_from_slice(rest);
    (hash(state, &padded).wrapping_mul(INVERSE.wrapping_pow((BLOCK - rest.len()) as u32)), &[])
}

/// Hashes one block. `products` is only room to work in.
#[target_feature(enable = "avx2")]
fn hash_block(state: u32, block: &[u8; BLOCK], products: &mut [Product; 8]) -> u32 {
    for (row, words) in block.as_chunks().0.iter().enumerate() {
        for (product, bytes) in products.iter_mut().zip(deal(words)) {
            product.input[row] = bytes;
        }
    }
    for product in &mut *products {
        product.planes = transpose(product.input);
    }
    // Each pass has code of its own, without the terms that are still zero.
    let factor = state.wrapping_mul(INVERSE);
    for pass in
        [pass::<0>, pass::<1>, pass::<2>, pass::<3>, pass::<4>, pass::<5>, pass::<6>, pass::<7>]
    {
        pass(products, factor);
    }
    let mut sum = 0u32;
    for product in &*products {
        sum =
            sum.wrapping_add(weigh(transpose(product.planes), &product.input)).wrapping_mul(PRIME);
    }
    state.wrapping_mul(const { PRIME.wrapping_pow(BLOCK as u32) }).wrapping_add(sum)
}

#[inline]
#[target_feature(enable = "avx2")]
fn pass<const BIT: usize>(products: &mut [Product; 8], factor: u32) {
    let mut flips = [_mm256_setzero_si256(); 9];
    for (at, product) in products.iter().enumerate() {
        flips[at + 1] = xor(flips[at], product.flips(BIT));
    }
    let first = running_xor(flips[8], factor >> BIT & 1 != 0);
    for (product, flips) in products.iter_mut().zip(flips) {
        product.add_column(BIT, xor(first, flips));
    }
}

/// The prime ends in `0b1001_0011`, so a factor `f` gives the lowest byte `(f + 2f) + 16f + 128f`.
/// The last term starts in the last column, and so needs no carry.
#[derive(Clone, Copy, FromZeros)]
struct Product {
    input: Slice,
    /// The input's. Each pass replaces one by that of the lowest bytes.
    planes: Planes,
    factor: Planes,
    carries: [Vector; 2],
}

impl Product {
    /// A column of the terms `2f`, `16f` and `128f`, and the carries into it.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn terms(&self, bit: usize) -> ([Vector; 3], [Vector; 2]) {
        let zero = _mm256_setzero_si256();
        let shifted = |by| bit.checked_sub(by).map_or(zero, |at| self.factor[at]);
        let carry = |at, by| if bit > by { self.carries[at] } else { zero };
        ([shifted(1), shifted(4), shifted(7)], [carry(0, 1), carry(1, 4)])
    }

    /// Where this bit of the next factor differs from that of this one.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn flips(&self, bit: usize) -> Vector {
        let ([f2, f16, f128], [first, second]) = self.terms(bit);
        xor(xor(xor(f2, first), xor(f16, second)), xor(f128, self.planes[bit]))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn add_column(&mut self, bit: usize, f: Vector) {
        let ([f2, f16, f128], [first, second]) = self.terms(bit);
        let add = |a, b, c| (xor(a, xor(b, c)), xor(and(a, xor(b, c)), and(b, c)));
        let (f3, first) = add(f, f2, first);
        let (f19, second) = add(f3, f16, second);
        self.factor[bit] = f;
        self.planes[bit] = xor(f19, f128);
        self.carries = [first, second];
    }
}

/// Each bit of the result is the XOR of `start` and of all bits before it in the plane.
#[inline]
#[target_feature(enable = "avx2")]
fn running_xor(plane: Vector, start: bool) -> Vector {
    let mut run = xor(plane, _mm256_slli_epi64::<8>(plane));
    run = xor(run, _mm256_slli_epi64::<16>(run));
    run = xor(run, _mm256_slli_epi64::<32>(run));
    let byte_7 = 0x0707_0707_0707_0707;
    run = xor(run, _mm256_shuffle_epi8(run, _mm256_setr_epi64x(-1, byte_7, -1, byte_7)));
    let halves = _mm256_shuffle_epi8(run, _mm256_set1_epi8(15));
    run = xor(run, _mm256_permute2x128_si256::<0x08>(halves, halves));

    // That was along each row, and this is down the rows.
    let mut above = _mm256_extract_epi8::<31>(run) << 1 | i32::from(start);
    for step in 0..3 {
        above ^= above << (1 << step);
    }
    xor(xor(run, plane), _mm256_set1_epi8(above as i8))
}

/// Makes one row of each slice from 32 words.
#[inline]
#[target_feature(enable = "avx2")]
fn deal(words: &[u8; 256]) -> [Vector; 8] {
    let [front, back]: [[__m128i; 8]; 2] = transmute!(*words);
    let mut new = [_mm256_setzero_si256(); 8];
    for at in 0..8 {
        new[at] = _mm256_set_m128i(back[at], front[at]);
    }
    // Each perfect shuffle rotates the bits of a byte's position by one.
    for _ in 0..4 {
        let old = new;
        for at in 0..4 {
            new[2 * at] = _mm256_unpacklo_epi8(old[at], old[at + 4]);
            new[2 * at + 1] = _mm256_unpackhi_epi8(old[at], old[at + 4]);
        }
    }
    new
}

/// Turns a slice into planes, and planes back into a slice.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose(mut vectors: Planes) -> Planes {
    for (step, mask) in [(1, 0x55), (2, 0x33), (4, 0x0F)] {
        let by = _mm256_set1_epi64x(step as i64);
        let mask = _mm256_set1_epi8(mask);
        for at in (0..8).filter(|at| at & step == 0) {
            let upper = vectors[at];
            let lower = vectors[at + step];
            let swapped = and(xor(_mm256_srlv_epi64(upper, by), lower), mask);
            vectors[at] = xor(upper, _mm256_sllv_epi64(swapped, by));
            vectors[at + step] = xor(lower, swapped);
        }
    }
    vectors
}

/// The sum of each `d` of a slice times the power of its word.
#[inline]
#[target_feature(enable = "avx2")]
fn weigh(lowest: Slice, input: &Slice) -> u32 {
    let [low_powers, high_powers]: &[[Vector; 16]; 2] = &const { transmute!(POWERS) };
    let mut low = _mm256_setzero_si256();
    let mut high = _mm256_setzero_si256();
    for row in 0..8 {
        let old = lowest[row];
        let new = xor(lowest[row], input[row]);
        let pairs = [_mm256_unpacklo_epi8(old, new), _mm256_unpackhi_epi8(old, new)];
        for (at, pairs) in (2 * row..).zip(pairs) {
            // The second of each pair, less the first.
            let d = _mm256_maddubs_epi16(pairs, _mm256_set1_epi16(0x01FF));
            low = _mm256_add_epi32(low, _mm256_madd_epi16(d, low_powers[at]));
            high = _mm256_add_epi32(high, _mm256_madd_epi16(d, high_powers[at]));
        }
    }
    let sums: [u32; 8] = transmute!(_mm256_add_epi32(low, _mm256_slli_epi32::<16>(high)));
    sums.into_iter().fold(0, u32::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::super::serial::update as update_serially;
    use super::*;

    #[test]
    fn the_vector_path_equals_the_scalar_one() {
        if !crate::testing::has("AVX2", is_x86_feature_detected!("avx2")) {
            return;
        }
        let mut random = fastrand::Rng::with_seed(2);
        for length in (0..5 * BLOCK).step_by(29).chain([SHORTEST, BLOCK - 1, BLOCK, 2 * BLOCK]) {
            // Few distinct bytes make long runs, and all of them make many carries.
            let kept = [0, 1, 0x80, 0xFF, 0xFF][length % 5];
            let state = random.u32(..);
            let bytes: Vec<u8> = (0..length).map(|_| !(random.u8(..) & kept)).collect();
            let (partial, rest) = update(state, &bytes);
            assert!(rest.len() < SHORTEST);
            assert_eq!(update_serially(partial, rest), update_serially(state, &bytes), "{length}");
        }
    }
}
