//! Opening, reading and writing files.
//!
//! A real file is open on disk for exactly as long as a program has it open in the mount. A file of
//! another layer is copied at its first change, and not when it is opened.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use rustix::fs::{FallocateFlags, SeekFrom, StatVfs};
use rustix::io::{Errno, ReadWriteFlags};

use super::cache::tasks::Task;
use super::changes::CopyPurpose;
use super::entry::{Meaning, Served};
use super::handles::{Access, Handle};
use super::home::{Home, stale};
use super::real::{Status, descriptor_path, drop_privileges, reopen};
use super::tree::WritableTree;
use crate::disk::source::{Source, read_once};
use crate::layer::Opening;
use crate::trace::Event;
use crate::vfs::{Ino, WorkerBuffers};

/// As the number of bytes that a copy needs, this stands for all of them.
const WHOLE_FILE: u64 = u64::MAX;

/// How a write is to be made.
#[derive(Clone, Copy)]
pub struct WriteOptions {
    /// For `O_APPEND`: the bytes go to the real end of the file, whatever offset the client gives.
    pub appends: bool,
    /// The set-user-ID and set-group-ID bits are cleared before writing.
    pub drops_privileges: bool,
}

impl WritableTree {
    /// Returns the handle, and whether the content that the client has cached is still right.
    pub fn open_file(&self, ino: Ino, access: Access, thread: u32) -> io::Result<(Handle, bool)> {
        if access.writes {
            self.vfs.stop_sending_ahead(ino);
        }
        let names_locked = self.lock_names_to_resolve();
        let mut nodes = self.nodes();
        // After ESTALE the kernel retries only once, so a retry must not fail for a changed name.
        let is_retry = nodes.end_retry(thread);
        let home = nodes.get(ino).map(|node| node.home);
        drop(nodes);
        // An inode with no node is a file of the snapshot, and not a real one.
        let Some(home) = home else {
            let source = self.hold_version(ino, is_retry)?;
            if access.writes && !is_retry {
                self.ensure_path_still_names_version(ino)?;
            }
            self.vfs.note_open(ino);
            let mut nodes = self.nodes();
            nodes.count_open(ino, access.writes);
            if let Some(source) = source {
                nodes.hold_until_closed(ino, source);
            }
            return Ok((Handle::new(access), true));
        };

        let on_disk = if self.writes_content_in_place(home) { access } else { Access::READ };
        let file = Arc::new(self.open_on_disk(ino, on_disk, is_retry)?);
        let now = Status::of(&*file)?;
        let mut nodes = self.nodes();
        let node = nodes.get(ino).ok_or_else(stale)?;
        let mut is_unchanged = node.cached.same_state(&now);
        let is_first_open = !std::mem::replace(&mut node.was_opened, true);
        // The id stays, since the node is filed under it. overlayfs changes an id when it copies a file up.
        node.cached = Status { id: node.cached.id, ..now };
        if on_disk.reads {
            node.reader.get_or_insert_with(|| file.clone());
        }
        if on_disk.writes {
            node.writer.get_or_insert_with(|| file.clone());
        }
        nodes.count_open(ino, access.writes);
        drop((nodes, names_locked));
        if access.writes {
            self.vfs.sending.wait_until_empty();
        } else if is_first_open && is_unchanged {
            is_unchanged = self.send_content(ino, &file, &now).unwrap_or(false);
        }
        if !is_unchanged && let Some(client) = self.client.get() {
            client.expire_attributes(ino);
        }
        Ok((Handle::new(access), is_unchanged))
    }

    /// Whether the content of a file in `home` can be written where it lies. That is not so for an
    /// archive's file that was copied to the shelf for a `chmod` or the like: its first write moves it
    /// to the game's folder.
    pub(super) fn writes_content_in_place(&self, home: Home) -> bool {
        self.changes_in_place(home)
            && !matches!(home, Home::Kept(layer) if self.roles.is_the_games(layer))
    }

    /// Opens a loose file of the snapshot, so that it keeps its bytes if an editor replaces it. It is stale
    /// if that has happened already.
    fn hold_version(&self, ino: Ino, is_retry: bool) -> io::Result<Option<Arc<Source>>> {
        let Some(file) = self.vfs.file(ino) else { return Ok(None) };
        let Some(loose) = file.loose() else { return Ok(None) };
        self.vfs.leases.close_idle_files_later(Instant::now());
        let source = loose.descriptor(Opening::Exact).ok();
        if !is_retry && loose.ensure_unchanged().is_err() {
            self.vfs.live.recheck(&file);
            self.ensure_path_still_names_version(ino)?;
        }
        Ok(source)
    }

    fn ensure_path_still_names_version(&self, ino: Ino) -> io::Result<()> {
        let (file, path) = self.vfs.file(ino).zip(self.vfs.path(ino)).ok_or(Errno::PERM)?;
        if self.entry_at(&path)?.served.meaning() == Meaning::Version(file.serial()) {
            Ok(())
        } else {
            Err(stale())
        }
    }

