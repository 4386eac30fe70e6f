//! Answers `lookup`, `getattr` and `readlink`, and chooses how long the kernel may cache each answer.
//!
//! An answer gets an unlimited TTL only if we are sure to learn when it goes stale. That needs inotify to
//! watch every directory on its path, and `KernelCache` to have recorded the dentry.
//!
//! A lower file is one from the snapshot of the archives, mods and derived files. Any other file
//! lies in a branch, which is a folder on disk.

use std::fs;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use super::branches::Branches;
use super::cache::{KernelCache, Recorded};
use super::entry::{Branch, Entry, MergedDir, Real, Served};
use super::inodes::RealInodes;
use super::real::{Stat, is_stale, stale};
use super::resolve::{Generation, Resolver};
use crate::error::ErrorKind;
use crate::layer::{File, Opening};
use crate::path::{self, Case};
use crate::trace::Event;
use crate::tree::Node;
use crate::vfs::inodes::MARKER;
use crate::vfs::lookup::{MARKER_NAME, MOST_RECHECKS, Opened};
use crate::vfs::{Attributes, FOREVER, Found, Ino, Kind, ROOT, Vfs};

/// The TTL of an answer whose change inotify would not report.
const UNWATCHED_TTL: Duration = Duration::from_millis(50);
/// How often a retried lookup starts again because another program keeps replacing the file.
const MOST_ATTEMPTS: usize = 1000;

/// Answers the kernel's questions about names and attributes.
pub struct Lookups {
    pub(super) vfs: Arc<Vfs>,
    pub(super) branches: Arc<Branches>,
    pub(super) resolver: Arc<Resolver>,
    pub(super) inodes: Arc<RealInodes>,
    pub(super) cache: Arc<KernelCache>,
}

impl Lookups {
    /// Notes that `thread` has got ESTALE, so that the kernel's one retry does not get it too.
    pub fn expect_retry(&self, thread: u32) {
        self.inodes.expect_retry(thread);
    }

    /// Takes back `count` of the references that lookups and listings gave the kernel.
    pub fn forget(&self, ino: Ino, count: u64) {
        self.inodes.forget(ino, count);
    }

    /// Looks up `name` in the directory `parent`, for the program thread with the id `thread`.
    pub fn lookup(&self, parent: Ino, name: &[u8], thread: u32) -> io::Result<Found> {
        if !self.vfs.settings.caches() {
            self.vfs.live.catch_up();
        }
        let _names = self.resolver.lock_to_read();
        if self.inodes.is_retrying(thread) {
            return self.lookup_for_retry(parent, name);
        }
        let generation = self.resolver.dir_cache.generation();
        let entry = self.with_fresh_lower_file(|| {
            let entry = self.resolver.entry(&self.resolver.cached_dir_of(parent)?, name)?;
            if Resolver::may_lag(&entry) {
                self.resolver.current_entry_in(parent, name)
            } else {
                Ok(entry)
            }
        })?;
        self.reply(parent, name, entry, generation)
    }

