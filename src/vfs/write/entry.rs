//! A directory and a name of a writable tree, with what each branch and the lower tree have there.
//!
//! A branch is one of the folders on disk, and the lower tree is the snapshot of the archives, mods
//! and derived files. The parent module lists their order.

use std::fs;
use std::io;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::real::{Directory, FileId, Stat, stale};
use crate::layer::{File, LayerId};
use crate::path;
use crate::tree::{Folder, Node};
use crate::vfs::Kind;
use crate::vfs::follow::published::Published;

/// One of the folders on disk that a writable tree is merged from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Branch {
    /// The folder of `--write`.
    Write,
    /// A mod's upper directory, by its index in `Branches`.
    Upper(usize),
    /// The game's own folder.
    Game,
}

/// One directory of the tree, with what each branch and the lower tree bring to it.
#[derive(Clone)]
pub struct MergedDir {
    /// Its path, as it is listed.
    pub path: Vec<u8>,
    /// Its name in its parent. This is `None` for the root.
    pub entry: Option<Arc<Entry>>,
    pub lower: Option<Arc<Folder>>,
    /// The real directories, from the top down.
    pub directories: Vec<(Branch, Directory)>,
    /// If the game's folder cannot hold this directory: the upper directory that takes new names in it.
    pub forced_upper: Option<Branch>,
    /// It can be reached under more than one spelling.
    pub has_spellings: bool,
    /// inotify reports each change to its real directories, and to the directories above them.
    pub is_watched: bool,
    pub published: Arc<Published>,
}

/// A directory entry of one branch.
#[derive(Clone)]
pub struct Real {
    pub branch: Branch,
    pub directory: Directory,
    /// The name, as the disk spells it.
    pub name: Vec<u8>,
    pub stat: Stat,
    /// For a link to a folder that is merged with a lower folder: the folder that the link leads to.
    pub followed: Option<Directory>,
    /// For such a link where it is shown as a link: the hidden name that leads to the merged directory.
    pub shown_target: Option<Vec<u8>>,
}

/// What a program gets for a name.
#[derive(Clone)]
pub enum Served {
    Nothing,
    /// A file of the lower tree.
    Lower(File),
    /// Anything in a branch but a folder.
    Real(Real),
    Folder,
}

/// A value that changes whenever a name comes to mean something else.
#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    Nothing,
    /// The version id of a lower file.
    Lower(u64),
    Real(FileId),
    Folder,
}

/// One name in a [`MergedDir`]: what each branch and the lower tree have under it, and what is served.
pub struct Entry {
    pub parent: Arc<MergedDir>,
    /// The name as the program spelled it.
    pub asked: Vec<u8>,
    /// The name as it is listed.
    pub name: Vec<u8>,
    pub lower: Option<Node>,
    /// What the branches have under the name, from the top down, whether or not it is served.
    pub reals: Vec<Real>,
    /// The whiteouts for the name, from the top down.
    pub whiteouts: Vec<Real>,
    /// The highest upper directory that has a file or a whiteout under the name.
    pub top_upper: Option<Branch>,
    /// The mod whose whiteout hides the name in the game's folder.
    pub hiding_mod: Option<LayerId>,
    /// What would be served without the write folder.
    pub beneath: Served,
    pub served: Served,
    /// If the name is that of an SQLite log or journal: the database that it belongs to.
    pub database: Option<Box<Entry>>,
    /// If the program asked for a path with `\` in it as one name: that name, and its directory.
    pub literal: Option<(Arc<MergedDir>, Vec<u8>)>,
}

impl Served {
    pub fn of(real: Option<&Real>) -> Self {
        match real {
            None => Self::Nothing,
            Some(real) if real.is_folder() => Self::Folder,
            Some(real) => Self::Real(real.clone()),
        }
    }

    pub fn identity(&self) -> Identity {
        match self {
            Self::Nothing => Identity::Nothing,
            Self::Lower(file) => Identity::Lower(file.version_id()),
            Self::Real(real) => Identity::Real(real.stat.id),
            Self::Folder => Identity::Folder,
        }
    }

    pub fn exists(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder)
    }

    /// Whether it is anything but a folder or nothing.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::Lower(_) | Self::Real(_))
    }
}

impl Real {
    pub fn new(branch: Branch, directory: &Directory, name: Vec<u8>, stat: Stat) -> Self {
        Self {
            branch,
            directory: directory.clone(),
            name,
            stat,
            followed: None,
            shown_target: None,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.stat.kind() == Kind::Folder || self.followed.is_some()
    }

    /// Opens the very file that was found. It fails with ESTALE if another file has taken the name since.
    pub fn open(&self, flags: OFlags) -> io::Result<fs::File> {
        let file = match self.directory.open(&self.name, flags, 0) {
            Ok(file) => file,
            Err(error) => {
                let now = self.directory.stat_of(&self.name)?;
                let is_there = now.is_some_and(|now| now.id == self.stat.id);
                return Err(if is_there { error } else { stale() });
            }
        };
        // Opening a file for writing can make overlayfs copy it up, which renews its time of creation.
        let id = Stat::of(&file)?.id;
        if id.inode == self.stat.id.inode && id.kind == self.stat.id.kind {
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

impl MergedDir {
    pub fn directory(&self, branch: Branch) -> Option<&Directory> {
        self.directories.iter().find(|(own, _)| *own == branch).map(|(_, directory)| directory)
    }

    /// The real directory whose mode, times and extended attributes the merged one shows.
    pub fn main_directory(&self) -> Option<(Branch, &Directory)> {
        let preferred = [Some(Branch::Write), Some(Branch::Game), self.forced_upper];
        preferred.into_iter().flatten().find_map(|branch| Some((branch, self.directory(branch)?)))
    }

    /// Every name that a branch or the lower tree has here, sorted. A listing shows only some of them.
    pub fn candidate_names(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        for (branch, directory) in &self.directories {
            let mut listed = directory.names()?;
            listed.retain(|name| *branch == Branch::Game || !name.starts_with(path::WHITEOUT));
            names.extend(listed);
        }
        if let Some(lower) = &self.lower {
            names.extend(lower.children().map(|(name, _)| name.to_vec()));
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// The lower folder, unless that only holds files that were derived from real ones.
    pub fn layered(&self) -> Option<&Arc<Folder>> {
        self.lower.as_ref().filter(|folder| !folder.is_synthetic)
    }
}

impl Entry {
    /// Its path, as it is listed.
    pub fn path(&self) -> Vec<u8> {
        path::join(&self.parent.path, &self.name)
    }

    pub fn lower_file(&self) -> Option<&File> {
        self.lower.as_ref()?.file()
    }

    pub fn lower_folder(&self) -> Option<&Arc<Folder>> {
        self.lower.as_ref()?.folder()
    }

    pub fn real_in(&self, branch: Branch) -> Option<&Real> {
        self.reals.iter().find(|real| real.branch == branch)
    }

    pub fn whiteout_in(&self, branch: Branch) -> Option<&Real> {
        self.whiteouts.iter().find(|whiteout| whiteout.branch == branch)
    }

    /// Whether a listing of its directory shows it under the name that was asked for.
    pub fn is_listed(&self) -> bool {
        self.served.exists() && self.name == self.asked && self.literal.is_none()
    }
}
