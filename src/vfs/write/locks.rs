//! Takes a program's locks on the real file, so that they hold against programs outside the mount too.
//!
//! Each owner of locks gets a descriptor of its own, and its locks end when that is closed. A file that
//! cannot be written where it lies, such as a mod's, is not locked on disk. An empty file in memory stands
//! for it, so its locks hold only among the programs that use the mount.

use std::fs::File;
use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use parking_lot::Mutex;
use rustix::fs::{FlockOperation, MemfdFlags, OFlags, flock, memfd_create};
use rustix::io::Errno;

use super::inodes::Handle;
use super::lookup::Lookups;
use super::real::{Stat, reopen};
use crate::vfs::Ino;

/// The last byte of a lock that has no end.
const END_OF_FILE: u64 = i64::MAX as u64;

/// Whom a lock keeps out.
#[derive(Clone, Copy, PartialEq)]
pub enum LockType {
    Shared,
    Exclusive,
    Unlocked,
}

/// The two families of locks, which do not affect each other.
#[derive(Clone, Copy, PartialEq)]
pub enum LockScope {
    /// A lock of `flock`.
    WholeFile,
    /// A lock of `fcntl`, from the first byte to the last.
    Bytes(u64, u64),
}

/// A lock of `fcntl` that is in another's way.
pub struct HeldLock {
    pub is_shared: bool,
    pub first: u64,
    pub last: u64,
    pub pid: u32,
}

/// A lock that is wanted.
#[derive(Clone, Copy)]
pub struct Lock {
    pub lock_type: LockType,
    pub scope: LockScope,
    pub pid: u32,
}

/// A program's request for a lock.
#[derive(Clone, Copy)]
pub struct LockRequest {
    pub ino: Ino,
    pub handle: Handle,
    /// The kernel's number for the process or open file that is to own it.
    pub owner: u64,
    pub lock: Lock,
}

impl LockRequest {
    fn key(&self) -> HolderKey {
        (self.owner, self.lock.scope == LockScope::WholeFile)
    }
}

/// One owner of locks on a file.
struct Holder {
    descriptor: Arc<File>,
    /// The open through which the owner last asked for a lock.
    handle: Handle,
    pid: u32,
}

/// The kernel's number for an owner, and whether the owner's locks are those of `flock`.
type HolderKey = (u64, bool);

/// The locks that programs hold on the files of a writable tree.
pub struct Locks {
    lookups: Arc<Lookups>,
    holders: Mutex<HashMap<Ino, HashMap<HolderKey, Holder>>>,
}

impl Locks {
    pub(super) fn new(lookups: &Arc<Lookups>) -> Self {
        Self { lookups: lookups.clone(), holders: Mutex::default() }
    }

    /// Ends the locks that were taken through an open file which is now closed.
    pub fn release_handle(&self, ino: Ino, handle: Handle) {
        self.release(ino, |_, holder| holder.handle == handle);
    }

    /// Ends a process's `fcntl` locks on a file, as closing any of its descriptors does.
    pub fn release_owner(&self, ino: Ino, owner: u64) {
        self.release(ino, |key, _| *key == (owner, false));
    }

    fn release(&self, ino: Ino, is_ended: impl Fn(&HolderKey, &Holder) -> bool) {
        let mut files = self.holders.lock();
        if let Some(holders) = files.get_mut(&ino) {
            holders.retain(|key, holder| !is_ended(key, holder));
            if holders.is_empty() {
                files.remove(&ino);
            }
        }
    }

    /// Takes, changes or ends a lock. It fails with `EAGAIN` if another owner is in the way.
    pub fn try_lock(&self, request: &LockRequest) -> io::Result<()> {
        let Lock { lock_type, scope, .. } = request.lock;
        let is_whole = matches!(scope, LockScope::WholeFile | LockScope::Bytes(0, END_OF_FILE));
        if lock_type == LockType::Unlocked && is_whole {
            self.release(request.ino, |key, _| *key == request.key());
            return Ok(());
        }
        let descriptor = self.holder_descriptor(request)?;
        match scope {
            LockScope::WholeFile if lock_type == LockType::Shared => {
                flock(&*descriptor, FlockOperation::NonBlockingLockShared)?;
            }
            LockScope::WholeFile => flock(&*descriptor, FlockOperation::NonBlockingLockExclusive)?,
            LockScope::Bytes(first, last) => {
                fcntl(&*descriptor, FcntlArg::F_OFD_SETLK(&record(lock_type, first, last)))?;
            }
        }
        Ok(())
    }

