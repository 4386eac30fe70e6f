//! Translates the FUSE requests of a read-only mount into calls on the live tree, and the results
//! into replies.
//!
//! The adapter also negotiates which requests the kernel sends at all, and gives a read that must
//! wait for a long checksum a thread of its own.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io;
use std::sync::Arc;

use fuser::{
    Errno, FileAttr, FileHandle, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyXattr, Request,
};

use super::replies::{Replier, errno, reply_value};
use super::workers::WorkerPool;
use crate::mount::options::{MountOptions, is_without};
use crate::mount::status::Answerer;
use crate::path::{self, NAME_MAX};
use crate::vfs::{Ino, Vfs, WorkerBuffers, catch_panic};

/// The bytes that one entry takes in a READDIR reply besides its name. The next constant is the
/// same for READDIRPLUS.
const LINE_SIZE: usize = 24;
const PLUS_LINE_SIZE: usize = 152;

thread_local!(pub static BUFFERS: RefCell<WorkerBuffers> = RefCell::default());

/// The file system as fuser sees it. The workers share it, and it never changes after `init`.
pub struct Adapter {
    pub(super) vfs: Arc<Vfs>,
    workers: Arc<WorkerPool>,
    pub(super) replier: Replier,
    pub(super) answerer: Answerer,
    /// Whether the kernel stops sending opens, of files and of folders, once one gets ENOSYS.
    can_skip_open: bool,
    can_skip_opendir: bool,
}

/// Converts the kernel's inode number to ours. No bits are lost, since the kernel uses only the
/// numbers that it was given.
pub fn ours(ino: INodeNo) -> Ino {
    ino.0 as Ino
}

impl Adapter {
    pub fn new(vfs: Arc<Vfs>, workers: Arc<WorkerPool>, options: &MountOptions) -> Self {
        Self {
            vfs,
            workers,
            replier: Replier::new(options),
            answerer: Answerer::default(),
            can_skip_open: false,
            can_skip_opendir: false,
        }
    }

    /// Answers one request. If that panics, fuser answers with EIO when the reply is dropped.
    pub(super) fn serve(&self, request: &Request, answer: impl FnOnce()) {
        // The worker does not poll while the prefetch thread is busy, since that thread has better
        // use for the core.
        let may_poll = !self.vfs.is_prefetching();
        self.workers.serve(request.pid(), may_poll, || catch_panic(answer));
    }

    /// Answers a request that the kernel has made by itself. It counts as one of the last reader's,
    /// so that it does not end that reader's run of requests.
    pub(super) fn serve_aside(&self, answer: impl FnOnce()) {
        let may_poll = !self.vfs.is_prefetching();
        self.workers.serve(self.workers.last_reader(), may_poll, || catch_panic(answer));
    }

    /// Reads a file ahead just after the reply to its lookup, if this worker is sure to get the
    /// read too.
    pub(super) fn read_ahead(&self, ino: Option<Ino>) {
        if let Some(ino) = ino.filter(|_| self.workers.has_lone_worker()) {
            BUFFERS.with_borrow_mut(|buffers| self.vfs.read_ahead(ino, buffers));
        }
    }

    /// Answers a read, on a thread of its own if it may have to wait for a long check.
    pub(super) fn serve_read(
        &self,
        request: &Request,
        ino: Ino,
        answer: impl FnOnce() + Send + 'static,
    ) {
        self.serve(request, || {
            if self.vfs.is_slow_to_read(ino) {
                // If no thread can be started, the reply is dropped, and fuser then answers with
                // EIO.
                _ = std::thread::Builder::new().spawn(answer);
            } else {
                answer();
            }
        });
    }

    fn file_flags(&self) -> FopenFlags {
        if self.vfs.settings.caches() { FopenFlags::FOPEN_KEEP_CACHE } else { FopenFlags::empty() }
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Each capability is asked for separately, since a request for several fails if the kernel
        // lacks any of them.
        let mut ask = |flag, name| !is_without(name) && config.add_capabilities(flag).is_ok();
        if self.vfs.settings.caches() {
            ask(InitFlags::FUSE_DO_READDIRPLUS, "readdirplus");
        }
        ask(InitFlags::FUSE_PARALLEL_DIROPS, "parallel-dirops");
        // Otherwise the kernel asks for a security attribute before every write.
        ask(InitFlags::FUSE_HANDLE_KILLPRIV_V2, "killpriv");
        self.can_skip_open = ask(InitFlags::FUSE_NO_OPEN_SUPPORT, "no-open");
        self.can_skip_opendir = ask(InitFlags::FUSE_NO_OPENDIR_SUPPORT, "no-opendir");
        if self.vfs.traces_entries {
            // Less than a page turns the kernel's read-ahead off.
            _ = config.set_max_readahead(1);
        }
        // Reads that wait for a checksum count against this limit, and would hold up all other
        // reads once it is reached.
        _ = config.set_max_background(256);
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.serve(request, || {
            let found = self.vfs.lookup(ours(parent), path::bytes(name));
            let ino = found.as_ref().ok().and_then(|found| Some(found.attributes?.ino));
            self.replier.entry(found, reply);
            self.read_ahead(ino);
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
        match (self.vfs.settings.caches(), self.can_skip_opendir) {
            (true, true) => reply.error(Errno::ENOSYS),
            (true, false) => reply
                .opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_CACHE_DIR),
            (false, _) => reply.opened(FileHandle(0), FopenFlags::empty()),
        }
    }

    /// Answers ENOSYS, after which the kernel never sends FLUSH again.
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
        let vfs = self.vfs.clone();
        self.serve_read(request, ours(ino), move || {
            BUFFERS.with_borrow_mut(|buffers| {
                match vfs.read(ours(ino), offset, length, reader, buffers) {
                    Ok(bytes) => reply.data(bytes),
                    Err(error) => reply.error(errno(error)),
                }
            });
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
                    let found = self.replier.convert(&line.attributes);
                    let name = path::to_os(line.name);

                    let is_full = reply.add_with_ttls(
                        found.ino,
                        line.next_offset,
                        name,
                        &line.attributes.ttl,
                        &line.ttl,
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
        let longest = NAME_MAX as u32;
        reply.statfs(totals.blocks, 0, 0, nodes, 0, 512, longest, 512);
    }

    /// Lists no attributes, so that `cp -a` and `tar --xattrs` do not copy the server's own.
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
            let name = path::bytes(name);
            let value = self.answerer.answer(&*self.vfs, ours(ino), name, request.uid());
            // If ACLs and SELinux labels get EOPNOTSUPP, `ls -l` stops asking about them for each
            // file.
            let missing = if name.starts_with(b"user.") {
                rustix::io::Errno::NODATA
            } else {
                rustix::io::Errno::OPNOTSUPP
            };
            reply_value(value.unwrap_or(Err(missing.into())), room, reply);
        });
    }
}
