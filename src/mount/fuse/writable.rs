//! Translates the FUSE requests of a mount that takes writes into calls on the writable tree.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, Errno, FileHandle, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLock, ReplyLseek, ReplyOpen,
    ReplyStatfs, ReplyWrite, ReplyXattr, Request, RequestId, TimeOrNow, WriteFlags,
};
use nix::libc;
use rustix::fs::SeekFrom;

use super::adapter::{Adapter, BUFFERS, ours};
use super::replies::{conclude, errno, reply_value};
use super::terms::{access, child, creator, lock_request, new_time, permissions};
use super::waiters::Waiters;
use crate::mount::status;
use crate::path::{self, NAME_MAX};
use crate::vfs::write::{
    Handle, LockScope, NewAttributes, NewNode, Rename, WritableTree, WriteOptions,
};
use crate::vfs::{Found, catch_panic};

/// A writable file system as fuser sees it. The workers share it.
pub struct WritableAdapter {
    /// The workers, and all else that does not depend on writing.
    base: Adapter,
    tree: Arc<WritableTree>,
    waiters: Arc<Waiters>,
}

impl WritableAdapter {
    pub fn new(base: Adapter, tree: Arc<WritableTree>) -> Self {
        Self { base, tree, waiters: Arc::default() }
    }

    /// Runs `work` on a worker, and passes its outcome to `answer`.
    fn serve<T>(
        &self,
        request: &Request,
        work: impl FnOnce(&WritableTree) -> io::Result<T>,
        answer: impl FnOnce(io::Result<T>),
    ) {
        self.base.serve(request, || {
            let outcome = work(&self.tree);
            if outcome
                .as_ref()
                .is_err_and(|error| error.kind() == io::ErrorKind::StaleNetworkFileHandle)
            {
                self.tree.lookups.expect_retry(request.pid());
            }
            answer(outcome);
        });
    }

    fn serve_empty(
        &self,
        request: &Request,
        reply: ReplyEmpty,
        work: impl FnOnce(&WritableTree) -> io::Result<()>,
    ) {
        self.serve(request, work, |outcome| conclude(outcome, reply));
    }

    fn serve_entry(
        &self,
        request: &Request,
        reply: ReplyEntry,
        work: impl FnOnce(&WritableTree) -> io::Result<Found>,
    ) {
        self.serve(request, work, |found| self.base.replier.entry(found, reply));
    }

    fn open_flags(&self, flags: i32, is_cache_right: bool) -> FopenFlags {
        let mut chosen = FopenFlags::empty();
        chosen.set(FopenFlags::FOPEN_KEEP_CACHE, is_cache_right && self.base.vfs.settings.caches());
        // This spares each reader a round trip. Its locks end with its last descriptor instead.
        chosen.set(FopenFlags::FOPEN_NOFLUSH, !access(flags).writes);
        chosen
    }

    fn reply_created(&self, made: io::Result<(Found, Handle)>, flags: i32, reply: ReplyCreate) {
        match made {
            Ok((Found { attributes: Some(made), ttl }, handle)) => reply.created_with_ttls(
                &made.ttl,
                &ttl,
                &self.base.replier.convert(&made),
                Generation(0),
                FileHandle(handle.0),
                self.open_flags(flags, true),
            ),
            Ok(_) => reply.error(Errno::ESTALE),
            Err(error) => reply.error(errno(error)),
        }
    }
}

impl Filesystem for WritableAdapter {
    fn init(&mut self, request: &Request, config: &mut KernelConfig) -> io::Result<()> {
        _ = config.add_capabilities(InitFlags::FUSE_POSIX_LOCKS | InitFlags::FUSE_FLOCK_LOCKS);
        self.base.init(request, config)
    }

