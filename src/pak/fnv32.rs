//! 32-bit FNV-1a, the checksum of containers and headers.

pub const BASIS: u32 = 0x811C_9DC5;
const PRIME: u32 = 0x0100_0193;
/// Each byte waits four cycles for the one before, so four inputs keep the multiplier busy.
const LANES: usize = 4;

#[inline(always)]
fn step(state: u32, byte: u8) -> u32 {
    (state ^ u32::from(byte)).wrapping_mul(PRIME)
}

pub fn update(state: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(state, |state, &byte| step(state, byte))
}

pub fn hash(bytes: &[u8]) -> u32 {
    update(BASIS, bytes)
}

/// The hash of each input, several times as fast as one after another.
pub fn hash_each(inputs: &[&[u8]]) -> Vec<u32> {
    let mut states = vec![BASIS; inputs.len()];
    let mut waiting = inputs.iter().copied().enumerate();
    let mut lanes: Vec<(usize, &[u8])> = Vec::with_capacity(LANES);
    loop {
        lanes.retain(|(_, rest)| !rest.is_empty());
        lanes.extend(waiting.by_ref().take(LANES - lanes.len()));
        let Some(length) = lanes.iter().map(|(_, rest)| rest.len()).min() else { return states };
        // A lane with no input left repeats another's, which costs nothing.
        let busy: [_; LANES] = std::array::from_fn(|lane| lanes[lane % lanes.len()]);
        let after = advance(busy.map(|(at, _)| states[at]), busy.map(|(_, rest)| &rest[..length]));
        for ((at, rest), state) in lanes.iter_mut().zip(after) {
            states[*at] = state;
            *rest = &rest[length..];
        }
    }
}

#[inline(never)]
fn advance(
    [mut p, mut q, mut r, mut s]: [u32; LANES],
    [a, b, c, d]: [&[u8]; LANES],
) -> [u32; LANES] {
    for (((&a, &b), &c), &d) in a.iter().zip(b).zip(c).zip(d) {
        (p, q, r, s) = (step(p, a), step(q, b), step(r, c), step(s, d));
    }
    [p, q, r, s]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_engine() {
        assert_eq!(hash(b"a.lua"), 0x7392_3C90);
        assert_eq!(hash(b"Game/Scripts/Player.lua"), 0xE98C_CE0C);
    }

    #[test]
    fn lanes_equal_the_serial_hash() {
        let mut random = fastrand::Rng::with_seed(2);
        for count in 0..70 {
            let inputs: Vec<Vec<u8>> = (0..count)
                .map(|_| {
                    (0..random.usize(..5) * random.usize(..90)).map(|_| random.u8(..)).collect()
                })
                .collect();
            let inputs: Vec<&[u8]> = inputs.iter().map(Vec::as_slice).collect();
            assert_eq!(
                hash_each(&inputs),
                inputs.iter().map(|input| hash(input)).collect::<Vec<_>>()
            );
        }
    }
}
