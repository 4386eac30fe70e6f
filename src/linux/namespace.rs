//! Mount namespaces of the process's own.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getgid, getuid};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{MountPropagationFlags, OpenTreeFlags, mount_change, open_tree};

/// The kinds of namespace that were entered.
#[derive(PartialEq)]
pub enum Namespaces {
    Mount,
    MountAndUser,
}

/// Enters a new mount namespace. From now on, what this process and its descendants mount is seen by
/// them alone. An ordinary user gets the right to that from a user namespace, and keeps their ids.
/// There must be only one thread.
pub fn enter_private() -> io::Result<Namespaces> {
    let uid = getuid();
    let gid = getgid();
    let entered = match unshare(CloneFlags::CLONE_NEWNS) {
        Err(Errno::EPERM) => {
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
            fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
            Namespaces::MountAndUser
        }
        outcome => outcome.map(|()| Namespaces::Mount)?,
    };
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?;
    Ok(entered)
}

/// The root of a copy of the mount at the real path `point`. Using it does not keep the mount itself
/// busy. An ordinary user gets it from a namespace that a child holds for a moment.
pub fn open_detached(point: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    if let Ok(root) = open_tree(CWD, point, flags) {
        return Ok(root);
    }
    let mut holder = Command::new("/bin/sh");
    holder.args(["-c", "read _"]).stdin(Stdio::piped());
    // SAFETY: between fork and exec, the child makes one system call and allocates nothing.
    unsafe {
        holder.pre_exec(|| Ok(unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?))
    };
    let mut holder = holder.spawn()?;
    let within = Path::new(&format!("/proc/{}/root", holder.id()))
        .join(point.strip_prefix("/").unwrap_or(point));
    let root = rustix::fs::open(within, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    holder.wait()?;
    Ok(root?)
}
