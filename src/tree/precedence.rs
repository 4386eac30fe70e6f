//! Decides which layer's file or folder a name stands for in the merged tree.
//!
//! The rules are those of overlayfs. The highest layer wins. Folders merge with the folders beneath
//! them, down to the first layer that has a file or a whiteout under that name. Names are compared
//! by the stack's case rule, and a name is listed as the lowest layer spells it, so that a mod does
//! not change the game's spelling.

use std::ffi::OsString;
use std::sync::Arc;

use foldhash::HashSet;

use super::{Folder, LayerFolder, Node};
use crate::glob::Globs;
use crate::layer::{File, Item, LayerId, LooseFolder};
use crate::path::{Case, OPAQUE, SELF, WHITEOUT};

/// What one layer has under a name.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    File(&'a File),
    Packed(&'a Arc<Folder>),
    Loose(&'a Arc<LooseFolder>),
    Whiteout,
}

/// One layer's entry for a name, which competes with those of the other layers.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// The name, as this layer spells it.
    pub name: &'a [u8],
    pub layer: LayerId,
    pub what: Content<'a>,
    /// The layer that hides this candidate. `Rules::resolve` sets it, and leaves it `None` for a
    /// candidate that is served.
    pub lost_to: Option<LayerId>,
}

impl Candidate<'_> {
    pub fn is_folder(&self) -> bool {
        matches!(self.what, Content::Packed(_) | Content::Loose(_))
    }

    pub fn is_whiteout(&self) -> bool {
        matches!(self.what, Content::Whiteout)
    }

    pub fn layer_folder(&self) -> Option<LayerFolder> {
        match self.what {
            Content::File(file) => Some(LayerFolder::Own(file.clone())),
            Content::Packed(folder) => Some(LayerFolder::Packed(self.layer, folder.clone())),
            Content::Loose(folder) => Some(LayerFolder::Loose(self.layer, folder.clone())),
            Content::Whiteout => None,
        }
    }
}

/// What a name stands for in the merged tree, together with the spelling in which it is listed.
pub enum Outcome<'a> {
    Nothing,
    File(&'a [u8], &'a File),
    Folder(&'a [u8], Vec<LayerFolder>),
}

/// An exception for one name in the root, such as a configuration file, that a game reads from its
/// own folder even if its archive has that name.
#[derive(Clone, Copy)]
pub struct LooseFirst {
    pub name: &'static [u8],
    pub folder: LayerId,
    /// For this one name, the game's folder ranks just above this layer, which is the game's
    /// archive.
    pub above: LayerId,
    /// If this is set, the name is hidden in every layer except the game's folder and this one.
    pub hidden_in_all_but: Option<LayerId>,
}

/// The rules by which one stack's layers are merged.
#[derive(Clone)]
pub struct Rules {
    pub case: Case,
    /// If this is set, a file and a folder of one name are both kept, and the file appears inside
    /// the folder as `@self`.
    pub(super) keeps_file_and_folder: bool,
    pub(super) exclude: Arc<Globs>,
    /// The real paths of loose files and folders that are not part of the tree.
    pub(super) hidden: HashSet<OsString>,
    /// The archives that contain whiteouts. In any other archive, an entry named `.wh.NAME` is an
    /// ordinary file.
    pub(super) with_whiteouts: HashSet<LayerId>,
    pub(super) loose_first: Option<LooseFirst>,
}

