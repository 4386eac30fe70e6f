//! The paths within a state directory.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::origins::OriginLog;
use crate::disk::Disk;
use crate::path;

/// The state directory of one game or write folder. It need not exist.
#[derive(Clone)]
pub struct StateDirectory {
    /// Its real path, for messages and for watching.
    pub(super) real: PathBuf,
    pub(super) disk: Disk,
}

impl StateDirectory {
    /// The state directory of the folder at the real path `top`.
    pub fn of(disk: &Disk, top: &Path) -> Self {
        Self { real: top.join(path::to_os(path::STATE_DIRECTORY)), disk: disk.clone() }
    }

    /// The real path of the upper directory with this name.
    pub fn upper(&self, name: &str) -> PathBuf {
        self.real.join("upper").join(name)
    }

    /// The names of all upper directories that exist, sorted.
    pub fn upper_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        let listing = fs::read_dir(self.direct_path(&self.real.join("upper")));
        for entry in listing.into_iter().flatten().flatten() {
            names.extend(entry.file_name().into_string());
        }
        names.sort();
        names
    }

    /// The log of origins of the upper directory with this name.
    pub fn origin_log(&self, name: &str, case: path::Case) -> OriginLog {
        let file = self.real.join("origins").join(format!("{name}.jsonl"));
        OriginLog::new(self.direct_path(&file), case)
    }

    /// Makes a new folder for backups, named after the present time, and returns its real path.
    pub fn make_backup_folder(&self) -> io::Result<PathBuf> {
        let backups = self.real.join("backups");
        let mut builder = fs::DirBuilder::new();
        builder.mode(0o755).recursive(true).create(self.direct_path(&backups))?;
        let time = jiff::Zoned::now().strftime("%Y-%m-%d-%H%M%S").to_string();
        let mut folder = backups.join(&time);
        for number in 2.. {
            match builder.recursive(false).create(self.direct_path(&folder)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    folder = backups.join(format!("{time}-{number}"));
                }
                made => {
                    made?;
                    break;
                }
            }
        }
        Ok(folder)
    }

    /// The way to a real path that avoids the mount.
    pub fn direct_path(&self, real: &Path) -> PathBuf {
        self.disk.direct_path(real).into_owned()
    }
}
