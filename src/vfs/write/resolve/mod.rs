//! Decides what a name stands for, from the real folders and the lower tree. No answer is cached here.

mod matching;

use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use self::matching::{Counterpart, Match};
use super::entry::{Entry, Real, Served, Site};
use super::home::{Home, stale};
use super::real::{Directory, Status, descriptor_path};
use super::store::Note;
use super::tree::WritableTree;
use crate::layer::loose::overlayfs;
use crate::layer::{File, Role};
use crate::path::{self, Case, OPAQUE, WHITEOUT};
use crate::tree::{Folder, Node};
use crate::vfs::{Ino, Kind};

/// A link to a folder under whose name a lower layer has files leads to this and its own name. That
/// is the merged folder, which no listing shows.
pub const MERGED_PREFIX: &[u8] = b".arcfs-merged-";

impl WritableTree {
    pub(super) fn root_place(&self) -> Arc<Site> {
        let published = self.vfs.live.published();
        let game = self.game.as_ref().and_then(|folder| folder.root.get());
        let write = self.write.as_ref().and_then(|folder| folder.root.get());
        let is_heard = game.iter().chain(&write).all(|directory| self.watch(directory, None));
        Arc::new(Site {
            path: Vec::new(),
            entry: None,
            lower: Some(published.root.clone()),
            game,
            write,
            is_heard,
            has_spellings: false,
            published,
        })
    }