    fn interrupt(&self, _: &Request, id: RequestId) -> Result<(), Errno> {
        // The request may not have begun to wait yet. The kernel then asks again.
        if self.waiters.interrupt(id.0) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let look_up = |tree: &WritableTree| {
            tree.lookups.lookup(ours(parent), path::bytes(name), request.pid())
        };
        self.serve(request, look_up, |found| {
            let ino = found.as_ref().ok().and_then(|found| Some(found.attributes?.ino));
            self.base.replier.entry(found, reply);
            self.base.read_ahead(ino);
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        catch_panic(|| self.tree.lookups.forget(ours(ino), count));
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.serve(
            request,
            |tree| tree.lookups.attributes(ours(ino)),
            |found| self.base.replier.attributes(found, reply),
        );
    }

    fn readlink(&self, request: &Request, ino: INodeNo, reply: ReplyData) {
        self.serve(
            request,
            |tree| tree.lookups.read_link(ours(ino)),
            |target| match target {
                Ok(target) => reply.data(&target),
                Err(error) => reply.error(errno(error)),
            },
        );
    }

    fn open(&self, request: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let open = |tree: &WritableTree| tree.files.open(ours(ino), access(flags.0), request.pid());
        self.serve(request, open, |opened| match opened {
            Ok((handle, is_cache_right)) => {
                reply.opened(FileHandle(handle.0), self.open_flags(flags.0, is_cache_right));
            }
            Err(error) => reply.error(errno(error)),
        });
    }

    fn flush(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        self.base.serve(request, || {
            self.tree.locks.release_owner(ours(ino), owner.0);
            reply.ok();
        });
    }

    fn release(
        &self,
        _: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.base.serve_aside(|| {
            self.tree.locks.release_handle(ours(ino), Handle(handle.0));
            self.tree.files.release(ours(ino), Handle(handle.0));
            reply.ok();
        });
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
        let tree = self.tree.clone();
        self.base.serve_read(request, ours(ino), move || {
            BUFFERS.with_borrow_mut(|buffers| {
                match tree.files.read(ours(ino), offset, length, reader, buffers) {
                    Ok(bytes) => reply.data(bytes),
                    Err(error) => reply.error(errno(error)),
                }
            });
        });
    }

    fn write(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        write_flags: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let is_from_mapping = write_flags.contains(WriteFlags::FUSE_WRITE_CACHE);
        let options = WriteOptions {
            appends: flags.0 & libc::O_APPEND != 0 && !is_from_mapping,
            drops_privileges: write_flags.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID),
        };
        self.serve(
            request,
            |tree| tree.files.write(ours(ino), offset, bytes, options),
            |written| match written {
                Ok(count) => reply.written(count as u32),
                Err(error) => reply.error(errno(error)),
            },
        );
    }

    fn lseek(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: i64,
        whence: i32,
        reply: ReplyLseek,
    ) {
        let from = offset as u64;
        let to =
            if whence == libc::SEEK_HOLE { SeekFrom::Hole(from) } else { SeekFrom::Data(from) };
        self.serve(
            request,
            |tree| tree.files.seek(ours(ino), to),
            |found| match found {
                Ok(offset) => reply.offset(offset as i64),
                Err(error) => reply.error(errno(error)),
            },
        );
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
        self.serve_empty(request, reply, |tree| {
            tree.files.allocate(ours(ino), offset, length, mode as u32)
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
        self.serve_empty(request, reply, |tree| tree.files.sync_file(ours(ino), only_data));
    }

    fn fsyncdir(&self, request: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.serve_empty(request, reply, |tree| tree.files.sync_directory(ours(ino)));
    }

    fn opendir(&self, request: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.base.serve(request, || {
            reply.opened(FileHandle(self.tree.listings.open()), FopenFlags::empty());
        });
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.base.serve_aside(|| {
            self.tree.listings.close(handle.0);
            reply.ok();
        });
    }

    fn readdir(
        &self,
        request: &Request,
        ino: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        self.base.serve(request, || {
            let listed = self.tree.listings.list(ours(ino), handle.0, offset, false, |line| {
                let found = self.base.replier.convert(&line.attributes);
                // The C library leaves out an entry with number 0.
                reply.add(
                    INodeNo(found.ino.0.max(1)),
                    line.next_offset,
                    found.kind,
                    path::to_os(line.name),
                )
            });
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
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        self.base.serve(request, || {
            let listed = self.tree.listings.list(ours(ino), handle.0, offset, true, |line| {
                let found = self.base.replier.convert(&line.attributes);
                reply.add_with_ttls(
                    found.ino,
                    line.next_offset,
                    path::to_os(line.name),
                    &line.attributes.ttl,
                    &line.ttl,
                    &found,
                    Generation(0),
                )
            });
            match listed {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn statfs(&self, request: &Request, _: INodeNo, reply: ReplyStatfs) {
        self.serve(
            request,
            |tree| tree.files.disk_space(),
            |space| match space {
                Ok(disk) => reply.statfs(
                    disk.f_blocks,
                    disk.f_bfree,
                    disk.f_bavail,
                    disk.f_files,
                    disk.f_ffree,
                    disk.f_bsize as u32,
                    NAME_MAX as u32,
                    disk.f_frsize as u32,
                ),
                Err(error) => reply.error(errno(error)),
            },
        );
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
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let how = (access(flags), flags & libc::O_EXCL != 0);
        let create = |tree: &WritableTree| {
            tree.creation.create(child(parent, name), permissions(mode), how, creator(owner))
        };
        self.serve(request, create, |made| self.reply_created(made, flags, reply));
    }

    fn tmpfile(
        &self,
        request: &Request,
        parent: INodeNo,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let create = |tree: &WritableTree| {
            tree.creation.create_unnamed(
                ours(parent),
                permissions(mode),
                access(flags),
                creator(owner),
            )
        };
        self.serve(request, create, |made| self.reply_created(made, flags, reply));
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        device: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let node = NewNode::Special { mode, device };
        self.serve_entry(request, reply, |tree| {
            tree.creation.make(child(parent, name), node, creator(owner))
        });
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let node = NewNode::Folder { mode: permissions(mode) };
        self.serve_entry(request, reply, |tree| {
            tree.creation.make(child(parent, name), node, creator(owner))
        });
    }

    fn symlink(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let node = NewNode::Link { target: path::bytes(target) };
        self.serve_entry(request, reply, |tree| {
            tree.creation.make(child(parent, name), node, creator(owner))
        });
    }

    fn link(
        &self,
        request: &Request,
        ino: INodeNo,
        parent: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
    ) {
        self.serve_entry(request, reply, |tree| tree.creation.link(ours(ino), child(parent, name)));
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.serve_empty(request, reply, |tree| tree.removal.unlink(child(parent, name)));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.serve_empty(request, reply, |tree| tree.removal.remove_directory(child(parent, name)));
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
        let how = match flags {
            RenameFlags::RENAME_NOREPLACE => Rename::Refuse,
            RenameFlags::RENAME_EXCHANGE => Rename::Exchange,
            _ if flags.is_empty() => Rename::Replace,
            _ => return reply.error(Errno::EINVAL),
        };
        self.serve_empty(request, reply, |tree| {
            tree.renaming.rename(child(parent, name), child(new_parent, new_name), how)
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
        drops_privileges: bool,
        reply: ReplyAttr,
    ) {
        let new = NewAttributes {
            mode: mode.map(permissions),
            uid,
            gid,
            size,
            accessed: accessed.map(new_time),
            modified: modified.map(new_time),
            drops_privileges,
        };
        self.serve(
            request,
            |tree| tree.attributes.set(ours(ino), &new),
            |found| self.base.replier.attributes(found, reply),
        );
    }

    fn getxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        room: u32,
        reply: ReplyXattr,
    ) {
        let name = path::bytes(name);
        let get = |tree: &WritableTree| {
            let own = self.base.answerer.answer(&tree.reports, ours(ino), name, request.uid());
            own.unwrap_or_else(|| tree.attributes.extended_attribute(ours(ino), name))
        };
        self.serve(request, get, |value| reply_value(value, room, reply));
    }

    fn listxattr(&self, request: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        let list = |tree: &WritableTree| {
            let names = tree.attributes.extended_attribute_names(ours(ino))?;
            Ok(names.into_iter().flat_map(|name| name.into_iter().chain([0])).collect())
        };
        self.serve(request, list, |names| reply_value(names, room, reply));
    }

    fn setxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        self.serve_empty(request, reply, |tree| match path::bytes(name) {
            _ if name == status::REVERT => {
                self.base.answerer.revert(&tree.reports, ours(ino), value, request.uid())
            }
            name if name.starts_with(status::PREFIX) => Err(rustix::io::Errno::PERM.into()),
            name => tree.attributes.set_extended_attribute(ours(ino), name, value, flags as u32),
        });
    }

    fn removexattr(&self, request: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.serve_empty(request, reply, |tree| {
            tree.attributes.remove_extended_attribute(ours(ino), path::bytes(name))
        });
    }

    fn getlk(
        &self,
        request: &Request,
        ino: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        lock_type: i32,
        pid: u32,
        reply: ReplyLock,
    ) {
        let wanted =
            lock_request((ino, handle, owner), LockScope::Bytes(first, last), lock_type, pid);
        self.serve(
            request,
            |tree| tree.locks.conflicting_lock(&wanted),
            |found| match found {
                Ok(Some(held)) => {
                    let lock_type = if held.is_shared { libc::F_RDLCK } else { libc::F_WRLCK };
                    reply.locked(held.first, held.last, lock_type, held.pid);
                }
                Ok(None) => reply.locked(first, last, libc::F_UNLCK, 0),
                Err(error) => reply.error(errno(error)),
            },
        );
    }

    fn setlk(
        &self,
        request: &Request,
        ino: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        lock_type: i32,
        pid: u32,
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        let wanted =
            lock_request((ino, handle, owner), LockScope::Bytes(first, last), lock_type, pid);
        self.base.serve(request, || {
            self.waiters.lock(&self.tree, (request.request_id().0, wanted), may_wait, reply);
        });
    }

    fn flock(
        &self,
        request: &Request,
        ino: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        lock_type: i32,
        pid: u32,
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        let wanted = lock_request((ino, handle, owner), LockScope::WholeFile, lock_type, pid);
        self.base.serve(request, || {
            self.waiters.lock(&self.tree, (request.request_id().0, wanted), may_wait, reply);
        });
    }
}
