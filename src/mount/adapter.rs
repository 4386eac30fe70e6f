//! Translates between fuser and the service, and does nothing else.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyXattr, Request,
};
use nix::unistd::{getgid, getuid};

use super::inodes::Ino;
use super::prefetch::Prefetch;
use super::service::{Attributes, Found, Service, WorkerBuffers};
use super::settings::is_without;
use super::status;
use crate::path::{self, NAME_MAX};

/// The kernel is told when something changes, so it may keep an answer for as long as it likes.
const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);
/// What one line of a listing takes besides its name, without and with attributes.
const LINE_SIZE: usize = 24;
const PLUS_LINE_SIZE: usize = 152;

thread_local!(static BUFFERS: RefCell<WorkerBuffers> = RefCell::default());

pub struct Adapter {
    service: Arc<Service>,
    uid: u32,
    gid: u32,
    /// Whether the kernel stops sending opens, of files and of folders, once one gets ENOSYS.
    can_skip_open: bool,
    can_skip_opendir: bool,
}

/// Survives a panic, which would otherwise end the thread. The panic hook logs it, and fuser
/// answers a request whose reply was dropped with EIO.
pub fn catch_panic(work: impl FnOnce()) {
    _ = catch_unwind(AssertUnwindSafe(work));
}

fn ttl(may_cache: bool) -> Duration {
    if may_cache { FOREVER } else { Duration::ZERO }
}

fn errno(error: nix::errno::Errno) -> Errno {
    Errno::from_i32(error as i32)
}

/// The kernel uses only the numbers that it was given.
fn ours(ino: INodeNo) -> Ino {
    ino.0 as Ino
}

impl Adapter {
    pub fn new(service: Arc<Service>) -> Self {
        let uid = service.settings.uid.unwrap_or(getuid().as_raw());
        let gid = service.settings.gid.unwrap_or(getgid().as_raw());
        Self { service, uid, gid, can_skip_open: false, can_skip_opendir: false }
    }

    fn serve(&self, request: &Request, answer: impl FnOnce()) {
        // A thread that is fetching ahead has better use for the core.
        let may_poll = !self.service.prefetch.as_ref().is_some_and(Prefetch::is_busy);
        self.service.workers.serve(request.pid(), may_poll, || catch_panic(answer));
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
        if self.service.caches() {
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
        self.serve(request, || match self.service.lookup(ours(parent), path::bytes(name)) {
            Ok(Found { attributes: Some(found), may_cache }) => {
                let attributes = self.convert(&found);
                reply.entry_with_ttls(
                    &ttl(found.may_cache),
                    &ttl(may_cache),
                    &attributes,
                    Generation(0),
                );
                BUFFERS.with_borrow_mut(|buffers| self.service.after_lookup(found.ino, buffers));
            }
            // Only as inode 0 is a miss cached.
            Ok(Found { attributes: None, may_cache: true }) => {
                let (modified, may_cache) = (UNIX_EPOCH, true);
                let none = Attributes {
                    ino: 0,
                    is_folder: false,
                    size: 0,
                    mode: 0,
                    links: 0,
                    modified,
                    may_cache,
                };
                reply.entry(&FOREVER, &self.convert(&none), Generation(0));
            }
            Ok(_) => reply.error(Errno::ENOENT),
            Err(error) => reply.error(errno(error)),
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        catch_panic(|| self.service.forget(ours(ino), count));
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.serve(request, || match self.service.attributes(ours(ino)) {
            Ok(found) => reply.attr(&ttl(found.may_cache), &self.convert(&found)),
            Err(error) => reply.error(errno(error)),
        });
    }

    fn open(&self, request: &Request, ino: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        self.serve(request, || {
            if self.can_skip_open && !self.service.needs_opens() {
                return reply.error(Errno::ENOSYS);
            }
            self.service.open(ours(ino));
            let keep = if self.service.caches() {
                FopenFlags::FOPEN_KEEP_CACHE
            } else {
                FopenFlags::empty()
            };
            reply.opened(FileHandle(0), keep);
        });
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        match (self.service.caches(), self.can_skip_opendir) {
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
        let answer = move |service: &Service| {
            BUFFERS.with_borrow_mut(|buffers| {
                match service.read(ours(ino), offset, length, reader, buffers) {
                    Ok(bytes) => reply.data(bytes),
                    Err(error) => reply.error(errno(error)),
                }
            });
        };
        self.serve(request, || {
            if self.service.is_slow_to_read(ours(ino)) {
                // If there is no thread to be had, the dropped reply says EIO.
                let service = self.service.clone();
                _ = std::thread::Builder::new().spawn(move || answer(&service));
            } else {
                answer(&self.service);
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
            let listed = self.service.list(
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
            let listed = self.service.list(
                ours(ino),
                offset,
                (reply.remaining_capacity(), cost),
                true,
                |line| {
                    let (found, name) = (self.convert(&line.attributes), path::to_os(line.name));
                    let ttl = ttl(line.attributes.may_cache);
                    let is_full = reply.add_with_ttls(
                        found.ino,
                        line.next_offset,
                        name,
                        &ttl,
                        &FOREVER,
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
        let totals = self.service.live.inodes.lock().root().totals;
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
            match status::attribute(&self.service, ours(ino), path::bytes(name), request.uid()) {
                Ok(value) if room == 0 => reply.size(value.len() as u32),
                Ok(value) if value.len() <= room as usize => reply.data(&value),
                Ok(_) => reply.error(Errno::ERANGE),
                Err(error) => reply.error(errno(error)),
            }
        });
    }
}

#[cfg(test)]
pub mod tests {
    use std::time::Duration;
    use std::{env, fs, thread};

    use crate::layer::Spec;
    use crate::mount::{Settings, server};
    use crate::tree::Options;

    pub const PANICKING_NAME: &str = "panic, please";

    #[test]
    fn a_panic_in_a_handler_gives_eio_and_the_mount_lives_on() {
        let device = fs::File::options().read(true).write(true).open("/dev/fuse");
        if !crate::testing::has("fuse", device.is_ok()) {
            return assert!(env::var_os("CI").is_none(), "CI must have fuse");
        }
        let folder = tempfile::tempdir().unwrap();
        let point = folder.path().canonicalize().unwrap();
        let layers = vec![Spec::Source("tests/fixtures/cecal/game.cecal".into())];
        let (service, _) =
            server::load(Options { layers, ..Options::default() }, Settings::default(), &point)
                .unwrap();
        let _unmounted_on_drop = server::mount(&service, &point).unwrap().spawn().unwrap();

        let (sender, outcome) = std::sync::mpsc::channel();
        thread::spawn(move || {
            // More often than there are threads to lose.
            let fails = |_| {
                point.join(PANICKING_NAME).metadata().is_err_and(|it| it.raw_os_error() == Some(5))
            };
            sender.send((0..20).all(fails) && fs::read(point.join("settings.json")).is_ok())
        });
        assert_eq!(outcome.recv_timeout(Duration::from_secs(60)), Ok(true));
    }
}
