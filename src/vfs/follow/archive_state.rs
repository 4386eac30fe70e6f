//! Decides when an archive that has changed on disk is completely written, so that it can replace
//! the version being served.
//!
//! No event says that a build tool has finished. So a reload waits until the archive's files have
//! not changed for a while, and how long depends on how they were changed. An archive of several
//! files needs more care, because a copy in progress leaves a mix of old and new files that may
//! well open. The invariant is that the old version is served until a new one has loaded.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::schedule::Schedule;
use crate::disk::changes::{Change, DiskChanges};
use crate::error::{Error, ErrorKind, Result};
use crate::layer::{Archive, ArchiveLayer, ArchiveStamps, Context};
use crate::path::escaped;

/// How long an archive must stay unchanged after it was replaced by a rename, which is atomic.
pub const AFTER_RENAME: Duration = Duration::from_millis(15);
/// How long an archive must stay unchanged after a program that rewrote it in place has closed it.
pub const AFTER_CLOSE: Duration = Duration::from_millis(150);
/// How long an archive must stay unchanged while a program still has it open for writing.
pub const WHILE_OPEN: Duration = Duration::from_millis(700);
/// How long an archive must stay unchanged if it opens, but looks half old and half new. After this
/// time it is accepted as it is.
const IN_DOUBT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(500);

/// What is known about one archive between a change on disk and its reload. The stack's lock guards
/// this.
pub struct ReloadState {
    /// The sizes, times and inode numbers of the archive's files when they were last examined.
    pub seen: ArchiveStamps,
    pub reloads: u64,
    pub schedule: Schedule,
    last_change: Instant,
    was_written: bool,
    /// The files that a writer has open.
    writers: HashSet<PathBuf>,
    latest_copy: LatestCopy,
    /// Set under `--cache strict`, where a change must show to the very next request.
    is_strict: bool,
}

/// Tracks which files of a multi-file archive the latest copy operation has replaced.
///
/// If a file is replaced for the second time since the last reload, a second copy has begun. Until
/// that copy has replaced every file, the others still come from the first copy, and the set is a
/// mix of two versions.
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

/// One attempt to load the new version of an archive. Loading can be slow, so the attempt owns all
/// that it needs, and runs with no lock held.
pub struct Attempt {
    pub layer: ArchiveLayer,
    stamps: ArchiveStamps,
    was_written: bool,
    has_writer: bool,
    /// Whether the archive's files come from two different copy operations, as [`LatestCopy`]
    /// explains.
    is_of_two_copies: bool,
    /// Whether the archive has changed within [`IN_DOUBT`], so that it is not accepted if it looks
    /// unfinished.
    is_in_doubt: bool,
}

impl ReloadState {
    pub fn new(layer: &ArchiveLayer, is_strict: bool) -> Self {
        Self {
            seen: layer.stamps().clone(),
            reloads: 0,
            schedule: Schedule::default(),
            last_change: Instant::now(),
            was_written: false,
            writers: HashSet::default(),
            latest_copy: LatestCopy::default(),
            is_strict,
        }
    }

    /// Starts following an archive that was opened before its events were being noted. If the
    /// archive has changed in between, a reload is scheduled.
    pub fn looking_again(layer: &ArchiveLayer, context: &Context, is_strict: bool) -> Self {
        let mut state = Self::new(layer, is_strict);
        let stamps = layer.stamps_now(context);
        if stamps != state.seen {
            state.start_waiting(layer, stamps, Instant::now());
        }
        state
    }

    /// Notes those of the `changes` that concern the archive, and schedules or postpones its
    /// reload.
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
            // The old stamps count too. While the archive's first file is missing, the new stamps
            // cannot name its other files.
            let files: HashSet<_> =
                stamps.real_paths().chain(layer.stamps().real_paths()).collect();
            let was_mixed = self.latest_copy.is_mixed_with_another(&stamps);
            for real in changes.arrivals(files) {
                self.latest_copy.add(real);
            }
            // The event for the last file of a copy can arrive after that file's new stamp was
            // seen. The stamps then show nothing new, yet the archive has only now become whole.
            is_news |= was_mixed && !self.latest_copy.is_mixed_with_another(&stamps);
        }
        if is_news {
            self.start_waiting(layer, stamps, now);
        }
    }

    /// Schedules the reload for the time at which the archive will have stayed unchanged for long
    /// enough.
    fn start_waiting(&mut self, layer: &ArchiveLayer, stamps: ArchiveStamps, now: Instant) {
        self.writers.retain(|writer| stamps.real_paths().any(|real| real == writer));
        let wait = if !self.writers.is_empty() {
            WHILE_OPEN
        } else if self.is_strict {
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

    /// Starts an attempt if a reload is due and the archive has not changed again. The caller must
    /// end the attempt with `note_success`, `note_doubt` or `note_failure`.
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
        // If another reload is pending, these fields describe a change that came during the
        // attempt, and must be kept.
        if !self.schedule.is_pending() {
            self.was_written = false;
            self.writers.clear();
            self.latest_copy = LatestCopy::default();
        }
    }

    /// Ends an attempt that found the archive unfinished, and schedules another for when
    /// [`IN_DOUBT`] has passed.
    pub fn note_doubt(&mut self) {
        self.schedule.try_again(self.last_change + IN_DOUBT);
    }

    pub fn note_failure(&mut self, error: &Error, now: Instant) {
        // A damaged or missing archive can be mended only by a change, which sends an event. Other
        // causes, such as a lack of descriptors, pass with no event, so those are retried.
        if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported)
            && !error.is_absence()
        {
            self.schedule.request(now + RETRY);
        }
        self.schedule.fail(error, "keeping what can still be served of the old version");
    }
}

impl Attempt {
    /// Opens the new version. The result is `None` if the archive may still be being written.
    pub fn load(&self, context: &Context) -> Result<Option<ArchiveLayer>> {
        let next = self.layer.reopen(context, self.stamps.clone(), self.was_written);
        if next.as_ref().is_err_and(Error::is_shortage) {
            context.descriptors.close_all();
        }
        let next = next?;
        // The files of an archive are opened one by one, so a copy that began in the meantime would
        // give a mix of versions.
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
