//! Detects a program that reads a large file at scattered offsets, which the kernel's own
//! read-ahead does not help. The region around each further read is then prefetched.

use foldhash::HashSet;

/// The size and alignment of the region that is prefetched around a scattered read. A read counts
/// as a jump if it is further than this from the previous read, since the kernel's read-ahead never
/// moves as far.
pub const REGION: u64 = 1 << 20;
/// Up to this many jumps are ignored, because a sequential reader may first visit a header and an
/// index.
const FEW_JUMPS: u32 = 8;
/// The most regions that are prefetched of one file.
const MOST_REGIONS: usize = 512;

/// The pattern of the reads of one file that have missed the page cache.
#[derive(Default)]
pub struct Seeks {
    last: u64,
    jumps: u32,
    fetched: HashSet<u64>,
}

impl Seeks {
    /// Notes a read, and returns the offset of the region to prefetch because of it, if any.
    pub fn note_read(&mut self, offset: u64) -> Option<u64> {
        let is_a_jump = std::mem::replace(&mut self.last, offset).abs_diff(offset) > REGION;
        self.jumps = self.jumps.saturating_add(is_a_jump.into());
        let start = offset - offset % REGION;
        let is_wanted = is_a_jump && self.jumps > FEW_JUMPS && self.fetched.len() < MOST_REGIONS;
        (is_wanted && self.fetched.insert(start)).then_some(start)
    }
}
