//! How the user names a layer.

use std::path::{Path, PathBuf};

use crate::disk::{Disk, VisitedPaths};
use crate::error::{Result, ensure};
use crate::{limits, path};

/// What a path is to be taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Recognised by its content. The path may go on into an archive.
    Source,
    /// A folder that is read as loose files whatever it holds, or a file that is left unopened.
    Loose,
    /// An installed game: its folder, and above that the archive which its engine would load.
    Game,
    /// A list of mods, or a folder of them.
    List,
}

/// How a mod that has no arrow is to be placed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Target {
    /// The mod is placed by its own paths.
    #[default]
    Automatic,
    /// It is laid out as this folder is, perhaps inside a wrapper.
    Into(Vec<u8>),
    /// It gets a folder of its own in this one.
    Plugins(Vec<u8>),
    /// A mod manager has laid it out as this folder is, or with none as the game's data folder.
    LaidOut(Option<Vec<u8>>),
}

impl Target {
    /// A folder of the tree, as the user wrote it.
    pub fn folder(text: &[u8]) -> Result<Vec<u8>> {
        let folder = path::normalise(text);
        ensure!(
            path::parts(&folder).all(path::is_safe),
            refused,
            "'{}' cannot be a folder of the tree",
            path::Escaped(text)
        );
        limits::check_depth(path::parts(&folder).count() + 1)?;
        Ok(folder)
    }
}

/// A source as the user gives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub kind: Kind,
    pub path: PathBuf,
    /// The folder of the tree at which it is to appear, if the user has said so.
    pub to: Option<Vec<u8>>,
    pub is_mod: bool,
    pub target: Target,
    /// The label of the encoding of its names, if one was given for it alone.
    pub encoding: Option<String>,
}

impl Spec {
    pub fn new(kind: Kind, path: PathBuf) -> Self {
        Self { kind, path, to: None, is_mod: false, target: Target::Automatic, encoding: None }
    }

    /// Reads `[loose:]SOURCE[ -> FOLDER]`.
    pub fn parse(text: &Path) -> Self {
        Self::parse_in(&Disk::default(), Path::new(""), path::bytes(text))
    }

    /// A relative path starts at `folder`.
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
