//! Translates FUSE requests into calls on the live tree, and its answers back.
//!
//! It also settles with the kernel which requests are sent at all, and gives a read that must wait
//! for a long check a thread of its own.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyXattr, Request,
};
use nix::unistd::{getgid, getuid};

use super::workers::WorkerPool;
use crate::mount::options::{MountOptions, is_without};
use crate::mount::status;
use crate::path::{self, NAME_MAX};
use crate::vfs::{Attributes, Found, Ino, Vfs, WorkerBuffers, catch_panic};

/// What one line of a listing takes besides its name, without and with attributes.
const LINE_SIZE: usize = 24;
const PLUS_LINE_SIZE: usize = 152;

thread_local!(static BUFFERS: RefCell<WorkerBuffers> = RefCell::default());

/// The file system as fuser sees it. The workers share it, and it never changes after `init`.
pub struct Adapter {
    vfs: Arc<Vfs>,
    workers: Arc<WorkerPool>,
    uid: u32,
    gid: u32,
    /// Whether the kernel stops sending opens, of files and of folders, once one gets ENOSYS.
    can_skip_open: bool,
    can_skip_opendir: bool,
}

fn errno(error: io::Error) -> Errno {
    match (error.raw_os_error(), error.kind()) {
        (Some(code), _) => Errno::from_i32(code),
        (_, ErrorKind::StaleNetworkFileHandle) => Errno::ESTALE,
        (_, ErrorKind::InvalidFilename) => Errno::ENAMETOOLONG,
        (_, ErrorKind::PermissionDenied) => Errno::EACCES,
        _ => Errno::EIO,
    }
}

/// The kernel uses only the numbers that it was given.
fn ours(ino: INodeNo) -> Ino {
    ino.0 as Ino
}

impl Adapter {
    pub fn new(vfs: Arc<Vfs>, workers: Arc<WorkerPool>, options: &MountOptions) -> Self {
        let uid = options.uid.unwrap_or(getuid().as_raw());
        let gid = options.gid.unwrap_or(getgid().as_raw());
        Self { vfs, workers, uid, gid, can_skip_open: false, can_skip_opendir: false }
    }

    /// After a panic, fuser answers the request whose reply was dropped with EIO.
    fn serve(&self, request: &Request, answer: impl FnOnce()) {
        // A thread that is fetching ahead has better use for the core.
        let may_poll = !self.vfs.is_prefetching();
        self.workers.serve(request.pid(), may_poll, || catch_panic(answer));
    }

    fn convert(&self, attributes: &Attributes) -> FileAttr {
        let &Attributes { ino, is_folder, size, mode, links, modified, .. } = attributes;
        FileAttr {
            ino: INodeNo(ino.into()),
            size,
            blocks: size.div_ceil(512),
            atime: modified,
            mtime: modified,
            ctime: modified,
            crtime: modified,
            kind: if is_folder { FileType::Directory } else { FileType::RegularFile },
            perm: mode,
            nlink: links,
            uid: self.uid,
            gid: self.gid,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        }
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
        self.can_skip_open = ask(InitFlags::FUSE_NO_OPEN_SUPPORT, "no-open");
        self.can_skip_opendir = ask(InitFlags::FUSE_NO_OPENDIR_SUPPORT, "no-open");
        // Reads that wait count against this limit, and hold up all others once it is reached.
        _ = config.set_max_background(256);
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.serve(request, || match self.vfs.lookup(ours(parent), path::bytes(name)) {
            Ok(Found { attributes: Some(found), lifetime }) => {
                reply.entry_with_ttls(
                    &found.lifetime,
                    &lifetime,
                    &self.convert(&found),
                    Generation(0),
                );
                if self.workers.lone_worker().is_some() {
                    BUFFERS.with_borrow_mut(|buffers| self.vfs.read_ahead(found.ino, buffers));
                }
            }
            Ok(Found { attributes: None, lifetime }) if lifetime.is_zero() => {
                reply.error(Errno::ENOENT)
            }
            // Only as inode 0 is a miss cached.
            Ok(Found { attributes: None, lifetime }) => {
                reply.entry(
                    &lifetime,
                    &self.convert(&Attributes::of_empty_file(0, lifetime)),
                    Generation(0),
                );
            }
            Err(error) => reply.error(errno(error)),
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        catch_panic(|| self.vfs.forget(ours(ino), count));
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.serve(request, || match self.vfs.attributes(ours(ino)) {
            Ok(found) => reply.attr(&found.lifetime, &self.convert(&found)),
            Err(error) => reply.error(errno(error)),
        });
    }

    fn open(&self, request: &Request, ino: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        self.serve(request, || {
            if self.can_skip_open && !self.vfs.needs_opens() {
                return reply.error(Errno::ENOSYS);
            }
            self.vfs.note_open(ours(ino));
            let keep = if self.vfs.settings.caches() {
                FopenFlags::FOPEN_KEEP_CACHE
            } else {
                FopenFlags::empty()
            };
            reply.opened(FileHandle(0), keep);
        });
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        match (self.vfs.settings.caches(), self.can_skip_opendir) {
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
                    let FileAttr { ino, kind, .. } = self.convert(&line.attributes);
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
                    let (found, name) = (self.convert(&line.attributes), path::to_os(line.name));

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
        let nodes = totals.files + totals.folders + 1;
        reply.statfs(totals.blocks, 0, 0, nodes, 0, 512, NAME_MAX as u32, 512);
    }

    /// There is no `listxattr`: without one, `ls -l` and `cp -a` ask once and not for each file.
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
