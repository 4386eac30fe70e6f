//! The part of a game's folder that is scanned: the paths that other layers have too.
//!
//! A mount shows the game's folder as it is on disk, and needs its snapshot only to compare the mods with.
//! Scanning just their paths makes the start as quick for a large game as for a small one.

use foldhash::HashMap;

use crate::path::{self, Case};

/// The wanted names in one folder, in any letter case, each with what is wanted below it.
#[derive(Clone, Default)]
pub struct Scope {
    /// The folder's own name, as it was first given.
    name: Box<[u8]>,
    /// By the key of each name.
    children: HashMap<Box<[u8]>, Scope>,
    /// Another layer has a file or a whiteout here, which hides all that the game has below.
    is_whole: bool,
}

/// How much of a folder is wanted.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Nothing,
    Part(&'a Scope),
    Whole,
}

impl Scope {
    /// Adds a path, with all that is below it.
    pub fn add(&mut self, path: &[u8]) {
        let mut scope = self;
        for name in path::parts(path) {
            let child = scope.children.entry(Case::Insensitive.key(name).into());
            scope = child.or_insert_with(|| Self { name: name.into(), ..Self::default() });
        }
        scope.is_whole = true;
    }

    /// How much is wanted of the folder to which these names lead.
    pub fn extent(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Extent<'_> {
        let mut extent = Extent::Part(self);
        for name in names {
            extent = extent.of_child(name.as_ref());
        }
        extent
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.children.values().map(|child| &*child.name)
    }
}

impl Extent<'_> {
    pub fn of_child(self, name: &[u8]) -> Self {
        let Self::Part(scope) = self else { return self };
        match scope.children.get(&*Case::Insensitive.key(name)) {
            None => Self::Nothing,
            Some(child) if child.is_whole => Self::Whole,
            Some(child) => Self::Part(child),
        }
    }
}
