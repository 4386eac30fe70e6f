//! One open folder of the real disk.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, mkdirat, openat, unlinkat};
use rustix::io::Errno;

use super::stat::Stat;
use crate::disk::Disk;
use crate::path;

const AS_FOLDER: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A path that leads to an open file, whatever its name is now and even if it has none.
pub fn descriptor_path(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// An open folder of the real disk. A clone shares the descriptor.
#[derive(Clone)]
pub struct Directory(Arc<Opened>);

struct Opened {
    descriptor: OwnedFd,
    real: PathBuf,
    is_behind_link: bool,
}

impl AsFd for Directory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.descriptor.as_fd()
    }
}

impl Directory {
    /// Opens the folder that a link has been resolved to.
    pub fn behind_link(disk: &Disk, real: PathBuf) -> io::Result<Self> {
        let descriptor = openat(CWD, &*disk.direct_path(&real), AS_FOLDER, Mode::empty())?;
        Ok(Self(Arc::new(Opened { descriptor, real, is_behind_link: true })))
    }

    /// Its real path when it was opened.
    pub fn real(&self) -> &Path {
        &self.0.real
    }

    pub fn real_of(&self, name: &[u8]) -> PathBuf {
        self.0.real.join(path::to_os(name))
    }

    /// A path to an entry, for the calls that take no descriptor of a folder.
    pub fn path_to(&self, name: &[u8]) -> PathBuf {
        descriptor_path(self).join(path::to_os(name))
    }

    /// Whether the way here went through a link, so that its real path is not its path in the tree.
    pub fn is_behind_link(&self) -> bool {
        self.0.is_behind_link
    }

    /// It returns `None` if nothing has this name.
    pub fn stat_of(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        if name.len() > path::NAME_MAX {
            return Ok(None);
        }
        match Stat::at(self, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn enter(&self, name: &[u8]) -> io::Result<Self> {
        let descriptor = openat(self, name, AS_FOLDER, Mode::empty())?;
        let is_behind_link = self.is_behind_link();
        Ok(Self(Arc::new(Opened { descriptor, real: self.real_of(name), is_behind_link })))
    }

    /// Enters a subfolder, after making it if it is missing.
    pub fn make_and_enter(&self, name: &[u8], mode: u16) -> io::Result<Self> {
        match mkdirat(self, name, Mode::from_raw_mode(mode.into())) {
            Ok(()) | Err(Errno::EXIST) => self.enter(name),
            Err(error) => Err(error.into()),
        }
    }

    /// Opens an entry. It follows no link, and does not wait if a pipe has taken a file's place.
    pub fn open(&self, name: &[u8], flags: OFlags, mode: u16) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(openat(self, name, flags, Mode::from_raw_mode(mode.into()))?.into())
    }

    pub fn unlink(&self, name: &[u8]) -> io::Result<()> {
        Ok(unlinkat(self, name, AtFlags::empty())?)
    }

    pub fn remove_folder(&self, name: &[u8]) -> io::Result<()> {
        Ok(unlinkat(self, name, AtFlags::REMOVEDIR)?)
    }

    pub fn names(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(descriptor_path(self))? {
            names.push(entry?.file_name().into_encoded_bytes());
        }
        Ok(names)
    }
}

/// The top of a folder that takes writes. It stays open, so renaming a folder above it does no harm.
pub struct Root {
    real: PathBuf,
    /// A path to the folder that does not lead through our own mount, which may cover the folder.
    direct_path: PathBuf,
    /// This is `None` if the folder has not been made yet.
    opened: Mutex<Option<Directory>>,
}

impl Root {
    pub fn new(disk: &Disk, real: PathBuf) -> Self {
        let root = Self {
            direct_path: disk.direct_path(&real).into_owned(),
            real,
            opened: Mutex::new(None),
        };
        _ = root.reopen();
        root
    }

    pub fn real(&self) -> &Path {
        &self.real
    }

    /// The open folder, or `None` if it was missing at mounting and [`Self::make`] has not been called since.
    /// Most mods never get an upper directory, so a missing one is not looked for at every lookup. A folder
    /// that was deleted and made anew is opened again.
    pub fn get(&self) -> Option<Directory> {
        let directory = self.opened.lock().clone()?;
        if Stat::of(&directory).is_ok_and(|stat| stat.links == 0) {
            return self.reopen().ok();
        }
        Some(directory)
    }

    /// Makes the folder, and those above it, if it is missing.
    pub fn make(&self, mode: u32) -> io::Result<Directory> {
        if let Some(directory) = self.get() {
            return Ok(directory);
        }
        fs::DirBuilder::new().recursive(true).mode(mode).create(&self.direct_path)?;
        self.reopen()
    }

    fn reopen(&self) -> io::Result<Directory> {
        let descriptor = openat(CWD, &self.direct_path, AS_FOLDER, Mode::empty())?;
        let opened = Opened { descriptor, real: self.real.clone(), is_behind_link: false };
        Ok(self.opened.lock().insert(Directory(Arc::new(opened))).clone())
    }
}
