//! Finding files in a stack's tree, and the layers that they come from.

use std::path::Path;

use foldhash::HashSet;

use super::stack::View;
use super::{Candidate, Node, Outcome, Part, Stack};
use crate::format::Format;
use crate::layer::{ArchiveLayer, File, GameFolder, Item, Layer, LayerId};
use crate::path::{self, Case};

/// A deletion in one folder of the tree.
pub struct Whiteout {
    /// The name that it hides.
    pub name: Vec<u8>,
    pub layer: LayerId,
    /// The layers below that have this name, from the top down.
    pub hides: Vec<LayerId>,
}

impl Stack {
    /// The layers that have something at `path`: first the one that serves it, then those that it
    /// hides or, for a folder, merges with, from the top down.
    pub fn providers(&self, path: &[u8]) -> Vec<LayerId> {
        let mut layers = Vec::new();
        if let Some((_, Node::File(File::Derived(file)))) = self.find(path) {
            let main = &file.inputs()[0];
            layers.push(main.layer);
            // An asset that was made from one layer's image hides the images of the layers below.
            if !main.path.is_empty() {
                layers.extend(self.layers_having(&main.path));
            }
        }
        layers.extend(self.layers_having(path));
        let mut seen = HashSet::default();
        layers.retain(|layer| seen.insert(*layer));
        layers
    }

    /// The layers that have something at `path`, from the top down. Derived files do not count.
    fn layers_having(&self, path: &[u8]) -> Vec<LayerId> {
        let mut parts = self.root_parts();
        let mut layers: Vec<_> = parts.iter().rev().map(Part::layer).collect();
        // What a folder that lost holds at the same path is hidden too.
        let mut lost: Vec<Part> = Vec::new();
        for (depth, name) in
            path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).enumerate()
        {
            let is_it = |candidate: &Candidate| {
                self.rules().case.same(candidate.name, name) && !self.rules().is_hidden(candidate)
            };
            let mut namesakes =
                self.rules().candidates_where(&parts, depth == 0 && !self.has_subdir(), is_it);
            let outcome = self.rules().resolve(&mut namesakes);
            namesakes.reverse();
            namesakes.sort_by_key(|candidate| candidate.lost_to.is_some());
            let standing =
                namesakes.iter().take_while(|candidate| candidate.lost_to.is_none()).count();
            namesakes.extend(self.rules().candidates_where(&lost, false, is_it).iter().rev());

            layers = namesakes
                .iter()
                .filter(|candidate| !candidate.is_whiteout())
                .map(|candidate| candidate.layer)
                .collect();
            let still_lost = namesakes[standing..].iter().filter(|candidate| candidate.is_folder());
            let next_lost = still_lost.filter_map(Candidate::part).collect();
            parts = if let Outcome::Folder(_, parts) = outcome { parts } else { Vec::new() };
            lost = next_lost;
        }
        layers
    }

    /// The layer that the others modify: a game's archive, else the lowest archive of an engine, else
    /// the lowest layer.
    pub fn base(&self) -> &Layer {
        let is_an_engines = |layer: &&Layer| {
            !layer.is_mod() && layer.format().is_some_and(|format| !format.is_general)
        };
        let game =
            self.roles().game_archive.or(self.roles().game_folder).and_then(|id| self.layer(id));
        game.or_else(|| self.layers().iter().find(is_an_engines)).unwrap_or(&self.layers()[0])
    }

    /// The game's folder and its archive, if that has this format.
    pub fn game_with_archive(&self, format: &Format) -> Option<(&Path, &ArchiveLayer)> {
        let folder = self.layer(self.roles().game_folder?)?;
        let layer = self.layer(self.roles().game_archive?)?.archive()?;
        (layer.archive().format() == format).then_some((folder.path(), layer))
    }

    /// Whether the files of the real folders match in any letter case. `chosen` is the value of
    /// `--case`, if that was given.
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
            return self.archive_tree(layer)?.descend(path::parts(path))?.1.own_file().cloned();
        };
        let child = |item: Item, name| match item {
            Item::Folder(folder) => Some(folder.find_by(self.rules().case, name)?.item.clone()),
            _ => None,
        };
        match path::parts(path).try_fold(Item::Folder(loose.root().clone()), child)? {
            Item::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn find(&self, path: &[u8]) -> Option<(Vec<u8>, Node)> {
        self.root().find_path(path)
    }

    /// The file that a game would get for this path, even one whose name the tree does not know.
    pub fn find_file(&self, path: &[u8]) -> Option<File> {
        let known = self.find(path).and_then(|(_, node)| node.own_file().cloned());
        let tidy = path::normalise(path);
        if known.is_some() || self.rules().exclude.covers(&tidy) {
            return known;
        }
        let names = [path, &tidy].map(|path| path::join(self.subdir(), path));
        let unnamed = |view: &View| {
            let archive = &view.archive;
            let odd = &view.laid_out.odd;
            let index = archive.hashed()?;
            self.layer(archive.layer).filter(|layer| layer.place().is_plain())?;
            let entry = names.iter().find_map(|name| index.find_path(name))? as u32;
            odd.binary_search(&entry).is_ok().then(|| File::Packed(archive.clone(), entry))
        };
        self.layers().iter().rev().filter_map(|layer| self.view_of(layer)).find_map(unnamed)
    }

    /// Every file, by path. Where the tree is one archive, the folders in each path are spelled as
    /// that entry spells them, and not as they are listed.
    pub fn files_as_stored(&self) -> Vec<(Vec<u8>, File)> {
        let mut files = self.root().files(b"");
        if self.sole_archive().is_some() && self.rules().case == Case::Insensitive {
            for (listed, file) in &mut files {
                let File::Packed(archive, entry) = file else { continue };
                let entry = *entry as usize;
                let stored =
                    archive.path(entry).or_else(|| self.naming(&self.layers()[0])?.name(entry));
                let stored = path::normalise(stored.unwrap_or_default());
                if self.rules().case.same(&stored, listed) {
                    *listed = stored;
                }
            }
            files.sort_by(|a, b| a.0.cmp(&b.0));
        }
        files
    }

    /// The whiteouts in the folder that these parts make, whether or not they hide anything.
    pub fn whiteouts_in(&self, parts: &[Part], is_root: bool) -> Vec<Whiteout> {
        let rules = self.rules();
        let mut found = Vec::new();
        for namesakes in rules.by_name(&mut rules.candidates(parts, is_root && !self.has_subdir()))
        {
            let top = namesakes.iter().rfind(|candidate| {
                candidate.is_whiteout() && !candidate.name.starts_with(path::WHITEOUT)
            });
            let Some(&Candidate { name, layer, .. }) = top else { continue };
            let below = namesakes
                .iter()
                .take_while(|candidate| candidate.layer != layer)
                .filter(|candidate| !candidate.is_whiteout());
            let mut hides: Vec<_> = below.map(|candidate| candidate.layer).collect();
            hides.reverse();
            found.push(Whiteout { name: name.into(), layer, hides });
        }
        found
    }

    /// Lists the files that lower layers have in the folder at `path`, but that are hidden since a
    /// whiteout hides that folder or one above it. That happens when a folder is deleted and then made
    /// again.
    pub fn whiteouts_above(&self, path: &[u8]) -> Vec<Whiteout> {
        let mut folder = self.root().clone();
        let mut found = Vec::new();
        for name in path::parts(path) {
            let mut whiteouts = self.whiteouts_in(folder.parts(), false);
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
