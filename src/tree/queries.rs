//! Looks up files in a stack's tree, and finds out which layers they come from.
//!
//! The tree itself keeps only the winner of each name. To tell which layers lost, as `which` and
//! `conflicts` do, these functions go through the layers' own folders again, by the same rules.

use std::path::Path;

use foldhash::HashSet;

use super::archive_trees::ArchiveTree;
use super::{Candidate, LayerFolder, Node, Outcome, Stack};
use crate::format::Format;
use crate::layer::{ArchiveLayer, File, GameFolder, Item, Layer, LayerId};
use crate::path::{self, Case};

/// A whiteout in one folder of the tree, which is a layer's mark that deletes a name from the
/// layers beneath.
pub struct Whiteout {
    /// The name that is deleted.
    pub name: Vec<u8>,
    pub layer: LayerId,
    /// The lower layers that have this name, from the highest to the lowest.
    pub hides: Vec<LayerId>,
}

impl Stack {
    /// Lists the layers that have something at `path`. The layer that serves it comes first, and
    /// the others follow from the highest to the lowest. For a derived file, the layer of its main
    /// input counts as serving it.
    pub fn providers(&self, path: &[u8]) -> Vec<LayerId> {
        let mut layers = Vec::new();
        if let Some((_, Node::File(File::Derived(file)))) = self.find(path) {
            let main = &file.inputs()[0];
            layers.push(main.layer);
            // A derived file's main input may lie at another path, as an image does that was
            // converted to a texture. The lower layers' files at that path have lost too.
            if !main.path.is_empty() {
                layers.extend(self.layers_having(&main.path));
            }
        }
        layers.extend(self.layers_having(path));
        let mut seen = HashSet::default();
        layers.retain(|layer| seen.insert(*layer));
        layers
    }

