//! Matches a mod's files with a game that has them only in a converted form, or under another
//! spelling.
//!
//! An exported Godot game has no `icon.png`. It has a *stub*, `icon.png.import`, which points at
//! the converted file. A modder knows only the name of the source file, `icon.png`, so that is what
//! mods are matched by.

use std::sync::Arc;

use super::folder::Folder;
use super::stack::Stack;
use crate::layer::{File, Layer};
use crate::path;

impl Stack {
    /// If `tree` has a stub for the source file at `path`, returns the stub.
    pub fn stub_for(&self, tree: &Arc<Folder>, path: &[u8]) -> Option<File> {
        let sources = [Some(path), self.engines().asset_replaced_by(path)];
        for source in sources.into_iter().flatten() {
            for suffix in self.engines().stub_suffixes() {
                if let Some(stub) = tree.file_at(&[source, suffix].concat()) {
                    return Some(stub.clone());
                }
            }
        }
        None
    }

    /// Returns the path under which `file` must be stored so that the game finds it. `base` is the
    /// game's archive, and `listed` is the file's path in the tree.
    ///
    /// The tree may ignore letter case and tidy odd paths, where the game does neither. So a file
    /// that replaces an entry gets that entry's very path, and a new file gets the archive's
    /// spelling of its folders.
    pub fn path_as_in(&self, base: &Layer, listed: &[u8], file: &File) -> Vec<u8> {
        // With `--subdir` or a placed base, the tree's paths are no longer the archive's, so there
        // is no spelling to follow.
        let is_as_stored = !self.has_subdir() && base.place().is_whole_layer_at_root();
        let Some(tree) = self.archive_tree(base).filter(|_| is_as_stored) else {
            return listed.into();
        };
        if let Some(stored) = stored_path(file).filter(|_| file.layer() == base.id()) {
            return stored.into();
        }
        if let Some(replaced) = tree.file_at(listed).and_then(stored_path) {
            return replaced.into();
        }
        for suffix in self.engines().stub_suffixes() {
            let stub = tree.file_at(&[listed, suffix].concat()).and_then(stored_path);
            if let Some(source) = stub.and_then(|stub| path::strip_suffix(stub, suffix)) {
                return source.into();
            }
        }
        // A patch was packed against the game, so its own paths are already right.
        if let File::Packed(archive, _) = file
            && archive.is_patch()
            && let Some(stored) = stored_path(file)
            && self.rules().case.same(stored, listed)
        {
            return stored.into();
        }
        for end in memchr::memrchr_iter(b'/', listed) {
            if let Some((folder, _)) = tree.find_path(&listed[..end]) {
                return [&folder, &listed[end..]].concat();
            }
        }
        listed.into()
    }
}

/// If the file is an entry of an archive, returns the bytes of its path there.
fn stored_path(file: &File) -> Option<&[u8]> {
    let File::Packed(archive, entry) = file else { return None };
    archive.raw_path(*entry as usize)
}