    /// Calls `grant` once the kernel's cache has all that the last holder of the lock wrote from outside the
    /// mount. The event of that write could come too late for the new holder.
    pub fn once_cache_is_current(
        &self,
        request: &LockRequest,
        grant: impl FnOnce() + Send + 'static,
    ) {
        let known =
            self.lookups.inodes.with(request.ino, |inode| (inode.descriptor(), inode.cached));
        let Some((Some(file), cached)) = known else { return grant() };
        if request.lock.lock_type == LockType::Unlocked {
            return grant();
        }
        // A file that was written a moment ago may have been written again within the same tick of the
        // clock, so equal times prove nothing for it.
        match Stat::of(&*file) {
            Ok(now) if !now.has_trustworthy_times() || !now.same_state(&cached) => {
                self.lookups.cache.drop_content_then(request.ino, now, Box::new(grant));
            }
            _ => grant(),
        }
    }

    /// The lock that would be in the way of this one, if any.
    pub fn conflicting_lock(&self, request: &LockRequest) -> io::Result<Option<HeldLock>> {
        let LockScope::Bytes(first, last) = request.lock.scope else { return Ok(None) };
        let wanted = record(request.lock.lock_type, first, last);
        let Some(mut found) = conflict(&*self.holder_descriptor(request)?, wanted)? else {
            return Ok(None);
        };
        // Our locks belong to descriptors, for which the kernel names no process. An owner never conflicts
        // with itself, so the holder is the owner that does not see the lock. If every owner sees one, as
        // with overlapping shared locks, the first other owner is named.
        if found.l_pid < 0 {
            let probe = libc::flock { l_type: libc::F_WRLCK as _, l_pid: 0, ..found };
            let files = self.holders.lock();
            for (key, holder) in files.get(&request.ino).into_iter().flatten() {
                let &(_, is_flock) = key;
                let is_candidate = !is_flock && *key != request.key();
                if is_candidate
                    && (found.l_pid < 0 || conflict(&holder.descriptor, probe)?.is_none())
                {
                    found.l_pid = holder.pid as _;
                }
            }
        }
        let first = found.l_start as u64;
        let last = if found.l_len == 0 { END_OF_FILE } else { first + found.l_len as u64 - 1 };
        let is_shared = i32::from(found.l_type) == libc::F_RDLCK;
        Ok(Some(HeldLock { is_shared, first, last, pid: found.l_pid.max(0) as u32 }))
    }

    /// The descriptor through which the request's owner holds its locks.
    fn holder_descriptor(&self, request: &LockRequest) -> io::Result<Arc<File>> {
        let Lookups { branches, inodes, .. } = &*self.lookups;
        let is_writable =
            inodes.branch(request.ino).is_some_and(|branch| branches.is_writable(branch));
        let real = inodes.descriptor(request.ino).filter(|_| is_writable);
        let mut files = self.holders.lock();
        let holders = files.entry(request.ino).or_default();
        if let Some(holder) = holders.get_mut(&request.key()) {
            holder.handle = request.handle;
            if request.lock.pid != 0 {
                holder.pid = request.lock.pid;
            }
            return Ok(holder.descriptor.clone());
        }
        // All holders must lock one file, even if a copy has been made since the first came.
        let target = match holders.values().next().map(|other| other.descriptor.clone()).or(real) {
            Some(target) => target,
            None => Arc::new(memfd_create("arcfs-lock", MemfdFlags::CLOEXEC)?.into()),
        };
        let descriptor = Arc::new(open_for_locks(&target, request.lock.scope)?);
        let LockRequest { handle, lock: Lock { pid, .. }, .. } = *request;
        holders.insert(request.key(), Holder { descriptor: descriptor.clone(), handle, pid });
        Ok(descriptor)
    }
}

/// Opens a file anew, with as much access as its locks may need and its mode allows.
fn open_for_locks(target: &File, scope: LockScope) -> io::Result<File> {
    let choices: &[OFlags] = match scope {
        LockScope::WholeFile => &[OFlags::RDONLY, OFlags::WRONLY],
        LockScope::Bytes(..) => &[OFlags::RDWR, OFlags::RDONLY, OFlags::WRONLY],
    };
    let opened = choices.iter().find_map(|&flags| reopen(target, flags).ok());
    opened.ok_or(Errno::NOLCK.into())
}

fn record(lock_type: LockType, first: u64, last: u64) -> libc::flock {
    let l_type = match lock_type {
        LockType::Shared => libc::F_RDLCK,
        LockType::Exclusive => libc::F_WRLCK,
        LockType::Unlocked => libc::F_UNLCK,
    };
    let length = if last >= END_OF_FILE { 0 } else { last - first + 1 };
    libc::flock {
        l_type: l_type as _,
        l_whence: libc::SEEK_SET as _,
        l_start: first as _,
        l_len: length as _,
        l_pid: 0,
    }
}

fn conflict(descriptor: &File, mut wanted: libc::flock) -> io::Result<Option<libc::flock>> {
    fcntl(descriptor, FcntlArg::F_OFD_GETLK(&mut wanted))?;
    Ok((i32::from(wanted.l_type) != libc::F_UNLCK).then_some(wanted))
}
