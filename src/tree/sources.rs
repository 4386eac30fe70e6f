//! Source files that a game has only in a converted form.
//!
//! An exported Godot game has no `icon.png`. It has a *stub*, `icon.png.import`, which points at the
//! converted file. A modder knows only the source's name, so that is what mods are matched by.

use std::sync::Arc;

use super::folder::Folder;
use super::stack::Stack;
use crate::layer::{File, Layer};
use crate::path;

impl Stack {
    /// The stub by which `tree` has the source at `path`.
    pub fn stub_for(&self, tree: &Arc<Folder>, path: &[u8]) -> Option<File> {
        let sources = [Some(path), self.engines().asset_of(path)];
        for source in sources.into_iter().flatten() {
            for suffix in self.engines().stub_suffixes() {
                if let Some(stub) = tree.file_at(&[source, suffix].concat()) {
                    return Some(stub.clone());
                }
            }
        }
        None
    }

    /// The path by which a game that has the archive `base` will ask for `file`, which the tree lists
    /// as `listed`. The tree may ignore letter case where the game does not.
    pub fn path_as_in(&self, base: &Layer, listed: &[u8], file: &File) -> Vec<u8> {
        let is_as_stored = !self.has_subdir() && base.place().is_plain();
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
        // A patch has the very paths that the game asks for.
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

fn stored_path(file: &File) -> Option<&[u8]> {
    let File::Packed(archive, entry) = file else { return None };
    archive.path(*entry as usize)
}
