//! The options with which a stack is opened.

use std::path::PathBuf;

use super::combine::CopyOrigins;
use crate::layer::{Purpose, ReadOptions, Spec};
use crate::path::Case;

/// What the user chose about a stack: its layers, and how to read them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub purpose: Purpose,
    /// The layers, from the bottom up.
    pub layers: Vec<Spec>,
    /// The rule for letter case. With `None`, case is ignored if a layer's engine ignores it, or if
    /// there are mods and no two of the game's files differ only in case.
    pub case: Option<Case>,
    pub subdir: Vec<u8>,
    /// If set, a `subdir` that does not exist gives an empty tree, and no error.
    pub may_lack_subdir: bool,
    pub exclude: Vec<String>,
    pub reading: ReadOptions,
    /// If set, an engine's own assets are also shown as ordinary files, and replaced by those.
    pub previews: bool,
    /// If set, a text file that several layers change is served with all their changes.
    pub merges: bool,
    /// If this is set, arcfs warns of a file that was copied up into a write folder, once the file
    /// that it was copied from has changed. The function reads the records of those copies.
    pub copy_origins: Option<CopyOrigins>,
    /// A folder that goes on top of the layers, and takes the writes.
    pub write: Option<PathBuf>,
    /// The real paths of loose files and folders to leave out.
    pub hidden: Vec<PathBuf>,
}

impl Options {
    /// Whether the tree is to stand in for a game's folder, under `arcfs play`.
    pub fn plays(&self) -> bool {
        self.purpose == Purpose::Play
    }

    /// Whether a layer's ordinary files, such as images, are converted and replace the game's
    /// assets.
    pub fn converts_mod_files(&self) -> bool {
        self.previews || self.plays()
    }
}
