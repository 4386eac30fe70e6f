//! Resolves paths, and opens and lists what they lead to.
//!
//! arcfs resolves symbolic links itself, one component at a time, for two reasons. A mount may
//! cover its own sources, as `play` covers the game's folder, so the kernel's resolution would lead
//! back into the mount. And a mount must watch every link and folder on the way to a source, to
//! notice when the path comes to mean something else.
//!
//! A *real* path is one that is absolute and has no symbolic link in it.

use std::borrow::Cow;
use std::fs::{self, File, Metadata, OpenOptions, ReadDir};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use super::disk_file::DiskFile;
use super::history::History;
use crate::error::{At, Result};

/// The most links that are followed in one path. Linux has the same limit.
const MOST_LINKS: usize = 40;

/// A function that tells whether a real path is the mount point of a paused arcfs server. Touching
/// such a mount hangs until the server is resumed. The `arcfs` program sets this on systems that
/// have mounts.
pub static IS_PAUSED_MOUNT: OnceLock<fn(&Path) -> bool> = OnceLock::new();

/// The error for a path that leads into a paused mount.
#[derive(Debug)]
struct PausedMount;

impl fmt::Display for PausedMount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an arcfs mount whose server is paused; continue it, or `arcfs unmount` it")
    }
}

impl std::error::Error for PausedMount {}

fn refuse_paused_mount(real: &Path) -> io::Result<()> {
    if IS_PAUSED_MOUNT.get().is_some_and(|is_paused| is_paused(real)) {
        return Err(io::Error::other(PausedMount));
    }
    Ok(())
}

/// Which events in a folder matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// Only the creation, removal and renaming of entries, for a folder that is merely on the way
    /// to a source.
    Names,
    /// Writes to its files as well.
    Contents,
}

/// Is told about each folder before anything in that folder is examined. The folder can then be
/// watched first, so that no change is missed.
pub trait Observer: Send + Sync {
    /// Starts watching the folder `real`. `direct_path` leads to it without going through the mount.
    fn watch(&self, real: &Path, direct_path: &Path, interest: Interest);

    /// Asks for `real` to be reported as changed a little later, because examining it has failed
    /// for a reason that may pass with no event.
    fn retry(&self, real: &Path);

    /// Whether another arcfs server is mounted at `real`. Such a folder is skipped, since two
    /// mounts that each showed the other would recurse for ever.
    fn is_another_mount(&self, real: &Path) -> bool;

    /// Makes the next `stat` of this path ask its file system, and not the kernel's cache. That is
    /// needed on a FUSE disk that ignores case, where the kernel caches each spelling of a name
    /// separately.
    fn revalidate(&self, _direct_path: &Path) {}

    /// The record of events about the file at `real`. The result is `None` unless the file's folder
    /// is watched and reports every change.
    fn history(self: Arc<Self>, real: &Path) -> Option<History>;
}

/// The folder that a mount covers, with a way to reach its own content beneath the mount.
pub struct CoveredFolder {
    pub real: PathBuf,
    /// A descriptor of the folder that was opened before mounting.
    pub beneath: File,
}

/// The access to the disk that all layers use. For a mount, it reaches beneath the mount point and
/// has each folder watched. The default value is plain access.
#[derive(Clone, Default)]
pub struct Disk {
    pub cover: Option<Arc<CoveredFolder>>,
    pub observer: Option<Arc<dyn Observer>>,
}

/// The real paths on which the meaning of a path depends: each symbolic link that was followed, and
/// the path at which resolution ended.
pub type VisitedPaths = Vec<PathBuf>;

impl Disk {
    pub fn is_covered(&self, real: &Path) -> bool {
        self.cover.as_ref().is_some_and(|cover| real.starts_with(&cover.real))
    }

    pub fn is_cover(&self, real: &Path) -> bool {
        self.cover.as_ref().is_some_and(|cover| real.as_os_str() == cover.real.as_os_str())
    }

