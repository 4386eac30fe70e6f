//! The layout of a new volume. The caller puts the payloads after its metadata.

use zerocopy::IntoBytes;

use super::NameHash;
use super::layout::{HEADER_SIZE, Header, MAGIC, RECORD_SIZE, Record};
use crate::error::{Error, Result, ensure};

const LEAST_METADATA: u64 = 512 << 10;
const LEAST_SEGMENT: u64 = 512 << 20;
const SPARE_METADATA: u64 = 4096;

/// What the user chose. The rest follows the engine.
#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub segment: Option<u64>,
    pub metadata: Option<u64>,
}

/// The index and the sizes of a new volume.
pub struct Plan {
    /// The header and the index. Zeros follow, up to `metadata_size`.
    pub head: Vec<u8>,
    pub segment_size: u64,
    pub metadata_size: u64,
    /// The size of all segments together.
    pub size: u64,
}

impl Plan {
    pub fn segment_lengths(&self) -> impl Iterator<Item = u64> {
        let count = self.size.div_ceil(self.segment_size);
        (0..count).map(|number| (self.size - number * self.segment_size).min(self.segment_size))
    }
}

/// Lays out entries, given as distinct hash and size, back to back in this order.
pub fn plan(entries: &[(NameHash, u64)], sizes: Sizes) -> Result<Plan> {
    let count = entries.len() as u64;
    let (segment_size, metadata_size) = choose_sizes(count, sizes)?;
    let mut end = metadata_size;
    let mut records = Vec::with_capacity(entries.len());
    for &(hash, size) in entries {
        records.push(Record { hash, offset: end.into(), size: size.into() });
        end = end.checked_add(size).ok_or_else(|| Error::refused("the volume is too large"))?;
    }
    Ok(Plan {
        head: head(records, segment_size, metadata_size, end),
        segment_size,
        metadata_size,
        size: end,
    })
}

/// The header and the index of a volume whose payloads end at `end`.
pub fn head(mut records: Vec<Record>, segment_size: u64, metadata_size: u64, end: u64) -> Vec<u8> {
    let count = records.len() as u64;
    records.sort_unstable_by_key(|record| record.hash);
    let header = Header {
        magic: *MAGIC,
        segment_size: segment_size.into(),
        metadata_size: metadata_size.into(),
        count: count.into(),
        index_size: (count * RECORD_SIZE).into(),
        next_free: end.into(),
    };
    [header.as_bytes(), records.as_bytes()].concat()
}

fn choose_sizes(count: u64, sizes: Sizes) -> Result<(u64, u64)> {
    let needed = HEADER_SIZE + count * RECORD_SIZE;
    let cookers = LEAST_METADATA.max(needed + SPARE_METADATA);
    let metadata = match (sizes.metadata.filter(|&size| size != 0), sizes.segment) {
        (Some(size), _) => size,
        // The engine's library, given a segment too small for the cooker's choice.
        (None, Some(segment)) if segment <= cookers => (segment / 8).max(4096).max(needed),
        (None, _) => cookers,
    };
    let mut doubling = std::iter::successors(Some(LEAST_SEGMENT), |size| size.checked_mul(2));
    let segment = sizes.segment.or_else(|| doubling.find(|&size| size > metadata)).unwrap_or(0);
    ensure!(
        metadata >= needed,
        refused,
        "{count} entries need a --metadata-size of at least {needed} bytes, not {metadata}"
    );
    ensure!(
        segment > metadata,
        refused,
        "--segment-size ({segment}) must be greater than the metadata size ({metadata})"
    );
    Ok((segment, metadata))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_grow_as_the_cookers_do() {
        let default = |count| choose_sizes(count, Sizes::default()).unwrap();
        assert_eq!(default(6501), (512 << 20, 524_288));
        assert_eq!(default(6502), (512 << 20, 524_304));
        assert_eq!(default(7_000_000), (1 << 30, 560_004_144));
        let small = |segment| choose_sizes(3, Sizes { segment: Some(segment), metadata: None });
        assert_eq!(small(65_536).unwrap(), (65_536, 8192));
        assert_eq!(small(8192).unwrap(), (8192, 4096));
        assert!(small(4096).is_err());
    }
}
