//! Opens, reads and writes files.
//!
//! A real file is one in a branch, such as the game's folder. It is open on disk for exactly as long as a
//! program has it open in the mount. A lower file is one from the snapshot of the archives, mods and derived
//! files.
//!
//! A lower file must be copied up before it is changed, and under `--write` so must a real file outside the
//! write folder. That happens at the first change and not at the open, since many games open read-write to read.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, SeekFrom, StatVfs};
use rustix::io::{Errno, ReadWriteFlags};

use super::copy_up::{CopyUp, WHOLE_FILE};
use super::entry::{Identity, Served};
use super::inodes::{Access, Handle};
use super::lookup::Lookups;
use super::real::{Stat, descriptor_path, drop_privileges, reopen, stale};
use crate::disk::disk_file::DiskFile;
use crate::layer::Opening;
use crate::trace::Event;
use crate::vfs::reading::Wanted;
use crate::vfs::{Ino, WorkerBuffers};

/// The largest file whose content is sent with its open. The kernel's own read-ahead would fetch as much.
const LARGEST_SENT_FILE: u64 = 128 << 10;

/// How a write is to be made.
#[derive(Clone, Copy)]
pub struct WriteOptions {
    /// For `O_APPEND`: the bytes go to the real end of the file, whatever offset the kernel gives.
    pub appends: bool,
    /// The set-user-ID and set-group-ID bits are cleared before writing.
    pub drops_privileges: bool,
}

/// Where a read gets its bytes.
enum ReadFrom {
    Real(Option<Arc<File>>),
    Lower(io::Result<Option<Wanted>>),
}

/// Serves the content of files.
pub struct Files {
    lookups: Arc<Lookups>,
    copy_up: Arc<CopyUp>,
    /// The buffer of the one worker that may be sending a file's content.
    send_buffer: Mutex<Vec<u8>>,
}

impl Files {
    pub(super) fn new(copy_up: &Arc<CopyUp>) -> Self {
        Self {
            lookups: copy_up.lookups.clone(),
            copy_up: copy_up.clone(),
            send_buffer: Mutex::default(),
        }
    }

    /// Returns the handle, and whether the pages that the kernel has cached are still right.
    pub fn open(&self, ino: Ino, access: Access, thread: u32) -> io::Result<(Handle, bool)> {
        let Lookups { vfs, branches, resolver, inodes, cache } = &*self.lookups;
        if access.writes {
            vfs.stop_sending_ahead(ino);
        }
        let names = resolver.lock_to_read();
        // After ESTALE the kernel retries only once, so a retry must not fail for a changed name.
        let is_retry = inodes.end_retry(thread);
        let Some(branch) = inodes.branch(ino) else {
            let source = self.hold_lower(ino, is_retry)?;
            if access.writes && !is_retry {
                self.ensure_path_still_serves(ino)?;
            }
            vfs.note_open(ino);
            return Ok((inodes.open_lower(ino, access, source), true));
        };

        let on_disk = if branches.is_writable(branch) { access } else { Access::READ };
        let file = Arc::new(self.open_on_disk(ino, on_disk, is_retry)?);
        let now = Stat::of(&*file)?;
        let before = inodes.with(ino, |inode| {
            let is_unchanged = inode.cached.same_state(&now);
            inode.set_cached(now);
            (is_unchanged, std::mem::replace(&mut inode.was_opened, true))
        });
        let (mut is_cache_right, was_opened) = before.ok_or_else(stale)?;
        let handle = inodes.open_real(ino, access, &file, on_disk);
        drop(names);
        if access.writes {
            vfs.sending.wait_until_empty();
        } else if !was_opened && is_cache_right {
            is_cache_right = self.send_content(ino, &file, &now).unwrap_or(false);
        }
        if !is_cache_right {
            cache.expire_attributes(ino);
        }
        Ok((handle, is_cache_right))
    }

    /// Opens a loose file of the lower tree, so that it keeps its bytes if an editor replaces it. This fails
    /// with ESTALE if an editor has done so already.
    fn hold_lower(&self, ino: Ino, is_retry: bool) -> io::Result<Option<Arc<DiskFile>>> {
        let vfs = &self.lookups.vfs;
        let Some(file) = vfs.file(ino) else { return Ok(None) };
        let Some(loose) = file.loose() else { return Ok(None) };
        vfs.leases.close_idle_files_later(Instant::now());
        let source = loose.descriptor(Opening::Exact).ok();
        if !is_retry && loose.ensure_unchanged().is_err() {
            vfs.live.recheck(&file);
            self.ensure_path_still_serves(ino)?;
        }
        Ok(source)
    }

    /// Fails with ESTALE if the path of the lower file `ino` has come to mean something else.
    fn ensure_path_still_serves(&self, ino: Ino) -> io::Result<()> {
        let Lookups { vfs, resolver, .. } = &*self.lookups;
        let (file, path) = vfs.file(ino).zip(vfs.path(ino)).ok_or(Errno::PERM)?;
        let is_same =
            resolver.entry_at(&path)?.served.identity() == Identity::Lower(file.version_id());
        if is_same { Ok(()) } else { Err(stale()) }
    }

