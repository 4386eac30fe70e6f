//! A folder and a name of a writable tree, with what each source has there.

use std::fs;
use std::io;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::home::{Home, stale};
use super::real::{Directory, FileId, Status};
use crate::layer::File;
use crate::path;
use crate::tree::{Folder, Node};
use crate::vfs::Kind;
use crate::vfs::follow::published::Published;

/// One folder of the tree, with what each source brings to it.
#[derive(Clone)]
pub struct Site {
    /// Its path, as it is listed.
    pub path: Vec<u8>,
    /// This is `None` for the root.
    pub entry: Option<Arc<Entry>>,
    pub lower: Option<Arc<Folder>>,
    pub game: Option<Directory>,
    pub write: Option<Directory>,
    /// It can be reached under more than one spelling.
    pub has_spellings: bool,
    /// An event will tell of each change to its real entries, and to those of the folders above it.
    pub is_heard: bool,
    pub published: Arc<Published>,
}

/// An entry of a real folder.
#[derive(Clone)]
pub struct Real {
    pub home: Home,
    pub directory: Directory,
    /// The name, as the disk spells it.
    pub name: Vec<u8>,
    pub status: Status,
    /// Set for a link to a folder that is merged with a lower one, while it is being entered.
    pub followed: Option<Directory>,
    /// Set for such a link where it is shown as a link: the hidden name that leads to the merged folder.
    pub shown_target: Option<Vec<u8>>,
}

/// What a program gets for a name.
#[derive(Clone)]
pub enum Served {
    Nothing,
    /// A file of the lower tree.
    Version(File),
    /// Anything real but a folder.
    Real(Real),
    Folder,
}

/// Tells whether a name still stands for the same thing.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Nothing,
    Version(u64),
    Real(FileId),
    Folder,
}

/// One name in a [`Site`]: what each source has under it, and which of them is served.
pub struct Entry {
    pub folder: Arc<Site>,
    /// The name as the program spelled it.
    pub asked: Vec<u8>,
    /// The name as it is listed.
    pub name: Vec<u8>,
    pub lower: Option<Node>,
    pub game: Option<Real>,
    pub kept: Option<Real>,
    pub write: Option<Real>,
    /// The whiteout in the folder of `--write` that hides what is beneath.
    pub whiteout: Option<Real>,
    /// What would be served without the folder of `--write`.
    pub beneath: Served,
    pub served: Served,
    /// If the program asked for a path with `\` in it as one name: that name, and its folder.
    pub literal: Option<(Arc<Site>, Vec<u8>)>,
}

impl Served {
    pub fn meaning(&self) -> Meaning {
        match self {
            Self::Nothing => Meaning::Nothing,
            Self::Version(file) => Meaning::Version(file.serial()),
            Self::Real(real) => Meaning::Real(real.status.id),
            Self::Folder => Meaning::Folder,
        }
    }

    pub fn exists(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder)
    }

    pub(super) fn of(real: Option<&Real>) -> Self {
        match real {
            None => Self::Nothing,
            Some(real) if real.is_folder() => Self::Folder,
            Some(real) => Self::Real(real.clone()),
        }
    }
}

impl Real {
    pub fn new(home: Home, directory: &Directory, name: Vec<u8>, status: Status) -> Self {
        Self {
            home,
            directory: directory.clone(),
            name,
            status,
            followed: None,
            shown_target: None,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.status.kind() == Kind::Folder || self.followed.is_some()
    }

    /// Opens the very file that was found. It is stale if another has taken its name since.
    pub fn open(&self, flags: OFlags) -> io::Result<fs::File> {
        let file = match self.directory.open(&self.name, flags, 0) {
            Ok(file) => file,
            Err(error) => {
                let now = self.directory.status_of(&self.name)?;
                let is_there = now.is_some_and(|now| now.id == self.status.id);
                return Err(if is_there { error } else { stale() });
            }
        };
        // Opening a file for writing can make overlayfs copy it, which renews its time of creation.
        let id = Status::of(&file)?.id;
        if id.inode == self.status.id.inode && id.kind == self.status.id.kind {
            Ok(file)
        } else {
            Err(stale())
        }
    }

    pub fn enter(&self) -> io::Result<Directory> {
        match &self.followed {
            Some(directory) => Ok(directory.clone()),
            None => self.directory.enter(&self.name),
        }
    }
}

impl Site {
    pub fn directory(&self, home: Home) -> Option<&Directory> {
        match home {
            Home::Write => self.write.as_ref(),
            Home::Game => self.game.as_ref(),
            Home::Kept(_) => None,
        }
    }

    /// Whether a mod's whiteout hides what the game's folder has under this name.
    pub fn hides_games(&self, name: &[u8]) -> bool {
        self.lower.as_ref().is_some_and(|lower| lower.has_whiteout(name))
    }

    /// The lower folder, unless that only holds derived files.
    pub fn layered(&self) -> Option<&Arc<Folder>> {
        self.lower.as_ref().filter(|folder| !folder.is_scaffold)
    }
}

impl Entry {
    /// Its path, as it is listed.
    pub fn path(&self) -> Vec<u8> {
        path::join(&self.folder.path, &self.name)
    }

    pub fn lower_file(&self) -> Option<&File> {
        self.lower.as_ref()?.file()
    }

    /// Whether a mod's whiteout hides this name in the game's folder, or a folder above it.
    pub fn is_hidden_in_game(&self) -> bool {
        self.folder.hides_games(&self.asked)
            || self.folder.entry.as_ref().is_some_and(|above| above.is_hidden_in_game())
    }

    /// Its real entries, from the top down.
    pub fn reals(&self) -> impl Iterator<Item = &Real> {
        [&self.write, &self.kept, &self.game].into_iter().flatten()
    }

    pub fn real_in(&self, home: Home) -> Option<&Real> {
        self.reals().find(|real| real.home == home)
    }

    /// Whether a listing of its folder shows it under the name that was asked for.
    pub fn is_listed(&self) -> bool {
        self.served.exists() && self.name == self.asked && self.literal.is_none()
    }
}
