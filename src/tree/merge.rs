//! Builds the merged folders.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Candidate, Folder, Node, Outcome, Part, Rules};
use crate::error::Error;
use crate::layer::{Context, Item, Warning};
use crate::path;

/// One pass that makes a tree from layers, and reuses what it can of the tree before.
pub struct Merge<'a> {
    pub rules: &'a Rules,
    pub context: &'a Context,
    /// Whether the tree starts at the layers' own roots.
    pub starts_at_root: bool,
}

impl Merge<'_> {
    /// Merges `parts` into the folder at `path`. If `old` was made from the same parts, that is
    /// returned itself.
    pub fn folder(&self, parts: Vec<Part>, path: &[u8], old: Option<&Arc<Folder>>) -> Arc<Folder> {
        let is_same = |old: &&Arc<Folder>| {
            !parts.is_empty()
                && old.parts.len() == parts.len()
                && old.parts.iter().zip(&parts).all(|(a, b)| a.is_same(b))
        };
        match (&parts[..], old.filter(is_same)) {
            ([Part::Packed(layer, only)], _)
                if self.rules.exclude.is_empty()
                    && !self.rules.with_whiteouts.contains(layer)
                    && (self.rules.loose_first.is_none() || !path.is_empty()) =>
            {
                return only.clone();
            }
            (_, Some(old)) => return old.clone(),
            _ => {}
        }
        let mut folder = match old.and_then(|old| self.patch(&parts, path, old)) {
            Some(patched) => patched,
            None => self.merge_children(&parts, path, old),
        };
        // Whoever mounts a layer means to share its root, but not a private folder within it.
        if !path.is_empty() {
            folder.mode = strictest(&parts);
        }
        folder.parts = parts;
        Arc::new(folder)
    }

    /// Updates `old` cheaply, if its loose parts have only got new versions of some children. No name
    /// has then come or gone, so each name has the same winner as before. It returns `None` if more has
    /// changed.
    fn patch(&self, parts: &[Part], path: &[u8], old: &Folder) -> Option<Folder> {
        if parts.is_empty() || parts.len() != old.parts.len() {
            return None;
        }
        let mut files = Vec::new();
        let mut folders = BTreeMap::new();
        for pair in old.parts.iter().zip(parts).filter(|(before, now)| !before.is_same(now)) {
            let (Part::Loose(_, before), Part::Loose(layer, now)) = pair else { return None };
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
                        let is_served = served.serial() == before.serial();
                        if is_served {
                            files.push((at, Node::File(now.clone())));
                        }
                    }
                    (Node::Folder(merged), Item::Folder(before), Item::Folder(now)) => {
                        let parts = folders.entry(at).or_insert_with(|| merged.parts.clone());
                        let before = Part::Loose(*layer, before.clone());
                        let same = parts.iter_mut().filter(|part| part.is_same(&before));
                        for part in same {
                            *part = Part::Loose(*layer, now.clone());
                        }
                    }
                    _ => return None,
                }
            }
        }
        // A folder with no parts is an archive's own, so the loose one has lost to it.
        let folders =
            folders.into_iter().filter(|(_, parts)| !parts.is_empty()).map(|(at, parts)| {
                let (name, node) = old.child(at);
                (at, Node::Folder(self.folder(parts, &path::join(path, name), node.folder())))
            });
        let mut folder = old.with_versions(files.into_iter().chain(folders).collect());
        folder.modified = newest(parts).max(old.modified);
        Some(folder)
    }

    /// Merges the folder name by name.
    fn merge_children(&self, parts: &[Part], path: &[u8], old: Option<&Arc<Folder>>) -> Folder {
        self.report_skipped(parts, path);

        let mut children = Vec::new();
        let mut candidates = self.rules.candidates(parts, self.starts_at_root && path.is_empty());
        let mut whiteouts = Vec::new();
        for namesakes in self.rules.by_name(&mut candidates) {
            if namesakes.iter().any(Candidate::is_whiteout) {
                whiteouts.push(namesakes[0].name.into());
            }
            match self.rules.resolve(namesakes) {
                Outcome::Nothing => {}
                Outcome::File(name, _) | Outcome::Folder(name, _)
                    if self.rules.excludes(path, name) => {}
                Outcome::File(name, file) => children.push((name, Node::File(file.clone()))),
                Outcome::Folder(name, parts) => {
                    let old = old.and_then(|old| old.get(name)?.folder());
                    let folder = self.folder(parts, &path::join(path, name), old);
                    children.push((name, Node::Folder(folder)));
                }
            }
        }
        drop(candidates);

        let mut folder = Folder::new(self.rules.case, children, newest(parts));
        folder.whiteouts = whiteouts;
        if let Some(old) = old {
            if old.names == folder.names {
                folder.names = old.names.clone();
                folder.modified = folder.modified.max(old.modified);
            } else if folder.modified <= old.modified {
                // Tools notice a new or deleted file by its folder's time.
                let later = old.modified.checked_add(Duration::from_micros(1));
                folder.modified = SystemTime::now().max(later.unwrap_or(old.modified));
            }
        }
        folder
    }

    /// Warns, once, of each loose entry in the folder that could not be taken into the tree.
    fn report_skipped(&self, parts: &[Part], folder: &[u8]) {
        for part in parts {
            let Part::Loose(_, loose) = part else { continue };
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

/// The latest time of change among the parts.
fn newest(parts: &[Part]) -> SystemTime {
    let time = |part: &Part| match part {
        Part::Packed(_, folder) => folder.modified,
        Part::Loose(_, folder) => folder.modified,
        Part::Own(file) => file.modified(),
    };
    parts.iter().map(time).max().unwrap_or(UNIX_EPOCH)
}

/// The permission bits that all the parts have.
fn strictest(parts: &[Part]) -> u16 {
    let mode = |part: &Part| match part {
        Part::Packed(_, folder) => folder.mode,
        Part::Loose(_, folder) => folder.mode,
        Part::Own(_) => 0o777,
    };
    parts.iter().map(mode).fold(0o777, |all, mode| all & mode)
}
