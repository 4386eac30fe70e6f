//! Goes on reading a file that has changed on disk, if its checksum shows that its bytes have not.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use crate::disk::source::{FileState, ReadAt};
use crate::error::{ErrorKind, Result};
use crate::format::Payload;

/// A read waits for the whole check, so a larger file just counts as changed.
const LARGEST: u64 = 1 << 30;

/// By serial, the state in which a file was last checked, and whether it passed. It spares the
/// next read of the file another check.
static VERDICTS: LazyLock<Mutex<LruCache<u64, (FileState, bool)>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(NonZeroUsize::MIN.saturating_add(1023))));

struct Rechecked {
    payload: Payload,
    serial: u64,
}

/// Wraps the payload of the file version `serial`, so that it can still be read after a change on disk
/// that has left its bytes as they were.
pub fn with_checksum_fallback(payload: Payload, serial: u64) -> Payload {
    if !payload.has_checksum() || payload.size() > LARGEST {
        return payload;
    }
    payload.through(Arc::new(Rechecked { payload: payload.clone(), serial }))
}

impl Rechecked {
    /// Opens the payload in the file's present state, and returns it if it passes the checksum.
    fn proven(&self) -> Option<Payload> {
        let (now, state) = self.payload.as_it_is_now().ok()?;
        let known = VERDICTS.lock().get(&self.serial).copied().filter(|(then, _)| *then == state);
        let passes = known.map_or_else(|| now.verify().is_ok(), |(_, passes)| passes);
        VERDICTS.lock().put(self.serial, (state, passes));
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

    fn read_once_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.payload.read_once_at(position, buffer).or_else(|_| self.read_at(position, buffer))
    }

    fn path(&self) -> &Path {
        self.payload.path()
    }
}
