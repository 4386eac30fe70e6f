//! Tells a reader who seeks about in a large file from one who goes through it.

use foldhash::HashSet;

/// How much is fetched around a scattered read. The kernel's own read-ahead never jumps as far.
pub const STRETCH: u64 = 1 << 20;
/// So many jumps may be just a header and an index.
const FEW_JUMPS: u32 = 8;
/// The budget of one file.
const MOST_STRETCHES: usize = 512;

/// The reads of one file that have reached the server.
#[derive(Default)]
pub struct Seeks {
    last: u64,
    jumps: u32,
    fetched: HashSet<u64>,
}

impl Seeks {
    /// Returns the start of the stretch to fetch, if any.
    pub fn note_read(&mut self, offset: u64) -> Option<u64> {
        let is_a_jump = std::mem::replace(&mut self.last, offset).abs_diff(offset) > STRETCH;
        self.jumps = self.jumps.saturating_add(is_a_jump.into());
        let start = offset - offset % STRETCH;
        let is_wanted = is_a_jump && self.jumps > FEW_JUMPS && self.fetched.len() < MOST_STRETCHES;
        (is_wanted && self.fetched.insert(start)).then_some(start)
    }
}
