//! What `/proc` says of processes. None of it touches a mount, so none of it can hang.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use procfs_core::FromRead;
use procfs_core::process::Stat;

use super::mounts::{self, Mounted};
use crate::path;

/// How a process is doing.
pub enum State {
    Running,
    Stopped,
    /// Its first thread has ended, and another has not. That one keeps its descriptors open.
    Dying,
    Ended,
}

fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/task/{pid}/stat")).ok()
}

pub fn state(pid: u32) -> State {
    match stat(pid).map(|stat| (stat.state, stat.num_threads)) {
        None | Some(('Z' | 'X', ..=1)) => State::Ended,
        Some(('Z' | 'X', _)) => State::Dying,
        Some(('T', _)) => State::Stopped,
        Some(_) => State::Running,
    }
}

/// Whether this process was started with the signal ignored, as `nohup` does.
pub fn ignores(signal: nix::sys::signal::Signal) -> bool {
    stat(std::process::id()).is_some_and(|stat| stat.sigignore >> (signal as u32 - 1) & 1 != 0)
}

pub fn has_other_threads() -> bool {
    stat(std::process::id()).is_some_and(|stat| stat.num_threads > 1)
}

fn all() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn describe(pid: u32) -> String {
    format!("{} (pid {pid})", stat(pid).map(|stat| stat.comm).unwrap_or_default())
}

pub fn children() -> impl Iterator<Item = u32> {
    all().filter(|&pid| stat(pid).is_some_and(|stat| stat.ppid as u32 == std::process::id()))
}

/// The ids of this process, its parent, and so on up.
pub fn lineage() -> Vec<u32> {
    std::iter::successors(Some(std::process::id()), |&pid| Some(stat(pid)?.ppid as u32)).collect()
}

/// The processes that have something open at or below `point`, each as its name and number.
pub fn holders(point: &Path, except: &[u32]) -> Vec<String> {
    let holds = |&pid: &u32| {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let open = fs::read_dir(folder.join("fd"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut links =
            ["cwd", "root", "exe"].map(|name| folder.join(name)).into_iter().chain(open);
        let inside = [b" ", path::bytes(point), b"/"].concat();
        let maps = || fs::read(folder.join("maps")).unwrap_or_default();
        links.any(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(point)))
            || memchr::memmem::find(&maps(), &inside).is_some()
    };
    all().filter(|pid| !except.contains(pid)).filter(holds).map(describe).collect()
}

/// One process of each mount namespace.
fn one_per_namespace() -> impl Iterator<Item = u32> {
    let mut seen = HashSet::default();
    all().filter(move |pid| {
        fs::read_link(format!("/proc/{pid}/ns/mnt"))
            .map_or(true, |namespace| seen.insert(namespace))
    })
}

/// A process that still sees a mount of this device, in whatever namespace.
pub fn who_still_mounts(device: &str) -> Option<String> {
    let has_it = |&pid: &u32| {
        mounts::of_process(pid).iter().any(|mounted| mounted.is_arcfs() && mounted.device == device)
    };
    one_per_namespace().find(has_it).map(describe)
}

/// A mount of `arcfs play` that only another mount namespace has.
pub struct PrivateMount {
    /// The game's folder.
    pub point: PathBuf,
    /// The mount, with a path that leads to it from here.
    pub reached: Mounted,
}

pub fn private_mounts() -> Vec<PrivateMount> {
    let shared = mounts::arcfs_mounts().unwrap_or_default();
    let mut devices: HashSet<_> = shared.into_iter().map(|mounted| mounted.device).collect();
    let mut found = Vec::new();
    for pid in one_per_namespace() {
        for mounted in mounts::of_process(pid) {
            if mounted.is_play && devices.insert(mounted.device.clone()) {
                let point = mounted.point.clone();
                let way = Path::new(&format!("/proc/{pid}/root"))
                    .join(point.strip_prefix("/").unwrap_or(&point));
                found.push(PrivateMount { point, reached: Mounted { point: way, ..mounted } });
            }
        }
    }
    found
}
