//! Swaps the segments of a volume, which takes more than one rename.
//!
//! The old segments move to a backup folder, segment 0 first. The new ones move in, segment 0
//! last. So no reader can open a mixture, and the disk always shows what a killed run had reached:
//! with a backup and no segment 0, the swap is unfinished, and is undone.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Staged, steps};
use crate::cook::own_names::{self, BACKUP};
use crate::error::{At, Result};
use crate::path::escaped;
use crate::volume::VolumeId;

/// In the backup, an empty `<segment>.new` says that the old volume had no such segment.
const ADDED: &str = "new";

fn backup_folder(folder: &Path, name: &str) -> PathBuf {
    own_names::hidden(folder, name.as_bytes(), BACKUP)
}

/// `old` and `new` are in order of number.
pub fn swap_segments(folder: &Path, name: &str, old: &[PathBuf], new: &[Staged]) -> Result<()> {
    if let [only] = new
        && old.iter().all(|old| *old == only.target)
    {
        only.publish()?;
        return steps::sync_folder(folder);
    }
    let backup = backup_folder(folder, name);
    let in_backup = |segment: &Path| backup.join(segment.file_name().unwrap_or_default());
    let swap = || {
        steps::make_folder(&backup)?;
        for added in new.iter().filter(|new| !old.contains(&new.target)) {
            steps::create(&in_backup(&added.target).with_extension(ADDED))?;
        }
        old.iter().try_for_each(|old| steps::rename(old, &in_backup(old)))?;
        steps::sync_folder(&backup)?;
        steps::sync_folder(folder)?;
        new[1..].iter().try_for_each(Staged::publish)?;
        steps::sync_folder(folder)?;
        new[0].publish()?;
        steps::sync_folder(folder)
    };
    match (swap(), recover(folder, name)) {
        (Err(error), Err(_)) => {
            Err(error.hint("the next pack of this volume puts the old one back"))
        }
        // Windows may keep the backup for as long as the old segments are open. `pack` tries again.
        (Ok(()), Err(_)) if cfg!(windows) => Ok(()),
        (swapped, cleaned) => swapped.and(cleaned),
    }
}

/// Undoes an unfinished swap, and removes the backup. It can itself be cut short and run again.
pub fn recover(folder: &Path, name: &str) -> Result<()> {
    let backup = backup_folder(folder, name);
    if !backup.exists() {
        return Ok(());
    }
    let first = VolumeId::named(name).file_name(0);
    if folder.join(&first).symlink_metadata().is_err() {
        log::warn!(
            "{}: putting back the volume that an unfinished pack was replacing",
            escaped(folder)
        );
        let entries = fs::read_dir(&backup)
            .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
            .at(&backup)?;
        let mut names: Vec<PathBuf> =
            entries.iter().map(|entry| entry.file_name().into()).collect();
        names.sort_by_key(|name| name.as_os_str().eq_ignore_ascii_case(&first));
        for name in names {
            if name.extension().is_some_and(|extension| extension == ADDED) {
                steps::remove(&folder.join(name.with_extension("vol")))
            } else {
                steps::rename(&backup.join(&name), &folder.join(&name))
            }?;
        }
        steps::sync_folder(folder)?;
    }
    steps::remove_folder(&backup)
}