    /// Looks a name up after an open has got ESTALE. The open that follows must not fail again, so this
    /// trusts no cached directory, and holds the file in case another program replaces it once more.
    fn lookup_for_retry(&self, parent: Ino, name: &[u8]) -> io::Result<Found> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let generation = self.resolver.dir_cache.generation();
            let entry =
                match self.with_fresh_lower_file(|| self.resolver.current_entry_in(parent, name)) {
                    Err(error) if is_stale(&error) => {
                        return Ok(Found { attributes: None, ttl: Duration::ZERO });
                    }
                    entry => entry?,
                };
            let mut pinned = None;
            let mut source = None;
            match &entry.served {
                Served::Real(real) => match real.open(OFlags::PATH) {
                    Ok(file) => pinned = Some(Arc::new(file)),
                    Err(_) if attempts < MOST_ATTEMPTS => continue,
                    Err(_) => {}
                },
                Served::Lower(File::Loose(file)) => source = file.descriptor(Opening::Exact).ok(),
                _ => {}
            }
            let found = self.reply(parent, name, entry, generation)?;
            if let Some(Attributes { ino, .. }) = found.attributes {
                if let Some(source) = source {
                    self.vfs.leases.grant(ino, (parent, name), &source, Instant::now());
                }
                self.inodes.with(ino, |inode| inode.pinned = inode.pinned.take().or(pinned));
            }
            return Ok(found);
        }
    }

    /// Calls `resolve`, and again if it gives a loose file of the lower tree that has changed on disk.
    fn with_fresh_lower_file(&self, resolve: impl Fn() -> io::Result<Entry>) -> io::Result<Entry> {
        for _ in 0..MOST_RECHECKS {
            let entry = resolve()?;
            let Served::Lower(file) = &entry.served else { return Ok(entry) };
            match self.vfs.open_version(file, Opening::Exact) {
                Err(error) if error.kind() == ErrorKind::Changed => self.vfs.live.recheck(file),
                _ => return Ok(entry),
            }
        }
        let entry = resolve()?;
        if let Served::Lower(file) = &entry.served {
            _ = self.vfs.open_version(file, Opening::MayHaveGrown);
        }
        Ok(entry)
    }

    /// Gives the kernel a reference to what `entry` serves, and records the dentry. `generation` is the one
    /// in which the entry was resolved.
    pub(super) fn reply(
        &self,
        parent: Ino,
        name: &[u8],
        entry: Entry,
        generation: Generation,
    ) -> io::Result<Found> {
        let entry = Arc::new(entry);
        let is_watched = entry.parent.is_watched && entry.literal.is_none();
        let mut found = match &entry.served {
            Served::Nothing
                if self.vfs.ignores_real_case && Case::Insensitive.same(name, MARKER_NAME) =>
            {
                let attributes = Some(Attributes::of_empty_file(MARKER, FOREVER));
                return Ok(Found { attributes, ttl: Duration::ZERO });
            }
            Served::Nothing => Found { attributes: None, ttl: self.negative_ttl(&entry) },
            Served::Lower(file) => self.acquire_lower(parent, name, &entry, file),
            Served::Real(real) => self.acquire_real(parent, name, real, is_watched),
            Served::Folder => self.acquire_directory(parent, name, &entry, is_watched)?,
        };

        let ino = found.attributes.map(|attributes| attributes.ino);
        let recorded = self.cache.record(parent, name, &entry, ino, generation);
        // What these two kinds of name mean depends on other names, whose changes do not expire them.
        let depends_on_other_names = entry.literal.is_some() || entry.database.is_some();
        found.ttl = match recorded {
            Recorded::Outdated => Duration::ZERO,
            _ if depends_on_other_names => Duration::ZERO,
            _ => found.ttl.min(self.ttl(is_watched && recorded == Recorded::Tracked)),
        };
        if let Some(attributes) =
            found.attributes.as_mut().filter(|_| recorded == Recorded::Outdated)
        {
            attributes.ttl = Duration::ZERO;
        }
        Ok(found)
    }

    fn ttl(&self, is_watched: bool) -> Duration {
        match (self.vfs.settings.caches(), is_watched) {
            (false, _) => Duration::ZERO,
            (true, false) => UNWATCHED_TTL,
            (true, true) => FOREVER,
        }
    }

    /// The longest TTL for a missing name. The miss is also written to the trace.
    fn negative_ttl(&self, entry: &Entry) -> Duration {
        if let Some(trace) = &self.vfs.live.trace {
            trace.record(Event::Miss, &path::join(&entry.parent.path, &entry.asked));
            return Duration::ZERO;
        }
        // The kernel cannot know that creating one spelling of a name ends the miss of another.
        let has_spellings = entry.parent.has_spellings
            || entry.lower.is_some()
            || entry.top_upper.is_some()
            || self.vfs.ignores_real_case;
        let may_be_a_path = entry.asked.contains(&b'\\');
        if may_be_a_path || (has_spellings && !self.cache.can_expire_all()) {
            return Duration::ZERO;
        }
        FOREVER
    }

    /// Gives the kernel a reference to a lower file.
    fn acquire_lower(&self, parent: Ino, name: &[u8], entry: &Entry, file: &File) -> Found {
        // This mount gets an OPEN request for each open, and holds a loose file from then on, so it needs
        // no lease. But a file with several hard links can change with no inotify event in this directory,
        // so that one still gets a lease and its short TTL.
        let opened = match file.loose() {
            Some(loose) if !loose.has_other_names => {
                self.vfs.leases.close_idle_files_later(Instant::now());
                file.size().map(|size| Opened::Version(size, None))
            }
            _ => self.vfs.open_version(file, Opening::Exact),
        };
        let opened = opened.unwrap_or_default();
        let added_mode = self.added_mode(entry, file);
        let mut inodes = self.vfs.live.inodes();
        let node = Node::File(file.clone());
        let (mut attributes, ttl) = self.vfs.acquire(&mut inodes, parent, name, &node, &opened);
        if let Some(inode) = inodes.file(attributes.ino) {
            inode.added_mode = added_mode;
        }
        attributes.mode |= added_mode;
        Found { attributes: Some(attributes), ttl }
    }

    fn acquire_real(&self, parent: Ino, name: &[u8], real: &Real, is_watched: bool) -> Found {
        let ino = self.inodes.acquire(real.branch, &real.stat);
        self.inodes.with(ino, |inode| inode.add_name(parent, name));
        // A file with several hard links can change with no inotify event in this directory.
        let is_watched = is_watched && real.stat.links == 1;
        self.inodes.set_watched(ino, is_watched);
        let attributes = self.real_attributes(ino, real.branch, &real.stat);
        Found {
            attributes: Some(Attributes { ttl: self.ttl(is_watched), ..attributes }),
            ttl: FOREVER,
        }
    }

    /// Gives the kernel a reference to a directory.
    fn acquire_directory(
        &self,
        parent: Ino,
        name: &[u8],
        entry: &Arc<Entry>,
        is_watched: bool,
    ) -> io::Result<Found> {
        let dir = self.resolver.enter(entry.clone())?;
        let attributes = self.directory_attributes(&dir)?;
        let acquired = self.vfs.live.inodes().acquire_writable_folder(parent, name, &dir.path);
        let (ino, stat_ino) = acquired.ok_or_else(stale)?;
        let is_watched = is_watched && dir.is_watched;
        self.inodes.set_watched(ino, is_watched);
        // A lookup's reply can carry only this spelling's own inode number, so the kernel must send a
        // `getattr` to learn the number that all spellings share. It must also send one before it enters a
        // directory with stale spellings.
        let needs_getattr = ino != stat_ino || self.cache.has_stale_spellings(ino);
        let ttl = if needs_getattr { Duration::ZERO } else { self.ttl(is_watched) };
        Ok(Found { attributes: Some(Attributes { ino, ttl, ..attributes }), ttl: FOREVER })
    }

    /// The permission bits that a lower file gains under `play`. The game may write to the file, and may run
    /// one that replaces a program, as if the mod had been copied over the game.
    pub(super) fn added_mode(&self, entry: &Entry, file: &File) -> u16 {
        if !self.vfs.roles.plays {
            return 0;
        }
        let replaced_mode = match entry.real_in(Branch::Game).map(|own| own.stat) {
            Some(stat) if stat.kind() == Kind::File => stat.mode,
            Some(stat) if stat.kind() == Kind::Link && file.looks_runnable() => 0o755,
            _ => 0,
        };
        (0o200 | (replaced_mode & 0o111)) & !self.vfs.settings.fmask.unwrap_or(0)
    }

    /// The attributes of something in a branch, with a TTL of zero.
    pub(super) fn real_attributes(&self, ino: Ino, branch: Branch, stat: &Stat) -> Attributes {
        let settings = &self.vfs.settings;
        let mask = if stat.kind() == Kind::Folder { settings.dmask } else { settings.fmask };
        Attributes {
            ino,
            kind: stat.kind(),
            size: stat.size,
            blocks: stat.blocks,
            mode: stat.mode & !mask.unwrap_or(0),
            links: stat.links,
            // A file that must be copied up to be changed belongs to whoever mounted it, as its copy will.
            owner: self.branches.is_writable(branch).then_some((stat.uid, stat.gid)),
            device: stat.device,
            accessed: stat.accessed,
            modified: stat.modified,
            changed: stat.changed,
            ttl: Duration::ZERO,
        }
    }

    /// The attributes of a directory. The caller must set the inode number and the TTL.
    pub(super) fn directory_attributes(&self, dir: &MergedDir) -> io::Result<Attributes> {
        let lower = dir.layered();
        let Some((branch, directory)) = dir.main_directory() else {
            let mut attributes = match (&dir.lower, dir.directories.first()) {
                (Some(folder), _) => Attributes::of_folder(&self.vfs.settings, ROOT, folder),
                (None, Some((branch, directory))) => {
                    self.real_attributes(ROOT, *branch, &Stat::of(directory)?)
                }
                (None, None) => return Err(stale()),
            };
            if self.vfs.roles.plays {
                attributes.mode |= 0o700;
                attributes.links = 1;
            }
            return Ok(attributes);
        };
        let mut attributes = self.real_attributes(ROOT, branch, &Stat::of(directory)?);
        if let Some(lower) = lower.filter(|lower| lower.len() != 0) {
            // Tools notice a new or deleted file by its directory's time.
            attributes.modified = attributes.modified.max(lower.modified);
        }
        if dir.directories.len() > 1 || lower.is_some_and(|lower| lower.subfolders != 0) {
            // One link tells `find` and similar tools that the subdirectories have not been counted.
            attributes.links = 1;
        }
        Ok(attributes)
    }

    /// Answers `getattr`.
    pub fn attributes(&self, ino: Ino) -> io::Result<Attributes> {
        self.cache.wait_for_spellings(ino);
        let _names = self.resolver.lock_to_read();
        let is_watched = self.inodes.is_watched(ino);
        if let Some(branch) = self.inodes.branch(ino) {
            let stat = match self.inodes.descriptor(ino) {
                Some(file) => Stat::of(&*file)?,
                None => self.find_by_names(ino)?.1.stat,
            };
            let ttl = self.ttl(is_watched && stat.links == 1);
            return Ok(Attributes { ttl, ..self.real_attributes(ino, branch, &stat) });
        }
        let stat_ino = self.vfs.live.inodes().folder(ino).map(|inode| inode.stat_ino);
        let Some(stat_ino) = stat_ino else { return self.vfs.attributes(ino) };
        if !self.vfs.settings.caches() {
            self.vfs.live.catch_up();
        }
        let generation = self.resolver.dir_cache.generation();
        let dir = match self.resolver.cached_dir_of(ino) {
            Err(error) if is_stale(&error) && self.vfs.live.inodes().is_removed(ino) => {
                return Ok(Attributes::of_removed_folder(stat_ino));
            }
            dir => dir?,
        };
        let attributes = self.directory_attributes(&dir)?;
        self.vfs.live.inodes().note_reply(ino);
        let is_current = generation == self.resolver.dir_cache.generation();
        let is_watched = (is_watched || ino == ROOT) && dir.is_watched && is_current;
        Ok(Attributes { ino: stat_ino, ttl: self.ttl(is_watched), ..attributes })
    }

    pub fn read_link(&self, ino: Ino) -> io::Result<Vec<u8>> {
        let _names = self.resolver.lock_to_read();
        if let Ok((_, Real { shown_target: Some(target), .. })) = self.find_by_names(ino) {
            return Ok(target);
        }
        Ok(rustix::fs::readlinkat(&*self.descriptor_of(ino)?, "", Vec::new())?.into_bytes())
    }

    /// Finds a real file under one of the names that the kernel knows it by.
    pub(super) fn find_by_names(&self, ino: Ino) -> io::Result<(Entry, Real)> {
        let known = self.inodes.with(ino, |inode| (inode.cached.id, inode.names.clone()));
        let (id, names) = known.ok_or_else(stale)?;
        for (parent, name) in names {
            let Ok(entry) = self.resolver.entry_in(parent, &name) else { continue };
            if let Some(real) = entry.reals.iter().find(|real| real.stat.id == id).cloned() {
                return Ok((entry, real));
            }
        }
        Err(stale())
    }

    /// A descriptor of a real file, which is good at least for its attributes.
    pub(super) fn descriptor_of(&self, ino: Ino) -> io::Result<Arc<fs::File>> {
        match self.inodes.descriptor(ino) {
            Some(file) => Ok(file),
            None => Ok(Arc::new(self.find_by_names(ino)?.1.open(OFlags::PATH)?)),
        }
    }
}
