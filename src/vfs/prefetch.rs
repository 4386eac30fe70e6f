//! Puts small files in the page cache ahead of their reader, which saves a round trip for each.
//!
//! Only a reader who has listed a folder can be helped: the kernel takes content only for inodes
//! that it holds. The content has passed its checksum, and goes to the inode of its own version.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex};

use super::inodes::{FolderInode, Inodes};
use super::read_ahead::{self, ReadAheadBuffer};
use super::{Client, Ino};
use crate::layer::File;

/// The bytes that the first job in a folder sends ahead. Each read that still comes doubles them.
const FIRST_BUDGET: u64 = 1 << 20;
const LARGEST_BUDGET: u64 = 16 << 20;
const MOST_JOBS: usize = 8;
/// Children that one job looks at, with the inodes locked.
const MOST_LOOKED_AT: usize = 4096;

enum Step {
    /// Read and check files while the kernel is still taking in their listing.
    Prepare,
    Store,
}

/// Some of one folder's files to fetch.
struct Job {
    step: Step,
    /// The thread that it is for.
    reader: u32,
    folder: Ino,
    /// The position of the first child after the one that was read.
    start: usize,
    budget: u64,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    last_reader: Option<u32>,
    /// The reader of the latest job to store files, who is likely to read the next folder too.
    helped: Option<u32>,
}

/// The jobs that wait for the prefetch thread. Its lock may be taken while that of the inodes is
/// held, and not the other way round.
#[derive(Default)]
pub struct Prefetch {
    queue: Mutex<Queue>,
    wake: Condvar,
    busy: AtomicBool,
}

impl Prefetch {
    pub fn note_listing(&self, folder: Ino, inode: &mut FolderInode) {
        let is_new = !std::mem::replace(&mut inode.prefetch.is_listed, true);
        let has_files = inode.folder.len() > inode.folder.subfolders as usize;
        let mut queue = self.queue.lock();
        if is_new
            && has_files
            && let Some(reader) = queue.helped.take()
        {
            let job = Job { step: Step::Prepare, reader, folder, start: 0, budget: FIRST_BUDGET };
            self.push(&mut queue, job);
        }
    }

    pub fn note_read(&self, inodes: &mut Inodes, ino: Ino, reader: u32) {
        let Some(file) = inodes.file(ino).filter(|file| !file.is_fetched) else { return };
        file.is_fetched = true;
        let (folder, name) = (file.parent, crate::path::split(&file.path).1.to_vec());
        let Some(inode) = inodes.folder(folder) else { return };
        let (prefetch, mut queue) = (&mut inode.prefetch, self.queue.lock());
        // One file alone is no sign that more will be wanted.
        let folder_was_read = std::mem::replace(&mut prefetch.was_read, true);
        let is_same_reader = queue.last_reader.replace(reader) == Some(reader);
        if (folder_was_read || is_same_reader)
            && prefetch.is_listed
            && !prefetch.is_queued
            && queue.jobs.len() < MOST_JOBS
        {
            prefetch.is_queued = true;
            prefetch.budget = (2 * prefetch.budget).clamp(FIRST_BUDGET, LARGEST_BUDGET);
            let (start, budget) = (inode.folder.names.after(&name), prefetch.budget);
            queue.helped = Some(reader);
            self.push(&mut queue, Job { step: Step::Store, reader, folder, start, budget });
        }
    }

    fn push(&self, queue: &mut Queue, job: Job) {
        queue.jobs.push_back(job);
        self.busy.store(true, Ordering::Relaxed);
        self.wake.notify_one();
    }

    pub fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed)
    }

    /// Does the jobs as they come, for good.
    pub fn run(&self, inodes: &Mutex<Inodes>, client: &dyn Client) -> ! {
        let mut ahead = ReadAheadBuffer::default();
        loop {
            let mut queue = self.queue.lock();
            self.busy.store(!queue.jobs.is_empty(), Ordering::Relaxed);
            self.wake.wait_while(&mut queue, |queue| queue.jobs.is_empty());
            let Some(job) = queue.jobs.pop_front() else { continue };
            drop(queue);
            match job.step {
                Step::Prepare => client.work_ahead_of(job.reader, false, &mut || {
                    self.prepare(&job, inodes, &mut ahead)
                }),
                Step::Store => client
                    .work_ahead_of(job.reader, true, &mut || job.store(inodes, &mut ahead, client)),
            }
        }
    }

    /// Fills the buffer with the files that would be stored first, until there is another job.
    fn prepare(&self, job: &Job, inodes: &Mutex<Inodes>, ahead: &mut ReadAheadBuffer) {
        ahead.clear();
        let window = job.window(&mut inodes.lock());
        for (_, file) in window.iter().rev().take_while(|_| self.queue.lock().jobs.is_empty()) {
            ahead.fill(file);
        }
    }
}

impl Job {
    fn store(&self, inodes: &Mutex<Inodes>, ahead: &mut ReadAheadBuffer, client: &dyn Client) {
        let window = self.window(&mut inodes.lock());
        // A reader is faster than this thread, and would overtake it and ask for the very files
        // that it is fetching. Starting from the far end, the two meet and repeat no work.
        for (ino, file) in window.into_iter().rev() {
            let is_claimed = self.claim(&mut inodes.lock(), ino, &file) == Some(true);
            if is_claimed && let Some(content) = ahead.take_or_read(&file) {
                client.store(ino, content);
            }
        }
        if let Some(inode) = inodes.lock().folder(self.folder) {
            inode.prefetch.is_queued = false;
        }
    }

    /// The small files after the one that was read which nobody has asked for, within the budget.
    fn window(&self, inodes: &mut Inodes) -> Vec<(Ino, File)> {
        let Some(folder) = inodes.folder(self.folder).map(|it| it.folder.clone()) else {
            return vec![];
        };
        let positions = (self.start..folder.len()).chain(0..self.start.min(folder.len()));
        let files = positions.take(MOST_LOOKED_AT).filter_map(|at| folder.child(at).1.file());
        let wanted = files.filter(|file| read_ahead::is_small(file)).filter_map(|file| {
            let ino = inodes.held(file.serial())?;
            (!inodes.file(ino)?.is_fetched).then_some((ino, file))
        });
        let spend = |left: &mut u64, (ino, file): (Ino, &File)| {
            // The page cache holds whole pages.
            *left = left.checked_sub(file.rough_size().next_multiple_of(4096))?;
            Some((ino, file.clone()))
        };
        wanted.scan(self.budget, spend).collect()
    }

    /// Marks the file as fetched, if it is still current and still not asked for.
    fn claim(&self, inodes: &mut Inodes, ino: Ino, file: &File) -> Option<bool> {
        let folder = inodes.folder(self.folder)?.folder.clone();
        let inode = inodes.file(ino).filter(|inode| !inode.is_fetched)?;
        let current = folder.get(crate::path::split(&inode.path).1)?.file()?;
        inode.is_fetched = [current, &inode.file].iter().all(|it| it.serial() == file.serial());
        Some(inode.is_fetched)
    }
}
