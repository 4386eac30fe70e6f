//! Parses the way in which a user names a layer, such as `loose:mods/red -> textures`.

use std::path::{Path, PathBuf};

use crate::disk::{Disk, VisitedPaths};
use crate::error::{Result, ensure};
use crate::{limits, path};

/// How the path of a [`Spec`] is to be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The path is recognised by its content. It may go on into an archive, as in `mod.zip/data`.
    Source,
    /// Written `loose:`. A folder is read as loose files even if it holds a multi-file archive, and
    /// a file is taken as a plain file even if it is an archive.
    Loose,
    /// Written `game:`. The path is an installed game, which stands for its folder with the archive
    /// that its engine would load on top.
    Game,
    /// The path is a list of mods, or a folder of mods.
    List,
}

/// How a mod is placed if the user has given no `-> FOLDER` for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Target {
    /// The mod is placed by comparing its paths with the game's.
    #[default]
    Automatic,
    /// From `--into`: the mod's files belong in this folder of the tree, though the download may
    /// wrap them in a folder of its own.
    Into(Vec<u8>),
    /// From `--plugins`: the mod gets a subfolder of its own in this folder of the tree.
    Plugins(Vec<u8>),
    /// A mod manager has already unpacked the mod, so its top corresponds exactly to this folder of
    /// the tree. `None` stands for the game's data folder.
    LaidOut(Option<Vec<u8>>),
}

impl Target {
    /// Normalises a folder of the tree that the user has written, and refuses one that leads
    /// outside the tree.
    pub fn folder(text: &[u8]) -> Result<Vec<u8>> {
        let folder = path::normalise(text);
        ensure!(
            path::components(&folder).all(path::is_safe),
            refused,
            "'{}' cannot be a folder of the tree",
            path::Escaped(text)
        );
        limits::check_depth(path::components(&folder).count() + 1)?;
        Ok(folder)
    }
}

/// A layer as the user names it, before it is opened.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub kind: Kind,
    pub path: PathBuf,
    /// The folder of the tree at which the layer appears, if the user has written `-> FOLDER`.
    pub to: Option<Vec<u8>>,
    /// Whether the user has given the layer as a mod, such as with `--mods` or as a MOD of `play`. A mod
    /// is placed in the game automatically, and its junk is hidden.
    pub is_mod: bool,
    /// How a mod is placed if `to` is not given.
    pub target: Target,
    /// The encoding of the archive's names, if a list of mods gives one for this layer.
    pub encoding: Option<String>,
}

impl Spec {
    pub fn new(kind: Kind, path: PathBuf) -> Self {
        Self { kind, path, to: None, is_mod: false, target: Target::Automatic, encoding: None }
    }

    /// Reads `[loose:|game:]SOURCE[ -> FOLDER]`.
    pub fn parse(text: &Path) -> Self {
        let parse = |text| Self::parse_in(&Disk::default(), Path::new(""), text);
        match path::bytes(text).strip_prefix(b"game:") {
            Some(folder) if !text.exists() => Self { kind: Kind::Game, ..parse(folder) },
            _ => parse(path::bytes(text)),
        }
    }

    /// Reads `[loose:]SOURCE[ -> FOLDER]`, as one line of a list of mods. A relative path starts at
    /// `folder`. If a file exists under the whole text, an arrow in the text is part of that file's
    /// name.
    pub fn parse_in(disk: &Disk, folder: &Path, text: &[u8]) -> Self {
        let (kind, text) =
            text.strip_prefix(b"loose:").map_or((Kind::Source, text), |rest| (Kind::Loose, rest));
        let whole = Self::new(kind, folder.join(path::to_os(text)));
        let arrow = memchr::memmem::rfind(text, b"->");
        match arrow.filter(|_| disk.resolve(&whole.path, &mut VisitedPaths::new()).is_err()) {
            None => whole,
            Some(at) => Self {
                path: folder.join(path::to_os(text[..at].trim_ascii_end())),
                to: Some(path::normalise(text[at + 2..].trim_ascii())),
                ..whole
            },
        }
    }

    pub fn into_mod(self) -> Self {
        Self { is_mod: true, ..self }
    }
}
