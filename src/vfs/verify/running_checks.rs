//! Verifies the checksum of a large entry while the entry is being read, so that the first byte of
//! a video need not wait until all of it has been hashed. A loose file that has a checksum, as a
//! scrambled one does, is treated like an entry.
//!
//! Each piece that is served is also fed to the hash. If the reader seeks or stops, a background
//! thread reads and hashes the rest. The invariant is that nobody receives the whole of a damaged
//! entry: the read that would complete the file does not return until the checksum has been
//! compared.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex};

use super::damage::DamageLog;
use crate::error::{ErrorKind, Result};
use crate::format::{Check, Payload};
use crate::layer::{File, Health};

/// The kernel's read-ahead sends several requests at once, so sequential pieces may arrive up to
/// this many bytes early. A piece that is further ahead counts as a seek.
const REORDERING: u64 = 4 << 20;
/// How long after a reader's first seek the background thread takes over the check.
pub const AFTER_SEEK: Duration = Duration::from_secs(1);
/// How long after a reader's last read the background thread takes over the check.
pub const AFTER_PAUSE: Duration = Duration::from_secs(3);
/// How many bytes the background thread hashes of one file before it turns to the next file.
const SLICE: u64 = 1 << 20;

/// The state of one file's unfinished check.
struct Progress {
    file: File,
    path: Vec<u8>,
    check: Check,
    /// The checksum has seen all bytes before this offset.
    hashed: u64,
    /// The pieces that have arrived ahead of `hashed`, by offset. Each waits here until the hash
    /// reaches it.
    early: BTreeMap<u64, Vec<u8>>,
    /// The byte ranges that have been served, as a map from start to end. Ranges that touch are
    /// merged.
    served: BTreeMap<u64, u64>,
    /// Whether the reader has jumped ahead. Its later reads then no longer postpone `due`.
    has_seeked: bool,
    /// When the background thread takes over the check.
    due: Instant,
}

impl Progress {
    /// Hashes the part of `piece` that comes after what has been hashed so far.
    fn hash(&mut self, offset: u64, piece: &[u8]) {
        if let Some(fresh) = piece.get((self.hashed - offset) as usize..) {
            self.check.update(fresh);
            self.hashed += fresh.len() as u64;
        }
    }

    /// Feeds a piece that is being served to the hash, or keeps the piece if it has arrived a
    /// little early. Also sets the time at which the background thread takes over.
    fn feed(&mut self, offset: u64, piece: &[u8], now: Instant) {
        if offset <= self.hashed {
            self.hash(offset, piece);
            while let Some(first) =
                self.early.first_entry().filter(|early| *early.key() <= self.hashed)
            {
                let (offset, piece) = first.remove_entry();
                self.hash(offset, &piece);
            }
        } else if offset - self.hashed < REORDERING {
            self.early.insert(offset, piece.into());
        } else if !std::mem::replace(&mut self.has_seeked, true) {
            self.due = now + AFTER_SEEK;
        }
        if !self.has_seeked {
            self.due = now + AFTER_PAUSE;
        }
    }

    fn note_served(&mut self, mut start: u64, mut end: u64) {
        while let Some((&from, &to)) =
            self.served.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            self.served.remove(&from);
            start = start.min(from);
            end = end.max(to);
        }
        self.served.insert(start, end);
    }

    /// Reads and hashes the file up to `end`. At the end of the file, the checksum is compared, and
    /// the file is marked as sound or damaged.
    fn advance_to(&mut self, end: u64, payload: &Payload) -> Result<()> {
        let mut buffer = Vec::new();
        while self.hashed < end {
            buffer.resize((end - self.hashed).min(SLICE / 4) as usize, 0);
            payload.read_at(self.hashed, &mut buffer)?;
            self.hash(self.hashed, &buffer);
        }
        if self.hashed < payload.size() {
            return Ok(());
        }
        self.file.set_health(if self.check.passes() { Health::Sound } else { Health::Damaged });
        payload.finish_check(&self.check)
    }
}

