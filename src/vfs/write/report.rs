//! What a writable tree adds to `which` and `status`.

use std::path::PathBuf;

use super::entry::{Entry, Served};
use super::home::Home;
use super::store::Note;
use super::tree::WritableTree;
use crate::path;
use crate::vfs::Ino;
use crate::vfs::report::{Hidden, Kept, Received, Report};

impl WritableTree {
    /// The entry of a file or folder. `None` for the root, and for what has lost its name.
    fn entry_of(&self, ino: Ino) -> Option<Entry> {
        let _names_locked = self.lock_names_to_resolve();
        if self.nodes().get(ino).is_some() {
            return self.find_by_names(ino).ok().map(|(entry, _)| entry);
        }
        self.entry_at(&self.vfs.path(ino).filter(|path| !path.is_empty())?).ok()
    }

    /// The path by which the user knows a home.
    fn path_of_home(&self, home: Home) -> Option<PathBuf> {
        let folder = match home {
            Home::Write => self.write.as_ref()?,
            Home::Game => self.game.as_ref()?,
            Home::Kept(layer) => return Some(self.shelf_of(layer)?.files().real().into()),
        };
        self.vfs.live.published().layer_path(folder.layer).map(Into::into)
    }

    /// The places that have something at the inode's path, with the one that serves it first.
    pub fn providers(&self, ino: Ino) -> Option<Vec<PathBuf>> {
        self.vfs.live.catch_up();
        let Some(entry) = self.entry_of(ino) else { return self.vfs.providers(ino) };
        let mut providers = self.vfs.providers_at(&entry.path());
        let first = match &entry.served {
            Served::Real(real) => self.path_of_home(real.home),
            Served::Folder if providers.is_empty() => self.path_of_home(entry.reals().next()?.home),
            _ => None,
        };
        if let Some(first) = first {
            // Another layer's name may differ from this one's only by case, and be unrelated.
            if entry.lower.is_none() && entry.reals().count() == 1 {
                providers.clear();
            }
            providers.retain(|provider| *provider != first);
            providers.insert(0, first);
        }
        Some(providers)
    }

    /// The place that this very file comes from, or the top one that has this folder.
    pub fn serving_layer(&self, ino: Ino) -> Option<PathBuf> {
        let home = self.nodes().get(ino).map(|node| node.home);
        match home {
            Some(home) => self.path_of_home(home),
            None if self.vfs.file(ino).is_some() => self.vfs.serving_layer(ino),
            None => self.providers(ino)?.into_iter().next(),
        }
    }

    pub fn merged_from(&self, ino: Ino) -> Option<Vec<PathBuf>> {
        self.vfs.merged_from(ino)
    }

    /// What has been deleted in a folder.
    pub fn hidden_in(&self, folder: Ino) -> Option<Vec<Hidden>> {
        self.vfs.live.catch_up();
        let mut hidden = self.vfs.hidden_in(folder).unwrap_or_default();
        let _names_locked = self.lock_names_to_resolve();
        let place = self.place_of(folder).ok()?;
        let text = |path: &std::path::Path| path::text(path::bytes(path));
        for (name, node) in place.lower.iter().flat_map(|lower| lower.children()) {
            let Some(layer) = node.file().map(|file| file.layer()) else { continue };
            let note =
                self.shelf_of(layer).and_then(|shelf| shelf.note(&path::join(&place.path, name)));
            if let Some(Note::Deleted { .. }) = note {
                hidden.push(Hidden {
                    path: path::text(name),
                    layer: text(&self.path_of_home(Home::Kept(layer))?),
                    hides: place.published.layer_path(layer).map(text).into_iter().collect(),
                });
            }
        }
        Some(hidden)
    }

    pub fn status(&self) -> Report {
        self.vfs.live.catch_up();
        Report { kept: self.kept(), ..self.vfs.status() }
    }

    pub fn received(&self) -> Option<Received> {
        self.write.as_ref()?;
        self.vfs.live.catch_up();
        self.vfs.received()
    }

    /// The changes that are kept for the files of the mods that are on, and of the game's archive.
    pub fn kept(&self) -> Vec<Kept> {
        let published = self.vfs.live.published();
        let mut kept = Vec::new();
        for layer in published.layer_ids().filter(|&layer| !self.roles.is_real(layer)) {
            let (Some(shelf), Some(source)) = (self.shelf_of(layer), published.layer_path(layer))
            else {
                continue;
            };
            for (path, note) in shelf.notes_below(b"") {
                let is_deletion = matches!(note, Note::Deleted { .. });
                if is_deletion || matches!(note, Note::Copied { only_attributes: false, .. }) {
                    kept.push(Kept {
                        path: path::text(&path),
                        layer: path::text(path::bytes(source)),
                        folder: path::text(path::bytes(shelf.files().real())),
                        is_deletion,
                    });
                }
            }
        }
        kept
    }

    /// Says, for each mod, how many of its files the game has changed in earlier runs.
    pub(super) fn introduce_kept(&self) {
        for changes in self.kept().chunk_by(|a, b| a.layer == b.layer) {
            let Kept { layer, folder, .. } = &changes[0];
            let layer = path::Escaped(layer.as_bytes());
            let folder = path::Escaped(folder.as_bytes());
            let count = changes.len();
            log::info!(
                "{layer}: the game has changed or deleted {count} of its files; see {folder}"
            );
        }
    }
}
