//! Sparse files, of which a tar stores only the parts that are not holes.

use std::path::Path;
use std::sync::Arc;

use crate::disk::disk_file::ReadAt;
use crate::error::{Result, ensure};
use crate::format::Payload;
use crate::format::composed::overlap;

/// Where the stored parts of a sparse file belong.
#[derive(Clone)]
pub struct SparseMap {
    /// The size of the whole file.
    pub size: u64,
    /// These are in order, and do not overlap.
    extents: Arc<[Extent]>,
}

struct Extent {
    offset: u64,
    length: u64,
    /// The offset of this part among the stored bytes.
    stored_offset: u64,
}

impl SparseMap {
    /// `numbers` has the offset and the length of each part.
    pub fn new(numbers: &[u64], size: u64, stored_size: u64) -> Result<Self> {
        let mut extents = Vec::new();
        let mut end = 0;
        let mut stored_offset = 0;
        for &[offset, length] in numbers.as_chunks().0 {
            ensure!(
                offset >= end && offset <= size && length <= size - offset,
                corrupt,
                "a damaged tar: the map of a sparse file is out of order"
            );
            extents.push(Extent { offset, length, stored_offset });
            end = offset + length;
            stored_offset += length;
        }
        ensure!(
            stored_offset == stored_size,
            corrupt,
            "a damaged tar: a sparse file does not fit its map"
        );
        Ok(Self { size, extents: extents.into() })
    }

    /// The whole file, with zeros in its holes.
    pub fn expand(&self, stored: Payload) -> Payload {
        Payload::new(Arc::new(Expanded { map: self.clone(), stored }), 0, self.size, None)
    }
}

struct Expanded {
    map: SparseMap,
    stored: Payload,
}

impl ReadAt for Expanded {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.fill(0);
        let end = position + buffer.len() as u64;
        let first =
            self.map.extents.partition_point(|extent| extent.offset + extent.length <= position);
        for extent in self.map.extents[first..].iter().take_while(|extent| extent.offset < end) {
            if let Some((within, part)) = overlap(extent.offset, extent.length, position, buffer) {
                self.stored.read_at(extent.stored_offset + within, part)?;
            }
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        self.stored.path()
    }
}
