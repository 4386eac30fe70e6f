//! Finds what a name of a writable tree means.
//!
//! A directory is resolved by walking down from the root, through descriptors. The kernel follows links,
//! so this walk does not, with the one exception that [`MERGED_PREFIX`] describes.
//! The lock on names keeps each of our own changes, which may take several system calls, from being seen
//! half made. It is never held while a file is copied or hashed.
//!
//! A name can come from a branch, which is a folder on disk, or from the lower tree, which is the
//! snapshot of the archives, mods and derived files. `precedence` chooses among those, and
//! `matching` looks in one real directory.

mod dir_cache;
mod matching;
mod precedence;
mod tombstones;

use std::io;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use rustix::io::Errno;

pub use self::dir_cache::{DirCache, Generation};
pub use self::matching::Matcher;
use self::precedence::Precedence;
pub use self::tombstones::Tombstones;
use super::branches::Branches;
use super::entry::{Branch, Entry, MergedDir, Real, Served};
use super::real::{Directory, descriptor_path, stale};
use crate::layer::File;
use crate::layer::loose::overlayfs;
use crate::path::{self, Case, OPAQUE};
use crate::vfs::{Ino, Vfs};

/// The game's folder may have a link `saves` to a folder elsewhere, while a mod has files in `saves`. The
/// two must be merged, but the link must stay a link, or `rm -r` would empty that other folder. So it is
/// shown as `saves -> .arcfs-merged-saves`. That target is the merged directory, which no listing shows.
pub const MERGED_PREFIX: &[u8] = b".arcfs-merged-";

/// Keeps all other threads from resolving or changing a name.
pub type ChangeGuard<'a> = RwLockWriteGuard<'a, ()>;

/// Resolves paths and names to [`MergedDir`]s and [`Entry`]s. Any number of threads may call it.
pub struct Resolver {
    vfs: Arc<Vfs>,
    branches: Arc<Branches>,
    names: RwLock<()>,
    pub matcher: Matcher,
    /// The folders that the game has removed but that no whiteout on disk may hide. They are hidden
    /// in memory, until the mount ends.
    pub tombstones: Tombstones,
    pub dir_cache: DirCache,
}

impl Resolver {
    pub fn new(vfs: &Arc<Vfs>, branches: &Arc<Branches>) -> Self {
        Self {
            vfs: vfs.clone(),
            branches: branches.clone(),
            names: RwLock::default(),
            matcher: Matcher::new(vfs, branches),
            tombstones: Tombstones::new(vfs.case),
            dir_cache: DirCache::default(),
        }
    }

