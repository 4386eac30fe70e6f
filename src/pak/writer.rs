//! The header and index of a new pak. The caller puts the containers between them.

use xxhash_rust::xxh3::xxh3_128;
use zerocopy::IntoBytes;

use super::layout::{HEADER_SIZE, Header, MAGIC, RECORD_SIZE, Record, VERSION, key_hash};
use super::{Pepper, container};
use crate::error::{Result, ensure};
use crate::path::Escaped;

/// Where the first container goes.
pub const DATA_START: u64 = HEADER_SIZE as u64;

/// The header and the index of a new pak, which are known before its entries are written.
pub struct Plan {
    pub header: Vec<u8>,
    pub index: Vec<u8>,
    /// The size of the whole pak.
    pub size: u64,
}

/// Lays out entries, given as key and plain size, back to back in this order.
pub fn plan(entries: &[(&[u8], u64)], pepper: Pepper) -> Result<Plan> {
    let wrapping = container::HEADER_SIZE as u64;
    let cost = |(key, size): &(&[u8], u64)| (RECORD_SIZE + key.len()) as u64 + wrapping + size;
    let size = entries.iter().map(cost).fold(DATA_START + wrapping, u64::saturating_add);
    ensure!(
        size <= u32::MAX.into(),
        refused,
        "the pak would take {size} bytes, and the format ends at 4 GiB; split it with --exclude"
    );

    let mut placed = Vec::with_capacity(entries.len());
    let mut position = DATA_START as u32;
    for &(key, size) in entries {
        let stored_size = (size + wrapping) as u32;
        placed.push(Placed { key, position, stored_size });
        position += stored_size;
    }
    let (header, index) = header_and_index(&placed, position, pepper)?;
    Ok(Plan { header, index, size })
}

/// The key of an entry, and where its container lies.
pub struct Placed<'a> {
    pub key: &'a [u8],
    pub position: u32,
    pub stored_size: u32,
}

/// Makes the header and the index of a pak that has its index at `position`.
pub fn header_and_index(
    entries: &[Placed],
    position: u32,
    pepper: Pepper,
) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut records = Vec::new();
    let mut keys = Vec::new();
    for &Placed { key, position, stored_size } in entries {
        let record = Record {
            key_hash: key_hash(key).into(),
            position: position.into(),
            stored_size: stored_size.into(),
            key_position: (keys.len() as u32).into(),
            key_length: (key.len() as u32).into(),
        };
        records.push((record, key));
        keys.extend_from_slice(key);
    }
    records.sort_by_key(|(record, _)| record.key_hash.get());
    for pair in records.windows(2) {
        let a = Escaped(pair[0].1);
        let b = Escaped(pair[1].1);
        let distinct = pair[0].0.key_hash != pair[1].0.key_hash;
        ensure!(distinct, refused, "'{a}' and '{b}' have the same hash; rename one");
    }
    let mut plain: Vec<u8> =
        records.iter().flat_map(|(record, _)| record.as_bytes()).copied().collect();
    plain.extend(keys);
    let index = container::wrap(&plain, container::salt(b"", xxh3_128(&plain)), pepper);

    let mut header = Header {
        magic: *MAGIC,
        version: VERSION.into(),
        count: (entries.len() as u32).into(),
        index_position: position.into(),
        index_size: (index.len() as u32).into(),
        check: 0.into(),
        unused: 0.into(),
    };
    header.check = header.own_check().into();
    Ok((header.as_bytes().into(), index))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hex;

    #[test]
    fn the_header_is_the_engines() {
        let plan = plan(&[(b"a.lua", 12)], Pepper::default()).unwrap();
        let expected = "504c5950414b3100 01000000 01000000 44000000 35000000 00f6ac48 00000000";
        assert_eq!((plan.header, plan.size), (hex(expected), 0x44 + 0x35));
    }

    #[test]
    fn the_last_size_that_fits_is_taken() {
        let room = u64::from(u32::MAX) - (32 + 24 + 24 + 24 + 1);
        assert_eq!(plan(&[(b"a", room)], Pepper::default()).unwrap().size, u64::from(u32::MAX));
        assert!(plan(&[(b"a", room + 1)], Pepper::default()).is_err());
    }
}
