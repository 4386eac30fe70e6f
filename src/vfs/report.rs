//! The reports that a running mount gives to `arcfs status` and `arcfs which`.

use std::fmt::Debug;
use std::path::PathBuf;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::follow::list_state::ListState;
use super::{Ino, Vfs};
use crate::layer::{File, Layer};
use crate::path;
use crate::tree::{LoadOrder, Stack};

const MOST_DAMAGED_LISTED: usize = 1000;

/// The state of one mount, as `arcfs status --json` prints it.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub pid: u32,
    pub case: String,
    pub cache: String,
    pub verify: String,
    pub files: u64,
    pub reloads: u64,
    /// The layers, from the bottom up.
    pub layers: Vec<LayerReport>,
    pub damaged_count: usize,
    pub damaged: Vec<Damage>,
    /// The folder that takes writes.
    pub write: Option<String>,
    /// The files and whiteouts that the folder of `--write` has got since mounting.
    pub received: Option<Vec<String>>,
    /// The changes that the game has made to the files of mods, which lie in the mods' upper
    /// directories.
    pub kept: Vec<Kept>,
    pub lists: Vec<ListReport>,
    /// The mod files, such as images and sounds, that could not be converted for the game, each
    /// with the cause.
    pub unused: Vec<Damage>,
}

/// The files and whiteouts that the folder of `--write` has got since mounting.
#[derive(Serialize, Deserialize)]
pub struct Received {
    pub folder: String,
    pub paths: Vec<String>,
}

/// A change to a mod's file, which `play` keeps in that mod's upper directory.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub path: String,
    /// The mod or archive whose file was changed.
    pub layer: String,
    /// The folder that has the changed file.
    pub folder: String,
    pub is_deletion: bool,
}

/// The state of one list of mods.
#[derive(Serialize, Deserialize)]
pub struct ListReport {
    pub path: String,
    /// Why the list on disk could not be applied, so that an earlier load order is still served.
    pub trouble: Option<String>,
}

/// A name that a whiteout hides.
#[derive(Serialize, Deserialize)]
pub struct Hidden {
    pub path: String,
    /// The layer that has the whiteout.
    pub layer: String,
    /// The lower layers whose file is hidden, from the top down.
    pub hides: Vec<String>,
}

/// The state of one layer.
#[derive(Serialize, Deserialize)]
pub struct LayerReport {
    pub path: String,
    pub format: String,
    pub reloads: u64,
    /// Why the layer on disk could not be loaded, so that an earlier version is still served.
    pub trouble: Option<String>,
    /// The layer's placement: its folder `from` appears in the tree at `to`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub from: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub to: String,
}

/// The path of a file that cannot be used, with the cause.
#[derive(Serialize, Deserialize)]
pub struct Damage {
    pub path: String,
    pub error: String,
}

impl Vfs {
    /// Describes the mount as it is now.
    pub fn status(&self) -> Report {
        // A game's folder is normally scanned only where mods overlap it. Counting its files needs
        // a full scan, which is done on a copy of the stack so that no lock is held.
        let mut whole = self.stack();
        if let Err(error) = whole.include_whole_game() {
            log::debug!("the game's files cannot all be counted: {error}");
        }
        let state = self.live.state();
        let describe = |layer: &Layer| {
            let reload = state.reloads.get(&layer.id());
            let trouble = reload.and_then(|reload| reload.schedule.last_error());
            LayerReport {
                path: path::text(path::bytes(layer.path())),
                format: layer.kind().into(),
                from: path::text(&layer.place().from),
                to: path::text(&layer.place().to),
                reloads: reload.map_or(0, |reload| reload.reloads),
                trouble: trouble
                    .or(layer.loose().and_then(|layer| layer.last_error()))
                    .map(Into::into),
            }
        };
        let layers: Vec<_> = state.stack.layers().iter().map(describe).collect();
        let damaged = self.damage.current(&state.stack);
        let word = |choice: &dyn Debug| format!("{choice:?}").to_lowercase();
        let damage = |(path, error): (Vec<u8>, String)| Damage { path: path::text(&path), error };
        let write_layer =
            state.stack.roles().written_folder().and_then(|id| state.stack.layer(id)?.loose());
        let list = |(listed, state): (&LoadOrder, &ListState)| ListReport {
            path: path::text(path::bytes(&listed.path)),
            trouble: state.schedule.last_error().map(Into::into),
        };
        let unused = state.stack.unused().iter().take(MOST_DAMAGED_LISTED);
        Report {
            unused: unused
                .map(|unused| damage((unused.path.clone(), unused.cause.clone())))
                .collect(),
            lists: state.stack.lists().iter().zip(&state.lists).map(list).collect(),
            write: write_layer.map(|layer| path::text(path::bytes(layer.path()))),
            received: self.received_in(&state.stack).map(|received| received.paths),
            // Only a writable tree has upper directories, and it fills this in.
            kept: Vec::new(),
            pid: std::process::id(),
            case: word(&self.case),
            cache: word(&self.settings.cache),
            verify: word(&self.settings.verify),
            files: whole.root().totals.files,
            reloads: layers.iter().map(|layer| layer.reloads).sum(),
            layers,
            damaged_count: damaged.len(),
            damaged: damaged.into_iter().take(MOST_DAMAGED_LISTED).map(damage).collect(),
        }
    }

