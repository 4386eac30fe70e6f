//! Lets a program go on reading an archive's entry after the archive has changed on disk, as long
//! as the entry itself has not.
//!
//! A read of a file on disk fails once that file has been written to, since the bytes may now be
//! those of another version. But a tool that appends to an archive, or only sets its time, leaves
//! most entries as they were. So such a failed read is retried if the entry still passes its
//! checksum.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use crate::disk::disk_file::{FileState, ReadAt};
use crate::error::{ErrorKind, Result};
use crate::format::Payload;

/// The largest entry that is verified again. The read must wait for the whole check, so a larger
/// entry simply counts as changed.
const LARGEST: u64 = 1 << 30;

/// For each recently verified entry, by version id: the state of the file on disk at that time, and
/// whether the entry passed. Further reads need no new check while that state lasts.
static VERDICTS: LazyLock<Mutex<LruCache<u64, (FileState, bool)>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(NonZeroUsize::MIN.saturating_add(1023))));

/// A payload whose failed reads are retried after verifying its checksum.
struct Rechecked {
    payload: Payload,
    version_id: u64,
}

/// Wraps the payload of the file with this `version_id`, so that reads survive a change on disk
/// that has left the payload's bytes as they were.
pub fn with_checksum_fallback(payload: Payload, version_id: u64) -> Payload {
    if !payload.has_checksum() || payload.size() > LARGEST {
        return payload;
    }
    payload.through(Arc::new(Rechecked { payload: payload.clone(), version_id }))
}

impl Rechecked {
    /// Returns the payload as it is on disk now, if that passes the original checksum.
    fn proven(&self) -> Option<Payload> {
        let (now, state) = self.payload.as_it_is_now().ok()?;
        let known =
            VERDICTS.lock().get(&self.version_id).copied().filter(|(then, _)| *then == state);
        let passes = known.map_or_else(|| now.verify().is_ok(), |(_, passes)| passes);
        VERDICTS.lock().put(self.version_id, (state, passes));
        passes.then_some(now)
    }
}

impl ReadAt for Rechecked {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        match self.payload.read_at(position, buffer) {
            Err(error) if error.kind() == ErrorKind::Changed => {
                self.proven().ok_or(error)?.read_at(position, buffer)
            }
            outcome => outcome,
        }
    }

    fn path(&self) -> &Path {
        self.payload.path()
    }
}
