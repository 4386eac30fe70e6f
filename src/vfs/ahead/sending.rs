//! Carries out prefetch and preload jobs, by reading files and storing their content in the
//! kernel's page cache.
//!
//! The content is verified as for any read, and is stored under the inode of the very version that
//! was read. A file that fails is skipped with no message, because a program that asks for that
//! file gets the error then.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::prefetch::{self, FIRST_BUDGET, Job, Prefetch, is_sent_whole};
use super::preload::{Paths, ReadOrder};
use super::seeks::REGION;
use crate::layer::File;
use crate::tree::Node;
use crate::vfs::{Ino, Notifier, Vfs};

/// How many bytes of a region are read and stored at a time. This many still fit in the processor's
/// cache.
const PIECE: u32 = 256 << 10;
/// The most bytes that one mount preloads.
const PRELOAD_BUDGET: u64 = 256 << 20;
/// A preload thread spends half its time waiting for the kernel to look a path up, so it takes
/// several threads to stay ahead of one program.
const PRELOAD_THREADS: usize = 4;
/// How many files the preload skips when the program has caught up with it, so that the two do not
/// keep fetching the same files.
const LEAD: usize = 100;

/// A buffer with the verified content of some files, back to back. Each prefetch or preload thread
/// has its own.
#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    /// The version id of each file that was read in advance, with its range in `bytes`.
    kept: Vec<(u64, Range<usize>)>,
}

impl Contents {
    /// Reads a file into the buffer, behind the files in `kept`, and returns its range in the
    /// buffer.
    fn read(&mut self, file: &File) -> Option<Range<usize>> {
        let payload = file.open().ok()?;
        let start = self.kept.last().map_or(0, |(_, range)| range.end);
        let place = start..start + payload.size() as usize;
        self.bytes.resize(self.bytes.len().max(place.end), 0);
        file.read_checked(&payload, 0, &mut self.bytes[place.clone()]).ok().map(|()| place)
    }

    /// Reads a file in advance, so that a later [`Self::get`] finds its content ready.
    fn keep(&mut self, file: &File) {
        let place = self.read(file);
        self.kept.extend(place.map(|place| (file.version_id(), place)));
    }

    /// The content of a file, which is read now unless it was read in advance.
    fn get(&mut self, file: &File) -> Option<&[u8]> {
        let kept = self
            .kept
            .iter()
            .find(|(version_id, _)| *version_id == file.version_id())
            .map(|(_, range)| range.clone());
        kept.or_else(|| self.read(file)).map(|place| &self.bytes[place])
    }
}

impl Vfs {
    /// The prefetch thread's loop, which carries out the jobs as they are queued.
    pub fn run_prefetch(&self, prefetch: &Prefetch, notifier: &dyn Notifier) -> ! {
        let mut buffer = Vec::new();
        let mut contents = Contents::default();
        // The files are stored last to first. In their own order, the program would overtake this
        // thread and ask for the very files that are being fetched. This way, the two meet in the
        // middle.
        let files_to_store = |folder, start, budget| {
            prefetch::choose_files(&mut self.live.inodes(), folder, start, budget).into_iter().rev()
        };
        loop {
            match prefetch.next_job() {
                Job::Region(ino, start) => self.store_region(notifier, ino, start, &mut buffer),
                Job::Prepare(folder) => {
                    contents.kept.clear();
                    let files =
                        files_to_store(folder, 0, FIRST_BUDGET).take_while(|_| !prefetch.has_job());
                    for file in files {
                        contents.keep(&file);
                    }
                }
                Job::Folder { folder, start, budget } => {
                    for file in files_to_store(folder, start, budget) {
                        self.store_whole(notifier, &file, &mut contents);
                    }
                    if let Some(inode) = self.live.inodes().folder(folder) {
                        inode.prefetch.is_queued = false;
                    }
                }
            }
        }
    }

    /// Stores a whole file in the page cache. The result is `None` if the kernel has no inode for
    /// the file, or has asked for the file's content already.
    fn store_whole(
        &self,
        notifier: &dyn Notifier,
        file: &File,
        contents: &mut Contents,
    ) -> Option<()> {
        let mut inodes = self.live.inodes();
        let ino = inodes.inode_of_version(file.version_id())?;
        inodes.file(ino).filter(|inode| !inode.is_fetched)?.is_fetched = true;
        drop(inodes);
        if let Some(content) = contents.get(file) {
            self.store(notifier, ino, 0, content);
        }
        Some(())
    }

    /// Stores content in the page cache, unless a program has opened the file for writing.
    fn store(&self, notifier: &dyn Notifier, ino: Ino, offset: u64, content: &[u8]) {
        let _sending = self.sending.enter();
        let is_fixed = self.live.inodes().file(ino).is_some_and(|inode| !inode.may_change);
        if is_fixed {
            notifier.store(ino, offset, content);
        }
    }

    /// Stops storing content for an inode that a program is about to change, since the old content
    /// would overwrite the change in the page cache.
    ///
    /// The first call for an inode waits for the stores that are under way, and those can wait for
    /// a page that a WRITE has locked. So the first call must come from the OPEN, and not from a
    /// WRITE.
    pub fn stop_sending_ahead(&self, ino: Ino) {
        let mut inodes = self.live.inodes();
        let was_fixed =
            inodes.file(ino).is_some_and(|inode| !std::mem::replace(&mut inode.may_change, true));
        drop(inodes);
        if was_fixed {
            self.sending.wait_until_empty();
        }
    }

    fn store_region(&self, notifier: &dyn Notifier, ino: Ino, start: u64, buffer: &mut Vec<u8>) {
        let Some(file) = self.file(ino) else { return };
        for offset in (start..start + REGION).step_by(PIECE as usize) {
            match self.read_file(ino, &file, offset, PIECE, buffer) {
                Ok(piece) if !piece.is_empty() => self.store(notifier, ino, offset, piece),
                _ => return,
            }
        }
    }

    /// Sets the read order that the previous mount saved, and starts recording this mount's order.
    /// Returns `false` if preloading is off.
    pub fn follow_order(&self, last: Paths) -> bool {
        let prefetch = self.prefetch.as_ref().filter(|_| self.live.trace.is_none());
        prefetch.is_some_and(|prefetch| prefetch.order.set(ReadOrder::after(last)).is_ok())
    }

    /// The read order to save for the next mount.
    pub fn next_order(&self) -> Option<Paths> {
        self.prefetch.as_ref()?.order.get()?.next()
    }

    /// Stores the files that the previous mount read in the page cache. `look_up` must make the
    /// kernel look a path up, so that the kernel has an inode for it, and returns `false` if
    /// preloading should stop.
    pub fn preload(&self, notifier: &dyn Notifier, look_up: impl Fn(&[u8]) -> bool + Sync) {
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
                } else if self.store_whole(notifier, &file, &mut contents).is_none() {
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
