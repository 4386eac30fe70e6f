//! Translates FUSE requests into calls on the live tree, and its answers back.
//!
//! It also settles with the kernel which requests are sent at all, and gives a read that must wait
//! for a long check a thread of its own.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate,
    ReplyData, ReplyDirectory, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs,
    ReplyWrite, ReplyXattr, Request, TimeOrNow, WriteFlags,
};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::libc::{O_EXCL, O_TRUNC, S_IFMT, S_IFREG};
use nix::unistd::{getgid, getuid};

use super::replies::{Replier, conclude, errno};
use super::workers::WorkerPool;
use crate::mount::options::{MountOptions, is_without};
use crate::mount::status;
use crate::path::{self, NAME_MAX};
use crate::vfs::{Ino, NewAttributes, Vfs, WorkerBuffers, catch_panic};

/// What one line of a listing takes besides its name, without and with attributes.
const LINE_SIZE: usize = 24;
const PLUS_LINE_SIZE: usize = 152;

thread_local!(static BUFFERS: RefCell<WorkerBuffers> = RefCell::default());

/// The file system as fuser sees it. The workers share it, and it never changes after `init`.
pub struct Adapter {
    vfs: Arc<Vfs>,
    workers: Arc<WorkerPool>,
    replier: Replier,
    /// Whether the kernel stops sending opens, of files and of folders, once one gets ENOSYS.
    can_skip_open: bool,
    can_skip_opendir: bool,
    polls: bool,
    reads_after_lookups: bool,
}

/// The kernel uses only the numbers that it was given.
fn ours(ino: INodeNo) -> Ino {
    ino.0 as Ino
}

/// The kernel has applied the umask. Set-user-ID and its like are never stored.
fn permissions(mode: u32) -> u16 {
    (mode & 0o777) as u16
}

impl Adapter {
    pub fn new(vfs: Arc<Vfs>, workers: Arc<WorkerPool>, options: &MountOptions) -> Self {
        let uid = options.uid.unwrap_or(getuid().as_raw());
        let gid = options.gid.unwrap_or(getgid().as_raw());
        Self {
            vfs,
            workers,
            replier: Replier { uid, gid },
            can_skip_open: false,
            can_skip_opendir: false,
            polls: !is_without("polling"),
            reads_after_lookups: !is_without("lookup-read"),
        }
    }

    /// After a panic, fuser answers the request whose reply was dropped with EIO.
    fn serve(&self, request: &Request, answer: impl FnOnce()) {
        // A thread that is fetching ahead has better use for the core.
        let may_poll = self.polls && !self.vfs.is_prefetching();
        self.workers.serve(request.pid(), may_poll, || catch_panic(answer));
    }