    /// The files that have been written to the folder of `--write` since mounting. The result is
    /// `None` if the mount has no such folder.
    pub fn received(&self) -> Option<Received> {
        self.received_in(&self.live.state().stack)
    }

    /// Compares the write folder's snapshot with the one from the time of mounting.
    fn received_in(&self, stack: &Stack) -> Option<Received> {
        let layer = stack.layer(stack.roles().write_folder?)?.loose()?;
        let at_start = self.write_folder_at_start.as_ref()?;
        let mut before = HashMap::default();
        let mut received = Vec::new();
        let stamp = |file: &File| file.loose().map(|loose| loose.stamp);
        at_start.visit(b"", &mut |path, file| {
            before.insert(path.to_vec(), stamp(file));
        });
        layer.root().visit(b"", &mut |path, file| {
            let is_old = match (before.get(path), stamp(file)) {
                (Some(Some(then)), Some(now)) => now.same_state(then),
                _ => false,
            };
            if !is_old {
                received.push(path::text(path));
            }
        });
        Some(Received { folder: path::text(path::bytes(layer.path())), paths: received })
    }

    /// The layers that have a file or folder at the inode's path, from the top down. The first one
    /// serves it.
    pub fn providers(&self, ino: Ino) -> Option<Vec<PathBuf>> {
        Some(self.providers_at(&self.path(ino)?))
    }

    pub(super) fn providers_at(&self, path: &[u8]) -> Vec<PathBuf> {
        let state = self.live.state();
        let layers = state.stack.providers(path).into_iter().filter_map(|id| state.stack.layer(id));
        layers.map(|layer| layer.path().into()).collect()
    }

    /// The layers whose changes are in a merged file, from the bottom up.
    pub fn merged_from(&self, ino: Ino) -> Option<Vec<PathBuf>> {
        let (Some(File::Derived(_)), Some(path)) = (self.file(ino), self.path(ino)) else {
            return None;
        };
        let stack = &self.live.state().stack;
        let layers = stack.merged_file(&path)?.layers.iter().filter_map(|id| stack.layer(*id));
        Some(layers.map(|layer| layer.path().into()).collect())
    }

    /// The names that whiteouts hide in a folder.
    pub fn hidden_in(&self, folder: Ino) -> Option<Vec<Hidden>> {
        let at = self.path(folder)?;
        let state = self.live.state();
        let folder = state.stack.find(&at)?.1.folder()?.clone();
        let name = |id| Some(path::text(path::bytes(state.stack.layer(id)?.path())));
        let whiteouts = state.stack.whiteouts_in(folder.layer_folders(), at.is_empty()).into_iter();
        let hidden = whiteouts.chain(state.stack.whiteouts_above(&at)).filter_map(|whiteout| {
            let hides = whiteout.hides.into_iter().filter_map(name).collect();
            Some(Hidden { path: path::text(&whiteout.name), layer: name(whiteout.layer)?, hides })
        });
        Some(hidden.collect())
    }

    /// The layer that a file's inode was read from, even if a newer version has replaced the file
    /// since. For a folder, this is the highest layer that has the folder.
    pub fn serving_layer(&self, ino: Ino) -> Option<PathBuf> {
        match self.file(ino) {
            Some(file) => Some(self.live.state().stack.layer(file.layer())?.path().into()),
            None => self.providers(ino)?.into_iter().next(),
        }
    }

    /// The path that the system's mount table shows as the mount's source: the first archive, or
    /// else the first layer.
    pub fn main_source(&self) -> PathBuf {
        let state = self.live.state();
        let layers = state.stack.layers();
        let main = layers.iter().find(|layer| layer.archive().is_some()).or(layers.first());
        main.map_or(PathBuf::new(), |layer| layer.path().into())
    }
}
