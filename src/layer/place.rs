//! Where a layer sits in the tree, and which of its files it keeps to itself.

use std::borrow::Cow;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Context;
use crate::error::Error;
use crate::litter;
use crate::path::{self, Case, Escaped};

pub const IGNORE_FILE: &[u8] = b".arcfsignore";

/// Which of a layer's folders is used, and where that appears. It stays the same through edits.
#[derive(Clone, Default, PartialEq)]
pub struct Place {
    /// The folder of the layer that is used. It is empty for the layer's top.
    pub from: Vec<u8>,
    /// The folder of the tree at which that appears. It is empty for the root.
    pub to: Vec<u8>,
    pub basis: Basis,
}

/// Who chose a layer's place.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Basis {
    /// Nobody did. A layer that is no mod is never moved.
    #[default]
    Plain,
    /// The user did, with an arrow, `--into` or `--plugins`.
    Directed,
    /// arcfs did, by the mod's paths.
    Found,
    /// The mod matches nothing, and the user has been told.
    Unmatched,
}

impl Place {
    pub fn new(from: &[u8], to: &[u8]) -> Self {
        Self { from: from.into(), to: to.into(), basis: Basis::Plain }
    }

    pub fn is_plain(&self) -> bool {
        self.from.is_empty() && self.to.is_empty()
    }

    /// The path in the tree of a tidy path in the layer, unless that lies outside `from`.
    pub fn apply<'a>(&self, case: Case, path: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        // The one file that is used appears in `to` under its own name.
        let is_the_file = !self.from.is_empty() && case.same(path, &self.from);
        let rest = if is_the_file {
            path::split(path).1
        } else {
            path::strip_folder(case, path, &self.from)?
        };
        Some(if self.to.is_empty() { rest.into() } else { path::join(&self.to, rest).into() })
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.from[..] {
            [] => write!(f, "its files go into ")?,
            from => write!(f, "the files in its folder {} go into ", Escaped(from))?,
        }
        match &self.to[..] {
            [] => write!(f, "the game's top folder"),
            to => write!(f, "{}/", Escaped(to)),
        }
    }
}

/// What one layer leaves out: what its `.arcfsignore` files name, and if it is a mod, its litter.
#[derive(Clone, Default)]
pub struct Filter {
    pub hides_litter: bool,
    /// The rules of each `.arcfsignore`, with the folder that it lies in.
    ignores: Vec<(Vec<u8>, Gitignore)>,
}

impl Filter {
    pub fn new(hides_litter: bool) -> Self {
        Self { hides_litter, ignores: Vec::new() }
    }

    /// The folders in which an `.arcfsignore` counts: the layer's top, and the folder of it that is
    /// used.
    pub fn tops(place: &Place) -> impl Iterator<Item = &[u8]> {
        std::iter::once(&[][..]).chain(Some(&place.from[..]).filter(|from| !from.is_empty()))
    }

    /// Adds the rules of the `.arcfsignore` in `folder`, which warnings call `file`.
    pub fn add(&mut self, context: &Context, folder: &[u8], file: &Path, text: &str) {
        let mut builder = GitignoreBuilder::new("");
        _ = builder.case_insensitive(context.case() == Case::Insensitive);
        let warn = |cause: String| context.warn(Error::refused(cause).at(file));
        for (number, line) in
            (1..).zip(text.lines().flat_map(|line| line.split('\r')).chain(["/.arcfsignore"]))
        {
            if line.contains(char::REPLACEMENT_CHARACTER) && !line.starts_with('#') {
                warn(format!("line {number} is left out: it is not UTF-8"));
            } else if let Err(error) = builder.add_line(None, line) {
                warn(format!("line {number} is left out: {error}"));
            }
        }
        match builder.build() {
            Ok(rules) => self.ignores.push((folder.into(), rules)),
            Err(error) => warn(error.to_string()),
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.hides_litter && !self.has_ignores()
    }

    pub fn has_ignores(&self) -> bool {
        !self.ignores.is_empty()
    }

    /// Whether the filter hides this path of the layer, or a folder above it.
    pub fn hides(&self, path: &[u8], is_folder: bool) -> bool {
        (self.hides_litter && path::parts(path).any(litter::is_litter))
            || self.ignores(path, is_folder)
    }

    /// Whether an `.arcfsignore` hides this path. A whiteout is judged by the name that it hides, or
    /// else the pattern `.*` would undo every whiteout.
    pub fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        match path::split(path) {
            (folder, path::OPAQUE) => !folder.is_empty() && self.names(folder, true),
            (folder, name) => match name.strip_prefix(path::WHITEOUT) {
                Some(target @ [_, ..]) => [false, true]
                    .iter()
                    .all(|&is_folder| self.names(&path::join(folder, target), is_folder)),
                _ => self.names(path, is_folder),
            },
        }
    }

    /// Whether a pattern matches this path, or a folder above it.
    fn names(&self, path: &[u8], is_folder: bool) -> bool {
        let is_ignored = |(folder, rules): &(Vec<u8>, Gitignore)| {
            let Some(rest) = path::strip_folder(Case::Insensitive, path, folder) else {
                return false;
            };
            let above = memchr::memchr_iter(b'/', rest).map(|at| (&rest[..at], true));
            let mut ways = above.chain([(rest, is_folder)]);
            ways.any(|(path, is_folder)| rules.matched(path::to_os(path), is_folder).is_ignore())
        };
        self.ignores.iter().any(is_ignored)
    }
}
