//! How far apart the entries of a virtual archive lie.

use crate::layer::Context;

/// The largest page size that Linux commonly uses on this kind of processor.
pub const PAGE: u64 = if cfg!(target_arch = "x86_64") { 4 << 10 } else { 16 << 10 };
/// The alignment under `--trace`. It leaves a gap that a game's read buffer does not reach across.
const TRACED_ALIGNMENT: u64 = 64 << 10;

/// The alignment of the entries of a virtual archive.
///
/// Normally each entry starts on a new page, because the kernel fails or caches a page as a whole. An
/// alignment above the page size also leaves a gap between two entries.
#[derive(Clone, Copy)]
pub struct Spacing(u64);

impl Spacing {
    pub fn preferred(context: &Context) -> Self {
        Self(if context.options.traces { TRACED_ALIGNMENT } else { PAGE })
    }

    /// Narrows the spacing until the padding of `count` entries is sure to fit in `spare` bytes.
    pub fn fitting(self, count: u64, spare: u64) -> Self {
        let mut alignment = self.0;
        while alignment > 1 && 2 * alignment * (count + 2) > spare {
            alignment /= 2;
        }
        Self(alignment)
    }

    /// Where to put the content that follows the offset `end`.
    pub(super) fn next_offset(self, end: u64) -> u64 {
        let gap = self.0.saturating_sub(PAGE);
        (end + gap).next_multiple_of(self.0).min(i64::MAX as u64)
    }
}