    /// Opens a real file. Unless `is_retry`, this fails with ESTALE if one of the file's names has come to
    /// mean something else, since the program may have asked for the file by that name.
    fn open_on_disk(&self, ino: Ino, access: Access, is_retry: bool) -> io::Result<File> {
        let Lookups { vfs, resolver, inodes, .. } = &*self.lookups;
        let known =
            inodes.with(ino, |inode| (inode.cached.id, inode.descriptor(), inode.names.clone()));
        let (id, descriptor, names) = known.ok_or_else(stale)?;
        let mut found = None;
        let mut has_lost_name = false;
        for (parent, name) in names {
            let dir = if access.writes || is_retry {
                resolver.dir_of(parent)
            } else {
                resolver.cached_dir_of(parent)
            };
            let entry = dir.and_then(|dir| resolver.entry(&dir, &name));
            match entry.map(|entry| (entry.path(), entry.served)) {
                Ok((path, Served::Real(real))) if real.stat.id == id => found = Some((path, real)),
                _ => {
                    inodes.with(ino, |inode| inode.remove_name(parent, &name));
                    has_lost_name = true;
                }
            }
        }
        if has_lost_name && !is_retry {
            return Err(stale());
        }
        if let (Some((path, _)), Some(trace)) = (&found, &vfs.live.trace) {
            trace.record(Event::Open, path);
        }
        // A retry prefers the descriptor that its lookup pinned. Otherwise a descriptor is used only if the
        // file has no name left.
        match (found, descriptor) {
            (_, Some(descriptor)) if is_retry => reopen(&descriptor, access.flags()),
            (Some((_, real)), _) => real.open(access.flags()),
            (None, Some(descriptor)) => reopen(&descriptor, access.flags()),
            (None, None) => Err(stale()),
        }
    }

    /// Puts a small file into the page cache while it is being opened, which saves its reader a round trip.
    /// `stat` is what the file had when it was opened. Returns whether the cached pages are right.
    ///
    /// This is the one notification that a request handler sends and that can block. It blocks only on a read
    /// of the same file, and only one worker at a time sends, so another is always free to answer that read.
    fn send_content(&self, ino: Ino, file: &File, stat: &Stat) -> io::Result<bool> {
        let Lookups { vfs, inodes, cache, .. } = &*self.lookups;
        let is_wanted = vfs.prefetch.is_some()
            && (1..=LARGEST_SENT_FILE).contains(&stat.size)
            && stat.has_trustworthy_times();
        let Some(kernel) = cache.kernel().filter(|_| is_wanted) else { return Ok(true) };
        let Some(mut buffer) = self.send_buffer.try_lock() else { return Ok(true) };

        // A program that opens the file for writing from now on waits until the content has been sent.
        let _sending = vfs.sending.enter();
        if inodes.has_writer(ino) {
            return Ok(true);
        }
        buffer.resize(LARGEST_SENT_FILE as usize, 0);
        let content = &mut buffer[..stat.size as usize];
        if file.read_exact_at(content, 0).is_ok() {
            kernel.store(ino, 0, content);
        }
        // If another program has changed the file meanwhile, the invalidation for that may have reached the
        // kernel before these old bytes did. So the stat is checked again.
        Ok(Stat::of(file)?.same_state(stat))
    }

    /// Ends an open, once the program has closed its last descriptor and mapping of the file.
    pub fn release(&self, ino: Ino, handle: Handle) {
        self.lookups.inodes.close(ino, handle);
    }

