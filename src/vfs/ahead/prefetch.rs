//! Decides what to put in the page cache ahead of a reader, which saves it a round trip for each piece.
//!
//! The kernel takes content only for inodes that it holds. So this helps a reader who has listed a
//! folder, and one who seeks about in a large file. `preload` helps one who goes by path.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex, RwLock, RwLockReadGuard};

use super::preload::ReadOrder;
use super::seeks::STRETCH;
use crate::layer::File;
use crate::path;
use crate::vfs::Ino;
use crate::vfs::inodes::Inodes;
use crate::vfs::settings::CHECKED_AT_ONCE;

/// The bytes that the first job in a folder sends ahead. Each read that still comes doubles them.
pub const FIRST_BUDGET: u64 = 1 << 20;
const LARGEST_BUDGET: u64 = 16 << 20;
const MOST_FOLDER_JOBS: usize = 8;
const MOST_JOBS: usize = 512;
/// Children that one job looks at, with the inodes locked.
const MOST_LOOKED_AT: usize = 4096;

/// Something to send ahead.
pub enum Job {
    /// The files from the position `start` on, within a budget of bytes.
    Folder { folder: Ino, start: usize, budget: u64 },
    /// Reads a folder's first files while the client takes in its listing. It sends nothing, since the
    /// client does not hold them yet.
    Prepare(Ino),
    /// The [`STRETCH`] that starts at this offset.
    Stretch(Ino, u64),
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    last_reader: Option<u32>,
    /// A folder was prefetched since the last listing, so the next one is likely to be read too.
    has_helped: bool,
}

/// The jobs that wait for the prefetch thread. Its lock may be taken while that of the inodes is
/// held, and not the other way round.
#[derive(Default)]
pub struct Prefetch {
    queue: Mutex<Queue>,
    wake: Condvar,
    busy: AtomicBool,
    /// The order of the last run's reads. It is not set under `--no-preload`.
    pub order: OnceLock<ReadOrder>,
}

/// Lets a writer wait for the threads that are sending content to the client at this moment.
#[derive(Default)]
pub struct SendGate(RwLock<()>);

impl SendGate {
    /// A thread holds the result for as long as it is sending.
    pub fn enter(&self) -> RwLockReadGuard<'_, ()> {
        self.0.read()
    }

    pub fn wait_until_empty(&self) {
        drop(self.0.write());
    }
}

/// Whether a file is one that is read, checked and stored in one piece.
pub fn is_sent_whole(file: &File) -> bool {
    (1..=CHECKED_AT_ONCE).contains(&file.rough_size())
}

impl Prefetch {
    /// Notes a read that has reached the server, and queues a job if the reader is likely to want more.
    pub fn note_read(&self, inodes: &mut Inodes, ino: Ino, offset: u64, reader: u32) {
        let Some(file) = inodes.file(ino) else { return };
        let mut queue = self.queue.lock();
        if file.file.rough_size() > STRETCH
            && queue.jobs.len() < MOST_JOBS
            && let Some(start) = file.seeks.get_or_insert_default().note_read(offset)
        {
            self.push(&mut queue, Job::Stretch(ino, start));
        }
        if std::mem::replace(&mut file.is_fetched, true) {
            return;
        }
        let folder = file.parent;
        let path = file.path.clone();
        let Some(inode) = inodes.folder(folder) else { return };
        let state = &mut inode.prefetch;
        // One file alone is no sign that more will be wanted.
        let folder_was_read = std::mem::replace(&mut state.was_read, true);
        let is_same_reader = queue.last_reader.replace(reader) == Some(reader);
        if !state.is_listed {
            if let Some(order) = self.order.get() {
                order.note_read(&path);
            }
        } else if (folder_was_read || is_same_reader)
            && !state.is_queued
            && queue.jobs.len() < MOST_FOLDER_JOBS
        {
            state.is_queued = true;
            queue.has_helped = true;
            state.budget = (2 * state.budget).clamp(FIRST_BUDGET, LARGEST_BUDGET);
            let start = inode.folder.names.after(path::split(&path).1);
            self.push(&mut queue, Job::Folder { folder, start, budget: state.budget });
        }
    }

    /// Notes that a folder with files has been listed for the first time. If prefetching has been
    /// helping, that folder is prepared.
    pub fn note_listing(&self, folder: Ino) {
        let mut queue = self.queue.lock();
        if std::mem::take(&mut queue.has_helped) {
            self.push(&mut queue, Job::Prepare(folder));
        }
    }

    pub fn has_job(&self) -> bool {
        !self.queue.lock().jobs.is_empty()
    }

    fn push(&self, queue: &mut Queue, job: Job) {
        queue.jobs.push_back(job);
        self.busy.store(true, Ordering::Relaxed);
        self.wake.notify_one();
    }

    pub fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed)
            || self.order.get().is_some_and(ReadOrder::is_being_fetched)
    }

    /// Marks the previous job as finished, and then blocks until there is another.
    pub fn next_job(&self) -> Job {
        let mut queue = self.queue.lock();
        loop {
            self.busy.store(!queue.jobs.is_empty(), Ordering::Relaxed);
            match queue.jobs.pop_front() {
                Some(job) => return job,
                None => self.wake.wait(&mut queue),
            }
        }
    }
}

/// Chooses the files to send from a folder. It starts at the position `start`, skips those that were
/// fetched already, and stops when `budget` is spent.
pub fn window(inodes: &mut Inodes, folder: Ino, start: usize, budget: u64) -> Vec<File> {
    let Some(folder) = inodes.folder(folder).map(|inode| inode.folder.clone()) else {
        return Vec::new();
    };
    let positions = (start..folder.len()).chain(0..start.min(folder.len()));
    let files = positions.take(MOST_LOOKED_AT).filter_map(|at| folder.child(at).1.file());
    let is_wanted = |file: &&File| {
        let inode = inodes.held(file.serial()).and_then(|ino| inodes.file(ino));
        is_sent_whole(file) && inode.is_some_and(|inode| !inode.is_fetched)
    };
    // The page cache holds whole pages.
    let spend = |spent: &mut u64, file: &File| {
        let is_within = *spent < budget;
        *spent += file.rough_size().next_multiple_of(4096);
        is_within.then(|| file.clone())
    };
    files.filter(is_wanted).scan(0, spend).collect()
}
