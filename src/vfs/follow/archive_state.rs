//! Decides when a changed archive is whole, and can take the place of the one being served.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::schedule::Schedule;
use crate::disk::changes::{Change, DiskChanges};
use crate::error::{Error, ErrorKind, Result};
use crate::layer::{Archive, ArchiveLayer, ArchiveStamps, Context};
use crate::path::escaped;

/// How long an archive must lie still: after a rename, after its writer has closed it, and while a
/// writer still has it open.
pub const AFTER_RENAME: Duration = Duration::from_millis(15);
pub const AFTER_CLOSE: Duration = Duration::from_millis(150);
pub const WHILE_OPEN: Duration = Duration::from_millis(700);
/// How long one that opens, but may be half old and half new, must lie still.
const IN_DOUBT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(500);

/// Where one archive layer stands between a change on disk and its reload. The lock on the stack
/// guards it.
pub struct ReloadState {
    /// The latest look at its files.
    pub seen: ArchiveStamps,
    pub reloads: u64,
    pub schedule: Schedule,
    last_change: Instant,
    was_written: bool,
    /// The files that a writer has open.
    writers: HashSet<PathBuf>,
    latest_copy: LatestCopy,
    /// A change must show at once.
    is_eager: bool,
}

/// The files that have arrived since the last reload. One that arrives again starts another copy.
/// Until that has replaced every file, the rest belong to a version that was never loaded.
#[derive(Default)]
struct LatestCopy {
    files: HashSet<PathBuf>,
    follows_another: bool,
}

impl LatestCopy {
    fn add(&mut self, real: &Path) {
        if self.files.contains(real) {
            self.files.clear();
            self.follows_another = true;
        }
        self.files.insert(real.into());
    }

    fn is_mixed_with_another(&self, stamps: &ArchiveStamps) -> bool {
        self.follows_another && stamps.real_paths().any(|real| !self.files.contains(real))
    }
}

/// One try at loading a new version. It can be slow, so it holds all that it needs, and no lock.
pub struct Attempt {
    pub layer: ArchiveLayer,
    stamps: ArchiveStamps,
    was_written: bool,
    has_writer: bool,
    /// Its files are those of two copies, neither of which is the one being served.
    is_of_two_copies: bool,
    /// The archive has not lain still for long enough to be taken whatever it looks like.
    is_in_doubt: bool,
}

impl ReloadState {
    pub fn new(layer: &ArchiveLayer, is_eager: bool) -> Self {
        Self {
            seen: layer.stamps().clone(),
            reloads: 0,
            schedule: Schedule::default(),
            last_change: Instant::now(),
            was_written: false,
            writers: HashSet::default(),
            latest_copy: LatestCopy::default(),
            is_eager,
        }
    }

    /// Starts following an archive that was opened a while ago. If it has changed since, a reload is
    /// scheduled.
    pub fn looking_again(layer: &ArchiveLayer, context: &Context, is_eager: bool) -> Self {
        let mut state = Self::new(layer, is_eager);
        let stamps = layer.stamps_now(context);
        if stamps != state.seen {
            state.start_waiting(layer, stamps, Instant::now());
        }
        state
    }

    /// Takes note of the changes that concern the archive, and schedules its reload.
    pub fn notice(
        &mut self,
        layer: &ArchiveLayer,
        context: &Context,
        changes: &DiskChanges,
        now: Instant,
    ) {
        if !self.seen.is_touched_by(changes) {
            return;
        }
        let stamps = layer.stamps_now(context);
        let mut is_news = stamps != self.seen;
        for (real, change) in stamps.writes(changes) {
            is_news = true;
            self.was_written = true;
            match change {
                Change::Writing => self.writers.insert(real.into()),
                _ => self.writers.remove(real),
            };
        }
        if stamps != *layer.stamps() {
            // While the first segment is away, only the old stamps know the others.
            let files: HashSet<_> =
                stamps.real_paths().chain(layer.stamps().real_paths()).collect();
            let was_mixed = self.latest_copy.is_mixed_with_another(&stamps);
            for real in changes.arrivals(files) {
                self.latest_copy.add(real);
            }
            // The event that completes a copy can come after its stamps were seen.
            is_news |= was_mixed && !self.latest_copy.is_mixed_with_another(&stamps);
        }
        if is_news {
            self.start_waiting(layer, stamps, now);
        }
    }

    fn start_waiting(&mut self, layer: &ArchiveLayer, stamps: ArchiveStamps, now: Instant) {
        self.writers.retain(|writer| stamps.real_paths().any(|real| real == writer));
        let wait = if !self.writers.is_empty() {
            WHILE_OPEN
        } else if self.is_eager {
            Duration::ZERO
        } else if layer.is_rewritten_in(&stamps) {
            AFTER_CLOSE
        } else {
            AFTER_RENAME
        };
        log::debug!(
            "{}: changed; it is reloaded if it stays as it is for {wait:?}",
            escaped(layer.path())
        );
        self.seen = stamps;
        self.last_change = now;
        self.schedule.postpone_to(now + wait);
    }

    /// Starts an attempt, if one is due and the archive has lain still. One of the `note_` methods
    /// must then end it.
    pub fn start(
        &mut self,
        layer: &ArchiveLayer,
        context: &Context,
        now: Instant,
    ) -> Option<Attempt> {
        if !self.schedule.is_due(now) {
            return None;
        }
        let stamps = layer.stamps_now(context);
        if stamps != self.seen {
            self.start_waiting(layer, stamps, now);
            return None;
        }
        self.schedule.start();
        Some(Attempt {
            layer: layer.clone(),
            is_of_two_copies: self.latest_copy.is_mixed_with_another(&stamps),
            stamps,
            was_written: self.was_written,
            has_writer: !self.writers.is_empty(),
            is_in_doubt: now < self.last_change + IN_DOUBT,
        })
    }

    pub fn note_success(&mut self) {
        self.reloads += 1;
        self.schedule.succeed();
        // Otherwise they concern a change that came during the attempt.
        if !self.schedule.is_pending() {
            self.was_written = false;
            self.writers.clear();
            self.latest_copy = LatestCopy::default();
        }
    }

    pub fn note_doubt(&mut self) {
        self.schedule.try_again(self.last_change + IN_DOUBT);
    }

    pub fn note_failure(&mut self, error: &Error, now: Instant) {
        // A lack of descriptors, say, passes with no event.
        if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported)
            && !error.is_absence()
        {
            self.schedule.request(now + RETRY);
        }
        self.schedule.fail(error, "keeping what can still be served of the old version");
    }
}

impl Attempt {
    /// The new version, or `None` if that may still be being written.
    pub fn load(&self, context: &Context) -> Result<Option<ArchiveLayer>> {
        let next = self.layer.reopen(context, self.stamps.clone(), self.was_written);
        if next.as_ref().is_err_and(Error::is_shortage) {
            context.descriptors.close_all();
        }
        let next = next?;
        // An archive's files are opened one by one, and a copy may have started since they lay still.
        if next.has_several_files() && next.stamps_now(context) != self.stamps {
            return Ok(None);
        }
        Ok(Some(next).filter(|next| !self.is_in_doubt || !self.may_be_unfinished(next.archive())))
    }

    fn may_be_unfinished(&self, next: &Archive) -> bool {
        let is_being_written = self.has_writer || self.is_of_two_copies;
        if next.may_mix_versions(&*self.layer.archive().reader, is_being_written) {
            return true;
        }
        let is_damaged = |entry| next.open(entry).and_then(|payload| payload.verify()).is_err();
        self.has_writer && (0..next.len()).any(is_damaged)
    }
}
