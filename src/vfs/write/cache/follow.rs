//! Keeps the client's cache in step with the real folders.
//!
//! An event only says where to look. Each answer that the client has about that path is worked out
//! again, and the client is told only of those that have changed. So our own writes, which send events
//! too, cost it nothing.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answers::Answer;
use super::tasks::Task;
use crate::disk::changes::{Change, DiskChanges};
use crate::path;
use crate::tree::Folder;
use crate::vfs::follow::live::Follower;
use crate::vfs::write::entry::{Entry, Meaning, Served};
use crate::vfs::write::real::Status;
use crate::vfs::write::tree::WritableTree;
use crate::vfs::{Client, Ino, ROOT, catch_panic};

/// For this long after our own write to a file, its events are taken to be ours.
const OWN_EVENTS: Duration = Duration::from_secs(1);

impl Follower for WritableTree {
    fn disk_changed(&self, changes: &DiskChanges) {
        let mut marked = Vec::new();
        for folder in [&self.write, &self.game].into_iter().flatten() {
            let real = folder.root.real();
            if changes.touch(real) {
                marked.push(Task::Check(Vec::new(), Change::Unknown));
            } else if let Some(within) = changes.at(real) {
                within.marked_paths(b"", &mut |path, change| {
                    marked.push(Task::Check(path.into(), change));
                });
            }
        }
        if !marked.is_empty() {
            self.answers().generation += 1;
        }
        for task in marked {
            self.tasks.add(task);
        }
    }

    fn lower_tree_changed(&self, old: &Folder, new: &Folder) {
        // A whiteout that comes or goes changes no name of the lower tree, but one of the game's.
        let mut check = |path: &[u8]| {
            self.answers().generation += 1;
            self.tasks.add(Task::Check(path.into(), Change::Unknown));
        };
        old.whiteouts_not_in(new, b"", &mut check);
        new.whiteouts_not_in(old, b"", &mut check);
        self.tasks.add(Task::ReviewCopies);
    }
}

impl WritableTree {
    pub(crate) fn follow_live_tree(self: &Arc<Self>) {
        self.vfs.live.set_follower(self.clone());
    }

    pub(crate) fn run_tasks(&self, client: &dyn Client) -> ! {
        loop {
            let task = self.tasks.next();
            catch_panic(|| match task {
                Task::Check(path, change) => self.check(&path, change, client),
                Task::Expire(answer) => self.expire(answer, client),
                Task::ExpireSpelling(answer) => {
                    let folder = answer.folder;
                    self.expire(answer, client);
                    self.tasks.note_spelling_expired(folder);
                }
                Task::Refresh(ino) => client.refresh(ino),
                Task::RefreshForLock(ino, status, grant) => {
                    self.refresh_for_lock(ino, status, client);
                    grant();
                }
                Task::CloseFolders => {
                    let closed = self.sites().clear();
                    drop(closed);
                }
                Task::ReviewCopies => {
                    for warning in self.review_copies() {
                        self.vfs.warn_once(warning);
                    }
                }
            });
        }
    }

    fn check(&self, marked: &[u8], change: Change, client: &dyn Client) {
        let (folder, name) = path::split(marked);
        if !name.is_empty()
            && let Ok(place) = self.place_at(folder)
        {
            for directory in [&place.write, &place.game].into_iter().flatten() {
                self.spellings.notice(directory, name);
            }
        }
        // A whiteout concerns the name that it hides, and an opaque mark its whole folder.
        let mut paths = vec![marked.to_vec()];
        if name == path::OPAQUE || name == crate::layer::IGNORE_FILE {
            paths.push(folder.into());
        } else if let Some(hidden) = name.strip_prefix(path::WHITEOUT) {
            paths.push(path::join(folder, hidden));
        }
        for path in paths {
            let answers = self.answers();
            let here = answers.at(&path).into_iter().map(|answer| (path.clone().into(), answer));
            let concerned: Vec<_> = here.chain(answers.below(&path)).collect();
            drop(answers);
            for (path, answer) in concerned {
                self.check_answer(&path, answer, change, client);
            }
        }
        // The times of the folder above have changed too.
        let above = self.answers().at(folder);
        for ino in above.iter().filter_map(|answer| answer.ino) {
            client.expire_attributes(ino);
        }
        if folder.is_empty() {
            client.expire_attributes(ROOT);
        }
    }

