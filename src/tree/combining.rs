//! A stack's merged and stale files.

use super::combine::{Memory, MergedFile, Stale};
use super::stack::Stack;
use crate::path;

impl Stack {
    /// The files that are served with the changes of several layers.
    pub fn merged_files(&self) -> impl Iterator<Item = &MergedFile> {
        let written = self.roles().write_folder.and_then(|id| self.layer(id));
        let is_written = move |path: &[u8]| {
            written.is_some_and(|layer| {
                self.file_in(layer, &path::join(self.subdir(), path)).is_some()
            })
        };
        self.combining.found.merged.iter().filter(move |merged| !is_written(&merged.job.path))
    }

    /// How the file at `path` was merged, if it was.
    pub fn merged_file(&self, path: &[u8]) -> Option<&MergedFile> {
        let case = self.rules().case;
        self.combining.found.merged.iter().find(|merged| case.same(&merged.job.path, path))
    }

    pub fn merges(&self) -> bool {
        self.combining.merges
    }

    /// The paths at which merging has met a clash.
    pub fn unmerged_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.combining.found.clashes.iter().map(|(path, _)| &path[..])
    }

    pub fn stale_files(&self) -> &[Stale] {
        &self.combining.found.stale
    }

    /// Without `--merge`: how many files it would serve with all changes, where now some are lost.
    pub fn count_mergeable(&self) -> usize {
        if self.combining.merges || self.layers().len() < 3 {
            return 0;
        }
        let trial = self.combine(true, &mut Memory::default());
        let has_clash = |path: &[u8]| trial.clashes.iter().any(|(other, _)| other == path);
        let is_settled =
            |merged: &&MergedFile| merged.job.versions.len() > 1 && !has_clash(&merged.job.path);
        trial.merged.iter().filter(is_settled).count()
    }

    /// Keeps the merged files as they are, even if the layers that they were made from are taken away.
    /// With `keeps_files` false, they are dropped for good.
    pub fn freeze_merges(&mut self, keeps_files: bool) {
        self.combining.is_frozen = true;
        if !keeps_files {
            self.combining.found = Default::default();
        }
    }
}
