//! Puts small files in the page cache ahead of their reader, which saves a round trip for each.
//!
//! Only a reader who has listed a folder can be helped: the kernel takes content only for inodes
//! that it holds. The content has passed its checksum, and goes to the inode of its own version.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

use super::inodes::{Ino, Inodes};
use super::notify::Kernel;
use crate::layer::{Batch, File};

/// A larger file costs more in copying than in round trips, and the kernel reads ahead in it.
const LARGEST_FILE: u64 = 128 << 10;
/// The bytes that the first read in a folder sends ahead. Each read that still comes doubles them.
const FIRST_BUDGET: u64 = 1 << 20;
const LARGEST_BUDGET: u64 = 16 << 20;
/// Files are fetched this many at a time: enough for their checksums to overlap.
const GROUP: usize = 4;
const MOST_JOBS: usize = 8;

/// How far one folder has been fetched.
#[derive(Default)]
pub struct Warmth {
    is_listed: bool,
    is_queued: bool,
    /// Of the latest job.
    budget: u64,
}

struct Job {
    folder: Ino,
    /// The position of the next child to look at, and how many are yet to be looked at.
    next: usize,
    remaining: usize,
    budget: u64,
}

#[derive(Default)]
pub struct Prefetch {
    jobs: Mutex<VecDeque<Job>>,
    wake: Condvar,
}

impl Prefetch {
    pub fn note_listing(&self, inodes: &mut Inodes, folder: Ino, _is_complete: bool) {
        if let Some(inode) = inodes.folder(folder) {
            inode.warmth.is_listed = true;
        }
    }

    pub fn note_read(&self, inodes: &mut Inodes, ino: Ino) {
        let Some(file) = inodes.file(ino).filter(|file| !file.is_fetched) else { return };
        file.is_fetched = true;
        let (folder, name) = (file.parent, crate::path::split(&file.path).1.to_vec());
        let Some(inode) = inodes.folder(folder) else { return };
        let (warmth, mut jobs) = (&mut inode.warmth, self.jobs.lock());
        if warmth.is_listed && !warmth.is_queued && jobs.len() < MOST_JOBS {
            warmth.is_queued = true;
            warmth.budget = (2 * warmth.budget).clamp(FIRST_BUDGET, LARGEST_BUDGET);
            let next = inode.folder.names.after(&name);
            jobs.push_back(Job {
                folder,
                next,
                remaining: inode.folder.len(),
                budget: warmth.budget,
            });
            self.wake.notify_one();
        }
    }

    /// Does the jobs as they come, for good.
    pub fn run(&self, inodes: &Mutex<Inodes>, kernel: &Kernel) -> ! {
        let mut batch = Batch::default();
        loop {
            let mut jobs = self.jobs.lock();
            self.wake.wait_while(&mut jobs, |jobs| jobs.is_empty());
            let Some(mut job) = jobs.pop_front() else { continue };
            drop(jobs);
            while let Some(group) = { job.claim(&mut inodes.lock()) } {
                let contents = batch.read(group.iter().map(|(_, file)| file.open()));
                // A reader who asks for a damaged file gets the error then.
                for ((ino, _), content) in group.iter().zip(contents) {
                    content.into_iter().for_each(|content| kernel.store(*ino, content));
                }
            }
        }
    }
}

impl Job {
    /// The next few files that nobody has asked for yet, from the folder as it is now.
    fn claim(&mut self, inodes: &mut Inodes) -> Option<Vec<(Ino, File)>> {
        let folder = inodes.folder(self.folder)?.folder.clone();
        let mut group = Vec::new();
        while group.len() < GROUP && self.remaining > 0 && folder.len() > 0 {
            let node = folder.child(self.next % folder.len()).1;
            (self.next, self.remaining) = (self.next + 1, self.remaining - 1);
            if let Some(file) = node.file()
                && (1..=LARGEST_FILE).contains(&file.rough_size())
                && let Some(ino) = inodes.held(file)
                && let Some(inode) = inodes.file(ino).filter(|inode| !inode.is_fetched)
            {
                // The page cache holds whole pages.
                let Some(left) = self.budget.checked_sub(file.rough_size().next_multiple_of(4096))
                else {
                    self.remaining = 0;
                    break;
                };
                (self.budget, inode.is_fetched) = (left, true);
                group.push((ino, file.clone()));
            }
        }
        inodes.folder(self.folder)?.warmth.is_queued = !group.is_empty();
        Some(group).filter(|group| !group.is_empty())
    }
}
