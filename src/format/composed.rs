//! Payloads that are put together from others, or computed when they are first read.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::payload::Payload;
use crate::disk::disk_file::ReadAt;
use crate::error::Result;

/// For a read of `buffer` at `position`: the part of it that falls into the `size` bytes at `start`,
/// and the offset of that part within those bytes.
pub fn overlap(
    start: u64,
    size: u64,
    position: u64,
    buffer: &mut [u8],
) -> Option<(u64, &mut [u8])> {
    let from = start.max(position);
    let to = (start + size).min(position + buffer.len() as u64);
    if from >= to {
        return None;
    }
    Some((from - start, &mut buffer[(from - position) as usize..(to - position) as usize]))
}

/// Two payloads, one after the other.
struct Joined([Payload; 2]);

/// Returns `head` followed by `body`. Their checksums are not consulted, and errors name `body`'s file.
pub fn joined(head: Payload, body: Payload) -> Payload {
    let size = head.size() + body.size();
    Payload::new(Arc::new(Joined([head, body])), 0, size, None)
}

impl ReadAt for Joined {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let mut start = 0;
        for payload in &self.0 {
            if let Some((within, part)) = overlap(start, payload.size(), position, buffer) {
                payload.read_at(within, part)?;
            }
            start += payload.size();
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        self.0[1].path()
    }
}

/// A few bytes that are computed once and then kept. The lock is held while they are computed or copied.
struct Deferred<F> {
    compute: F,
    bytes: Mutex<Option<Vec<u8>>>,
}

/// Returns a payload whose first read calls `compute`, which must give exactly `size` bytes.
pub fn deferred(
    size: u64,
    compute: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static,
) -> Payload {
    Payload::new(Arc::new(Deferred { compute, bytes: Mutex::default() }), 0, size, None)
}

impl<F: Fn() -> Result<Vec<u8>> + Send + Sync> ReadAt for Deferred<F> {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let mut known = self.bytes.lock();
        let bytes = match &*known {
            Some(bytes) => bytes,
            None => known.insert((self.compute)()?),
        };
        bytes.read_at(position, buffer)
    }

    fn path(&self) -> &Path {
        Path::new("memory")
    }
}
