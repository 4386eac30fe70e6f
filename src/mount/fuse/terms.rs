//! Converts the arguments of FUSE requests to the writable tree's types.

use std::ffi::OsStr;

use fuser::{FileHandle, INodeNo, LockOwner, Owner, TimeOrNow};
use nix::libc;

use super::adapter::ours;
use crate::path;
use crate::vfs::Ino;
use crate::vfs::write::{Access, Creator, Handle, Lock, LockRequest, LockScope, LockType, NewTime};

pub fn child(parent: INodeNo, name: &OsStr) -> (Ino, &[u8]) {
    (ours(parent), path::bytes(name))
}

/// The permission bits of a request's mode. The kernel has applied the umask already.
pub fn permissions(mode: u32) -> u16 {
    (mode & 0o7777) as u16
}

pub fn access(flags: i32) -> Access {
    let mode = flags & libc::O_ACCMODE;
    Access { reads: mode != libc::O_WRONLY, writes: mode != libc::O_RDONLY }
}

pub fn creator(owner: Owner) -> Creator {
    Creator { uid: owner.uid, gid: owner.gid }
}

pub fn new_time(time: TimeOrNow) -> NewTime {
    match time {
        TimeOrNow::SpecificTime(time) => NewTime::At(time),
        TimeOrNow::Now => NewTime::Now,
    }
}

pub fn lock_request(
    (ino, handle, owner): (INodeNo, FileHandle, LockOwner),
    scope: LockScope,
    lock_type: i32,
    pid: u32,
) -> LockRequest {
    let lock_type = match lock_type {
        libc::F_RDLCK => LockType::Shared,
        libc::F_WRLCK => LockType::Exclusive,
        _ => LockType::Unlocked,
    };
    let lock = Lock { lock_type, scope, pid };
    LockRequest { ino: ours(ino), handle: Handle(handle.0), owner: owner.0, lock }
}