    fn file_flags(&self) -> FopenFlags {
        if self.vfs.settings.caches() { FopenFlags::FOPEN_KEEP_CACHE } else { FopenFlags::empty() }
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // One at a time, since a request for several fails if the kernel lacks any.
        let mut ask = |flag, name| !is_without(name) && config.add_capabilities(flag).is_ok();
        if self.vfs.settings.caches() {
            ask(InitFlags::FUSE_DO_READDIRPLUS, "readdirplus");
        }
        ask(InitFlags::FUSE_PARALLEL_DIROPS, "parallel-dirops");
        // Otherwise the kernel asks for a security attribute before every write.
        ask(InitFlags::FUSE_HANDLE_KILLPRIV_V2, "killpriv");
        self.can_skip_open = ask(InitFlags::FUSE_NO_OPEN_SUPPORT, "no-open");
        self.can_skip_opendir = ask(InitFlags::FUSE_NO_OPENDIR_SUPPORT, "no-open");
        // Reads that wait count against this limit, and hold up all others once it is reached.
        _ = config.set_max_background(256);
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.serve(request, || {
            let found = self.vfs.lookup(ours(parent), path::bytes(name));
            let ino = found.as_ref().ok().and_then(|it| Some(it.attributes?.ino));
            self.replier.entry(found, reply);
            if let Some(ino) =
                ino.filter(|_| self.reads_after_lookups && self.workers.has_lone_worker())
            {
                BUFFERS.with_borrow_mut(|buffers| self.vfs.read_ahead(ino, buffers));
            }
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        catch_panic(|| self.vfs.forget(ours(ino), count));
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.serve(request, || self.replier.attributes(self.vfs.attributes(ours(ino)), reply));
    }

    fn open(&self, request: &Request, ino: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        self.serve(request, || {
            if self.can_skip_open && !self.vfs.needs_opens() {
                return reply.error(Errno::ENOSYS);
            }
            self.vfs.note_open(ours(ino));
            reply.opened(FileHandle(0), self.file_flags());
        });
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        // The kernel knows of a write to only the one spelling of a folder that it went through.
        match (self.vfs.settings.caches() && !self.vfs.is_writable(), self.can_skip_opendir) {
            (true, true) => reply.error(Errno::ENOSYS),
            (true, false) => reply
                .opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_CACHE_DIR),
            (false, _) => reply.opened(FileHandle(0), FopenFlags::empty()),
        }
    }

    /// The kernel then never asks again.
    fn flush(&self, _: &Request, _: INodeNo, _: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        reply.error(Errno::ENOSYS);
    }

    fn read(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let reader = request.pid();
        let answer = move |vfs: &Vfs| {
            BUFFERS.with_borrow_mut(|buffers| {
                match vfs.read(ours(ino), offset, length, reader, buffers) {
                    Ok(bytes) => reply.data(bytes),
                    Err(error) => reply.error(errno(error)),
                }
            });
        };
        self.serve(request, || {
            if self.vfs.is_slow_to_read(ours(ino)) {
                // If there is no thread to be had, the dropped reply says EIO.
                let vfs = self.vfs.clone();
                _ = std::thread::Builder::new().spawn(move || answer(&vfs));
            } else {
                answer(&self.vfs);
            }
        });
    }

    fn readdir(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        self.serve(request, || {
            let cost = |name: &[u8]| LINE_SIZE + name.len().next_multiple_of(8);
            let listed = self.vfs.list(
                ours(ino),
                offset,
                (reply.remaining_capacity(), cost),
                false,
                |line| {
                    let FileAttr { ino, kind, .. } = self.replier.convert(&line.attributes);
                    let is_full = reply.add(ino, line.next_offset, kind, path::to_os(line.name));
                    debug_assert!(!is_full);
                },
            );
            match listed {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn readdirplus(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        self.serve(request, || {
            let cost = |name: &[u8]| PLUS_LINE_SIZE + name.len().next_multiple_of(8);
            let listed = self.vfs.list(
                ours(ino),
                offset,
                (reply.remaining_capacity(), cost),
                true,
                |line| {
                    let (found, name) =
                        (self.replier.convert(&line.attributes), path::to_os(line.name));

                    let is_full = reply.add_with_ttls(
                        found.ino,
                        line.next_offset,
                        name,
                        &line.attributes.lifetime,
                        &line.lifetime,
                        &found,
                        Generation(0),
                    );
                    debug_assert!(!is_full);
                },
            );
            match listed {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let totals = self.vfs.totals();
        let (nodes, longest) = (totals.files + totals.folders + 1, NAME_MAX as u32);
        match self.vfs.disk_space() {
            Some(disk) => reply.statfs(
                disk.blocks(),
                disk.blocks_free(),
                disk.blocks_available(),
                disk.files(),
                disk.files_free(),
                disk.block_size() as u32,
                longest,
                disk.fragment_size() as u32,
            ),
            None => reply.statfs(totals.blocks, 0, 0, nodes, 0, 512, longest, 512),
        }
    }

    fn create(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let create = || {
            let (found, is_new) = self.vfs.create(
                (ours(parent), path::bytes(name)),
                permissions(mode),
                flags & O_EXCL != 0,
            )?;
            let mut attributes = found.attributes.ok_or(ErrorKind::StaleNetworkFileHandle)?;
            // The kernel takes the file for new, and so does not ask for this.
            if !is_new && flags & O_TRUNC != 0 {
                let (ino, emptied) =
                    (attributes.ino, NewAttributes { size: Some(0), ..NewAttributes::default() });
                attributes = self
                    .vfs
                    .set_attributes(ino, &emptied)
                    .inspect_err(|_| self.vfs.forget(ino, 1))?;
            }
            Ok((attributes, found.lifetime))
        };
        self.serve(request, || match create() {
            Ok((made, lifetime)) => reply.created_with_ttls(
                &made.lifetime,
                &lifetime,
                &self.replier.convert(&made),
                Generation(0),
                FileHandle(0),
                self.file_flags(),
            ),
            Err(error) => reply.error(errno(error)),
        });
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let create = || self.vfs.create((ours(parent), path::bytes(name)), permissions(mode), true);
        self.serve(request, || match mode & S_IFMT {
            S_IFREG => self.replier.entry(create().map(|(found, _)| found), reply),
            _ => reply.error(Errno::EPERM),
        });
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let name = (ours(parent), path::bytes(name));
        self.serve(request, || {
            self.replier.entry(self.vfs.make_folder(name, permissions(mode)), reply)
        });
    }

    /// As on a disk that has no links, which programs know how to do without.
    fn symlink(&self, _: &Request, _: INodeNo, _: &OsStr, _: &Path, _: Owner, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn link(&self, _: &Request, _: INodeNo, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.serve(request, || conclude(self.vfs.unlink((ours(parent), path::bytes(name))), reply));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.serve(request, || {
            conclude(self.vfs.remove_folder((ours(parent), path::bytes(name))), reply)
        });
    }

    fn rename(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (from, to) =
            ((ours(parent), path::bytes(name)), (ours(new_parent), path::bytes(new_name)));
        self.serve(request, || match RenameFlags::RENAME_NOREPLACE.contains(flags) {
            true => conclude(self.vfs.rename(from, to, flags.is_empty()), reply),
            false => reply.error(Errno::EINVAL),
        });
    }

    fn write(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        self.serve(request, || match self.vfs.write(ours(ino), offset, bytes) {
            Ok(count) => reply.written(count as u32),
            Err(error) => reply.error(errno(error)),
        });
    }

    fn setattr(
        &self,
        request: &Request,
        ino: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        if uid.is_some_and(|uid| uid != self.replier.uid)
            || gid.is_some_and(|gid| gid != self.replier.gid)
        {
            return reply.error(Errno::EPERM);
        }
        let time = |time| match time {
            TimeOrNow::SpecificTime(time) => Some(time),
            TimeOrNow::Now => None,
        };
        let new = NewAttributes {
            mode: mode.map(permissions),
            size,
            accessed: accessed.map(time),
            modified: modified.map(time),
        };
        self.serve(request, || {
            self.replier.attributes(self.vfs.set_attributes(ours(ino), &new), reply)
        });
    }

    fn fallocate(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let mode = FallocateFlags::from_bits_retain(mode);
        let allocate = |file: &std::fs::File| Ok(fallocate(file, mode, offset as _, length as _)?);
        self.serve(request, || {
            conclude(self.vfs.change_content(ours(ino), u64::MAX, allocate), reply)
        });
    }

    fn fsync(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        only_data: bool,
        reply: ReplyEmpty,
    ) {
        self.serve(request, || conclude(self.vfs.sync(ours(ino), only_data), reply));
    }

    fn fsyncdir(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        only_data: bool,
        reply: ReplyEmpty,
    ) {
        self.serve(request, || conclude(self.vfs.sync(ours(ino), only_data), reply));
    }

    /// None is listed, so that `cp -a` and `tar --xattrs` copy none.
    fn listxattr(&self, request: &Request, _: INodeNo, room: u32, reply: ReplyXattr) {
        self.serve(request, || if room == 0 { reply.size(0) } else { reply.data(&[]) });
    }

    fn getxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        room: u32,
        reply: ReplyXattr,
    ) {
        self.serve(request, || {
            match status::attribute(&self.vfs, ours(ino), path::bytes(name), request.uid()) {
                Ok(value) if room == 0 => reply.size(value.len() as u32),
                Ok(value) if value.len() <= room as usize => reply.data(&value),
                Ok(_) => reply.error(Errno::ERANGE),
                Err(error) => reply.error(errno(error.into())),
            }
        });
    }
}
