//! Detects that an archive has changed on disk, without opening it, by comparing stamps. A stamp is
//! a file's size, times and inode number.

use std::path::{Path, PathBuf};

use crate::disk::changes::{Change, DiskChanges};
use crate::disk::stamp::Stamp;
use crate::disk::{Disk, VisitedPaths};
use crate::format::{FileSet, Members};

/// The stamps of all the files of one archive, at one moment.
#[derive(Clone, Default, PartialEq)]
pub struct ArchiveStamps {
    /// The archive's own files, up to the first that is missing.
    pub(super) files: Vec<StampedFile>,
    pub(super) name_files: Vec<StampedFile>,
    /// The real paths of the folders in which a new file could become part of the archive.
    folders: Vec<PathBuf>,
    visited: VisitedPaths,
}

/// One file with its stamp. `real` is `path` with all symbolic links resolved.
#[derive(Clone, PartialEq)]
pub struct StampedFile {
    pub path: PathBuf,
    pub real: PathBuf,
    pub stamp: Stamp,
}

impl ArchiveStamps {
    /// Stamps the files of `set`, or if there is none, the one file at `path`.
    pub(super) fn take(disk: &Disk, path: &Path, set: Option<&dyn FileSet>) -> Self {
        let mut visited = VisitedPaths::new();
        let members = match set {
            Some(set) => set.members(disk, &mut visited),
            None => Members { files: vec![path.into()], ..Members::default() },
        };
        let mut stamp = |path: PathBuf| {
            let (real, metadata) = disk.resolve(&path, &mut visited).ok()?;
            Some(StampedFile { stamp: Stamp::of_path(&real, &metadata), path, real })
        };
        let files = members.files.into_iter().map_while(&mut stamp).collect();
        let name_files = members.name_files.into_iter().filter_map(stamp).collect();
        Self { files, name_files, folders: members.folders, visited }
    }

    /// Whether any of `changes` may concern the archive.
    pub fn is_touched_by(&self, changes: &DiskChanges) -> bool {
        let has_changed_entry = |folder: &PathBuf| {
            changes.at(folder).is_some_and(|here| here.names().any(|(_, is_marked)| is_marked))
        };
        self.visited.iter().any(|real| changes.touch(real))
            || self.folders.iter().any(has_changed_entry)
    }

    /// The archive's files that `changes` shows a write to, each with whether the writer has closed
    /// the file.
    pub fn writes(&self, changes: &DiskChanges) -> impl Iterator<Item = (&Path, Change)> {
        self.real_paths().filter_map(|real| Some((real, changes.write(real)?)))
    }

    /// The real paths of the archive's own files.
    pub fn real_paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| file.real.as_path())
    }

    /// The folders that must be watched to notice any change to the archive.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        let above = self.visited.iter().flat_map(|real| real.ancestors().skip(1));
        above.chain(self.folders.iter().map(PathBuf::as_path))
    }
}
