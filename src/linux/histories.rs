//! Follows each open file through inotify's events, which name files and never identify them.

use std::sync::{Arc, Weak};
use std::time::SystemTime;

use foldhash::HashMap;
use nix::sys::inotify::{AddWatchFlags as Mask, InotifyEvent, WatchDescriptor};

use crate::disk::history::{Coverage, Events, SharedEvents};
use crate::path::{self, Case};

/// The files in one folder that have one name but for case, each with its own spelling.
type SameNamed = Vec<(Vec<u8>, Weak<SharedEvents>)>;

/// The events of the files that have been opened, by folder and name. The watcher's lock guards it.
#[derive(Default)]
pub struct Histories {
    folders: HashMap<WatchDescriptor, HashMap<Vec<u8>, SameNamed>>,
    /// The file that the last event moved away, with the cookie of that rename.
    moving: Option<(u32, Arc<SharedEvents>)>,
    added: usize,
    /// How many there were after unused ones were last dropped.
    kept: usize,
}

fn key(name: &[u8]) -> Vec<u8> {
    Case::Insensitive.key(name).into_owned()
}

impl Histories {
    /// The events of the file that has this name now.
    pub fn of(&mut self, folder: WatchDescriptor, name: &[u8]) -> Arc<SharedEvents> {
        let same_named = self.folders.get(&folder).and_then(|names| names.get(&key(name)));
        let known = same_named.into_iter().flatten().filter(|(spelling, _)| spelling == name);
        known.into_iter().find_map(|(_, events)| events.upgrade()).unwrap_or_else(|| {
            let events = Arc::default();
            self.insert(folder, name, &events);
            events
        })
    }

    fn insert(&mut self, folder: WatchDescriptor, name: &[u8], events: &Arc<SharedEvents>) {
        self.added += 1;
        if self.added > 1024 + self.kept {
            for names in self.folders.values_mut() {
                names.retain(|_, all| all.iter().any(|(_, events)| events.strong_count() != 0));
            }
            self.added = 0;
            self.kept = self.folders.values().map(HashMap::len).sum();
        }
        let same_named = self.folders.entry(folder).or_default().entry(key(name)).or_default();
        same_named.retain(|(_, events)| events.strong_count() != 0);
        same_named.push((name.into(), Arc::downgrade(events)));
    }

    /// Adds an event to the history of its file. `sees_writes` says whether the event's folder sends
    /// events for all writes to its files.
    pub fn note(&mut self, event: &InotifyEvent, sees_writes: bool) {
        let Some(name) = event.name.as_ref().map(path::bytes) else { return };
        let same_named =
            self.folders.get_mut(&event.wd).and_then(|names| names.get_mut(&key(name)));
        if let Some(same_named) = same_named {
            // A disk that ignores case reports the writer's spelling. With no exact match, the event
            // may concern any of them, so it counts only against them.
            let is_exact = same_named.iter().any(|(spelling, _)| spelling == name);
            same_named.retain(|(spelling, events)| {
                let Some(events) = events.upgrade() else { return false };
                if is_exact && spelling != name {
                    return true;
                }
                if event.mask.contains(Mask::IN_MOVED_FROM) && is_exact {
                    self.moving = Some((event.cookie, events.clone()));
                }
                events.update(|events| apply(event.mask, events))
            });
        }
        if event.mask.contains(Mask::IN_MOVED_TO)
            && let Some((_, events)) =
                self.moving.take_if(|(cookie, _)| *cookie == event.cookie && sees_writes)
        {
            events.update(|events| events.coverage = Coverage::Watched);
            self.insert(event.wd, name, &events);
        }
    }

    /// Marks the histories in a folder as incomplete, since it is no longer watched.
    pub fn lose_folder(&mut self, folder: WatchDescriptor) {
        let names = self.folders.remove(&folder).into_iter().flat_map(HashMap::into_values);
        for history in names.flatten().filter_map(|(_, history)| history.upgrade()) {
            history.update(|events| events.coverage = Coverage::Lost);
        }
    }

    /// Marks all histories as incomplete, since events have been dropped.
    pub fn lose_all(&mut self) {
        self.moving = None;
        for watch in Vec::from_iter(self.folders.keys().copied()) {
            self.lose_folder(watch);
        }
    }
}

/// Returns whether the file still has its name.
fn apply(mask: Mask, events: &mut Events) -> bool {
    if mask.contains(Mask::IN_MODIFY) {
        events.writes += 1;
    } else if mask.contains(Mask::IN_ATTRIB) {
        events.attributes_set = Some(SystemTime::now());
    } else if mask.contains(Mask::IN_CLOSE_WRITE) {
        events.note_close(SystemTime::now());
    } else if mask.contains(Mask::IN_MOVED_FROM) {
        events.coverage = Coverage::Lost;
    } else if mask.intersects(Mask::IN_DELETE | Mask::IN_MOVED_TO) {
        events.coverage = Coverage::UntilRemoved;
    }
    events.coverage == Coverage::Watched
}
