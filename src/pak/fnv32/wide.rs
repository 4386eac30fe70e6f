//! FNV-1a of one input, with vector instructions.
//!
//! A step is `h = (h ^ byte) * PRIME`, which looks serial through and through. Two facts undo that.
//!
//! 1. `h ^ byte` is `h + d`, where `d` depends only on the byte and on the lowest byte of `h`. Given
//!    that lowest byte at every position, the hash is a sum of each `d` times a power of the prime.
//! 2. The prime is odd, so bit `k` of a product is bit `k` of its other factor, flipped or not by the
//!    bits below `k`. Given those lower bits at every position, bit `k` is a running XOR.
//!
//! So eight passes over a block find the lowest bytes, and a ninth adds up. Before each byte the
//! state is some factor times the prime. Pass `k` finds bit `k` of every factor, and so of every
//! lowest byte.

use super::{PRIME, avx2, avx512};

/// The bytes that are taken at a time. All that they need stays in the first-level cache.
pub const BLOCK: usize = 4096;
/// Multiplying by this undoes multiplying by the prime.
const INVERSE: u32 = 0x359C_449B;

/// By position in a block: the prime, to the power of the number of steps left.
static POWERS: [u32; BLOCK] = {
    let (mut powers, mut at) = ([PRIME; BLOCK], BLOCK - 1);
    while at != 0 {
        powers[at - 1] = powers[at].wrapping_mul(PRIME);
        at -= 1;
    }
    powers
};

/// The end of `POWERS`, for a block of this length.
pub fn powers(length: usize) -> &'static [u32] {
    &POWERS[BLOCK - length..]
}

/// All ones or all zeros, as this bit of the state's factor is.
pub fn factor_bit(state: u32, bit: usize) -> u64 {
    u64::from(state.wrapping_mul(INVERSE) >> bit & 1).wrapping_neg()
}

/// Takes in as much of `bytes` as this processor's vectors can. Returns the new state, and the rest.
pub fn update(state: u32, bytes: &[u8]) -> (u32, &[u8]) {
    let (state, bytes) = avx512::update(state, bytes);
    avx2::update(state, bytes)
}

#[cfg(test)]
mod tests {
    use super::super::update_serially;
    use super::*;

    /// A path that the processor lacks takes in nothing.
    #[test]
    fn each_vector_path_equals_the_scalar_one() {
        let mut random = fastrand::Rng::with_seed(2);
        for length in (0..3 * BLOCK).step_by(59) {
            // Few distinct bytes make long runs, and all of them make many carries.
            let (kept, state) = ([0, 1, 0x80, 0xFF, 0xFF][length % 5], random.u32(..));
            let bytes: Vec<u8> = (0..length).map(|_| !(random.u8(..) & kept)).collect();
            for path in [avx2::update, avx512::update, update] {
                let (partial, rest) = path(state, &bytes);
                assert_eq!(update_serially(partial, rest), update_serially(state, &bytes));
            }
        }
    }
}
