//! Sends the client content that it has not asked for yet.
//!
//! The content is checked as for a read, and goes to the inode of its own version. What fails is left
//! out in silence: a reader who asks for it gets the error then.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::prefetch::{self, FIRST_BUDGET, Job, Prefetch, is_sent_whole};
use super::preload::{Paths, ReadOrder};
use super::seeks::STRETCH;
use crate::layer::File;
use crate::tree::Node;
use crate::vfs::{Client, Ino, Vfs};

/// How much of a stretch is sent at a time. It stays in the processor's cache meanwhile.
const PIECE: u32 = 256 << 10;
const PRELOAD_BUDGET: u64 = 256 << 20;
/// Each spends half its time waiting for a lookup, so it takes several to outrun one reader.
const PRELOAD_THREADS: usize = 4;
/// How many files are left to a reader who has caught up, so that no work is done twice.
const LEAD: usize = 100;

/// The checked content of some files, back to back. Each thread that sends ahead has its own.
#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    /// Each file's serial, and its place in `bytes`.
    kept: Vec<(u64, Range<usize>)>,
}

impl Contents {
    /// Reads a file into the buffer, after the files that are kept, and returns where it lies.
    fn read(&mut self, file: &File) -> Option<Range<usize>> {
        let payload = file.open().ok()?;
        let start = self.kept.last().map_or(0, |(_, range)| range.end);
        let place = start..start + payload.size() as usize;
        self.bytes.resize(self.bytes.len().max(place.end), 0);
        file.read_checked(&payload, 0, &mut self.bytes[place.clone()]).ok().map(|()| place)
    }

    fn keep(&mut self, file: &File) {
        let place = self.read(file);
        self.kept.extend(place.map(|place| (file.serial(), place)));
    }

    fn get(&mut self, file: &File) -> Option<&[u8]> {
        let kept = self
            .kept
            .iter()
            .find(|(serial, _)| *serial == file.serial())
            .map(|(_, range)| range.clone());
        kept.or_else(|| self.read(file)).map(|place| &self.bytes[place])
    }
}

impl Vfs {
    /// Does the prefetch jobs as they come. It never returns.
    pub fn run_prefetch(&self, prefetch: &Prefetch, client: &dyn Client) -> ! {
        let mut buffer = Vec::new();
        let mut contents = Contents::default();
        // A reader is faster than this thread, and would overtake it and ask for the very files that
        // it is fetching. Starting from the far end, the two meet.
        let window = |folder, start, budget| {
            prefetch::window(&mut self.live.inodes(), folder, start, budget).into_iter().rev()
        };
        loop {
            match prefetch.next_job() {
                Job::Stretch(ino, start) => self.store_stretch(client, ino, start, &mut buffer),
                Job::Prepare(folder) => {
                    contents.kept.clear();
                    let files = window(folder, 0, FIRST_BUDGET).take_while(|_| !prefetch.has_job());
                    for file in files {
                        contents.keep(&file);
                    }
                }
                Job::Folder { folder, start, budget } => {
                    for file in window(folder, start, budget) {
                        self.store_whole(client, &file, &mut contents);
                    }
                    if let Some(inode) = self.live.inodes().folder(folder) {
                        inode.prefetch.is_queued = false;
                    }
                }
            }
        }
    }

    /// Sends a whole file to the client's cache. It returns `None` if the client does not hold the
    /// file, or has asked for it already.
    fn store_whole(&self, client: &dyn Client, file: &File, contents: &mut Contents) -> Option<()> {
        let mut inodes = self.live.inodes();
        let ino = inodes.held(file.serial())?;
        inodes.file(ino).filter(|inode| !inode.is_fetched)?.is_fetched = true;
        drop(inodes);
        if let Some(content) = contents.get(file) {
            self.store(client, ino, 0, content);
        }
        Some(())
    }

    fn store(&self, client: &dyn Client, ino: Ino, offset: u64, content: &[u8]) {
        let _sending = self.sending.enter();
        let is_fixed = self.live.inodes().file(ino).is_some_and(|inode| !inode.may_change);
        if is_fixed {
            client.store(ino, offset, content);
        }
    }

    /// Makes sure that no more of a version is sent ahead, which could overwrite a program's change to
    /// it. The first call for an inode waits for the client, so it must not come from a write.
    pub fn stop_sending_ahead(&self, ino: Ino) {
        let mut inodes = self.live.inodes();
        let was_fixed =
            inodes.file(ino).is_some_and(|inode| !std::mem::replace(&mut inode.may_change, true));
        drop(inodes);
        if was_fixed {
            self.sending.wait_until_empty();
        }
    }

    fn store_stretch(&self, client: &dyn Client, ino: Ino, start: u64, buffer: &mut Vec<u8>) {
        let Some(file) = self.file(ino) else { return };
        for offset in (start..start + STRETCH).step_by(PIECE as usize) {
            match self.read_file(ino, &file, offset, PIECE, buffer) {
                Ok(piece) if !piece.is_empty() => self.store(client, ino, offset, piece),
                _ => return,
            }
        }
    }

    /// Takes the order of the last run's reads, and starts recording this run's. It returns `false` if
    /// preloading is off.
    pub fn follow_order(&self, last: Paths) -> bool {
        let prefetch = self.prefetch.as_ref().filter(|_| self.live.trace.is_none());
        prefetch.is_some_and(|prefetch| prefetch.order.set(ReadOrder::after(last)).is_ok())
    }

    pub fn next_order(&self) -> Option<Paths> {
        self.prefetch.as_ref()?.order.get()?.next()
    }

    /// Sends the last run's files. `look_up` makes the client ask for a path, and says whether to go on.
    pub fn preload(&self, client: &dyn Client, look_up: impl Fn(&[u8]) -> bool + Sync) {
        let order = self.prefetch.as_ref().and_then(|prefetch| prefetch.order.get());
        let Some(order) = order.filter(|order| order.is_being_fetched()) else { return };
        let spent = AtomicU64::new(0);
        let work = || {
            let mut contents = Contents::default();
            for path in order.to_fetch() {
                let Some((_, Node::File(file))) = self.find(path) else { continue };
                if !is_sent_whole(&file) {
                    continue;
                } else if spent.fetch_add(file.rough_size(), Ordering::Relaxed) > PRELOAD_BUDGET
                    || !look_up(path)
                {
                    order.pass_over(None);
                } else if self.store_whole(client, &file, &mut contents).is_none() {
                    order.pass_over(Some(LEAD));
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..PRELOAD_THREADS {
                _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
    }
}
