//! Learns where the disk may have changed, on a system that has no inotify.
//!
//! There a watch on a whole tree costs no more than one on a folder, and many watches cost much. So
//! each tree gets one. The events do not say when a writer is done, nor vouch for a file's bytes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};

use crate::disk::changes::{Change, DiskChanges};
use crate::disk::history::History;
use crate::disk::watcher::Watcher;
use crate::disk::{Interest, Observer};

/// The watcher for Windows and macOS. Neither of its locks is taken while the other is held, since a
/// new watch waits for the thread that reports events.
pub struct PortableWatcher {
    watches: Mutex<Watches>,
    inbox: Arc<(Mutex<Inbox>, Condvar)>,
}

struct Watches {
    /// The system's watcher. If there is none, every folder is polled.
    system: Option<RecommendedWatcher>,
    folders: HashMap<PathBuf, Interest>,
}

#[derive(Default)]
struct Inbox {
    changes: DiskChanges,
    is_woken: bool,
    /// A watch on or below one of these may have gone with its folder.
    renamed: Vec<PathBuf>,
    /// Polled once. If they still cannot be watched then, they come back.
    retries: HashSet<PathBuf>,
}

impl Inbox {
    fn note(&mut self, event: notify::Result<Event>) {
        let Some(Event { kind, paths, .. }) = event.ok().filter(|event| !event.need_rescan())
        else {
            return self.changes.add(Path::new(""), Change::Unknown);
        };
        if !kind.is_access() {
            for real in &paths {
                self.changes.add(real, Change::Unknown);
            }
        }
        if kind.is_remove()
            || matches!(kind, notify::EventKind::Modify(notify::event::ModifyKind::Name(_)))
        {
            self.renamed.extend(paths);
        }
    }
}

impl PortableWatcher {
    pub fn new() -> Self {
        let inbox = Arc::<(Mutex<Inbox>, Condvar)>::default();
        let shared = inbox.clone();
        let system = notify::recommended_watcher(move |event| {
            shared.0.lock().note(event);
            shared.1.notify_one();
        });
        Self {
            watches: Mutex::new(Watches { system: system.ok(), folders: HashMap::default() }),
            inbox,
        }
    }

    fn drop_watches(&self, is_dropped: impl Fn(&Path) -> bool) {
        let Watches { system, folders } = &mut *self.watches.lock();
        for (real, _) in folders.extract_if(|real, _| is_dropped(real)) {
            _ = system.as_mut().map(|system| system.unwatch(&real));
        }
    }
}

impl Observer for PortableWatcher {
    fn watch(&self, real: &Path, _: &Path, interest: Interest) {
        let mut watches = self.watches.lock();
        let Watches { system, folders } = &mut *watches;
        let is_covered =
            real.ancestors().any(|above| folders.get(above) == Some(&Interest::Contents));
        if is_covered || folders.get(real) == Some(&interest) {
            return;
        }
        let mode = if interest == Interest::Contents {
            RecursiveMode::Recursive
        } else {
            RecursiveMode::NonRecursive
        };
        if system.as_mut().is_some_and(|system| system.watch(real, mode).is_ok()) {
            folders.insert(real.into(), interest);
        } else if interest == Interest::Contents {
            drop(watches);
            self.retry(real);
        }
    }

    fn retry(&self, real: &Path) {
        self.inbox.0.lock().retries.insert(real.into());
    }

    fn is_another_mount(&self, _: &Path) -> bool {
        false
    }

    fn history(self: Arc<Self>, _: &Path) -> Option<History> {
        None
    }
}

impl Watcher for PortableWatcher {
    fn wait(&self, limit: Option<Duration>) {
        let mut inbox = self.inbox.0.lock();
        let is_quiet = |inbox: &mut Inbox| inbox.changes.is_empty() && !inbox.is_woken;
        match limit {
            Some(limit) => _ = self.inbox.1.wait_while_for(&mut inbox, is_quiet, limit),
            None => self.inbox.1.wait_while(&mut inbox, is_quiet),
        }
        inbox.is_woken = false;
    }

    fn wake(&self) {
        self.inbox.0.lock().is_woken = true;
        self.inbox.1.notify_one();
    }

    /// The scan that follows renews the watches that are dropped here.
    fn take_changes(&self) -> DiskChanges {
        let mut inbox = self.inbox.0.lock();
        let changes = std::mem::take(&mut inbox.changes);
        let renamed = std::mem::take(&mut inbox.renamed);
        drop(inbox);
        self.drop_watches(|real| renamed.iter().any(|moved| real.starts_with(moved)));
        changes
    }

    fn needs_polling(&self) -> bool {
        !self.inbox.0.lock().retries.is_empty()
    }

    fn poll(&self, changes: &mut DiskChanges) {
        for real in self.inbox.0.lock().retries.drain() {
            changes.add(&real, Change::Unknown);
        }
    }

    /// There is about one for each layer.
    fn has_many_new_watches(&self) -> bool {
        false
    }

    /// None is named, since none is ever worth dropping.
    fn folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn stop_watching(&self, folders: &HashSet<PathBuf>) {
        self.drop_watches(|real| folders.contains(real));
    }
}
