//! Takes changes out of upper directories and write folders, and keeps a backup of each file.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::changes::{Change, changes_at, sqlite_companions};
use super::directory::StateDirectory;
use super::origins::OriginLog;
use crate::disk::{Disk, is_absence};
use crate::error::{At, Error, Result};
use crate::layer::loose::written;
use crate::path::{self, Case};

/// What one revert has done.
#[derive(Default, Serialize, Deserialize)]
pub struct Reverted {
    /// The paths of the changed files that were taken back.
    pub changes: Vec<String>,
    /// The paths of the deletions that were taken back.
    pub deletions: Vec<String>,
    /// The folder that has the changed files now.
    pub backup: Option<String>,
    /// Why nothing was taken back, unless there simply was no change.
    pub refusal: Option<Refusal>,
}

/// Why a path cannot be reverted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Refusal {
    Missing,
    /// The file lies in the game's own folder, from which nothing is ever removed.
    GamesOwn,
    /// The file replaces nothing, so there is no earlier version to go back to.
    NothingBeneath,
}

impl Reverted {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.deletions.is_empty()
    }
}

/// One revert in progress. Each changed file is moved into a new folder of the state directory.
pub struct Revert<'a> {
    state: &'a StateDirectory,
    /// The real path of the backup folder, once that has been made.
    backup: Option<PathBuf>,
    reverted: Reverted,
}

impl<'a> Revert<'a> {
    pub fn new(state: &'a StateDirectory) -> Self {
        Self { state, backup: None, reverted: Reverted::default() }
    }

    /// Takes one change out of the directory at the real path `top`. A database takes its SQLite
    /// companions along, since they would corrupt the version that shows next.
    pub fn take_back(
        &mut self,
        top: &Path,
        origins: &OriginLog,
        change: &Change,
    ) -> io::Result<()> {
        if change.is_deletion {
            fs::remove_file(self.state.direct_path(top).join(&change.file))?;
            self.reverted.deletions.push(path::text(&change.path));
            return Ok(());
        }
        self.move_to_backup(top, &change.path)?;
        origins.set(&change.path, None);
        for companion in sqlite_companions(&change.path) {
            self.move_to_backup(top, &companion)?;
        }
        Ok(())
    }

    /// Does nothing unless there is a file at `path`.
    fn move_to_backup(&mut self, top: &Path, path: &[u8]) -> io::Result<()> {
        let file = self.state.direct_path(top).join(path::to_os(path));
        if file.symlink_metadata().map_or(true, |metadata| metadata.is_dir()) {
            return Ok(());
        }
        // Two upper directories may have the same path, so each gets a folder in the backup.
        let backup = self.backup_folder()?.join(top.file_name().unwrap_or_default());
        let target = self.state.direct_path(&backup).join(path::to_os(path));
        fs::DirBuilder::new().recursive(true).mode(0o755).create(target.with_file_name(""))?;
        fs::rename(file, target)?;
        self.reverted.changes.push(path::text(path));
        Ok(())
    }

    fn backup_folder(&mut self) -> io::Result<PathBuf> {
        if let Some(folder) = &self.backup {
            return Ok(folder.clone());
        }
        let folder = self.state.make_backup_folder()?;
        Ok(self.backup.insert(folder).clone())
    }

    /// Removes the folders of `top` that lead to a change which was taken back, as far as they are empty.
    pub fn remove_emptied_folders(&self, top: &Path, change: &Change) {
        let top = self.state.direct_path(top);
        for folder in change.file.ancestors().skip(1) {
            if folder.as_os_str().is_empty() || fs::remove_dir(top.join(folder)).is_err() {
                break;
            }
        }
    }

    pub fn finish(self) -> Reverted {
        let backup = self.backup.map(|folder| path::text(path::bytes(&folder)));
        Reverted { backup, ..self.reverted }
    }
}

/// Reverts the real path `real` in a game or a write folder that is not mounted. It returns `None` if the
/// path lies in neither.
///
/// The layers beneath are not known here. Everything in a game's upper directories counts as a change. In
/// a write folder, a file counts only if a record shows that it replaces another.
pub fn revert_unmounted(real: &Path) -> Result<Option<Reverted>> {
    let disk = Disk::default();
    let is_top = |folder: &&Path| {
        written::is_marked(folder) || !StateDirectory::of(&disk, folder).upper_names().is_empty()
    };
    let Some(top) = real.ancestors().find(is_top) else { return Ok(None) };
    let lock = fs::File::open(top).at(top)?;
    if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
        let error = Error::refused("a mount is writing to this folder");
        return Err(error.hint("give the path in that mount, or end it first").at(top));
    }

    let state = StateDirectory::of(&disk, top);
    let wanted = path::bytes(real.strip_prefix(top).unwrap_or(Path::new("")));
    let case = Case::Insensitive;
    let is_write_folder = written::is_marked(top);
    let mut directories = Vec::new();
    if is_write_folder {
        directories.push((top.to_owned(), OriginLog::of_write_folder(&disk, top, case)));
    }
    for name in state.upper_names() {
        directories.push((state.upper(&name), state.origin_log(&name, case)));
    }

    let mut revert = Revert::new(&state);
    for (directory, origins) in &directories {
        for change in changes_at(directory, wanted, case).at(directory)? {
            if change.is_deletion || directory != top || origins.get(&change.path).is_some() {
                revert.take_back(directory, origins, &change).at(&directory.join(&change.file))?;
                revert.remove_emptied_folders(directory, &change);
            }
        }
    }
    let mut reverted = revert.finish();
    if reverted.is_empty() {
        reverted.refusal = match real.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => None,
            Ok(_) if is_write_folder => Some(Refusal::NothingBeneath),
            Ok(_) => None,
            Err(error) if is_absence(&error) => None,
            Err(error) => return Err(error).at(real),
        };
    }
    Ok(Some(reverted))
}
