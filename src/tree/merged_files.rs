//! Lets the commands ask a stack which files `--merge` has merged, and which files of patches are
//! stale.

use super::combine::{Combining, MergedFile, Stale};
use super::stack::Stack;
use crate::path;

impl Stack {
    /// The files that are served with the changes of several layers. A file that the write folder
    /// has too is left out, since that version is served.
    pub fn merged_files(&self) -> impl Iterator<Item = &MergedFile> {
        let written = self.roles().write_folder.and_then(|id| self.layer(id));
        let is_written = move |path: &[u8]| {
            written.is_some_and(|layer| {
                self.file_in(layer, &path::join(self.subdir(), path)).is_some()
            })
        };
        self.combining.last_pass().merged.iter().filter(move |merged| !is_written(&merged.job.path))
    }

    /// If the file at `path` was merged, returns its inputs and the layers that went into it.
    pub fn merged_file(&self, path: &[u8]) -> Option<&MergedFile> {
        let case = self.rules().case;
        self.combining.last_pass().merged.iter().find(|merged| case.same(&merged.job.path, path))
    }

    /// Whether `--merge` was given.
    pub fn merges(&self) -> bool {
        self.combining.merges()
    }

    /// The paths of the files whose versions clash, so that the top version is served whole.
    pub fn unmerged_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.combining.last_pass().clashes.iter().map(|(path, _)| &path[..])
    }

    /// The files of patches that were made from another version of the game's file than the present
    /// one.
    pub fn stale_files(&self) -> &[Stale] {
        &self.combining.last_pass().stale
    }

    /// Returns how many clashes between mods `--merge` would settle, by trying it. The result is 0
    /// if `--merge` is on already.
    pub fn count_mergeable(&self) -> usize {
        if self.combining.merges() || self.layers().len() < 3 {
            return 0;
        }
        let trial = self.combined(&Combining::new(true, None));
        let trial = trial.last_pass();
        let has_clash = |path: &[u8]| trial.clashes.iter().any(|(other, _)| other == path);
        let is_settled =
            |merged: &&MergedFile| merged.job.versions.len() > 1 && !has_clash(&merged.job.path);
        trial.merged.iter().filter(is_settled).count()
    }

    /// Stops merging. The merged files then stay as they are, even if their layers are taken out of
    /// the stack, as `pack --base` does with the game. If `keeps_files` is false, the merged files
    /// are dropped instead.
    pub fn freeze_merges(&mut self, keeps_files: bool) {
        self.combining.freeze(keeps_files);
    }
}
