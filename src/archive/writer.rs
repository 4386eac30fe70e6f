//! The header and TOC of a new `.cecal`. The caller puts the data between them.

use zerocopy::IntoBytes;

use super::layout::{HEADER_SIZE, Header, MAGIC, Record, VERSION};
use crate::error::{Result, ensure};
use crate::path::Escaped;

/// Where the first file's data goes.
pub const DATA_START: u64 = HEADER_SIZE as u64;

pub fn check_path(path: &[u8]) -> Result<()> {
    ensure!(
        str::from_utf8(path).is_ok(),
        refused,
        "'{}' is not UTF-8, which a cecal's paths must be; rename it",
        Escaped(path)
    );
    Ok(())
}

/// The table of contents of a cecal that is being written.
#[derive(Default)]
pub struct Toc {
    bytes: Vec<u8>,
    count: u32,
    data_size: u64,
}

impl Toc {
    /// Records the file that follows the one pushed before. Its path is within the limits.
    pub fn push(&mut self, path: &[u8], size: u64, hash: u128) {
        self.push_at(path, self.position(), size, hash);
        self.data_size += size;
    }

    /// Records a file whose data lies at `position`.
    pub fn push_at(&mut self, path: &[u8], position: u64, size: u64, hash: u128) {
        let record = Record {
            flags: 0.into(),
            position: position.into(),
            size: size.into(),
            hash: hash.to_be_bytes(),
            path_length: (path.len() as u16).into(),
        };
        self.bytes.extend_from_slice(record.as_bytes());
        self.bytes.extend_from_slice(path);
        self.count += 1;
    }

    /// Where the data ends so far.
    pub fn position(&self) -> u64 {
        DATA_START + self.data_size
    }

    /// What goes before the data, and what goes after it.
    pub fn finish(self) -> (Vec<u8>, Vec<u8>) {
        let position = self.position();
        self.finish_at(position)
    }

    /// The header, and the table of contents that the header says is at `position`.
    pub fn finish_at(self, position: u64) -> (Vec<u8>, Vec<u8>) {
        let header = Header {
            magic: *MAGIC,
            version: VERSION.into(),
            toc_position: position.into(),
            count: self.count.into(),
            reserved: 0.into(),
        };
        (header.as_bytes().into(), self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hex;

    #[test]
    fn writes_the_published_example() {
        let mut toc = Toc::default();
        toc.push(b"a.csv", 3, xxhash_rust::xxh3::xxh3_128(b"abc"));
        let (header, toc) = toc.finish();
        assert_eq!(header, hex("434543414c00 01000000 1d00000000000000 01000000 00000000"));
        let record = "00000000 1a00000000000000 0300000000000000 06b05ab6733a618578af5f94892f3950";
        assert_eq!(toc, hex(&format!("{record} 0500 612e637376")));
    }
}