    fn check_answer(&self, path: &[u8], answer: Answer, change: Change, client: &dyn Client) {
        let names_locked = self.lock_names_to_resolve();
        let entry = self.entry_in(answer.folder, &answer.name);
        // One of our own changes may have renewed the answer in the meantime.
        if !self.answers().at(path).contains(&answer) {
            return;
        }
        if !still_holds(&answer, &entry) {
            self.answers().remove(path, &answer);
            drop(names_locked);
            return self.expire(answer, client);
        }
        drop(names_locked);
        match (entry.map(|entry| entry.served), answer.ino) {
            (Ok(Served::Real(real)), Some(ino)) => {
                self.check_content(ino, &real.status, change, client);
            }
            (Ok(Served::Folder), Some(ino)) => client.expire_attributes(ino),
            _ => {}
        }
    }

    /// Drops the cached content of a real file if another program has changed it.
    fn check_content(&self, ino: Ino, now: &Status, change: Change, client: &dyn Client) {
        let mut nodes = self.nodes();
        let Some(node) = nodes.get(ino) else { return };
        let may_be_ours = node.last_write.is_some_and(|time| time.elapsed() < OWN_EVENTS);
        // Two writes within one tick of the clock leave the same times, so an event counts as well.
        let is_written = now.size != node.cached.size
            || now.modified != node.cached.modified
            || (change != Change::Unknown && !may_be_ours);
        let is_changed = !node.cached.same_state(now);
        if is_written {
            node.cached = *now;
        }
        drop(nodes);
        if is_written {
            client.refresh(ino);
        } else if is_changed {
            client.expire_attributes(ino);
        }
    }

    /// Drops the cached content of a file, and sees to it that the events of earlier writes do not drop it again.
    /// The kernel discards attributes that a notification overtakes, and would cut a read short at the old size.
    fn refresh_for_lock(&self, ino: Ino, status: Status, client: &dyn Client) {
        if let Some(node) = self.nodes().get(ino) {
            node.cached = Status { id: node.cached.id, ..status };
            node.last_write = Some(Instant::now());
        }
        client.refresh(ino);
    }

    fn expire(&self, answer: Answer, client: &dyn Client) {
        if let Some(ino) = answer.ino {
            self.nodes().set_heard(ino, false);
            client.expire_attributes(ino);
        }
        client.expire_name(answer.folder, &answer.name);
        // A deleted file stays open here until the client lets go of it.
        let is_deleted = |ino| {
            let anchor = self.nodes().get(ino).and_then(|node| node.anchor.clone());
            anchor.is_some_and(|file| Status::of(&*file).is_ok_and(|status| status.links == 0))
        };
        if answer.ino.is_some_and(is_deleted) {
            client.drop_name(answer.folder, &answer.name);
        }
        self.vfs.live.invalidator.repeat_expiry(answer.folder, answer.name);
    }

    /// Follows one of our own changes to `path`. The client knows of it under the spelling that it
    /// used, whose answer must have been renewed or removed, but may have cached others.
    pub(crate) fn expire_stale_spellings(&self, path: &[u8]) {
        let mut answers = self.answers();
        answers.generation += 1;
        let others = answers.at(path);
        drop(answers);
        self.vfs.live.note_own_write();
        for answer in others {
            if !still_holds(&answer, &self.entry_in(answer.folder, &answer.name)) {
                self.answers().remove(path, &answer);
                self.expire_spelling(answer);
            }
        }
    }

    /// Keeps the program that has made a change from using a stale name next. The name itself cannot be expired
    /// before that program has its reply, which would be too late.
    fn expire_spelling(&self, answer: Answer) {
        let Some(client) = self.client.get() else { return };
        if self.can_expire_all.get() == Some(&true) {
            client.expire_all_names();
            return self.tasks.add(Task::Expire(answer));
        }
        // The client must then ask for the folder's mode before it looks into it, and that answer is held back.
        let folder = answer.folder;
        self.tasks.add_stale_spelling(answer);
        client.expire_attributes(folder);
    }
}

fn still_holds(answer: &Answer, entry: &io::Result<Entry>) -> bool {
    let meaning = entry.as_ref().map_or(Meaning::Nothing, |entry| entry.served.meaning());
    meaning == answer.meaning
}