    /// The folder at a path. It is stale if there is none.
    pub(super) fn place_at(&self, path: &[u8]) -> io::Result<Arc<Site>> {
        let mut place = self.root_place();
        for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            place = self.enter_child(&place, name)?;
        }
        Ok(place)
    }

    pub(super) fn enter_child(&self, folder: &Arc<Site>, name: &[u8]) -> io::Result<Arc<Site>> {
        self.enter(Arc::new(self.followed_entry(folder, name)?))
    }

    pub(super) fn place_of(&self, folder: Ino) -> io::Result<Arc<Site>> {
        let path = self.vfs.live.inodes().folder_path(folder);
        self.place_at(&path.ok_or_else(stale)?)
    }

    pub(super) fn entry_at(&self, path: &[u8]) -> io::Result<Entry> {
        let (folder, name) = path::split(path);
        self.entry(&self.place_at(folder)?, name)
    }

    pub(super) fn entry_in(&self, folder: Ino, name: &[u8]) -> io::Result<Entry> {
        self.entry(&self.place_of(folder)?, name)
    }

    /// The folder that an entry stands for.
    pub(super) fn enter(&self, entry: Arc<Entry>) -> io::Result<Arc<Site>> {
        if !entry.served.is_folder() {
            return Err(stale());
        }
        let open = |real: &Option<Real>| {
            let folder = real.as_ref().filter(|real| real.is_folder());
            folder
                .map(Real::enter)
                .transpose()
                .map_err(|error| if crate::disk::is_absence(&error) { stale() } else { error })
        };
        let write = open(&entry.write)?;
        let mut lower = entry.lower.as_ref().and_then(Node::folder).cloned();
        let mut game = None;
        if entry.beneath.is_folder() {
            if entry.whiteout.is_some() || write.as_ref().is_some_and(is_opaque) {
                lower = lower.filter(|folder| folder.is_scaffold);
            } else {
                game = open(&entry.game)?;
            }
        }
        let has_spellings = entry.folder.has_spellings
            || self.vfs.ignores_real_case
            || (entry.lower.is_some() && self.vfs.case == Case::Insensitive);
        let mut is_heard = entry.folder.is_heard;
        for (directory, real) in [(&write, &entry.write), (&game, &entry.game)] {
            if let (Some(directory), Some(real)) = (directory, real) {
                is_heard &= self.watch(directory, Some(real.status.id));
            }
        }
        let published = entry.folder.published.clone();
        let path = entry.path();
        Ok(Arc::new(Site {
            path,
            lower,
            game,
            write,
            has_spellings,
            is_heard,
            published,
            entry: Some(entry),
        }))
    }

    /// What a name in a folder stands for.
    pub(super) fn entry(&self, folder: &Arc<Site>, name: &[u8]) -> io::Result<Entry> {
        let mut entry = self.followed_entry(folder, name)?;
        let top = [&mut entry.write, &mut entry.game].into_iter().flatten().next();
        if entry.served.is_folder()
            && !name.starts_with(MERGED_PREFIX)
            && let Some(link) = top.filter(|real| real.followed.is_some())
        {
            // It must stay a link, or `rm -r` would empty a folder that lies outside.
            let target = [MERGED_PREFIX, &link.name].concat();
            link.followed = None;
            link.status.size = target.len() as u64;
            link.shown_target = Some(target);
            entry.served = Served::Real(link.clone());
        }
        Ok(entry)
    }

    /// Does what [`Self::entry`] does, except that a link which is merged with a lower folder stands
    /// for that folder.
    fn followed_entry(&self, folder: &Arc<Site>, name: &[u8]) -> io::Result<Entry> {
        if let Some(link_name) =
            name.strip_prefix(MERGED_PREFIX).filter(|rest| !matches!(*rest, b"" | b"." | b".."))
        {
            let entry = self.plain_entry(folder, link_name)?;
            if entry.reals().any(|real| real.followed.is_some()) {
                return Ok(Entry { asked: name.into(), ..entry });
            }
        }
        let entry = self.plain_entry(folder, name)?;
        if !entry.served.exists() && name.contains(&b'\\') && self.vfs.takes_backslashes() {
            if let Some(found) = self.entry_by_backslashes(folder, name)? {
                return Ok(found);
            }
        } else if name.len() > path::NAME_MAX {
            return Err(Errno::NAMETOOLONG.into());
        }
        Ok(entry)
    }

    /// A game may ask its archive for `a\b`. It cannot ask its disk for that, so only the lower tree
    /// answers to such a name.
    fn entry_by_backslashes(&self, folder: &Arc<Site>, name: &[u8]) -> io::Result<Option<Entry>> {
        let lower = folder.lower.as_ref().and_then(|lower| lower.find_with_backslashes(name));
        let mut parts = path::parts(name);
        let (Some((_, node)), Some(last)) = (lower, parts.next_back()) else { return Ok(None) };
        let mut place = folder.clone();
        for part in parts {
            let entry = self.plain_entry(&place, part)?;
            if !entry.served.is_folder() {
                return Ok(None);
            }
            place = self.enter(Arc::new(entry))?;
        }
        if node.file().is_some() {
            place = Arc::new(Site { game: None, ..Site::clone(&place) });
        }
        let mut entry = self.plain_entry(&place, last)?;
        entry.literal = Some((folder.clone(), name.into()));
        Ok(entry.served.exists().then_some(entry))
    }

    fn plain_entry(&self, folder: &Arc<Site>, name: &[u8]) -> io::Result<Entry> {
        let lower = folder.lower.as_ref().and_then(|lower| lower.find(name));
        let mut entry = Entry {
            folder: folder.clone(),
            asked: name.into(),
            name: lower.map_or(name, |(listed, _)| listed).into(),
            lower: lower.map(|(_, node)| node.clone()),
            game: None,
            kept: None,
            write: None,
            whiteout: None,
            beneath: Served::Nothing,
            served: Served::Nothing,
            literal: None,
        };
        if let Some(directory) = &folder.game
            && !folder.hides_games(name)
        {
            self.look_in_game(&mut entry, directory)?;
        }
        entry.beneath = self.served_beneath(&mut entry)?;
        entry.served = entry.beneath.clone();
        if let Some(directory) = &folder.write {
            self.look_in_write_folder(&mut entry, directory)?;
        }
        Ok(entry)
    }

    fn look_in_game(&self, entry: &mut Entry, directory: &Directory) -> io::Result<()> {
        let counterpart = match &entry.lower {
            Some(Node::Folder(folder)) if folder.is_scaffold => None,
            Some(node) => Some(Counterpart {
                name: &entry.name,
                matches_any_case: self.vfs.case == Case::Insensitive,
                is_folder: node.folder().is_some(),
                has_files: node.folder().is_some_and(|folder| folder.totals.files != 0),
            }),
            None => None,
        };
        let real = match self.find_real(entry, Home::Game, directory, counterpart)? {
            Match::Paired(real) => real,
            Match::Apart(real) => {
                entry.lower = None;
                Some(real)
            }
        };
        let Some(real) = real else { return Ok(()) };
        entry.name.clone_from(&real.name);
        // The archive answers to any spelling, but a save of a Linux game only to its own.
        let is_the_archives =
            entry.lower_file().is_some_and(|file| Some(file.layer()) == self.roles.game_archive);
        if !is_the_archives || real.name == entry.asked || self.vfs.ignores_real_case {
            entry.game = Some(real);
        }
        Ok(())
    }

    /// Decides among the lower tree, the changes that are kept for it, and the game's folder.
    fn served_beneath(&self, entry: &mut Entry) -> io::Result<Served> {
        let own = Served::of(entry.game.as_ref());
        let file = match entry.lower.clone() {
            None => return Ok(own),
            Some(Node::File(file)) => file,
            Some(Node::Folder(folder)) => {
                let gives_way = folder.is_scaffold
                    || (matches!(own, Served::Real(_)) && self.is_emptied(&entry.path(), &folder))
                    || self.is_removed(&entry.path(), &folder);
                return Ok(if gives_way { own } else { Served::Folder });
            }
        };
        let Some(shelf) = self.shelf_of(file.layer()) else { return Ok(Served::Version(file)) };
        let path = entry.path();
        let note = shelf.note(&path);
        if let Some(Note::Deleted { hides, .. }) = note {
            let is_hidden =
                hides == entry.game.as_ref().map(|own| (own.status.id.inode, own.status.id.born));
            return Ok(if is_hidden { Served::Nothing } else { own });
        }
        if let Some(real) = &entry.game
            && self.is_save(&path, real, &file)
        {
            return Ok(own);
        }
        if let Some(root) = shelf.files().get() {
            entry.kept = self.find_kept(Home::Kept(file.layer()), root, &path)?;
        }
        Ok(entry.kept.clone().map_or(Served::Version(file), Served::Real))
    }

    /// Whether the game has removed a lower folder, and no layer has brought a file to it since.
    fn is_removed(&self, path: &[u8], folder: &Folder) -> bool {
        let note = self.game.as_ref().and_then(|game| game.shelf.note(path));
        note == Some(Note::RemovedFolder) && self.is_emptied(path, folder)
    }

    /// Whether the game has deleted every file that a lower folder has.
    pub(super) fn is_emptied(&self, path: &[u8], folder: &Folder) -> bool {
        folder.files(path).iter().all(|(path, file)| {
            let note = self.shelf_of(file.layer()).and_then(|shelf| shelf.note(path));
            matches!(note, Some(Note::Deleted { .. }))
        })
    }

    /// Finds an entry by the lower tree's case rule.
    pub(super) fn find_as_lower(
        &self,
        directory: &Directory,
        name: &[u8],
    ) -> io::Result<Option<(Vec<u8>, Status)>> {
        match self.vfs.case {
            Case::Insensitive => self.spellings.find(directory, name),
            Case::Sensitive => Ok(directory.status_of(name)?.map(|status| (name.into(), status))),
        }
    }

    pub(super) fn find_kept(
        &self,
        home: Home,
        mut directory: Directory,
        path: &[u8],
    ) -> io::Result<Option<Real>> {
        let (folders, last) = path::split(path);
        for name in folders.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            match self.find_as_lower(&directory, name)? {
                Some((name, status)) if status.kind() == Kind::Folder => {
                    directory = directory.enter(&name)?;
                }
                _ => return Ok(None),
            }
        }
        let found = self.find_as_lower(&directory, last)?;
        let found = found.filter(|(_, status)| status.kind() != Kind::Folder);
        Ok(found.map(|(name, status)| Real::new(home, &directory, name, status)))
    }

    fn look_in_write_folder(&self, entry: &mut Entry, directory: &Directory) -> io::Result<()> {
        let matches_any_case = entry.lower.is_some() && self.vfs.case == Case::Insensitive;
        let lower_folder = entry.lower.as_ref().and_then(Node::folder);
        let mut counterpart = None;
        if entry.beneath.exists() {
            entry.whiteout = self.find_whiteout(directory, &entry.name, matches_any_case)?;
            counterpart = Some(Counterpart {
                name: &entry.name,
                matches_any_case,
                is_folder: entry.beneath.is_folder(),
                has_files: entry.whiteout.is_none()
                    && entry.beneath.is_folder()
                    && lower_folder.is_none_or(|folder| folder.totals.files != 0),
            });
        }
        match self.find_real(entry, Home::Write, directory, counterpart)? {
            Match::Paired(Some(real)) if real.status.is_device_whiteout() => {
                entry.whiteout = Some(real);
            }
            Match::Paired(real) => entry.write = real,
            Match::Apart(real) => {
                entry.write = Some(real);
                entry.lower = None;
                entry.game = None;
                entry.kept = None;
                entry.whiteout = None;
                entry.beneath = Served::Nothing;
            }
        }
        let Some(real) = &entry.write else {
            if entry.whiteout.is_some() {
                entry.served = Served::Nothing;
            }
            return Ok(());
        };
        entry.name.clone_from(&real.name);
        // A derived file is served in place of the file that it was derived from.
        let is_derived_from_it = entry.whiteout.is_none()
            && real.status.kind() == Kind::File
            && matches!(&entry.beneath, Served::Version(File::Derived(file))
                if file.role == Role::Converted);
        if !is_derived_from_it {
            entry.served = Served::of(Some(real));
        }
        Ok(())
    }

    fn find_whiteout(
        &self,
        directory: &Directory,
        name: &[u8],
        matches_any_case: bool,
    ) -> io::Result<Option<Real>> {
        let name = [WHITEOUT, name].concat();
        let found = if matches_any_case || self.vfs.ignores_real_case {
            self.spellings.find(directory, &name)?
        } else {
            directory.status_of(&name)?.map(|status| (name, status))
        };
        let found = found.filter(|(_, status)| status.kind() == Kind::File && status.size == 0);
        Ok(found.map(|(name, status)| Real::new(Home::Write, directory, name, status)))
    }
}

/// Whether a folder of `--write` is marked as hiding the folders of its name beneath it.
pub fn is_opaque(directory: &Directory) -> bool {
    directory.status_of(OPAQUE).is_ok_and(|found| found.is_some())
        || overlayfs::is_opaque(&descriptor_path(directory))
}