/// The unfinished checks, by the version id of each file. The map's lock is never held while
/// waiting for the lock of one check, so a slow file delays no reader of another file.
#[derive(Default)]
pub struct RunningChecks {
    checks: Mutex<HashMap<u64, Arc<Mutex<Progress>>>>,
    wake: Condvar,
    /// The version ids of the files whose check an I/O error has interrupted. Nothing records which
    /// parts of such a file were served, so its next read waits for the whole check.
    interrupted: Mutex<HashSet<u64>>,
}

impl RunningChecks {
    /// Adds `piece`, which was read from `payload` at `offset`, to the file's check. The piece may be
    /// served only if this succeeds.
    pub fn admit(
        &self,
        file: &File,
        path: impl FnOnce() -> Vec<u8>,
        payload: &Payload,
        offset: u64,
        piece: &[u8],
    ) -> Result<()> {
        let verdict = || match file.health() {
            Health::Unknown => None,
            Health::Sound => Some(Ok(())),
            Health::Damaged => Some(Err(payload.damage())),
        };
        if let Some(verdict) = verdict() {
            return verdict;
        }
        let now = Instant::now();
        let known = self.checks.lock().get(&file.version_id()).cloned();
        let progress = known.unwrap_or_else(|| {
            let file = file.clone();
            let path = path();
            let check = payload.start_check();
            let due = now + AFTER_PAUSE;
            let early = BTreeMap::new();
            let version_id = file.version_id();
            let mut served = BTreeMap::new();
            if self.interrupted.lock().contains(&version_id) {
                served.insert(0, payload.size());
            }
            let fresh =
                Progress { file, path, check, hashed: 0, early, served, has_seeked: false, due };
            let progress =
                self.checks.lock().entry(version_id).or_insert(Arc::new(Mutex::new(fresh))).clone();
            self.wake.notify_one();
            progress
        });
        let mut progress = progress.lock();
        let outcome = verdict().unwrap_or_else(|| {
            progress.feed(offset, piece, now);
            progress.note_served(offset, offset + piece.len() as u64);
            let is_all_served = progress.served.get(&0) == Some(&payload.size());
            let end = if is_all_served { payload.size() } else { progress.hashed };
            progress.advance_to(end, payload)
        });
        if verdict().is_some() {
            self.checks.lock().remove(&file.version_id());
        }
        outcome
    }

    /// The background thread's loop, which finishes the checks whose readers have seeked or
    /// stopped.
    pub fn run(&self, damage: &DamageLog) -> ! {
        loop {
            if !self.step(Instant::now(), damage) {
                let mut checks = self.checks.lock();
                if checks.is_empty() {
                    self.wake.wait(&mut checks);
                } else {
                    _ = self.wake.wait_for(&mut checks, AFTER_SEEK / 4);
                }
            }
        }
    }

    /// Hashes one more slice of each file whose check is due. Returns whether any check was due.
    pub fn step(&self, now: Instant, damage: &DamageLog) -> bool {
        let checks: Vec<_> = self.checks.lock().values().cloned().collect();
        let mut has_worked = false;
        for mut progress in
            checks.iter().map(|check| check.lock()).filter(|progress| progress.due <= now)
        {
            let file = progress.file.clone();
            let end = progress.hashed + SLICE;
            let outcome = file
                .open()
                .and_then(|payload| progress.advance_to(end.min(payload.size()), &payload));
            if outcome.is_err() && file.is_unchecked() {
                self.interrupted.lock().insert(file.version_id());
            }
            if outcome.is_err() || !file.is_unchecked() {
                self.checks.lock().remove(&file.version_id());
                // Opening a loose file has put its descriptor into the cache. The reader may be
                // long gone, so nothing else would take the descriptor out again.
                if let Some(file) = file.loose() {
                    file.close();
                }
            }
            match outcome {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    damage.record(file.version_id(), progress.path.clone(), error);
                }
                Err(error) => log::debug!("{error}; its next read will check it again"),
                Ok(()) => {}
            }
            has_worked = true;
        }
        has_worked
    }
}
