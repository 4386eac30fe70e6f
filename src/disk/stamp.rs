//! Defines a file's [`Stamp`], and decides whether a file whose stamp has changed still has its old
//! content.
//!
//! A rename, a `chmod` or a `touch` changes the stamp but not the content, and a program that is
//! reading the file should not fail because of one. The invariant is that a read is accepted only
//! if no write can have happened.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::history::{Coverage, Events, History};

/// How long to wait for the event about a change. The event follows at once, unless the thread that
/// made the change is preempted in between.
const EVENT_DELAY: Duration = Duration::from_millis(2);
/// How many times to wait for the event that would explain a file's new time.
const MOST_WAITS: usize = 25;

/// A file's size, times and inode number, as `stat` gives them. Equal stamps suggest equal content,
/// but do not prove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
    /// The ctime, in nanoseconds. Unlike the mtime, no program can set it back.
    pub changed: i64,
    pub device: u64,
    pub inode: u64,
}

impl Stamp {
    /// The stamp of the file at `path`, whose metadata the caller has.
    pub fn of_path(_path: &Path, metadata: &Metadata) -> Self {
        #[cfg(windows)]
        if let Ok(file) = crate::disk::windows::open_to_ask(_path) {
            // On Windows, the metadata from a folder's listing can be older than that of the file
            // itself.
            return Self::of_file(&file, file.metadata().as_ref().unwrap_or(metadata));
        }
        Self::of(metadata)
    }

    pub fn of_file(_file: &File, metadata: &Metadata) -> Self {
        #[cfg(windows)]
        if let Ok((changed, device, inode)) = crate::disk::windows::identity(_file) {
            return Self { changed, device, inode, ..Self::of(metadata) };
        }
        Self::of(metadata)
    }

    /// The stamp in `metadata`. On Windows that has only the size and the mtime.
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (changed, device, inode) = {
            use std::os::unix::fs::MetadataExt;
            let seconds = metadata.ctime().wrapping_mul(1_000_000_000);
            (seconds.wrapping_add(metadata.ctime_nsec()), metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, device, inode) = (0, 0, 0);
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        Self { size: metadata.len(), modified, changed, device, inode }
    }

    pub fn same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// Whether the stamps are equal but for the ctime, which a rename or an unlink changes too.
    pub fn same_bytes(&self, other: &Self) -> bool {
        self.same_file(other) && (self.size, self.modified) == (other.size, other.modified)
    }

    /// Whether the stamps are equal but for the inode number. exFAT gives a file a new number
    /// whenever the file leaves the kernel's cache.
    pub fn same_state(&self, other: &Self) -> bool {
        Self { inode: other.inode, ..*self } == *other
    }

    fn changed_at(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.changed.max(0) as u64)
    }
}

/// A stamp, together with other facts about the file that can explain a later change of its ctime.
#[derive(Clone, Copy)]
struct Observed {
    stamp: Stamp,
    links: u64,
    has_moved: bool,
}

impl Observed {
    fn of(file: &File, metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let links = std::os::unix::fs::MetadataExt::nlink(metadata);
        #[cfg(not(unix))]
        let links = 1;
        Self { stamp: Stamp::of_file(file, metadata), links, has_moved: false }
    }
}

/// The evidence that a file still has the content which it had when it was first opened. A baseline
/// outlives any one descriptor of the file.
pub struct Baseline {
    /// The latest observed state in which the file is known to have had that content.
    intact: Mutex<Observed>,
    /// The file's history of events, with a copy of it from just before the file was opened.
    history: Option<(History, Events)>,
    /// The path at which the file was opened.
    path: PathBuf,
}

impl Baseline {
    /// Records the state of a file that was just opened. `history` must have been taken before the file
    /// was opened, and `metadata` after.
    pub fn new(
        file: &File,
        metadata: &Metadata,
        history: Option<(History, Events)>,
        path: PathBuf,
    ) -> (Self, Stamp) {
        let observed = Observed::of(file, metadata);
        (Self { intact: Mutex::new(observed), history, path }, observed.stamp)
    }

    /// A baseline for the state that `file` has now, and how many writes that state has seen.
    pub fn renewed(&self, file: &File) -> std::io::Result<(Self, Stamp, u64)> {
        let history =
            self.history.as_ref().map(|(history, _)| (history.clone(), history.up_to_now()));
        let writes = history.as_ref().map_or(0, |(_, events)| events.writes);
        let metadata = file.metadata()?;
        let (baseline, stamp) = Self::new(file, &metadata, history, self.path.clone());
        Ok((baseline, stamp, writes))
    }

    pub fn is_written(&self) -> bool {
        self.history.as_ref().is_some_and(|(history, start)| history.known().writes != start.writes)
    }

    /// Whether everything that has been read from `file` so far is known to be the original
    /// content.
    pub fn holds_for(&self, file: &File) -> std::io::Result<bool> {
        let mut now = Observed::of(file, &file.metadata()?);
        let known = *self.intact.lock();
        if self.is_written() || now.stamp.size != known.stamp.size {
            return Ok(false);
        }
        if now.stamp.same_state(&known.stamp) {
            return Ok(true);
        }
        now.has_moved = known.has_moved;
        let holds = match self.judge_by_events(file, &known, &now) {
            Some(holds) => holds,
            None if now.stamp.modified != known.stamp.modified => false,
            // Only the ctime has changed, and there are no events. That is accepted only if a new
            // link or a rename accounts for it.
            None => {
                let there =
                    fs::metadata(&self.path).map(|metadata| Stamp::of_path(&self.path, &metadata));
                now.has_moved |= !there.is_ok_and(|there| there.same_file(&now.stamp));
                (now.links, now.has_moved) != (known.links, known.has_moved)
            }
        };
        if holds {
            *self.intact.lock() = now;
        }
        Ok(holds)
    }

    /// Decides by the events whether the file still has its content. The result is `None` if the
    /// file could have been written to with no event.
    fn judge_by_events(&self, file: &File, known: &Observed, now: &Observed) -> Option<bool> {
        let (history, start) = self.history.as_ref()?;
        let has_new_time = now.stamp.modified != known.stamp.modified;
        let is_one_name = known.links.max(now.links) <= 1;
        for _ in 0..MOST_WAITS {
            if has_new_time && is_one_name && history.up_to_now().writes == start.writes {
                // A write sets the time first, and sends its event last.
                wait_for_writes(file);
                std::thread::sleep(EVENT_DELAY);
            }
            let events = history.up_to_now();
            let is_covered = events.coverage == Coverage::Watched
                || (events.coverage == Coverage::UntilRemoved && now.links == 0);
            if events.writes != start.writes {
                return Some(false);
            } else if !is_covered || !is_one_name {
                return None;
            } else if !has_new_time {
                return Some(true);
            } else if events.closes != start.closes {
                return Some(false);
            } else if events.attributes_set >= Some(now.stamp.modified.min(now.stamp.changed_at()))
            {
                return Some(true);
            }
        }
        Some(false)
    }
}

/// Returns once any `write` to the file that is under way has ended, by making a system call that
/// takes the same inode lock.
pub fn wait_for_writes(_file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::seek(_file, rustix::fs::SeekFrom::Data(0));
}
