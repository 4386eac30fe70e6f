//! Checks a large entry while it is being served, so that its first byte need not wait.
//!
//! Each piece that is served also goes into the checksum. The piece that would complete the file
//! is held back until the verdict is in, so nobody ever gets all of a damaged one. Where a reader
//! seeks or stops, a thread reads the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::damage::DamageLog;
use crate::error::{ErrorKind, Result};
use crate::format::{Check, Payload};
use crate::layer::{File, Health};

/// The kernel reads ahead with several requests at once, so pieces may be this far out of order.
const REORDERING: u64 = 4 << 20;
/// When the thread takes over: after the first seek, and after the last read.
pub const AFTER_SEEK: Duration = Duration::from_secs(1);
pub const AFTER_PAUSE: Duration = Duration::from_secs(3);
/// How much the thread reads of one file before it turns to the next.
const SLICE: u64 = 1 << 20;

/// The check of one file, while it is under way.
struct Progress {
    file: File,
    path: Vec<u8>,
    check: Check,
    /// The checksum has seen all bytes before this offset.
    hashed: u64,
    /// Pieces that came too early, by offset.
    early: BTreeMap<u64, Vec<u8>>,
    /// The ranges that have been served, merged: their ends by their starts.
    served: BTreeMap<u64, u64>,
    has_seeked: bool,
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

    /// Takes in a piece that is being served. One that comes a little early is kept until its turn.
    fn take(&mut self, offset: u64, piece: &[u8], now: Instant) {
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

    /// Reads and hashes up to `end`. At the file's end, gives the verdict.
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

/// The checks that are under way, by serial. The map's lock is never held while that of a check is
/// awaited, so a slow file holds up no other.
#[derive(Default)]
pub struct RunningChecks {
    checks: Mutex<HashMap<u64, Arc<Mutex<Progress>>>>,
    wake: Condvar,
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
        let known = self.checks.lock().get(&file.serial()).cloned();
        let progress = known.unwrap_or_else(|| {
            let file = file.clone();
            let path = path();
            let check = payload.start_check();
            let due = now + AFTER_PAUSE;
            let early = BTreeMap::new();
            let served = BTreeMap::new();
            let serial = file.serial();
            let fresh =
                Progress { file, path, check, hashed: 0, early, served, has_seeked: false, due };
            let progress =
                self.checks.lock().entry(serial).or_insert(Arc::new(Mutex::new(fresh))).clone();
            self.wake.notify_one();
            progress
        });
        let mut progress = progress.lock();
        let outcome = verdict().unwrap_or_else(|| {
            progress.take(offset, piece, now);
            progress.note_served(offset, offset + piece.len() as u64);
            let is_all_served = progress.served.get(&0) == Some(&payload.size());
            let end = if is_all_served { payload.size() } else { progress.hashed };
            progress.advance_to(end, payload)
        });
        if verdict().is_some() {
            self.checks.lock().remove(&file.serial());
        }
        outcome
    }

    /// Finishes the checks whose readers have seeked or stopped. It never returns.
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

    /// Reads one slice of each file that is due. Returns whether there was any.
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
            if outcome.is_err() || !file.is_unchecked() {
                self.checks.lock().remove(&file.serial());
                if let Some(file) = file.loose() {
                    file.close();
                }
            }
            match outcome {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    damage.record(file.serial(), progress.path.clone(), error);
                }
                Err(error) => log::debug!("{error}; its check is given up"),
                Ok(()) => {}
            }
            has_worked = true;
        }
        has_worked
    }
}
