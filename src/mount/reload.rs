//! Decides when a changed archive is whole, and can take the place of the one being served.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::error::{ErrorKind, Result};
use crate::layer::{Archive, ArchiveLayer, ArchiveStamps, Change, Changes, Context};

/// How long an archive must lie still: after a rename, after its writer has closed it, and while a
/// writer still has it open.
const AFTER_RENAME: Duration = Duration::from_millis(15);
const AFTER_CLOSE: Duration = Duration::from_millis(150);
const WHILE_OPEN: Duration = Duration::from_millis(700);
/// How long one that opens, but may be half old and half new, must lie still.
const IN_DOUBT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(500);

/// Follows one archive layer.
pub struct ReloadState {
    /// The latest look at its files.
    pub seen: ArchiveStamps,
    pub reloads: u64,
    /// Why what is on disk is not what is served.
    pub trouble: Option<String>,
    /// When to try loading it.
    pub due: Option<Instant>,
    last_change: Instant,
    was_written: bool,
    /// The files that a writer has open.
    writers: HashSet<PathBuf>,
    /// A change must show at once.
    is_eager: bool,
}

impl ReloadState {
    pub fn new(layer: &ArchiveLayer, is_eager: bool) -> Self {
        Self {
            seen: layer.stamps().clone(),
            reloads: 0,
            trouble: None,
            due: None,
            last_change: Instant::now(),
            was_written: false,
            writers: HashSet::default(),
            is_eager,
        }
    }

    pub fn notice(&mut self, layer: &ArchiveLayer, context: &Context, changes: &Changes) {
        if !self.seen.is_touched_by(changes) {
            return;
        }
        let stamps = layer.stamps_now(context);
        layer.retire_altered(&stamps, changes);
        let mut is_news = stamps != self.seen;
        for (real, change) in stamps.writes(changes) {
            (is_news, self.was_written) = (true, true);
            match change {
                Change::Writing => self.writers.insert(real.into()),
                _ => self.writers.remove(real),
            };
        }
        if is_news {
            self.start_waiting(layer, stamps);
        }
    }

    fn start_waiting(&mut self, layer: &ArchiveLayer, stamps: ArchiveStamps) {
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
        self.last_change = Instant::now();
        (self.seen, self.due) = (stamps, Some(self.last_change + wait));
    }

    /// The new version, if it is due and ready.
    pub fn poll(
        &mut self,
        layer: &ArchiveLayer,
        context: &Context,
    ) -> Result<Option<ArchiveLayer>> {
        if self.due.take_if(|due| *due <= Instant::now()).is_none() {
            return Ok(None);
        }
        let stamps = layer.stamps_now(context);
        if stamps != self.seen {
            self.start_waiting(layer, stamps);
            return Ok(None);
        }
        let next = layer.reopen(context, stamps, self.was_written).inspect_err(|error| {
            // A lack of descriptors, say, passes with no event.
            if error.kind() != ErrorKind::Corrupt
                && error.kind() != ErrorKind::Unsupported
                && !error.is_absence()
            {
                context.descriptors.release();
                self.due = Some(Instant::now() + RETRY);
            }
        })?;
        if self.last_change.elapsed() < IN_DOUBT
            && self.may_be_unfinished(next.archive(), layer.archive())
        {
            self.due = Some(self.last_change + IN_DOUBT);
            return Ok(None);
        }
        self.was_written = false;
        self.writers.clear();
        Ok(Some(next))
    }

    fn may_be_unfinished(&self, next: &Archive, old: &Archive) -> bool {
        let is_open = !self.writers.is_empty();
        match (next.volume(), old.volume()) {
            (Some(next), Some(old)) => {
                next.may_be_mixed_with(old) || (is_open && !next.is_an_edit_of(old))
            }
            _ => {
                is_open
                    && (0..next.len())
                        .any(|entry| next.open(entry).and_then(|it| it.verify()).is_err())
            }
        }
    }
}
