//! The mount table. Reading it touches no mount, so it cannot hang.

use std::fs;
use std::path::{Path, PathBuf};

use procfs_core::process::MountInfo;

use crate::disk::real_path;
use crate::error::{At, Error, Result};
use crate::path;

pub const MOUNTINFO: &str = "/proc/self/mountinfo";

/// What the table shows as the source of a mount that stands in for a game's folder.
pub const PLAY_SOURCE: &str = "arcfs-play";

/// One line of the mount table.
#[derive(Clone, PartialEq)]
pub struct Mounted {
    pub point: PathBuf,
    pub id: i32,
    /// As `major:minor`. All mounts of one FUSE connection share it.
    pub device: String,
    /// The type of its file system.
    pub kind: String,
    /// The user who mounted it, if it is a FUSE mount.
    pub owner: Option<u32>,
    /// It was made by `arcfs play`.
    pub is_play: bool,
}

impl Mounted {
    pub fn is_arcfs(&self) -> bool {
        self.kind == "fuse.arcfs"
    }

    /// Finds this mount in the table again. A folder above it may have been renamed meanwhile.
    pub fn find_again(&self) -> Result<Option<Self>> {
        Ok(all()?.into_iter().find(|now| (now.id, &now.device) == (self.id, &self.device)))
    }
}

/// The table writes spaces and the like as `\` and three octal digits. The parser takes only text,
/// so other bytes are written that way too before it gets them.
fn parse(table: &[u8]) -> Vec<Mounted> {
    let escape = |&byte: &u8| {
        if byte.is_ascii() { char::from(byte).into() } else { format!("\\{byte:03o}") }
    };
    let text =
        if table.is_ascii() { path::text(table) } else { table.iter().map(escape).collect() };
    let mounted = |info: MountInfo| Mounted {
        point: path::to_os(&unescape(path::bytes(&info.mount_point))).into_owned().into(),
        id: info.mnt_id,
        owner: info.super_options.get("user_id").and_then(|id| id.as_ref()?.parse().ok()),
        is_play: info.mount_source.as_deref() == Some(PLAY_SOURCE),
        device: info.majmin,
        kind: info.fs_type,
    };
    text.lines().filter_map(|line| MountInfo::from_line(line).ok()).map(mounted).collect()
}

fn unescape(field: &[u8]) -> Vec<u8> {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        plain.push(digits.iter().fold(0, |byte, digit| byte << 3 | (digit & 7)));
        plain.extend_from_slice(rest);
    }
    plain
}

pub fn all() -> Result<Vec<Mounted>> {
    Ok(parse(&fs::read(MOUNTINFO).at(MOUNTINFO.as_ref())?))
}

/// The mounts that another process sees.
pub fn of_process(pid: u32) -> Vec<Mounted> {
    parse(&fs::read(format!("/proc/{pid}/mountinfo")).unwrap_or_default())
}

pub fn arcfs_mounts() -> Result<Vec<Mounted>> {
    Ok(all()?.into_iter().filter(Mounted::is_arcfs).collect())
}

/// The topmost mount at this real path, if it is arcfs.
pub fn at(point: &Path) -> Result<Option<Mounted>> {
    Ok(all()?.into_iter().rfind(|mounted| mounted.point == point).filter(Mounted::is_arcfs))
}

/// The mount in which this real path lies.
pub fn holding(real: &Path) -> Result<Option<Mounted>> {
    let above = all()?.into_iter().filter(|mounted| real.starts_with(&mounted.point));
    Ok(above.max_by_key(|mounted| mounted.point.as_os_str().len()))
}

/// The game under `arcfs play` in which this path lies.
pub fn game_holding(path: &Path) -> Option<PathBuf> {
    let mut games = arcfs_mounts()
        .ok()?
        .into_iter()
        .filter(|mounted| mounted.is_play)
        .map(|mounted| mounted.point);
    games.find(|game| real_path(path).is_ok_and(|real| real.starts_with(game)))
}

/// Fails if the game is under `play`, which hides its archive from the command that looks for it.
pub fn ensure_not_under_play(game: &Path) -> Result<()> {
    if game_holding(game).is_none_or(|point| real_path(game).is_ok_and(|real| real != point)) {
        return Ok(());
    }
    let refusal = Error::refused("not read while it is under `arcfs play`");
    Err(refusal.hint("end the game, or `arcfs unmount` it").at(game))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mount_point_keeps_its_bytes() {
        let line =
            b"36 25 0:52 / /a\\040b\\134\xff rw shared:1 - fuse.arcfs x\\040y ro,user_id=7\n";
        let [mounted] = &super::parse(line)[..] else { panic!("one line is one mount") };
        assert_eq!(crate::path::bytes(&mounted.point), b"/a b\\\xff");
        assert_eq!((mounted.id, &*mounted.device, mounted.owner), (36, "0:52", Some(7)));
    }
}
