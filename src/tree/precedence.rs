//! Precedence: which layer's file or folder a name stands for.

use std::ffi::OsString;
use std::sync::Arc;

use foldhash::HashSet;

use super::{Folder, Node, Part};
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
    /// In this layer's spelling.
    pub name: &'a [u8],
    pub layer: LayerId,
    pub what: Content<'a>,
    /// The layer that hides it, once `Rules::resolve` has run.
    pub lost_to: Option<LayerId>,
}

impl Candidate<'_> {
    pub fn is_folder(&self) -> bool {
        matches!(self.what, Content::Packed(_) | Content::Loose(_))
    }

    pub fn is_whiteout(&self) -> bool {
        matches!(self.what, Content::Whiteout)
    }

    pub fn part(&self) -> Option<Part> {
        match self.what {
            Content::File(file) => Some(Part::Own(file.clone())),
            Content::Packed(folder) => Some(Part::Packed(self.layer, folder.clone())),
            Content::Loose(folder) => Some(Part::Loose(self.layer, folder.clone())),
            Content::Whiteout => None,
        }
    }
}

/// What a name comes to, with the spelling in which it is listed.
pub enum Outcome<'a> {
    Nothing,
    File(&'a [u8], &'a File),
    Folder(&'a [u8], Vec<Part>),
}

/// A name in the root that a game reads from its own folder, even if its archive has it.
#[derive(Clone, Copy)]
pub struct LooseFirst {
    pub name: &'static [u8],
    pub folder: LayerId,
    /// The layer that the folder goes just above, for this name.
    pub above: LayerId,
    /// If set, the name is hidden in every layer but the folder and this one.
    pub only_with: Option<LayerId>,
}

/// The rules by which one stack's layers are merged.
#[derive(Clone)]
pub struct Rules {
    pub case: Case,
    /// A file and a folder of one name both stay.
    pub(super) keep_both: bool,
    pub(super) exclude: Arc<Globs>,
    /// The real paths of loose files and folders that are not part of the tree.
    pub(super) hidden: HashSet<OsString>,
    /// The archives in which an empty `.wh.` entry is a whiteout, and that have some.
    pub(super) with_whiteouts: HashSet<LayerId>,
    pub(super) loose_first: Option<LooseFirst>,
}

