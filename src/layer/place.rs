//! Where a layer's files appear in the tree ([`Place`]), and which of them are left out
//! ([`Filter`]).

use std::borrow::Cow;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Context;
use crate::error::Error;
use crate::junk;
use crate::path::{self, Case, Escaped};

pub const IGNORE_FILE: &[u8] = b".arcfsignore";
/// Names what to pack besides the engine's own types. It has the syntax of `IGNORE_FILE`.
pub const INCLUDE_FILE: &[u8] = b".arcfsinclude";

/// Which of a layer's folders is used, and where that folder appears in the tree. A user writes
/// this as `mod.zip/from -> to`. A layer keeps its place when its files are edited.
#[derive(Clone, Default, PartialEq)]
pub struct Place {
    /// The folder of the layer that is used, or a single file. It is empty for the layer's top.
    pub from: Vec<u8>,
    /// The folder of the tree at which the files of `from` appear. It is empty for the root.
    pub to: Vec<u8>,
    pub basis: Basis,
}

/// Who chose a layer's place.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Basis {
    /// Nobody has chosen a place for the layer yet. Only mods are ever placed
    /// automatically.
    #[default]
    Unplaced,
    /// The user has placed the layer, with `->`, `--into` or `--plugins`.
    Directed,
    /// arcfs has placed the mod, by comparing its paths with the game's.
    Found,
    /// None of the mod's paths match the game's, and the user has been warned of that.
    Unmatched,
}

impl Place {
    pub fn new(from: &[u8], to: &[u8]) -> Self {
        Self { from: from.into(), to: to.into(), basis: Basis::Unplaced }
    }

    /// Whether the layer's paths are the tree's paths, with no folder selected or added.
    pub fn is_whole_layer_at_root(&self) -> bool {
        self.from.is_empty() && self.to.is_empty()
    }

    /// Converts a normalised path in the layer to its path in the tree. The result is `None` if the
    /// path lies outside `from`.
    pub fn apply<'a>(&self, case: Case, path: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        // `from` may name a single file, which then appears in `to` under its own name.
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

/// Decides which files of one layer are left out of the tree: those that its `.arcfsignore` files
/// name, and in a mod also junk such as `__MACOSX`.
#[derive(Clone, Default)]
pub struct Filter {
    pub hides_junk: bool,
    /// The rules of each `.arcfsignore`, with the folder that it lies in.
    ignores: Vec<(Vec<u8>, Gitignore)>,
}

impl Filter {
    pub fn new(hides_junk: bool) -> Self {
        Self { hides_junk, ignores: Vec::new() }
    }

    /// The folders of a layer in which an `.arcfsignore` is read: the layer's top, and the folder
    /// `from` of its place.
    pub fn tops(place: &Place) -> impl Iterator<Item = &[u8]> {
        std::iter::once(&[][..]).chain(Some(&place.from[..]).filter(|from| !from.is_empty()))
    }

    /// Adds the rules in `text`, which is the `.arcfsignore` of the layer's folder `folder`.
    /// Warnings about bad lines name `file`.
    pub fn add(&mut self, context: &Context, folder: &[u8], file: &Path, text: &str) {
        let text = format!("{text}\n/.arcfsignore\n/.arcfsinclude");
        self.ignores.push((folder.into(), parse_patterns(context, file, &text)));
    }

    pub fn is_empty(&self) -> bool {
        !self.hides_junk && !self.has_ignores()
    }

    pub fn has_ignores(&self) -> bool {
        !self.ignores.is_empty()
    }

    /// Whether the filter hides this path of the layer, or a folder above it.
    pub fn hides(&self, path: &[u8], is_folder: bool) -> bool {
        (self.hides_junk && path::components(path).any(junk::is_junk))
            || self.ignores(path, is_folder)
    }

    /// Whether an `.arcfsignore` hides this path. A whiteout such as `.wh.a` is judged by the name
    /// `a` that it deletes. Otherwise the common pattern `.*` would hide every whiteout.
    pub fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        match path::split(path) {
            (folder, path::OPAQUE) => !folder.is_empty() && self.matches(folder, true),
            (folder, name) => match name.strip_prefix(path::WHITEOUT) {
                Some(target @ [_, ..]) => [false, true]
                    .iter()
                    .all(|&is_folder| self.matches(&path::join(folder, target), is_folder)),
                _ => self.matches(path, is_folder),
            },
        }
    }

    /// Whether a pattern matches this path, or a folder above it.
    fn matches(&self, path: &[u8], is_folder: bool) -> bool {
        let is_ignored = |(folder, rules): &(Vec<u8>, Gitignore)| {
            // The folder comes from the layer's place, which a user may write in any letter case.
            let Some(rest) = path::strip_folder(Case::Insensitive, path, folder) else {
                return false;
            };
            let above = memchr::memchr_iter(b'/', rest).map(|at| (&rest[..at], true));
            let mut ancestors = above.chain([(rest, is_folder)]);
            ancestors
                .any(|(path, is_folder)| rules.matched(path::to_os(path), is_folder).is_ignore())
        };
        self.ignores.iter().any(is_ignored)
    }
}

/// Reads patterns in gitignore's syntax. A bad line is left out, with a warning about `file`.
pub fn parse_patterns(context: &Context, file: &Path, text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    _ = builder.case_insensitive(context.case() == Case::Insensitive);
    let warn = |cause: String| context.warn(Error::refused(cause).at(file));
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        if line.contains(char::REPLACEMENT_CHARACTER) && !line.starts_with('#') {
            warn(format!("line {number} is left out: it is not UTF-8"));
        } else if let Err(error) = builder.add_line(None, line) {
            warn(format!("line {number} is left out: {error}"));
        }
    }
    builder.build().unwrap_or_else(|error| {
        warn(error.to_string());
        Gitignore::empty()
    })
}