impl Rules {
    /// Lists the entries of all the layer folders at one path. The candidates for one name are
    /// adjacent, from the lowest layer up.
    pub fn candidates<'a>(
        &self,
        layer_folders: &'a [LayerFolder],
        is_root: bool,
    ) -> Vec<Candidate<'a>> {
        self.candidates_where(layer_folders, is_root, |candidate| !self.is_hidden(candidate))
    }

    pub(super) fn is_hidden(&self, candidate: &Candidate) -> bool {
        let real = match candidate.what {
            Content::File(File::Loose(file)) => &file.real,
            Content::Loose(folder) => &folder.real,
            _ => return false,
        };
        self.hidden.contains(real.as_os_str())
    }

    /// Like [`Self::candidates`], but lists exactly the candidates for which `wanted` holds, even
    /// hidden ones.
    pub(super) fn candidates_where<'a>(
        &self,
        layer_folders: &'a [LayerFolder],
        is_root: bool,
        wanted: impl Fn(&Candidate) -> bool,
    ) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        for layer_folder in layer_folders {
            self.visit_entries(layer_folder, |name, what| {
                let candidate =
                    Candidate { name, layer: layer_folder.layer(), what, lost_to: None };
                if wanted(&candidate) {
                    candidates.push(candidate);
                }
            });
        }
        // The sort is stable, so the candidates for one name stay in the order of their layers.
        candidates.sort_by(|a, b| self.case.compare(a.name, b.name));
        if is_root && let Some(rule) = self.loose_first {
            self.apply_loose_first(rule, &mut candidates);
        }
        candidates
    }

    /// Calls `visit` for each entry of a layer folder. A whiteout is passed under the name that it
    /// deletes. An opaque folder is passed twice, as a whiteout and then as a folder, which has the
    /// same effect.
    fn visit_entries<'a>(
        &self,
        layer_folder: &'a LayerFolder,
        mut visit: impl FnMut(&'a [u8], Content<'a>),
    ) {
        match layer_folder {
            LayerFolder::Own(file) => visit(SELF, Content::File(file)),
            LayerFolder::Packed(layer, folder) => {
                let has_whiteouts = self.with_whiteouts.contains(layer);
                for (name, node) in folder.children_by_rank() {
                    match node {
                        Node::File(file) => match whiteout_target(name, file) {
                            Some(target) if has_whiteouts => visit(target, Content::Whiteout),
                            _ => visit(name, Content::File(file)),
                        },
                        Node::Folder(folder) => {
                            if has_whiteouts && folder.get(OPAQUE).is_some() {
                                visit(name, Content::Whiteout);
                            }
                            visit(name, Content::Packed(folder));
                        }
                    }
                }
            }
            LayerFolder::Loose(_, folder) => {
                for entry in folder.entries.iter() {
                    match &entry.item {
                        Item::File(file) => match whiteout_target(&entry.name, file) {
                            Some(target) => visit(target, Content::Whiteout),
                            None => visit(&entry.name, Content::File(file)),
                        },
                        Item::Folder(folder) => {
                            if folder.is_opaque {
                                visit(&entry.name, Content::Whiteout);
                            }
                            visit(&entry.name, Content::Loose(folder));
                        }
                        Item::Whiteout => visit(&entry.name, Content::Whiteout),
                        Item::Skipped(_) => {}
                    }
                }
            }
        }
    }

    /// Reorders the candidates for the rule's name, so that the game's folder wins over the game's
    /// archive.
    fn apply_loose_first(&self, rule: LooseFirst, candidates: &mut Vec<Candidate>) {
        let has_the_name = |candidate: &Candidate| self.case.same(candidate.name, rule.name);
        if let Some(other) = rule.hidden_in_all_but {
            let allowed = [rule.folder, other];
            candidates
                .retain(|candidate| !has_the_name(candidate) || allowed.contains(&candidate.layer));
        }
        if let Some(same_named) = self.by_name(candidates).find(|group| has_the_name(&group[0]))
            && let Some(last) =
                same_named.iter().rposition(|candidate| candidate.layer == rule.above)
        {
            same_named[..=last].sort_by_key(|candidate| candidate.layer == rule.folder);
        }
    }

    /// Splits the result of `candidates` into groups that have one name.
    pub fn by_name<'s, 'a>(
        &self,
        candidates: &'s mut [Candidate<'a>],
    ) -> impl Iterator<Item = &'s mut [Candidate<'a>]> + use<'s, 'a> {
        let case = self.case;
        candidates.chunk_by_mut(move |a, b| case.same(a.name, b.name))
    }

    /// Whether the file or folder at this real path is left out of the tree.
    pub fn hides(&self, real: &std::path::Path) -> bool {
        self.hidden.contains(real.as_os_str())
    }

    /// Whether a hidden file, such as a layer's archive, is at or below this real path.
    pub fn hides_at_or_below(&self, real: &std::path::Path) -> bool {
        let real = crate::path::bytes(real);
        self.hidden.iter().map(crate::path::bytes).any(|hidden| {
            let (start, rest) = hidden.split_at(real.len().min(hidden.len()));
            self.case.same(start, real) && matches!(rest, [] | [b'/', ..])
        })
    }

    /// Whether the game reads this path from its folder even when its archive has the path too.
    pub fn is_loose_first(&self, path: &[u8]) -> bool {
        self.loose_first.is_some_and(|rule| self.case.same(rule.name, path))
    }

    pub fn excludes(&self, folder: &[u8], name: &[u8]) -> bool {
        !self.exclude.is_empty() && self.exclude.matches(&crate::path::join(folder, name))
    }

    /// Decides what a name stands for, given all its candidates from the lowest layer up. Each
    /// candidate that loses has its `lost_to` set.
    pub fn resolve<'a>(&self, same_named: &mut [Candidate<'a>]) -> Outcome<'a> {
        // The highest whiteout removes the candidates of all layers below its own.
        let whiteout =
            same_named.iter().rposition(Candidate::is_whiteout).map(|at| same_named[at].layer);
        let floor =
            same_named.iter().position(|candidate| Some(candidate.layer) == whiteout).unwrap_or(0);
        let (gone, same_named) = same_named.split_at_mut(floor);
        for candidate in gone.iter_mut() {
            candidate.lost_to = whiteout;
        }

        let mut present = same_named.iter().filter(|candidate| !candidate.is_whiteout());
        let Some(lowest) = present.next() else { return Outcome::Nothing };
        let spellings = present
            .filter(|candidate| candidate.layer == lowest.layer)
            .map(|candidate| candidate.name);
        let name = spellings.fold(lowest.name, Ord::min);
        if self.keeps_file_and_folder && same_named.iter().any(Candidate::is_folder) {
            return Outcome::Folder(
                name,
                same_named.iter().filter_map(Candidate::layer_folder).collect(),
            );
        }

        // From the top down, folders merge until some layer has a file. That file ends the merge,
        // and everything beneath it is hidden.
        let mut winner: Option<Candidate> = None;
        let mut ended_by = None;
        for same_layer in same_named.chunk_by_mut(|a, b| a.layer == b.layer).rev() {
            let mut present = same_layer.iter_mut().filter(|candidate| !candidate.is_whiteout());
            let Some(first) = present.next() else { continue };
            let top = *winner.get_or_insert(*first);
            let is_of_another_kind = top.is_folder() != first.is_folder();
            first.lost_to = ended_by.or(is_of_another_kind.then_some(top.layer));
            // When case is ignored, one layer can have several spellings of a name. Its folders all
            // merge, but otherwise its first spelling wins.
            for other in present {
                let merges = first.is_folder() && other.is_folder();
                other.lost_to = ended_by.or((!merges).then_some(first.layer));
            }
            if !first.is_folder() {
                ended_by.get_or_insert(first.layer);
            }
        }
        match winner.map(|candidate| candidate.what) {
            Some(Content::File(file)) => Outcome::File(name, file),
            _ => {
                let standing = same_named.iter().filter(|candidate| candidate.lost_to.is_none());
                Outcome::Folder(name, standing.filter_map(Candidate::layer_folder).collect())
            }
        }
    }
}

/// The name that this file hides, if it is a whiteout.
fn whiteout_target<'a>(name: &'a [u8], file: &File) -> Option<&'a [u8]> {
    name.strip_prefix(WHITEOUT).filter(|target| !target.is_empty() && file.rough_size() == 0)
}