    /// Opens a real file. It is stale if one of its names has come to mean something else, since the
    /// program may have asked for it by that name.
    fn open_on_disk(&self, ino: Ino, access: Access, is_retry: bool) -> io::Result<File> {
        let (id, descriptor) = {
            let mut nodes = self.nodes();
            let node = nodes.get(ino).ok_or_else(stale)?;
            (node.cached.id, node.descriptor())
        };
        let mut found = None;
        let mut lost_names = Vec::new();
        for (folder, name) in self.names_of(ino) {
            let place = if access.writes || is_retry {
                self.place_of(folder)
            } else {
                self.known_place_of(folder)
            };
            let entry = place.and_then(|place| self.entry(&place, &name));
            match entry.map(|entry| (entry.path(), entry.served)) {
                Ok((path, Served::Real(real))) if real.status.id == id => {
                    found = Some((path, real));
                }
                _ => lost_names.push((folder, name)),
            }
        }
        if !lost_names.is_empty() {
            if let Some(node) = self.nodes().get(ino) {
                node.names.retain(|name| !lost_names.contains(name));
            }
            if !is_retry {
                return Err(stale());
            }
        }
        if let Some((path, real)) = &found {
            if let Some(trace) = &self.vfs.live.trace {
                trace.record(Event::Open, path);
            }
            if access.writes && real.home == Home::Game {
                self.remember_save(path);
            }
        }
        // A retry prefers the descriptor that is held. Otherwise that is used only if no name is left.
        match (found, descriptor) {
            (_, Some(descriptor)) if is_retry => reopen(&descriptor, access.flags()),
            (Some((_, real)), _) => real.open(access.flags()),
            (None, Some(descriptor)) => reopen(&descriptor, access.flags()),
            (None, None) => Err(stale()),
        }
    }

    /// Ends an open, once the program has closed its last descriptor and mapping of it.
    pub fn release(&self, ino: Ino, handle: Handle) {
        self.locks.release_handle(ino, handle);
        let mut nodes = self.nodes();
        let unused_files =
            (nodes.count_close(ino, handle.writes()), nodes.take_unneeded_source(ino));
        drop(nodes);
        // Closing can be slow, so it happens after the lock on the nodes has been released.
        drop(unused_files);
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
        let mut nodes = self.nodes();
        let Some(node) = nodes.get(ino) else {
            // The lock is still held, so no write can turn this inode into a real file meanwhile.
            let version = self.vfs.start_read(ino, offset, thread);
            drop(nodes);
            return self.vfs.finish_read(version?, offset, length, buffers);
        };
        let file = node.reader.clone().ok_or(Errno::BADF)?;
        let is_streamed = node.stream.note_read(offset, length);
        drop(nodes);
        let buffer = buffers.room(length as usize);
        let mut done = if is_streamed { read_once(&file, offset, buffer) } else { 0 };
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
        let file = self.nodes().get(ino).and_then(|node| node.descriptor());
        if let Some(file) = file {
            return Ok(rustix::fs::seek(&*file, to)?);
        }
        let size = self.vfs.attributes(ino)?.size;
        match to {
            SeekFrom::Data(offset) if offset < size => Ok(offset),
            SeekFrom::Hole(offset) if offset < size => Ok(size),
            _ => Err(Errno::NXIO.into()),
        }
    }

    /// Runs `change` on a descriptor that is open for writing. If the file must be copied first, only
    /// its first `needed` bytes are.
    pub(super) fn change_content<T>(
        &self,
        ino: Ino,
        needed: u64,
        change: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let file = self.writer(ino, needed)?;
        let before = Status::of(&*file)?;
        let outcome = change(&file);
        let after = Status::of(&*file)?;
        self.vfs.live.note_own_write();

        let mut nodes = self.nodes();
        let node = nodes.get(ino).ok_or_else(stale)?;
        if node.cached.size != before.size || node.cached.modified != before.modified {
            // Another program has written to it since we last did.
            self.tasks.add(Task::Refresh(ino));
        } else {
            node.cached = Status { id: node.cached.id, ..after };
        }
        node.last_write = Some(Instant::now());
        let was_copied_only_for_attributes =
            std::mem::take(&mut node.is_copied_only_for_attributes);
        let write_back = node.write_back.clone();
        drop(nodes);
        if was_copied_only_for_attributes {
            self.note_written_copy(ino);
        }
        // The game has written to a scratch copy of an altered file, so the real file must follow.
        if let Some(original) = write_back {
            self.write_back(&original, &file)?;
        }
        outcome
    }

    fn writer(&self, ino: Ino, needed: u64) -> io::Result<Arc<File>> {
        let mut nodes = self.nodes();
        let known = nodes.get(ino).map(|node| (node.home, node.writer.clone()));
        drop(nodes);
        match known {
            Some((_, Some(writer))) => Ok(writer),
            Some((home, None)) if self.writes_content_in_place(home) => {
                let _names_locked = self.lock_names_to_resolve();
                let access = Access { reads: false, writes: true };
                let tolerates_lost_names = true;
                self.open_on_disk(ino, access, tolerates_lost_names).map(Arc::new)
            }
            _ => {
                let copied = self.copy_inode(ino, CopyPurpose::Content { needed });
                if copied.is_err() {
                    // A write through `mmap` has changed the client's pages already, so they must be dropped.
                    self.tasks.add(Task::Refresh(ino));
                }
                copied
            }
        }
    }

    /// Returns once the bytes are in the real file. If an error comes after some of them, such as a full disk, the count is short.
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
            if options.appends && Status::of(file)?.size != offset + done as u64 {
                // The bytes landed at another offset than the client has cached them at.
                self.tasks.add(Task::Refresh(ino));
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
        let file = self.nodes().get(ino).and_then(|node| node.descriptor());
        match file {
            Some(file) if only_data => file.sync_data(),
            Some(file) => file.sync_all(),
            None => Ok(()),
        }
    }

    /// Makes the names in a folder survive a power cut.
    pub fn sync_folder(&self, ino: Ino) -> io::Result<()> {
        let place = {
            let _names_locked = self.lock_names_to_resolve();
            self.place_of(ino)?
        };
        match place.directory(self.top_home()) {
            Some(directory) => File::open(descriptor_path(directory))?.sync_all(),
            None => Ok(()),
        }
    }

    /// The size and free space of the disk that takes the writes.
    pub fn disk_space(&self) -> io::Result<StatVfs> {
        Ok(rustix::fs::fstatvfs(self.top_directory()?)?)
    }
}
