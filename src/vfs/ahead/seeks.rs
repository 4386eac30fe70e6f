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
    pub stream: Stream,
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

/// After so many bytes in a row, a file is taken to be read once from start to end, as a video is.
const STREAMED_AFTER: u64 = 16 << 20;

/// The latest run of reads that have followed each other in one file.
///
/// The client caches what it is served. For a stream, the disk's own copy of the same bytes is then of no
/// use, and need not be kept. Any other file keeps that copy, which makes the game's next start quicker.
#[derive(Default)]
pub struct Stream {
    start: u64,
    end: u64,
}

impl Stream {
    /// Returns whether this read is part of a long run.
    pub fn note_read(&mut self, offset: u64, length: u32) -> bool {
        if offset.abs_diff(self.end) > STRETCH {
            self.start = offset;
        }
        self.end = offset.saturating_add(length.into());
        offset.saturating_sub(self.start) >= STREAMED_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_run_of_reads_is_a_stream() {
        let mut stream = Stream::default();
        let megabytes = (0..20).chain(100..105);
        let streamed: Vec<_> = megabytes.filter(|at| stream.note_read(at << 20, 1 << 20)).collect();
        assert_eq!(streamed, [16, 17, 18, 19]);
    }
}
