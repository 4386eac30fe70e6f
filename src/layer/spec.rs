//! How the user names a layer.

use std::path::{Path, PathBuf};

use crate::path;

/// A source as the user gives it.
#[derive(Clone, Debug)]
pub enum Spec {
    /// Recognised by its content.
    Source(PathBuf),
    /// A folder that is read as loose files, whatever it holds.
    Loose(PathBuf),
    /// An installed game: its folder, and above that the archive which its engine would load.
    Game(PathBuf),
}

impl Spec {
    pub fn parse(text: &Path) -> Self {
        match path::bytes(text).strip_prefix(b"loose:") {
            Some(folder) => Self::Loose(path::to_os(folder).into_owned().into()),
            None => Self::Source(text.into()),
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::Source(path) | Self::Loose(path) | Self::Game(path)) = self;
        path
    }

    pub fn path_mut(&mut self) -> &mut PathBuf {
        let (Self::Source(path) | Self::Loose(path) | Self::Game(path)) = self;
        path
    }
}
