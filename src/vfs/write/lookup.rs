//! Looking up names and attributes, and deciding how long the client may keep each.

use std::fs;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use super::cache::answers::{Answer, Generation};
use super::cache::tasks::Task;
use super::entry::{Entry, Real, Served, Site};
use super::home::{Home, is_stale, stale};
use super::nodes::Name;
use super::real::Status;
use super::tree::WritableTree;
use crate::error::ErrorKind;
use crate::layer::{File, Opening};
use crate::path::{self, Case};
use crate::trace::Event;
use crate::tree::Node;
use crate::vfs::inodes::MARKER;
use crate::vfs::lookup::{MARKER_NAME, MOST_RECHECKS, Opened};
use crate::vfs::{Attributes, FOREVER, Found, Ino, Kind, ROOT};

/// How long the client may keep an answer of whose change no event would tell.
const UNHEARD: Duration = Duration::from_millis(50);

impl WritableTree {
    pub(super) fn generation(&self) -> Generation {
        Generation(self.answers().generation)
    }

    /// Notes that `thread` has been told that an inode is stale, so that its retry cannot be too.
    pub fn expect_retry(&self, thread: u32) {
        self.nodes().expect_retry(thread);
    }

    pub fn lookup(&self, folder: Ino, name: &[u8], thread: u32) -> io::Result<Found> {
        if !self.vfs.settings.caches() {
            self.vfs.live.catch_up();
        }
        let _names_locked = self.lock_names_to_resolve();
        let is_retry = self.nodes().is_retrying(thread);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let generation = self.generation();
            let entry = match self.entry_to_look_up(folder, name, is_retry) {
                Err(error) if is_stale(&error) && is_retry => {
                    return Ok(Found { attributes: None, lifetime: Duration::ZERO });
                }
                entry => entry?,
            };
            if let Served::Version(file) = &entry.served {
                let is_last = attempts > MOST_RECHECKS;
                let opening = if is_last { Opening::MayHaveGrown } else { Opening::Exact };
                let opened = self.vfs.open_version(file, opening);
                if !is_last && opened.is_err_and(|error| error.kind() == ErrorKind::Changed) {
                    self.vfs.live.recheck(file);
                    continue;
                }
            }
            // Another program may replace the file again before the client opens it.
            let mut anchor = None;
            if is_retry && let Served::Real(real) = &entry.served {
                anchor = real.open(OFlags::PATH).ok();
                if anchor.is_none() && attempts < 1000 {
                    continue;
                }
            }
            let mut source = None;
            if is_retry && let Served::Version(File::Loose(file)) = &entry.served {
                source = file.descriptor(Opening::Exact).ok();
            }
            let found = self.hand_over(folder, name, entry, generation)?;
            if let (Some(source), Some(attributes)) = (source, found.attributes) {
                self.vfs.leases.grant(attributes.ino, (folder, name), &source, Instant::now());
            }
            if let (Some(anchor), Some(attributes)) = (anchor, found.attributes)
                && let Some(node) = self.nodes().get(attributes.ino)
            {
                node.anchor.get_or_insert(Arc::new(anchor));
            }
            return Ok(found);
        }
    }

    /// A retry must see what has made its first try stale, so it trusts no folder that was resolved before.
    fn entry_to_look_up(&self, folder: Ino, name: &[u8], is_retry: bool) -> io::Result<Entry> {
        if !is_retry {
            let entry = self.entry(&self.known_place_of(folder)?, name)?;
            if !matches!(entry.lower_file(), Some(File::Derived(_)))
                || entry.reals().next().is_none()
            {
                return Ok(entry);
            }
        }
        self.current_entry(folder, name)
    }

    /// Resolves a name. If a derived file stands in for a real one, it is brought up to date first.
    pub(super) fn current_entry(&self, folder: Ino, name: &[u8]) -> io::Result<Entry> {
        let entry = self.entry_in(folder, name)?;
        if matches!(entry.lower_file(), Some(File::Derived(_))) && entry.reals().next().is_some() {
            self.vfs.live.catch_up();
            return self.entry_in(folder, name);
        }
        Ok(entry)
    }

    /// Gives the client a reference to what the entry stands for, and records what it was told.
    pub(super) fn hand_over(
        &self,
        folder: Ino,
        name: &[u8],
        entry: Entry,
        generation: Generation,
    ) -> io::Result<Found> {
        let entry = Arc::new(entry);
        let place = &entry.folder;
        let mut is_heard = place.is_heard && entry.kept.is_none() && entry.literal.is_none();
        let mut lifetime = FOREVER;
        let mut attributes = match &entry.served {
            Served::Nothing => {
                if self.vfs.ignores_real_case && Case::Insensitive.same(name, MARKER_NAME) {
                    let attributes = Some(Attributes::of_empty_file(MARKER, FOREVER));
                    return Ok(Found { attributes, lifetime: Duration::ZERO });
                }
                lifetime = self.miss_lifetime(&entry);
                None
            }
            Served::Version(file) => {
                let (attributes, name_lifetime) = self.acquire_version(folder, name, &entry, file);
                lifetime = name_lifetime;
                Some(attributes)
            }
            Served::Real(real) => {
                let mut nodes = self.nodes();
                let (ino, node) = nodes.acquire(real.home, &real.status);
                node.add_name(folder, name);
                // A change through another of its names may send no event.
                nodes.set_heard(ino, is_heard && real.status.links == 1);
                let mut attributes = self.real_attributes(ino, real.home, &real.status);
                attributes.lifetime = self.lifetime(nodes.is_heard(ino));
                Some(attributes)
            }
            Served::Folder => {
                let inner = self.enter(entry.clone())?;
                let mut attributes = self.folder_attributes(&inner)?;
                let mut inodes = self.vfs.live.inodes();
                let (ino, stat_ino) =
                    inodes.acquire_writable_folder(folder, name, &inner.path).ok_or_else(stale)?;
                drop(inodes);
                let is_inner_heard = is_heard && inner.is_heard;
                self.nodes().set_heard(ino, is_inner_heard);
                attributes.ino = ino;
                // This reply can carry only the spelling's own number. The client must ask for more, as it
                // must before it enters a folder with stale spellings.
                let is_final = ino == stat_ino && !self.tasks.has_stale_spellings(ino);
                attributes.lifetime =
                    if is_final { self.lifetime(is_inner_heard) } else { Duration::ZERO };
                Some(attributes)
            }
        };

        // The live tree tells the client when a lower file changes under the name that lists it.
        let lower_name = place.lower.as_ref().and_then(|lower| Some(lower.find(name)?.0));
        let is_on_record = lower_name == Some(name) && matches!(entry.served, Served::Version(_));
        let mut inodes = self.vfs.live.inodes();
        inodes.note_answer(folder);
        is_heard &= is_on_record || inodes.remember_spelling(folder, name);
        let mut is_current = Arc::ptr_eq(inodes.root(), &place.published.root);
        drop(inodes);

        let ino = attributes.map(|attributes| attributes.ino);
        let answer = Answer { folder, name: name.into(), meaning: entry.served.meaning(), ino };
        let mut answers = self.answers();
        is_current &= answers.generation == generation.0;
        for excess in answers.take_excess() {
            self.tasks.add(Task::Expire(excess));
        }
        answers.record(&entry.path(), answer);
        drop(answers);
        if let Some(attributes) = attributes.as_mut().filter(|_| !is_current) {
            attributes.lifetime = Duration::ZERO;
        }
        if !is_current || entry.literal.is_some() {
            lifetime = Duration::ZERO;
        }
        Ok(Found { attributes, lifetime: lifetime.min(self.lifetime(is_heard)) })
    }

    fn miss_lifetime(&self, entry: &Entry) -> Duration {
        if let Some(trace) = &self.vfs.live.trace {
            trace.record(Event::Miss, &path::join(&entry.folder.path, &entry.asked));
            return Duration::ZERO;
        }
        // The client cannot know that making one spelling of a name ends its miss of another.
        let has_spellings =
            entry.folder.has_spellings || entry.lower.is_some() || self.vfs.ignores_real_case;
        let may_be_a_path = entry.asked.contains(&b'\\');
        if may_be_a_path || (has_spellings && self.can_expire_all.get() != Some(&true)) {
            return Duration::ZERO;
        }
        FOREVER
    }

    fn acquire_version(
        &self,
        folder: Ino,
        name: &[u8],
        entry: &Entry,
        file: &File,
    ) -> (Attributes, Duration) {
        // This mount hears of each open, and holds a loose file from then on, so it needs no lease. But no
        // event tells of a change through another hard link, so such a name is still cached only briefly.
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
        let (mut attributes, lifetime) =
            self.vfs.acquire(&mut inodes, folder, name, &Node::File(file.clone()), &opened);
        if let Some(inode) = inodes.file(attributes.ino) {
            inode.added_mode = added_mode;
        }
        attributes.mode |= added_mode;
        (attributes, lifetime)
    }

    /// The permission bits that a lower file gains under `play`. The game may write to it, and one
    /// that replaces a program may be run, as if the mod had been copied over the game.
    pub(super) fn added_mode(&self, entry: &Entry, file: &File) -> u16 {
        if self.game.is_none() {
            return 0;
        }
        let replaced_mode = match entry.game.as_ref().map(|own| own.status) {
            Some(status) if status.kind() == Kind::File => status.mode,
            Some(status) if status.kind() == Kind::Link && file.looks_runnable() => 0o755,
            _ => 0,
        };
        (0o200 | (replaced_mode & 0o111)) & !self.vfs.settings.fmask.unwrap_or(0)
    }

    fn lifetime(&self, is_heard: bool) -> Duration {
        match (self.vfs.settings.caches(), is_heard) {
            (false, _) => Duration::ZERO,
            (true, false) => UNHEARD,
            (true, true) => FOREVER,
        }
    }

    pub(super) fn real_attributes(&self, ino: Ino, home: Home, status: &Status) -> Attributes {
        let settings = &self.vfs.settings;
        let mask = if status.kind() == Kind::Folder { settings.dmask } else { settings.fmask };
        Attributes {
            ino,
            kind: status.kind(),
            size: status.size,
            blocks: status.blocks,
            mode: status.mode & !mask.unwrap_or(0),
            links: status.links,
            // A file that is only ever copied belongs to whoever mounted it, as its copy will.
            owner: self.changes_in_place(home).then_some((status.uid, status.gid)),
            device: status.device,
            accessed: status.accessed,
            modified: status.modified,
            changed: status.changed,
            lifetime: Duration::ZERO,
        }
    }

    /// The attributes of a folder, but for its number and their lifetime.
    pub(super) fn folder_attributes(&self, place: &Site) -> io::Result<Attributes> {
        let lower = place.layered();
        let own = match (&place.write, &place.game) {
            (Some(directory), _) => Some((Home::Write, directory)),
            (None, Some(directory)) => Some((Home::Game, directory)),
            (None, None) => None,
        };
        let Some((home, directory)) = own else {
            let folder = place.lower.as_ref().ok_or_else(stale)?;
            let mut attributes = Attributes::of_folder(&self.vfs.settings, ROOT, folder);
            if self.game.is_some() {
                attributes.mode |= 0o700;
                attributes.links = 1;
            }
            return Ok(attributes);
        };
        let mut attributes = self.real_attributes(ROOT, home, &Status::of(directory)?);
        if let Some(lower) = lower.filter(|lower| lower.len() != 0) {
            // Tools notice a new or deleted file by its folder's time.
            attributes.modified = attributes.modified.max(lower.modified);
        }
        let has_two_directories = place.write.is_some() && place.game.is_some();
        if has_two_directories || lower.is_some_and(|lower| lower.subfolders != 0) {
            // To `find` and its like, this says that the subfolders have not been counted.
            attributes.links = 1;
        }
        Ok(attributes)
    }

    pub fn attributes(&self, ino: Ino) -> io::Result<Attributes> {
        self.tasks.wait_for_spellings(ino);
        let _names_locked = self.lock_names_to_resolve();
        let mut nodes = self.nodes();
        let is_heard = nodes.is_heard(ino);
        if let Some(node) = nodes.get(ino) {
            let home = node.home;
            let descriptor = node.descriptor();
            drop(nodes);
            let status = match descriptor {
                Some(file) => Status::of(&*file)?,
                None => self.find_by_names(ino)?.1.status,
            };
            let lifetime = self.lifetime(is_heard && status.links == 1);
            return Ok(Attributes { lifetime, ..self.real_attributes(ino, home, &status) });
        }
        drop(nodes);
        let stat_ino = self.vfs.live.inodes().folder(ino).map(|inode| inode.stat_ino);
        let Some(stat_ino) = stat_ino else { return self.vfs.attributes(ino) };
        if !self.vfs.settings.caches() {
            self.vfs.live.catch_up();
        }
        let generation = self.generation();
        let place = match self.known_place_of(ino) {
            Err(error) if is_stale(&error) && self.vfs.live.inodes().is_removed(ino) => {
                return Ok(Attributes::of_removed_folder(stat_ino));
            }
            place => place?,
        };
        let attributes = self.folder_attributes(&place)?;
        self.vfs.live.inodes().note_answer(ino);
        let is_heard =
            (is_heard || ino == ROOT) && place.is_heard && generation.0 == self.generation().0;
        Ok(Attributes { ino: stat_ino, lifetime: self.lifetime(is_heard), ..attributes })
    }

    pub(super) fn names_of(&self, ino: Ino) -> Vec<Name> {
        self.nodes().get(ino).map(|node| node.names.clone()).unwrap_or_default()
    }

    /// Finds a real file under one of the names that the client knows it by.
    pub(super) fn find_by_names(&self, ino: Ino) -> io::Result<(Entry, Real)> {
        let id = self.nodes().get(ino).ok_or_else(stale)?.cached.id;
        for (folder, name) in self.names_of(ino) {
            let Ok(entry) = self.entry_in(folder, &name) else { continue };
            let real = entry.reals().find(|real| real.status.id == id).cloned();
            if let Some(real) = real {
                return Ok((entry, real));
            }
        }
        Err(stale())
    }

    /// A descriptor of a real file, good at least for its attributes.
    pub(super) fn descriptor_of(&self, ino: Ino) -> io::Result<Arc<fs::File>> {
        let open = self.nodes().get(ino).ok_or_else(stale)?.descriptor();
        match open {
            Some(file) => Ok(file),
            None => Ok(Arc::new(self.find_by_names(ino)?.1.open(OFlags::PATH)?)),
        }
    }

    pub fn read_link(&self, ino: Ino) -> io::Result<Vec<u8>> {
        let _names_locked = self.lock_names_to_resolve();
        if let Ok((_, Real { shown_target: Some(target), .. })) = self.find_by_names(ino) {
            return Ok(target);
        }
        Ok(rustix::fs::readlinkat(&*self.descriptor_of(ino)?, "", Vec::new())?.into_bytes())
    }

    /// Takes back `count` of the references that lookups and listings gave the client.
    pub fn forget(&self, ino: Ino, count: u64) {
        let mut nodes = self.nodes();
        if nodes.get(ino).is_none() {
            self.vfs.forget(ino, count);
            if self.vfs.live.inodes().folder(ino).is_none() {
                nodes.set_heard(ino, false);
            }
        } else if let Some(_closed_after_unlocking) = nodes.forget(ino, count) {
            self.vfs.live.inodes().release_number(ino);
            drop(nodes);
        }
    }
}
