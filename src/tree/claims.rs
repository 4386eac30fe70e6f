//! Precedence: which of the layers' claims to one name stand.

use std::ffi::OsString;
use std::sync::Arc;

use foldhash::HashSet;

use super::{Folder, Node};
use crate::glob::Globs;
use crate::layer::{File, Item, LooseFolder};
use crate::path::{Case, SELF, WHITEOUT};

/// What one layer brings to one merged folder. A loose layer can bring several spellings of it.
#[derive(Clone)]
pub enum Part {
    Packed(usize, Arc<Folder>),
    Loose(usize, Arc<LooseFolder>),
    /// A file at the folder's own path.
    Own(File),
}

impl Part {
    pub fn layer(&self) -> usize {
        match self {
            Self::Packed(layer, _) | Self::Loose(layer, _) => *layer,
            Self::Own(file) => file.layer(),
        }
    }

    /// Whether this is an archive's folder with a file at `path` below it.
    pub fn has_packed(&self, path: &[u8]) -> bool {
        let Self::Packed(_, folder) = self else { return false };
        folder.descend(crate::path::parts(path)).is_some_and(|(_, node)| node.own_file().is_some())
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Packed(_, a), Self::Packed(_, b)) => Arc::ptr_eq(a, b),
            (Self::Loose(_, a), Self::Loose(_, b)) => Arc::ptr_eq(a, b),
            (Self::Own(a), Self::Own(b)) => a.serial() == b.serial(),
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Claimed<'a> {
    File(&'a File),
    Packed(&'a Arc<Folder>),
    Loose(&'a Arc<LooseFolder>),
    Whiteout,
}

#[derive(Clone, Copy)]
pub struct Claim<'a> {
    /// In this layer's spelling.
    pub name: &'a [u8],
    pub layer: usize,
    pub what: Claimed<'a>,
    /// The layer that hides it, once `Rules::settle` has run.
    pub lost_to: Option<usize>,
}

impl Claim<'_> {
    pub fn is_folder(&self) -> bool {
        matches!(self.what, Claimed::Packed(_) | Claimed::Loose(_))
    }

    pub fn is_whiteout(&self) -> bool {
        matches!(self.what, Claimed::Whiteout)
    }

    pub fn part(&self) -> Option<Part> {
        match self.what {
            Claimed::File(file) => Some(Part::Own(file.clone())),
            Claimed::Packed(folder) => Some(Part::Packed(self.layer, folder.clone())),
            Claimed::Loose(folder) => Some(Part::Loose(self.layer, folder.clone())),
            Claimed::Whiteout => None,
        }
    }
}

/// What a name comes to, with the spelling in which it is listed.
pub enum Outcome<'a> {
    Nothing,
    File(&'a [u8], &'a File),
    Folder(&'a [u8], Vec<Part>),
}

pub struct Rules {
    pub case: Case,
    /// A file and a folder of one name both stay.
    pub(super) keep_both: bool,
    pub(super) exclude: Globs,
    /// The real paths of loose files and folders that are not part of the tree.
    pub(super) hidden: HashSet<OsString>,
    /// At this path of the root, this layer beats the one just above it.
    pub(super) exception: Option<(&'static [u8], usize)>,
}

impl Rules {
    /// The claims within a folder, those to one name together and from the lowest layer up. Within
    /// a layer they are in bytewise order of their whole paths.
    pub fn claims<'a>(&self, parts: &'a [Part], is_root: bool) -> Vec<Claim<'a>> {
        self.claims_where(parts, is_root, |claim| !self.is_hidden(claim))
    }

    pub(super) fn is_hidden(&self, claim: &Claim) -> bool {
        let real = match claim.what {
            Claimed::File(File::Loose(file)) => &file.real,
            Claimed::Loose(folder) => &folder.real,
            _ => return false,
        };
        self.hidden.contains(real.as_os_str())
    }

