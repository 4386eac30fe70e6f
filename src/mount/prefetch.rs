//! Puts small files in the page cache ahead of their reader, which saves a round trip for each.
//!
//! Only a reader who has listed a folder can be helped: the kernel takes content only for inodes
//! that it holds. The content has passed its checksum, and goes to the inode of its own version.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use parking_lot::{Condvar, Mutex};

use super::inodes::{Ino, Inodes};
use super::notify::Kernel;
use super::table;
use crate::layer::File;

/// A larger file costs more in copying than in round trips, and the kernel reads ahead in it.
const LARGEST_FILE: u64 = 128 << 10;
/// The bytes that the first job in a folder sends ahead. Each read that still comes doubles them.
const FIRST_BUDGET: u64 = 1 << 20;
const LARGEST_BUDGET: u64 = 16 << 20;
const MOST_JOBS: usize = 8;
/// Children that one job looks at, with the inodes locked.
const MOST_LOOKED_AT: usize = 4096;

/// How far one folder has been fetched.
#[derive(Default)]
pub struct Warmth {
    is_listed: bool,
    was_read: bool,
    is_queued: bool,
    /// Of the latest job.
    budget: u64,
}

struct Job {
    /// The thread whose read started it.
    reader: u32,
    folder: Ino,
    /// The position of the first child after the one that was read.
    start: usize,
    budget: u64,
}

#[derive(Default)]
pub struct Prefetch {
    jobs: Mutex<VecDeque<Job>>,
    wake: Condvar,
    busy: AtomicBool,
    last_reader: Mutex<Option<u32>>,
}

impl Warmth {
    pub fn note_listing(&mut self) {
        self.is_listed = true;
    }
}

impl Prefetch {
    pub fn note_read(&self, inodes: &mut Inodes, ino: Ino, reader: u32) {
        let Some(file) = inodes.file(ino).filter(|file| !file.is_fetched) else { return };
        file.is_fetched = true;
        let (folder, name) = (file.parent, crate::path::split(&file.path).1.to_vec());
        let Some(inode) = inodes.folder(folder) else { return };
        let (warmth, mut jobs) = (&mut inode.warmth, self.jobs.lock());
        // One file alone is no sign that more will be wanted.
        let is_a_series = std::mem::replace(&mut warmth.was_read, true)
            | (self.last_reader.lock().replace(reader) == Some(reader));
        if is_a_series && warmth.is_listed && !warmth.is_queued && jobs.len() < MOST_JOBS {
            warmth.is_queued = true;
            warmth.budget = (2 * warmth.budget).clamp(FIRST_BUDGET, LARGEST_BUDGET);
            let start = inode.folder.names.after(&name);
            jobs.push_back(Job { reader, folder, start, budget: warmth.budget });
            self.busy.store(true, Ordering::Relaxed);
            self.wake.notify_one();
        }
    }

    pub fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed)
    }

    /// Does the jobs as they come, for good.
    pub fn run(&self, inodes: &Mutex<Inodes>, kernel: &Kernel) -> ! {
        let (mut buffer, mut seat) = (vec![0; LARGEST_FILE as usize], Seat::new());
        loop {
            let mut jobs = self.jobs.lock();
            self.busy.store(!jobs.is_empty(), Ordering::Relaxed);
            self.wake.wait_while(&mut jobs, |jobs| jobs.is_empty());
            let Some(job) = jobs.pop_front() else { continue };
            drop(jobs);
            seat.avoid(job.reader);
            let window = job.window(&mut inodes.lock());
            // A reader is faster than this thread, and would overtake it and ask for the very files
            // that it is fetching. Starting from the far end, the two meet and repeat no work.
            for ino in window.into_iter().rev() {
                let Some(file) = job.claim(&mut inodes.lock(), ino) else { continue };
                // A reader who asks for a damaged file gets the error then.
                let Ok(payload) = file.open() else { continue };
                let content = &mut buffer[..payload.size() as usize];
                if payload.read_whole(content).is_ok() {
                    kernel.store(ino, content);
                }
            }
            if let Some(inode) = inodes.lock().folder(job.folder) {
                inode.warmth.is_queued = false;
            }
        }
    }
}

/// Keeps this thread off its reader's core. The scheduler tends to put a thread where it was woken
/// from, and the two then take turns while another core is idle.
struct Seat {
    allowed: Option<CpuSet>,
    avoided: Option<usize>,
}

impl Seat {
    fn new() -> Self {
        Self { allowed: sched_getaffinity(Pid::from_raw(0)).ok(), avoided: None }
    }

    fn avoid(&mut self, reader: u32) {
        let core = table::core_of(reader).filter(|&core| self.avoided.replace(core) != Some(core));
        if let Some((core, mut others)) = core.zip(self.allowed) {
            // With no other core to go to, it fails and nothing changes.
            _ = others.unset(core).and_then(|()| sched_setaffinity(Pid::from_raw(0), &others));
        }
    }
}

impl Job {
    /// The small files after the one that was read which nobody has asked for, within the budget.
    fn window(&self, inodes: &mut Inodes) -> Vec<Ino> {
        let Some(folder) = inodes.folder(self.folder).map(|it| it.folder.clone()) else {
            return vec![];
        };
        let positions = (self.start..folder.len()).chain(0..self.start.min(folder.len()));
        let files = positions.take(MOST_LOOKED_AT).filter_map(|at| folder.child(at).1.file());
        let wanted = files
            .filter(|file| (1..=LARGEST_FILE).contains(&file.rough_size()))
            .filter_map(|file| {
                let ino = inodes.held(file)?;
                // The page cache holds whole pages.
                (!inodes.file(ino)?.is_fetched)
                    .then(|| (ino, file.rough_size().next_multiple_of(4096)))
            });
        let spend = |left: &mut u64, (ino, cost)| {
            *left = left.checked_sub(cost)?;
            Some(ino)
        };
        wanted.scan(self.budget, spend).collect()
    }

    /// The file, if it is still current and still not asked for.
    fn claim(&self, inodes: &mut Inodes, ino: Ino) -> Option<File> {
        let folder = inodes.folder(self.folder)?.folder.clone();
        let inode = inodes.file(ino).filter(|inode| !inode.is_fetched)?;
        let current = folder.get(crate::path::split(&inode.path).1)?.file()?;
        inode.is_fetched = current.serial() == inode.file.serial();
        inode.is_fetched.then(|| current.clone())
    }
}