    /// Lists the layers that have something at `path`: first those that are served, and then those
    /// that have lost, each from the highest to the lowest. Derived files do not count.
    fn layers_having(&self, path: &[u8]) -> Vec<LayerId> {
        let mut layer_folders = self.layer_roots();
        let mut layers: Vec<_> = layer_folders.iter().rev().map(LayerFolder::layer).collect();
        // A layer's folder can lose to a higher layer's file or whiteout. All below that folder has
        // then lost too, so such folders are followed down as well.
        let mut lost: Vec<LayerFolder> = Vec::new();
        for (depth, name) in
            path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).enumerate()
        {
            let is_it = |candidate: &Candidate| {
                self.rules().case.same(candidate.name, name) && !self.rules().is_hidden(candidate)
            };
            let mut same_named = self.rules().candidates_where(
                &layer_folders,
                depth == 0 && !self.has_subdir(),
                is_it,
            );
            let outcome = self.rules().resolve(&mut same_named);
            same_named.reverse();
            same_named.sort_by_key(|candidate| candidate.lost_to.is_some());
            let standing =
                same_named.iter().take_while(|candidate| candidate.lost_to.is_none()).count();
            same_named.extend(self.rules().candidates_where(&lost, false, is_it).iter().rev());

            layers = same_named
                .iter()
                .filter(|candidate| !candidate.is_whiteout())
                .map(|candidate| candidate.layer)
                .collect();
            let still_lost =
                same_named[standing..].iter().filter(|candidate| candidate.is_folder());
            let next_lost = still_lost.filter_map(Candidate::layer_folder).collect();
            layer_folders = if let Outcome::Folder(_, layer_folders) = outcome {
                layer_folders
            } else {
                Vec::new()
            };
            lost = next_lost;
        }
        layers
    }

    /// Returns the layer that the others modify. That is the game's archive or else its folder. If
    /// no game was named, it is the lowest archive in an engine's format, or else the lowest layer.
    pub fn base(&self) -> &Layer {
        let is_engine_archive = |layer: &&Layer| {
            !layer.is_mod() && layer.format().is_some_and(|format| !format.is_general_purpose)
        };
        let game =
            self.roles().game_archive.or(self.roles().game_folder).and_then(|id| self.layer(id));
        game.or_else(|| self.layers().iter().find(is_engine_archive)).unwrap_or(&self.layers()[0])
    }

    /// If the game's archive has this format, returns the path of the game's folder, and that
    /// archive.
    pub fn game_with_archive(&self, format: &Format) -> Option<(&Path, &ArchiveLayer)> {
        let folder = self.layer(self.roles().game_folder?)?;
        let layer = self.layer(self.roles().game_archive?)?.archive()?;
        (layer.archive().format() == format).then_some((folder.path(), layer))
    }

    /// Whether a writable mount matches the names in the game's folder and the write folder in any
    /// letter case. That is the default only for a Windows game. `chosen` is the value of `--case`,
    /// if that was given.
    pub fn ignores_real_case(&self, chosen: Option<Case>) -> bool {
        let played = self.roles().played_folder().and_then(|id| self.layer(id));
        match (chosen, played) {
            (Some(case), _) => case == Case::Insensitive,
            (None, Some(folder)) => GameFolder::read(&self.context().disk, folder.path())
                .is_ok_and(|top| top.is_for_windows()),
            (None, None) => false,
        }
    }

    /// The file that one layer has at `path`, whether or not the tree serves it.
    pub fn file_in(&self, layer: &Layer, path: &[u8]) -> Option<File> {
        let Some(loose) = layer.loose() else {
            return self
                .archive_tree(layer)?
                .descend(path::components(path))?
                .1
                .own_file()
                .cloned();
        };
        let child = |item: Item, name| match item {
            Item::Folder(folder) => Some(folder.find_by(self.rules().case, name)?.item.clone()),
            _ => None,
        };
        match path::components(path).try_fold(Item::Folder(loose.root().clone()), child)? {
            Item::File(file) => Some(file),
            _ => None,
        }
    }

    /// Looks up a path that a user typed. Returns the path as the tree spells it, and its node.
    pub fn find(&self, path: &[u8]) -> Option<(Vec<u8>, Node)> {
        self.root().find_path(path)
    }

    /// Returns the file that a game would get for `path`. Unlike `find`, this also reaches an entry
    /// whose name is unknown, in an archive that stores hashes, by hashing the path.
    pub fn find_file(&self, path: &[u8]) -> Option<File> {
        let known = self.find(path).and_then(|(_, node)| node.own_file().cloned());
        let tidy = path::normalise(path);
        if known.is_some() || self.rules().exclude.covers(&tidy) {
            return known;
        }
        let names = [path, &tidy].map(|path| path::join(self.subdir(), path));
        let unnamed = |view: &ArchiveTree| {
            let archive = &view.archive;
            let odd = &view.laid_out.odd;
            let index = archive.hashed()?;
            self.layer(archive.layer).filter(|layer| layer.place().is_whole_layer_at_root())?;
            let entry = names.iter().find_map(|name| index.find_path(name))? as u32;
            odd.binary_search(&entry).is_ok().then(|| File::Packed(archive.clone(), entry))
        };
        self.layers().iter().rev().filter_map(|layer| self.tree_of_archive(layer)).find_map(unnamed)
    }

    /// Lists every file with its path, sorted by path.
    ///
    /// A tree that ignores case has one spelling for each folder, though an archive's entries may
    /// spell it in several ways. If the tree is a single archive, each path here has its entry's
    /// own spelling.
    pub fn files_as_stored(&self) -> Vec<(Vec<u8>, File)> {
        let mut files = self.root().files(b"");
        if self.sole_archive().is_some() && self.rules().case == Case::Insensitive {
            for (listed, file) in &mut files {
                let File::Packed(archive, entry) = file else { continue };
                let entry = *entry as usize;
                let stored = archive
                    .path(entry)
                    .or_else(|| self.entry_names(&self.layers()[0])?.name(entry));
                let stored = path::normalise(stored.unwrap_or_default());
                if self.rules().case.same(&stored, listed) {
                    *listed = stored;
                }
            }
            files.sort_by(|a, b| a.0.cmp(&b.0));
        }
        files
    }

    /// Lists the whiteouts in the union of `layer_folders`, whether or not they hide anything.
    /// `is_root` says whether that folder is the root of the tree.
    pub fn whiteouts_in(&self, layer_folders: &[LayerFolder], is_root: bool) -> Vec<Whiteout> {
        let rules = self.rules();
        let mut found = Vec::new();
        for same_named in
            rules.by_name(&mut rules.candidates(layer_folders, is_root && !self.has_subdir()))
        {
            let top = same_named.iter().rfind(|candidate| {
                candidate.is_whiteout() && !candidate.name.starts_with(path::WHITEOUT)
            });
            let Some(&Candidate { name, layer, .. }) = top else { continue };
            let below = same_named
                .iter()
                .take_while(|candidate| candidate.layer != layer)
                .filter(|candidate| !candidate.is_whiteout());
            let mut hides: Vec<_> = below.map(|candidate| candidate.layer).collect();
            hides.reverse();
            found.push(Whiteout { name: name.into(), layer, hides });
        }
        found
    }

    /// Lists the names that are missing from the folder at `path` because of a whiteout for that
    /// folder itself, or for one above it. That happens when a folder is deleted and then made
    /// again: it then starts empty, and hides what the lower layers have in it.
    pub fn whiteouts_above(&self, path: &[u8]) -> Vec<Whiteout> {
        let mut folder = self.root().clone();
        let mut found = Vec::new();
        for name in path::components(path) {
            let mut whiteouts = self.whiteouts_in(folder.layer_folders(), false);
            whiteouts.retain(|whiteout| self.rules().case.same(&whiteout.name, name));
            for Whiteout { layer, hides, .. } in whiteouts {
                let lower = self.tree_of(|id| hides.contains(&id)).find_path(path);
                let children = lower
                    .iter()
                    .filter_map(|(_, node)| node.folder())
                    .flat_map(|inner| inner.children());
                found.extend(children.map(|(name, node)| {
                    let hides = node.file().map_or(hides.clone(), |file| vec![file.layer()]);
                    Whiteout { name: name.into(), layer, hides }
                }));
            }
            let Some(inner) = folder.get(name).and_then(Node::folder).cloned() else { break };
            folder = inner;
        }
        found
    }

    /// The path of the layer that a file of this tree comes from.
    pub fn layer_path(&self, file: &File) -> &Path {
        self.layer(file.layer()).map_or(Path::new(""), Layer::path)
    }
}