    /// Reads for a program's `thread`. Fewer than `length` bytes come only at the end of the file.
    pub fn read<'a>(
        &self,
        ino: Ino,
        offset: u64,
        length: u32,
        thread: u32,
        buffers: &'a mut WorkerBuffers,
    ) -> io::Result<&'a [u8]> {
        let Lookups { vfs, inodes, .. } = &*self.lookups;
        let from = inodes.with_either(
            ino,
            |inode| ReadFrom::Real(inode.reader.clone()),
            || ReadFrom::Lower(vfs.start_read(ino, offset, thread)),
        );
        let file = match from {
            ReadFrom::Real(reader) => reader.ok_or(Errno::BADF)?,
            ReadFrom::Lower(wanted) => return vfs.finish_read(wanted?, offset, length, buffers),
        };
        let buffer = buffers.room(length as usize);
        let mut done = 0;
        while done < buffer.len() {
            match file.read_at(&mut buffer[done..], offset + done as u64)? {
                0 => break,
                count => done += count,
            }
        }
        Ok(&buffer[..done])
    }

    /// Finds the next data or hole. A lower file is all data.
    pub fn seek(&self, ino: Ino, to: SeekFrom) -> io::Result<u64> {
        if let Some(file) = self.lookups.inodes.descriptor(ino) {
            return Ok(rustix::fs::seek(&*file, to)?);
        }
        let size = self.lookups.vfs.attributes(ino)?.size;
        match to {
            SeekFrom::Data(offset) if offset < size => Ok(offset),
            SeekFrom::Hole(offset) if offset < size => Ok(size),
            _ => Err(Errno::NXIO.into()),
        }
    }

    /// Runs `change` on a descriptor that is open for writing. If the file must be copied up first, only its
    /// first `needed` bytes are copied.
    pub(super) fn change_content<T>(
        &self,
        ino: Ino,
        needed: u64,
        change: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let Lookups { vfs, inodes, cache, .. } = &*self.lookups;
        let file = self.writer(ino, needed)?;
        let before = Stat::of(&*file)?;
        let outcome = change(&file);
        let after = Stat::of(&*file)?;
        vfs.live.note_own_write();

        let was_cache_right = inodes.with(ino, |inode| {
            inode.last_synced = Some(Instant::now());
            let is_right =
                inode.cached.size == before.size && inode.cached.modified == before.modified;
            if is_right {
                inode.set_cached(after);
            }
            is_right
        });
        if !was_cache_right.ok_or_else(stale)? {
            // A program outside the mount has written to the file since we last did.
            cache.drop_content(ino);
        }
        outcome
    }

    /// A descriptor of the file that is open for writing. The file is copied up first if it must
    /// be.
    fn writer(&self, ino: Ino, needed: u64) -> io::Result<Arc<File>> {
        let Lookups { branches, resolver, inodes, cache, .. } = &*self.lookups;
        match inodes.with(ino, |inode| (inode.branch, inode.writer.clone())) {
            Some((_, Some(writer))) => Ok(writer),
            Some((branch, None)) if branches.is_writable(branch) => {
                let _names = resolver.lock_to_read();
                let access = Access { reads: false, writes: true };
                let tolerates_lost_names = true;
                self.open_on_disk(ino, access, tolerates_lost_names).map(Arc::new)
            }
            _ => {
                let copied = self.copy_up.copy_inode(ino, needed);
                if copied.is_err() {
                    // A write through `mmap` has changed the kernel's pages already, so they must be dropped.
                    cache.drop_content(ino);
                }
                copied
            }
        }
    }

    /// Returns once the bytes are in the real file. The count is short if an error, such as a full disk,
    /// comes after some of the bytes have been written.
    pub fn write(
        &self,
        ino: Ino,
        offset: u64,
        bytes: &[u8],
        options: WriteOptions,
    ) -> io::Result<usize> {
        let flags = if options.appends { ReadWriteFlags::APPEND } else { ReadWriteFlags::empty() };
        self.change_content(ino, WHOLE_FILE, |file| {
            if options.drops_privileges {
                drop_privileges(file)?;
            }
            let mut done = 0;
            while done < bytes.len() {
                let rest = [IoSlice::new(&bytes[done..])];
                match rustix::io::pwritev2(file, &rest, offset + done as u64, flags) {
                    Ok(count @ 1..) => done += count,
                    Err(error) if done == 0 => return Err(error.into()),
                    _ => break,
                }
            }
            if options.appends && Stat::of(file)?.size != offset + done as u64 {
                // The bytes have landed at another offset than the kernel has cached them at.
                self.lookups.cache.drop_content(ino);
            }
            Ok(done)
        })
    }

    pub fn allocate(&self, ino: Ino, offset: u64, length: u64, mode: u32) -> io::Result<()> {
        let mode = FallocateFlags::from_bits_retain(mode);
        self.change_content(ino, WHOLE_FILE, |file| {
            Ok(rustix::fs::fallocate(file, mode, offset, length)?)
        })
    }

    /// Makes a file survive a power cut.
    pub fn sync_file(&self, ino: Ino, only_data: bool) -> io::Result<()> {
        match self.lookups.inodes.descriptor(ino) {
            Some(file) if only_data => file.sync_data(),
            Some(file) => file.sync_all(),
            None => Ok(()),
        }
    }

    /// Makes the names in a directory survive a power cut.
    pub fn sync_directory(&self, ino: Ino) -> io::Result<()> {
        let Lookups { branches, resolver, .. } = &*self.lookups;
        let names = resolver.lock_to_read();
        let dir = resolver.dir_of(ino)?;
        drop(names);
        for (branch, directory) in &dir.directories {
            if branches.is_writable(*branch) {
                File::open(descriptor_path(directory))?.sync_all()?;
            }
        }
        Ok(())
    }

    /// The size and free space of the disk that takes the writes.
    pub fn disk_space(&self) -> io::Result<StatVfs> {
        let branches = &self.lookups.branches;
        Ok(rustix::fs::fstatvfs(branches.make_root(branches.default_branch())?)?)
    }
}