    pub fn lock_to_change(&self) -> ChangeGuard<'_> {
        let guard = self.names.write();
        self.dir_cache.clear();
        guard
    }

    /// Keeps other threads from changing a name while the caller resolves one.
    pub fn lock_to_read(&self) -> RwLockReadGuard<'_, ()> {
        self.names.read()
    }

    /// The root directory, merged from the top of each branch and the current lower tree.
    pub fn root(&self) -> Arc<MergedDir> {
        let published = self.vfs.live.published();
        let mut directories = Vec::new();
        let mut is_watched = true;
        for (branch, top) in self.branches.top_down(&published) {
            if let Some(directory) = top.root.get() {
                is_watched &= self.dir_cache.watch(self.vfs.live.watcher(), &directory, None);
                directories.push((branch, directory));
            }
        }
        Arc::new(MergedDir {
            path: Vec::new(),
            entry: None,
            lower: Some(published.root.clone()),
            directories,
            forced_upper: None,
            has_spellings: false,
            is_watched,
            published,
        })
    }

    /// The directory at a path. It fails with ESTALE if there is none.
    pub fn dir_at(&self, path: &[u8]) -> io::Result<Arc<MergedDir>> {
        let mut dir = self.root();
        for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            dir = self.enter_child(&dir, name)?;
        }
        Ok(dir)
    }

    /// The directory that an inode stands for, as the disk has it at this moment.
    pub fn dir_of(&self, ino: Ino) -> io::Result<Arc<MergedDir>> {
        let path = self.vfs.live.inodes().folder_path(ino);
        self.dir_at(&path.ok_or_else(stale)?)
    }

    /// The directory that an inode stands for, as far as inotify has reported by now. Only requests that
    /// change nothing may use this, since a change must respect at once what another program has done.
    pub fn cached_dir_of(&self, ino: Ino) -> io::Result<Arc<MergedDir>> {
        if !self.vfs.settings.caches() {
            return self.dir_of(ino);
        }
        let path = self.vfs.live.inodes().folder_path(ino).ok_or_else(stale)?;
        self.cached_dir_at(&path, self.dir_cache.generation())
    }

    fn cached_dir_at(&self, path: &[u8], generation: Generation) -> io::Result<Arc<MergedDir>> {
        if let Some(dir) = self.dir_cache.get(path, generation, &self.vfs.live.published()) {
            return Ok(dir);
        }
        let dir = if path.is_empty() {
            self.root()
        } else {
            let (parent, name) = path::split(path);
            self.enter_child(&self.cached_dir_at(parent, generation)?, name)?
        };
        if dir.is_watched {
            self.dir_cache.insert(path, &dir, generation);
        }
        Ok(dir)
    }

    fn enter_child(&self, parent: &Arc<MergedDir>, name: &[u8]) -> io::Result<Arc<MergedDir>> {
        self.enter(Arc::new(self.entry_through_link(parent, name)?))
    }

    /// The directory that an entry stands for.
    pub fn enter(&self, entry: Arc<Entry>) -> io::Result<Arc<MergedDir>> {
        if !entry.served.is_folder() {
            return Err(stale());
        }
        let mut lower = entry.lower_folder().cloned();
        let mut directories = Vec::new();
        let mut is_watched = entry.parent.is_watched;
        let mut shows_beneath =
            entry.beneath.is_folder() && entry.whiteout_in(Branch::Write).is_none();
        for real in entry.reals.iter().filter(|real| real.is_folder()) {
            if real.branch == Branch::Write || shows_beneath {
                let directory = real.enter().map_err(|error| {
                    if crate::disk::is_absence(&error) { stale() } else { error }
                })?;
                if real.branch == Branch::Write && shows_beneath {
                    shows_beneath = !is_opaque(&directory);
                }
                is_watched &=
                    self.dir_cache.watch(self.vfs.live.watcher(), &directory, Some(real.stat.id));
                directories.push((real.branch, directory));
            }
        }
        if !shows_beneath {
            // The write folder hides what is beneath it, except for a lower folder that only holds
            // files derived from the write folder's own.
            lower = lower.filter(|folder| folder.is_synthetic);
        }
        // An upper directory's names follow the lower tree's case rule, so a directory with a part
        // in an upper directory is assumed to have several spellings. That assumption is safe, since it only shortens
        // some TTLs.
        let has_spellings = entry.parent.has_spellings
            || self.vfs.ignores_real_case
            || (self.vfs.case == Case::Insensitive
                && (entry.lower.is_some() || entry.top_upper.is_some()))
            || directories.iter().any(|(branch, _)| matches!(branch, Branch::Upper(_)));
        Ok(Arc::new(MergedDir {
            path: entry.path(),
            lower,
            directories,
            forced_upper: self.branches.forced_upper_for(&entry),
            has_spellings,
            is_watched,
            published: entry.parent.published.clone(),
            entry: Some(entry),
        }))
    }

    /// What the mods and their upper directories have in the directory `entry`, even if the game has removed
    /// that directory. It is `None` if they have no directory there.
    pub fn enter_hidden(&self, entry: &Arc<Entry>) -> io::Result<Option<Arc<MergedDir>>> {
        let mut dir = precedence::mods_directory(entry)?;
        dir.entry = Some(entry.clone());
        Ok((dir.layered().is_some() || !dir.directories.is_empty()).then(|| Arc::new(dir)))
    }

    pub fn entry_at(&self, path: &[u8]) -> io::Result<Entry> {
        let (parent, name) = path::split(path);
        self.entry(&self.dir_at(parent)?, name)
    }

    pub fn entry_in(&self, parent: Ino, name: &[u8]) -> io::Result<Entry> {
        self.entry(&self.dir_of(parent)?, name)
    }

    /// Does what [`Self::entry_in`] does. If a derived file stands in for a real one, the lower tree is
    /// first brought up to date with that real file.
    pub fn current_entry_in(&self, parent: Ino, name: &[u8]) -> io::Result<Entry> {
        let entry = self.entry_in(parent, name)?;
        if !Self::may_lag(&entry) {
            return Ok(entry);
        }
        self.vfs.live.catch_up();
        self.entry_in(parent, name)
    }

    /// Whether the entry has a derived file that may be older than the real file it was made from.
    pub fn may_lag(entry: &Entry) -> bool {
        matches!(entry.lower_file(), Some(File::Derived(_))) && !entry.reals.is_empty()
    }

    /// What a name in a directory means.
    pub fn entry(&self, parent: &Arc<MergedDir>, name: &[u8]) -> io::Result<Entry> {
        let mut entry = self.entry_through_link(parent, name)?;
        // Only links in the write folder and the game's folder are ever followed, so the upper
        // directories are passed over.
        let top = entry.reals.iter_mut().find(|real| !matches!(real.branch, Branch::Upper(_)));
        if entry.served.is_folder()
            && !name.starts_with(MERGED_PREFIX)
            && let Some(link) = top.filter(|real| real.followed.is_some())
        {
            // The link must stay a link, or `rm -r` would empty a folder that lies outside the mount.
            let target = [MERGED_PREFIX, &link.name].concat();
            link.followed = None;
            link.stat.size = target.len() as u64;
            link.shown_target = Some(target);
            entry.served = Served::Real(link.clone());
        }
        Ok(entry)
    }

    /// Does what [`Self::entry`] does, except that a link which is merged with a lower folder stands for
    /// the merged directory.
    fn entry_through_link(&self, parent: &Arc<MergedDir>, name: &[u8]) -> io::Result<Entry> {
        if let Some(link_name) = name.strip_prefix(MERGED_PREFIX)
            && !matches!(link_name, b"" | b"." | b"..")
        {
            let entry = self.precedence().resolve(parent, link_name)?;
            if entry.reals.iter().any(|real| real.followed.is_some()) {
                return Ok(Entry { asked: name.into(), ..entry });
            }
        }
        let entry = self.precedence().resolve(parent, name)?;
        if !entry.served.exists() && name.contains(&b'\\') && self.vfs.takes_backslashes() {
            if let Some(found) = self.entry_by_backslashes(parent, name)? {
                return Ok(found);
            }
        } else if name.len() > path::NAME_MAX {
            return Err(Errno::NAMETOOLONG.into());
        }
        Ok(entry)
    }

    /// Resolves a name such as `a\b` as the path `a/b`, for an engine that accepts backslashes in
    /// its archive. This works only for paths that the lower tree has. A file that is only in the
    /// game's folder would not be found by that name without arcfs either.
    fn entry_by_backslashes(
        &self,
        parent: &Arc<MergedDir>,
        name: &[u8],
    ) -> io::Result<Option<Entry>> {
        let lower = parent.lower.as_ref().and_then(|lower| lower.find_with_backslashes(name));
        let mut parts = path::components(name);
        let (Some((_, node)), Some(last)) = (lower, parts.next_back()) else { return Ok(None) };
        let mut dir = parent.clone();
        for part in parts {
            let entry = self.precedence().resolve(&dir, part)?;
            if !entry.served.is_folder() {
                return Ok(None);
            }
            dir = self.enter(Arc::new(entry))?;
        }
        // The engine would have found the archive's entry under this name, and not the game's loose
        // file.
        if node.file().is_some_and(|file| self.vfs.is_archive_entry(file)) {
            Arc::make_mut(&mut dir).directories.retain(|(branch, _)| *branch != Branch::Game);
        }
        let mut entry = self.precedence().resolve(&dir, last)?;
        entry.literal = Some((parent.clone(), name.into()));
        Ok(entry.served.exists().then_some(entry))
    }

    fn precedence(&self) -> Precedence<'_> {
        Precedence {
            vfs: &self.vfs,
            branches: &self.branches,
            matcher: &self.matcher,
            tombstones: &self.tombstones,
        }
    }

    /// Fails with ENOTEMPTY unless a listing of the directory would be empty.
    pub fn ensure_empty(&self, dir: &Arc<MergedDir>) -> io::Result<()> {
        let names = match dir.candidate_names() {
            // A directory need not be readable to be removed. If all of it lies in writable branches, the
            // real `rmdir` or `rename` that follows fails by itself if the directory is not empty.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && dir.lower.is_none()
                    && dir
                        .directories
                        .iter()
                        .all(|(branch, _)| self.branches.is_writable(*branch)) =>
            {
                return Ok(());
            }
            names => names?,
        };
        for name in names {
            if self.entry(dir, &name)?.is_listed() {
                return Err(Errno::NOTEMPTY.into());
            }
        }
        Ok(())
    }

    /// The real file that holds the user's own content for an entry, and may be changed where it lies. A
    /// file that was derived from it may be served in its place.
    pub fn own_file<'a>(&self, entry: &'a Entry) -> Option<&'a Real> {
        match &entry.served {
            Served::Real(real) => Some(real).filter(|real| self.branches.is_writable(real.branch)),
            Served::Lower(_) if self.branches.has_write_folder() => entry.real_in(Branch::Write),
            Served::Lower(file) if self.vfs.roles.is_branch(file.layer()) => {
                entry.real_in(Branch::Game)
            }
            _ => None,
        }
    }
}

/// Whether a directory of the write folder is marked as hiding the directories of its name beneath it.
fn is_opaque(directory: &Directory) -> bool {
    directory.stat_of(OPAQUE).is_ok_and(|found| found.is_some())
        || overlayfs::is_opaque(&descriptor_path(directory))
}