    /// A path by which system calls reach `real` without going through our own mount.
    pub fn direct_path<'a>(&self, real: &'a Path) -> Cow<'a, Path> {
        #[cfg(target_os = "linux")]
        if let Some(cover) = &self.cover
            && let Ok(rest) = real.strip_prefix(&cover.real)
        {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&cover.beneath);
            return Path::new(&format!("/proc/self/fd/{descriptor}/.")).join(rest).into();
        }
        real.into()
    }

    pub fn watch(&self, real: &Path, interest: Interest) {
        if let Some(observer) = &self.observer {
            observer.watch(real, &self.direct_path(real), interest);
        }
    }

    pub fn revalidate(&self, real: &Path) {
        if let Some(observer) = &self.observer {
            observer.revalidate(&self.direct_path(real));
        }
    }

    /// Whether another arcfs server is mounted on this folder. The folder itself is not touched,
    /// and the answer is always `false` for a `Disk` that serves no mount.
    pub fn is_another_mount(&self, real: &Path) -> bool {
        !self.is_covered(real)
            && self.observer.as_ref().is_some_and(|observer| observer.is_another_mount(real))
    }

    /// The metadata at a real path, without following a symbolic link.
    pub fn metadata(&self, real: &Path) -> io::Result<Metadata> {
        if !self.is_cover(real) {
            refuse_paused_mount(real)?;
        }
        fs::symlink_metadata(self.direct_path(real))
    }

    pub fn list(&self, real: &Path) -> io::Result<ReadDir> {
        self.watch(real, Interest::Contents);
        fs::read_dir(self.direct_path(real))
    }

    /// Returns the real path of `path`, and its metadata. `visited` is extended even if this fails,
    /// so that the caller can notice when a dangling link's target appears.
    pub fn resolve(
        &self,
        path: &Path,
        visited: &mut VisitedPaths,
    ) -> io::Result<(PathBuf, Metadata)> {
        let absolute = std::path::absolute(path)?;
        let mut real = PathBuf::new();
        let mut rest = &*absolute;
        // The covered folder is held open, so it stays in reach if a folder above it is renamed.
        if let Some(cover) = &self.cover
            && let Ok(within) = absolute.strip_prefix(&cover.real)
        {
            real.clone_from(&cover.real);
            rest = within;
        }
        let walked = self.walk(&mut real, rest, visited, &mut 0);
        visited.push(real.clone());
        let mut metadata = walked.and_then(|()| self.metadata(&real))?;
        if let Some(parent) = real.parent().filter(|_| metadata.is_file()) {
            self.watch(parent, Interest::Contents);
            metadata = self.metadata(&real)?;
        }
        Ok((real, metadata))
    }

    fn walk(
        &self,
        real: &mut PathBuf,
        rest: &Path,
        visited: &mut VisitedPaths,
        links: &mut usize,
    ) -> io::Result<()> {
        for part in rest.components() {
            match part {
                Component::Prefix(_) => real.push(part),
                Component::RootDir => {
                    real.push(part);
                    respell(real);
                }
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                Component::Normal(name) => {
                    self.watch(real, Interest::Names);
                    real.push(name);
                    if self.metadata(real)?.is_symlink() {
                        *links += 1;
                        if *links > MOST_LINKS {
                            return Err(io::Error::other("a loop of symbolic links"));
                        }
                        let target = fs::read_link(self.direct_path(real))?;
                        visited.push(real.clone());
                        real.pop();
                        self.walk(real, &target, visited, links)?;
                    } else {
                        respell(real);
                    }
                }
            }
        }
        Ok(())
    }

    /// Opens the regular file that `path` leads to.
    pub fn open(&self, path: &Path, visited: &mut VisitedPaths) -> Result<DiskFile> {
        let (real, metadata) = self.resolve(path, visited).at(path)?;
        if !metadata.is_file() {
            return Err(crate::Error::unsupported("not a regular file").at(path));
        }
        self.open_source(&real, path)
    }

    /// Opens the regular file at `real`, which errors call `path`.
    pub fn open_source(&self, real: &Path, path: &Path) -> Result<DiskFile> {
        let history = self.observer.clone().and_then(|observer| observer.history(real));
        let history = history.map(|history| (history.clone(), history.known()));
        DiskFile::new(
            self.open_real(real).at(path)?,
            path,
            self.direct_path(real).into_owned(),
            history,
        )
    }

    /// Opens a file for reading, without blocking if a pipe has taken the file's place. For a
    /// mount, this also fails if a symbolic link has taken the place of a folder on the way.
    fn open_real(&self, real: &Path) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        if let Some(cover) = &self.cover {
            use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
            use rustix::io::Errno;
            let path = real.strip_prefix(&cover.real).unwrap_or(real);
            let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            match openat2(&cover.beneath, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                // The call is missing before Linux 5.6, and some sandboxes forbid it.
                Err(Errno::NOSYS | Errno::PERM) => {}
                opened => return Ok(opened?.into()),
            }
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_NONBLOCK);
        options.read(true).open(self.direct_path(real))
    }
}

/// Rewrites an existing path to its canonical spelling. Windows and macOS accept any letter case,
/// and Windows also accepts short names and an optional `\\?\`.
fn respell(real: &mut PathBuf) {
    if !cfg!(target_os = "linux")
        && let Ok(own) = real.canonicalize()
    {
        *real = own;
    }
}

/// Opens a regular file that lies under no mount of ours, and needs no watching.
pub fn open(path: &Path) -> Result<DiskFile> {
    Disk::default().open(path, &mut VisitedPaths::new())
}

/// The real path of something that need not exist yet. A dead or paused mount on it is not touched.
pub fn real_path(given: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(given).at(given)?;
    let (Some(parent), Some(name)) = (absolute.parent(), absolute.file_name()) else {
        return absolute.canonicalize().at(given);
    };
    let parent = real_path(parent)?;
    refuse_paused_mount(&parent).at(&parent)?;
    let mut path = parent.join(name);
    respell(&mut path);
    if refuse_paused_mount(&path).is_err() {
        return Ok(path);
    }
    if fs::read_link(&path).is_ok() { path.canonicalize().at(given) } else { Ok(path) }
}

/// Fails if using this path would hang on a paused mount.
pub fn ensure_responsive(path: &Path) -> Result<()> {
    match Disk::default().resolve(path, &mut VisitedPaths::new()) {
        Err(error) if error.get_ref().is_some_and(|inner| inner.is::<PausedMount>()) => {
            Err(error).at(path)
        }
        _ => Ok(()),
    }
}

/// The permission bits of a file or folder.
pub fn mode(metadata: &Metadata) -> u16 {
    #[cfg(unix)]
    return (std::os::unix::fs::MetadataExt::mode(metadata) & 0o777) as u16;
    #[cfg(not(unix))]
    return if metadata.is_dir() { 0o755 } else { 0o644 };
}

/// Whether a file has more than one hard link. Only mounts ask, so Windows need not tell.
pub fn has_other_names(_metadata: &Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::nlink(_metadata) > 1;
    #[cfg(not(unix))]
    return false;
}

/// Whether the failure means that nothing is at the path.
pub fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
