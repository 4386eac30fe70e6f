//! The set of paths in a game's folder that are scanned, which are the paths that other layers have
//! too.
//!
//! `play` serves the game's folder straight from the disk, and needs a snapshot of it only to
//! compare the mods with. Scanning just the mods' paths makes the start as quick for a large game
//! as for a small one.

use foldhash::HashMap;

use crate::path::{self, Case};

/// A tree of the paths to scan. Each node stands for one folder, and names match in any letter
/// case.
#[derive(Clone, Default)]
pub struct Scope {
    /// The folder's own name, as it was first given.
    name: Box<[u8]>,
    /// The scope of each wanted child, by the child's name in upper case.
    children: HashMap<Box<[u8]>, Scope>,
    /// Whether everything at and below this path is wanted. Another layer has a file or a whiteout
    /// here, which hides all that the game has below.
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
        for name in path::components(path) {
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
