//! What `/proc` says of mounts and processes. None of it touches a mount, so none of it can hang.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{At, Result};
use crate::path;

const MOUNTINFO: &str = "/proc/self/mountinfo";

#[derive(Clone, PartialEq)]
pub struct Mounted {
    pub point: PathBuf,
    /// As `major:minor`.
    pub device: String,
    is_arcfs: bool,
}

fn all() -> Result<Vec<Mounted>> {
    let parse = |line: &[u8]| {
        let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let kind = fields.iter().skip(6).skip_while(|field| **field != b"-").nth(1)?;
        Some(Mounted {
            point: path::to_os(&unescape(fields[4])).into_owned().into(),
            device: path::text(fields[2]),
            is_arcfs: *kind == b"fuse.arcfs",
        })
    };
    Ok(fs::read(MOUNTINFO)
        .at(MOUNTINFO.as_ref())?
        .split(|&byte| byte == b'\n')
        .filter_map(parse)
        .collect())
}

/// Spaces and the like are written as `\` and three octal digits.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        plain.push(digits.iter().fold(0, |byte, digit| byte << 3 | (digit & 7)));
        plain.extend_from_slice(rest);
    }
    plain
}

pub fn arcfs_mounts() -> Result<Vec<Mounted>> {
    Ok(all()?.into_iter().filter(|mounted| mounted.is_arcfs).collect())
}

/// The topmost mount at this real path, if it is arcfs.
pub fn at(point: &Path) -> Result<Option<Mounted>> {
    Ok(all()?
        .into_iter()
        .rfind(|mounted| mounted.point == point)
        .filter(|mounted| mounted.is_arcfs))
}

fn processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = path::text(&fs::read(format!("/proc/{pid}/status")).ok()?);
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

/// The core on which a thread last ran.
pub fn core_of(thread: u32) -> Option<usize> {
    let stat = path::text(&fs::read(format!("/proc/{thread}/task/{thread}/stat")).ok()?);
    // It is the 39th field. The second is the name, in brackets, and may have spaces in it.
    stat.rsplit_once(") ")?.1.split(' ').nth(36)?.parse().ok()
}

/// Its last thread is gone, and with that its descriptors.
pub fn has_ended(pid: u32) -> bool {
    !is_running(pid) && status_field(pid, "Threads:").is_none_or(|threads| threads == "1")
}

fn is_running(pid: u32) -> bool {
    status_field(pid, "State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// Whether this process was started with the signal ignored, as `nohup` does.
pub fn ignores(signal: nix::sys::signal::Signal) -> bool {
    let mask = status_field(std::process::id(), "SigIgn:");
    let mask = mask.and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal as u32 - 1) & 1 != 0)
}

/// Whether a server was killed, but has a thread that is stuck in a notification. That thread
/// keeps the connection open, so its mount neither answers nor fails.
pub fn has_stuck_server() -> bool {
    processes().any(|pid| {
        status_field(pid, "Name:")
            .is_some_and(|name| name == "arcfs" || name.starts_with("mount.fuse"))
            && !has_ended(pid)
            && !is_running(pid)
    })
}

/// The processes that have something open at or below `point`, each as its name and number.
pub fn holders(point: &Path, server: Option<u32>) -> Vec<String> {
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
        let maps = fs::read(folder.join("maps")).unwrap_or_default();
        links.any(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(point)))
            || maps.windows(inside.len()).any(|text| text == inside)
    };
    let name = |pid| format!("{} (pid {pid})", status_field(pid, "Name:").unwrap_or_default());
    // The server holds only what lies beneath its mount.
    processes().filter(|&pid| Some(pid) != server).filter(holds).map(name).collect()
}
