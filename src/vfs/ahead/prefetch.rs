//! Decides which content to store in the page cache, with `FUSE_NOTIFY_STORE`, before a program asks
//! for it. The module `sending` carries the jobs out.
//!
//! The kernel accepts content only for inodes that it already has. So prefetching helps two kinds
//! of program: one that lists a folder and then reads its files, and one that seeks about in a
//! large file. A program that opens files by path, with no listing, is helped by `preload` instead.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex, RwLock, RwLockReadGuard};

use super::preload::ReadOrder;
use super::seeks::REGION;
use crate::layer::File;
use crate::path;
use crate::vfs::Ino;
use crate::vfs::inodes::Inodes;
use crate::vfs::settings::CHECKED_AT_ONCE;

/// How many bytes the first job in a folder may prefetch. Each further job in that folder has twice
/// the budget of the one before, up to `LARGEST_BUDGET`.
pub const FIRST_BUDGET: u64 = 1 << 20;
const LARGEST_BUDGET: u64 = 16 << 20;
/// No folder job is queued while this many jobs of any kind are waiting, since the program would
/// have read the folder before the job's turn came.
const LONGEST_QUEUE_FOR_FOLDERS: usize = 8;
/// No region job is queued while this many jobs of any kind are waiting.
const LONGEST_QUEUE_FOR_REGIONS: usize = 512;
/// How many children of a folder one job examines. The inode table is locked meanwhile.
const MOST_LOOKED_AT: usize = 4096;

/// A job for the prefetch thread.
pub enum Job {
    /// Store a folder's files from the position `start` on, up to `budget` bytes.
    Folder { folder: Ino, start: usize, budget: u64 },
    /// Read a folder's first files into memory, while the kernel is still processing the folder's
    /// listing. Nothing is stored yet, since the kernel does not have those inodes yet.
    Prepare(Ino),
    /// Store the [`REGION`] bytes of a large file that start at this offset.
    Region(Ino, u64),
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// The id of the thread that last started to read a file.
    last_reader: Option<u32>,
    /// Whether a folder has been prefetched since the last listing. If so, the program is probably
    /// reading a whole tree, and will read the next folder that it lists too.
    has_prefetched_a_folder: bool,
}

/// The queue of prefetch jobs. Its lock may be taken while the inode table's lock is held, but not
/// the other way round.
#[derive(Default)]
pub struct Prefetch {
    queue: Mutex<Queue>,
    wake: Condvar,
    busy: AtomicBool,
    /// The order in which the previous mount's files were read. This stays unset if
    /// preloading is off, as it is under `--no-preload` and `--trace`.
    pub order: OnceLock<ReadOrder>,
}

/// Lets a thread that is about to change a file wait until no prefetched content is on its way to
/// the kernel. That content would otherwise overwrite the change in the page cache.
#[derive(Default)]
pub struct SendGate(RwLock<()>);

impl SendGate {
    /// A thread must hold the returned guard for as long as it is storing content in the page
    /// cache.
    pub fn enter(&self) -> RwLockReadGuard<'_, ()> {
        self.0.read()
    }

    pub fn wait_until_empty(&self) {
        drop(self.0.write());
    }
}

/// Whether a file is small enough to be read, verified and stored in one piece.
pub fn is_sent_whole(file: &File) -> bool {
    (1..=CHECKED_AT_ONCE).contains(&file.rough_size())
}

impl Prefetch {
    /// Notes a read that missed the page cache, and queues a job if the program is likely to read
    /// more. `reader` is the id of the program's thread.
    pub fn note_read(&self, inodes: &mut Inodes, ino: Ino, offset: u64, reader: u32) {
        let Some(file) = inodes.file(ino) else { return };
        let mut queue = self.queue.lock();
        if file.file.rough_size() > REGION
            && queue.jobs.len() < LONGEST_QUEUE_FOR_REGIONS
            && let Some(start) = file.seeks.get_or_insert_default().note_read(offset)
        {
            self.push(&mut queue, Job::Region(ino, start));
        }
        if std::mem::replace(&mut file.is_fetched, true) {
            return;
        }
        let folder = file.parent;
        let path = file.path.clone();
        let Some(inode) = inodes.folder(folder) else { return };
        let state = &mut inode.prefetch;
        let folder_was_read = std::mem::replace(&mut state.was_read, true);
        let is_same_reader = queue.last_reader.replace(reader) == Some(reader);
        if !state.is_listed {
            // The kernel has no inodes for this file's neighbours, so nothing can be prefetched.
            // The read is recorded instead, for the next mount to preload.
            if let Some(order) = self.order.get() {
                order.note_read(&path);
            }
            return;
        }
        // A single read is no sign that more will follow. So a folder is prefetched only at its
        // second read, or if the same thread has just read another file.
        if (folder_was_read || is_same_reader)
            && !state.is_queued
            && queue.jobs.len() < LONGEST_QUEUE_FOR_FOLDERS
        {
            state.is_queued = true;
            queue.has_prefetched_a_folder = true;
            state.budget = (2 * state.budget).clamp(FIRST_BUDGET, LARGEST_BUDGET);
            let start = inode.folder.names.after(path::split(&path).1);
            self.push(&mut queue, Job::Folder { folder, start, budget: state.budget });
        }
    }

    /// Notes the first listing of a folder that has files. If the previous folder was prefetched,
    /// this folder's first files are read into memory at once.
    pub fn note_listing(&self, folder: Ino) {
        let mut queue = self.queue.lock();
        if std::mem::take(&mut queue.has_prefetched_a_folder) {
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

/// Chooses the files of a folder that one job prefetches. The choice starts at the position
/// `start`, wraps around, skips the files that were fetched already, and stops when `budget` is
/// spent.
pub fn choose_files(inodes: &mut Inodes, folder: Ino, start: usize, budget: u64) -> Vec<File> {
    let Some(folder) = inodes.folder(folder).map(|inode| inode.folder.clone()) else {
        return Vec::new();
    };
    let positions = (start..folder.len()).chain(0..start.min(folder.len()));
    let files = positions.take(MOST_LOOKED_AT).filter_map(|at| folder.child(at).1.file());
    let is_wanted = |file: &&File| {
        let inode = inodes.inode_of_version(file.version_id()).and_then(|ino| inodes.file(ino));
        is_sent_whole(file) && inode.is_some_and(|inode| !inode.is_fetched)
    };
    // A file costs whole pages in the page cache, however small it is.
    let spend = |spent: &mut u64, file: &File| {
        let is_within = *spent < budget;
        *spent += file.rough_size().next_multiple_of(4096);
        is_within.then(|| file.clone())
    };
    files.filter(is_wanted).scan(0, spend).collect()
}