    pub(super) fn claims_where<'a>(
        &self,
        parts: &'a [Part],
        is_root: bool,
        wanted: impl Fn(&Claim) -> bool,
    ) -> Vec<Claim<'a>> {
        let mut claims = Vec::new();
        for part in parts {
            let mut claim = |name, what| {
                let claim = Claim { name, layer: part.layer(), what, lost_to: None };
                claims.extend(Some(claim).filter(&wanted));
            };
            match part {
                Part::Own(file) => claim(SELF, Claimed::File(file)),
                Part::Packed(_, folder) => {
                    for (name, node) in folder.children_by_rank() {
                        match node {
                            Node::File(file) => claim(name, Claimed::File(file)),
                            Node::Folder(folder) => claim(name, Claimed::Packed(folder)),
                        }
                    }
                }
                Part::Loose(_, folder) => {
                    for entry in &folder.entries {
                        match &entry.item {
                            Item::File(file) => match whiteout_target(&entry.name, file) {
                                Some(target) => claim(target, Claimed::Whiteout),
                                None => claim(&entry.name, Claimed::File(file)),
                            },
                            Item::Folder(folder) => claim(&entry.name, Claimed::Loose(folder)),
                            Item::Skipped(_) => {}
                        }
                    }
                }
            }
        }
        let rank = |claim: &Claim<'a>| match self.exception {
            Some((name, layer))
                if is_root && claim.layer == layer && self.case.same(name, claim.name) =>
            {
                2 * layer + 3
            }
            _ => 2 * claim.layer,
        };
        claims
            .sort_by(|a, b| self.case.compare(a.name, b.name).then_with(|| rank(a).cmp(&rank(b))));
        claims
    }

    /// Splits `claims` by name.
    pub fn rivals<'s, 'a>(
        &self,
        claims: &'s mut [Claim<'a>],
    ) -> impl Iterator<Item = &'s mut [Claim<'a>]> + use<'s, 'a> {
        let case = self.case;
        claims.chunk_by_mut(move |a, b| case.same(a.name, b.name))
    }

    /// Whether the game reads this path loose even when its archive has it.
    pub fn is_exception(&self, path: &[u8]) -> bool {
        self.exception.is_some_and(|(name, _)| self.case.same(name, path))
    }

    pub fn excludes(&self, folder: &[u8], name: &[u8]) -> bool {
        !self.exclude.is_empty() && self.exclude.matches(&crate::path::join(folder, name))
    }

    /// Decides among the claims to one name, and marks those that lose.
    pub fn settle<'a>(&self, rivals: &mut [Claim<'a>]) -> Outcome<'a> {
        // A whiteout ends all claims of the layers below it.
        let whiteout = rivals.iter().rposition(Claim::is_whiteout).map(|at| rivals[at].layer);
        let floor = rivals.iter().position(|claim| Some(claim.layer) == whiteout).unwrap_or(0);
        let (gone, rivals) = rivals.split_at_mut(floor);
        gone.iter_mut().for_each(|claim| claim.lost_to = whiteout);

        let mut present = rivals.iter().filter(|claim| !claim.is_whiteout());
        let Some(lowest) = present.next() else { return Outcome::Nothing };
        let spellings = present.filter(|claim| claim.layer == lowest.layer).map(|claim| claim.name);
        let name = spellings.fold(lowest.name, Ord::min);
        if self.keep_both && rivals.iter().any(Claim::is_folder) {
            return Outcome::Folder(name, rivals.iter().filter_map(Claim::part).collect());
        }

        // From the top down, folders merge until a layer has a file; a file ends all below it.
        let (mut winner, mut ended_by) = (None::<Claim>, None);
        for layer in rivals.chunk_by_mut(|a, b| a.layer == b.layer).rev() {
            let Some(first) = layer.iter().find(|claim| !claim.is_whiteout()).copied() else {
                continue;
            };
            let top = *winner.get_or_insert(first);
            for (at, claim) in layer.iter_mut().filter(|claim| !claim.is_whiteout()).enumerate() {
                claim.lost_to = match ended_by {
                    Some(layer) => Some(layer),
                    None if at == 0 => (top.is_folder() != claim.is_folder()).then_some(top.layer),
                    None => (!first.is_folder() || !claim.is_folder()).then_some(first.layer),
                };
            }
            ended_by = ended_by.or((!first.is_folder()).then_some(first.layer));
        }
        match winner.map(|claim| claim.what) {
            Some(Claimed::File(file)) => Outcome::File(name, file),
            _ => {
                let standing = rivals.iter().filter(|claim| claim.lost_to.is_none());
                Outcome::Folder(name, standing.filter_map(Claim::part).collect())
            }
        }
    }
}

/// The name that this loose file hides, if it is a whiteout.
pub fn whiteout_target<'a>(name: &'a [u8], file: &File) -> Option<&'a [u8]> {
    name.strip_prefix(WHITEOUT).filter(|target| !target.is_empty() && file.rough_size() == 0)
}
