//! Builds the merged tree, in which each folder is the union of the layers' folders at that path.
//!
//! The tree is rebuilt after every edit, so the work must be in proportion to the change. Each
//! merged folder remembers the layer folders that it was made from, and is reused if those are the
//! same. A folder that only one archive has is not copied at all. `precedence` decides which layer
//! wins each name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Folder, LayerFolder, Node, Outcome, Rules};
use crate::error::Error;
use crate::layer::{Context, Item, Warning};
use crate::path;

/// One pass that builds the merged tree, and reuses what it can of the previous tree.
pub struct Union<'a> {
    pub rules: &'a Rules,
    pub context: &'a Context,
    /// Whether the tree starts at the layers' own roots, and not at a `--subdir`.
    pub starts_at_root: bool,
}

impl Union<'_> {
    /// Merges `layer_folders`, which are given from the bottom up, into the folder at `path`. If
    /// `old` was made from the very same layer folders, `old` itself is returned.
    pub fn folder(
        &self,
        layer_folders: Vec<LayerFolder>,
        path: &[u8],
        old: Option<&Arc<Folder>>,
    ) -> Arc<Folder> {
        let is_same = |old: &&Arc<Folder>| {
            !layer_folders.is_empty()
                && old.layer_folders.len() == layer_folders.len()
                && old.layer_folders.iter().zip(&layer_folders).all(|(a, b)| a.is_same(b))
        };
        match (&layer_folders[..], old.filter(is_same)) {
            ([LayerFolder::Packed(layer, only)], _)
                if self.rules.exclude.is_empty()
                    && !self.rules.with_whiteouts.contains(layer)
                    && (self.rules.loose_first.is_none() || !path.is_empty()) =>
            {
                return only.clone();
            }
            (_, Some(old)) => return old.clone(),
            _ => {}
        }
        let mut folder = match old.and_then(|old| self.patch(&layer_folders, path, old)) {
            Some(patched) => patched,
            None => self.merge_children(&layer_folders, path, old),
        };
        // A merged folder gets the strictest mode of its layer folders, so that a private folder
        // stays private. The root is exempt, since whoever mounts a layer means to share that.
        if !path.is_empty() {
            folder.mode = strictest(&layer_folders);
        }
        folder.layer_folders = layer_folders;
        Arc::new(folder)
    }

    /// The fast path for an edit, in which some loose children have new versions but no name was
    /// added or removed. Each name then has the same winner as in `old`, so only those children are
    /// swapped. The result is `None` if more than that has changed.
    fn patch(&self, layer_folders: &[LayerFolder], path: &[u8], old: &Folder) -> Option<Folder> {
        if layer_folders.is_empty() || layer_folders.len() != old.layer_folders.len() {
            return None;
        }
        let mut files = Vec::new();
        let mut folders = BTreeMap::new();
        for pair in
            old.layer_folders.iter().zip(layer_folders).filter(|(before, now)| !before.is_same(now))
        {
            let (LayerFolder::Loose(_, before), LayerFolder::Loose(layer, now)) = pair else {
                return None;
            };
            if before.listing_id != now.listing_id {
                return None;
            }
            let pairs = now
                .entries
                .unshared(&before.entries)
                .map(|at| (&before.entries[at], &now.entries[at]));
            for (before, now) in pairs.filter(|(before, now)| !before.is_same(now)) {
                let Some(at) = old.names.find(&now.name) else { continue };
                match (old.child(at).1, &before.item, &now.item) {
                    (Node::File(served), Item::File(before), Item::File(now)) => {
                        let is_served = served.version_id() == before.version_id();
                        if is_served {
                            files.push((at, Node::File(now.clone())));
                        }
                    }
                    (Node::Folder(merged), Item::Folder(before), Item::Folder(now)) => {
                        let layer_folders =
                            folders.entry(at).or_insert_with(|| merged.layer_folders.clone());
                        let before = LayerFolder::Loose(*layer, before.clone());
                        let same = layer_folders
                            .iter_mut()
                            .filter(|layer_folder| layer_folder.is_same(&before));
                        for layer_folder in same {
                            *layer_folder = LayerFolder::Loose(*layer, now.clone());
                        }
                    }
                    _ => return None,
                }
            }
        }
        // A child with no layer folders comes straight from one archive. The loose folder of that
        // name has lost to it, so the edit does not show.
        let folders = folders
            .into_iter()
            .filter(|(_, layer_folders)| !layer_folders.is_empty())
            .map(|(at, layer_folders)| {
                let (name, node) = old.child(at);
                (
                    at,
                    Node::Folder(self.folder(
                        layer_folders,
                        &path::join(path, name),
                        node.folder(),
                    )),
                )
            });
        let mut folder = old.with_versions(files.into_iter().chain(folders).collect());
        folder.modified = newest(layer_folders).max(old.modified);
        Some(folder)
    }

    /// The general path, which decides the winner of every name in the folder.
    fn merge_children(
        &self,
        layer_folders: &[LayerFolder],
        path: &[u8],
        old: Option<&Arc<Folder>>,
    ) -> Folder {
        self.report_skipped(layer_folders, path);

        let mut children = Vec::new();
        let mut candidates =
            self.rules.candidates(layer_folders, self.starts_at_root && path.is_empty());
        let mut whiteouts = Vec::new();
        for same_named in self.rules.by_name(&mut candidates) {
            if let Some(top) = same_named.iter().rfind(|candidate| candidate.is_whiteout()) {
                whiteouts.push((top.name.into(), top.layer));
            }
            match self.rules.resolve(same_named) {
                Outcome::Nothing => {}
                Outcome::File(name, _) | Outcome::Folder(name, _)
                    if self.rules.excludes(path, name) => {}
                Outcome::File(name, file) => children.push((name, Node::File(file.clone()))),
                Outcome::Folder(name, layer_folders) => {
                    let old = old.and_then(|old| old.get(name)?.folder());
                    let folder = self.folder(layer_folders, &path::join(path, name), old);
                    children.push((name, Node::Folder(folder)));
                }
            }
        }
        drop(candidates);

        let mut folder = Folder::new(self.rules.case, children, newest(layer_folders));
        folder.whiteouts = whiteouts;
        if let Some(old) = old {
            if old.names == folder.names {
                folder.names = old.names.clone();
                folder.modified = folder.modified.max(old.modified);
            } else if folder.modified <= old.modified {
                // Tools notice a new or deleted file by its folder's modification time, so that
                // time must advance.
                let later = old.modified.checked_add(Duration::from_micros(1));
                folder.modified = SystemTime::now().max(later.unwrap_or(old.modified));
            }
        }
        folder
    }

    /// Warns about each loose entry in the folder that the scan had to skip, unless it has been
    /// warned about before.
    fn report_skipped(&self, layer_folders: &[LayerFolder], folder: &[u8]) {
        for layer_folder in layer_folders {
            let LayerFolder::Loose(_, loose) = layer_folder else { continue };
            for entry in loose.entries.iter() {
                if let Item::Skipped(skipped) = &entry.item
                    && !self.rules.excludes(folder, &entry.name)
                    && !self.rules.hidden.contains(skipped.path.as_os_str())
                    && !skipped.was_reported.swap(true, Ordering::Relaxed)
                {
                    let error = Error::refused(&skipped.cause).at(&skipped.path);
                    let unread = skipped.is_unread.then(|| path::join(folder, &entry.name));
                    self.context.warn(Warning { error, unread, is_skip: true });
                }
            }
        }
    }
}

/// The latest modification time among the layer folders.
fn newest(layer_folders: &[LayerFolder]) -> SystemTime {
    let time = |layer_folder: &LayerFolder| match layer_folder {
        LayerFolder::Packed(_, folder) => folder.modified,
        LayerFolder::Loose(_, folder) => folder.modified,
        LayerFolder::Own(file) => file.modified(),
    };
    layer_folders.iter().map(time).max().unwrap_or(UNIX_EPOCH)
}

/// The permission bits that all of the layer folders have.
fn strictest(layer_folders: &[LayerFolder]) -> u16 {
    let mode = |layer_folder: &LayerFolder| match layer_folder {
        LayerFolder::Packed(_, folder) => folder.mode,
        LayerFolder::Loose(_, folder) => folder.mode,
        LayerFolder::Own(_) => 0o777,
    };
    layer_folders.iter().map(mode).fold(0o777, |all, mode| all & mode)
}