impl Rules {
    /// The candidates within a folder, those to one name together and from the lowest layer up. Within
    /// a layer they are in bytewise order of their whole paths.
    pub fn candidates<'a>(&self, parts: &'a [Part], is_root: bool) -> Vec<Candidate<'a>> {
        self.candidates_where(parts, is_root, |candidate| !self.is_hidden(candidate))
    }

    pub(super) fn is_hidden(&self, candidate: &Candidate) -> bool {
        let real = match candidate.what {
            Content::File(File::Loose(file)) => &file.real,
            Content::Loose(folder) => &folder.real,
            _ => return false,
        };
        self.hidden.contains(real.as_os_str())
    }

    pub(super) fn candidates_where<'a>(
        &self,
        parts: &'a [Part],
        is_root: bool,
        wanted: impl Fn(&Candidate) -> bool,
    ) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        for part in parts {
            let mut candidate = |name, what| {
                let candidate = Candidate { name, layer: part.layer(), what, lost_to: None };
                candidates.extend(Some(candidate).filter(&wanted));
            };
            match part {
                Part::Own(file) => candidate(SELF, Content::File(file)),
                Part::Packed(layer, folder) => {
                    let has_whiteouts = self.with_whiteouts.contains(layer);
                    for (name, node) in folder.children_by_rank() {
                        match node {
                            Node::File(file) => {
                                match whiteout_target(name, file).filter(|_| has_whiteouts) {
                                    Some(target) => candidate(target, Content::Whiteout),
                                    None => candidate(name, Content::File(file)),
                                }
                            }
                            Node::Folder(folder) => {
                                if has_whiteouts && folder.get(OPAQUE).is_some() {
                                    candidate(name, Content::Whiteout);
                                }
                                candidate(name, Content::Packed(folder));
                            }
                        }
                    }
                }
                Part::Loose(_, folder) => {
                    for entry in folder.entries.iter() {
                        match &entry.item {
                            Item::File(file) => match whiteout_target(&entry.name, file) {
                                Some(target) => candidate(target, Content::Whiteout),
                                None => candidate(&entry.name, Content::File(file)),
                            },
                            Item::Folder(folder) => {
                                if folder.is_opaque {
                                    candidate(&entry.name, Content::Whiteout);
                                }
                                candidate(&entry.name, Content::Loose(folder));
                            }
                            Item::Whiteout => candidate(&entry.name, Content::Whiteout),
                            Item::Skipped(_) => {}
                        }
                    }
                }
            }
        }
        // The sort is stable, so the layers stay in the order of the parts.
        candidates.sort_by(|a, b| self.case.compare(a.name, b.name));
        if let Some(LooseFirst { name, folder, above, only_with }) =
            self.loose_first.filter(|_| is_root)
        {
            if let Some(other) = only_with {
                candidates.retain(|it| {
                    [folder, other].contains(&it.layer) || !self.case.same(it.name, name)
                });
            }
            let mut groups = self.by_name(&mut candidates);
            if let Some(namesakes) = groups.find(|group| self.case.same(group[0].name, name))
                && let Some(last) = namesakes.iter().rposition(|it| it.layer == above)
            {
                namesakes[..=last].sort_by_key(|candidate| candidate.layer == folder);
            }
        }
        candidates
    }

    /// Splits `candidates` by name.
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

    /// Whether the game reads this path loose even when its archive has it.
    pub fn is_loose_first(&self, path: &[u8]) -> bool {
        self.loose_first.is_some_and(|rule| self.case.same(rule.name, path))
    }

    pub fn excludes(&self, folder: &[u8], name: &[u8]) -> bool {
        !self.exclude.is_empty() && self.exclude.matches(&crate::path::join(folder, name))
    }

    /// Decides among the candidates to one name, and marks those that lose.
    pub fn resolve<'a>(&self, namesakes: &mut [Candidate<'a>]) -> Outcome<'a> {
        // A whiteout ends all candidates of the layers below it.
        let whiteout =
            namesakes.iter().rposition(Candidate::is_whiteout).map(|at| namesakes[at].layer);
        let floor =
            namesakes.iter().position(|candidate| Some(candidate.layer) == whiteout).unwrap_or(0);
        let (gone, namesakes) = namesakes.split_at_mut(floor);
        gone.iter_mut().for_each(|candidate| candidate.lost_to = whiteout);

        let mut present = namesakes.iter().filter(|candidate| !candidate.is_whiteout());
        let Some(lowest) = present.next() else { return Outcome::Nothing };
        let spellings = present
            .filter(|candidate| candidate.layer == lowest.layer)
            .map(|candidate| candidate.name);
        let name = spellings.fold(lowest.name, Ord::min);
        if self.keep_both && namesakes.iter().any(Candidate::is_folder) {
            return Outcome::Folder(name, namesakes.iter().filter_map(Candidate::part).collect());
        }

        // From the top down, folders merge until a layer has a file; a file ends all below it.
        let (mut winner, mut ended_by) = (None::<Candidate>, None);
        for layer in namesakes.chunk_by_mut(|a, b| a.layer == b.layer).rev() {
            let Some(first) = layer.iter().find(|candidate| !candidate.is_whiteout()).copied()
            else {
                continue;
            };
            let top = *winner.get_or_insert(first);
            for (at, candidate) in
                layer.iter_mut().filter(|candidate| !candidate.is_whiteout()).enumerate()
            {
                candidate.lost_to = match ended_by {
                    Some(layer) => Some(layer),
                    None if at == 0 => {
                        (top.is_folder() != candidate.is_folder()).then_some(top.layer)
                    }
                    None => (!first.is_folder() || !candidate.is_folder()).then_some(first.layer),
                };
            }
            ended_by = ended_by.or((!first.is_folder()).then_some(first.layer));
        }
        match winner.map(|candidate| candidate.what) {
            Some(Content::File(file)) => Outcome::File(name, file),
            _ => {
                let standing = namesakes.iter().filter(|candidate| candidate.lost_to.is_none());
                Outcome::Folder(name, standing.filter_map(Candidate::part).collect())
            }
        }
    }
}

/// The name that this file hides, if it is a whiteout.
fn whiteout_target<'a>(name: &'a [u8], file: &File) -> Option<&'a [u8]> {
    name.strip_prefix(WHITEOUT).filter(|target| !target.is_empty() && file.rough_size() == 0)
}
