//! Decides where on disk a change goes, refuses what it may not touch, and makes room for it.

use std::io;

use rustix::fs::{FileType, Mode, OFlags, mknodat};
use rustix::io::Errno;

use crate::layer::{File, Role};
use crate::path::{self, Escaped, NAME_MAX, OPAQUE, WHITEOUT};
use crate::tree::Part;
use crate::vfs::Kind;
use crate::vfs::write::entry::{Entry, Real, Served, Site};
use crate::vfs::write::home::{Home, stale};
use crate::vfs::write::real::{Directory, Status, read_pieces};
use crate::vfs::write::resolve::MERGED_PREFIX;
use crate::vfs::write::store::{LARGEST_HASHED, Note, Origin};
use crate::vfs::write::tree::WritableTree;

/// A name in a real folder, at which something is about to be put.
pub struct Destination {
    pub home: Home,
    pub directory: Directory,
    pub name: Vec<u8>,
    /// What has that name now.
    pub replaced: Option<Real>,
}

impl WritableTree {
    /// The home of whatever is put at this entry's name, unless that is a folder.
    pub(super) fn home_for(&self, entry: &Entry) -> Home {
        if self.write.is_some() {
            return Home::Write;
        }
        let is_the_games = matches!(&entry.served, Served::Real(real) if real.home == Home::Game);
        match entry.lower_file().map(File::layer) {
            Some(layer) if !self.roles.is_the_games(layer) && !is_the_games => Home::Kept(layer),
            _ => Home::Game,
        }
    }

    /// Finds the entry's place in `home`, and makes the folders that lead there.
    pub(super) fn destination(&self, entry: &Entry, home: Home) -> io::Result<Destination> {
        if let Some(real) = entry.real_in(home) {
            let directory = real.directory.clone();
            let name = real.name.clone();
            return Ok(Destination { home, directory, name, replaced: Some(real.clone()) });
        }
        if home == Home::Game && entry.is_hidden_in_game() {
            let reason = "a mod deletes it; with --write FOLDER the change would go there";
            return Err(self.refuse(entry, reason));
        }
        let (folder, name) = match (&entry.literal, home) {
            (_, Home::Kept(_)) => return self.kept_destination(&entry.path(), home),
            (Some((folder, literal)), Home::Game) => (folder, literal),
            (_, Home::Write) if entry.served.exists() => (&entry.folder, &entry.name),
            _ => (&entry.folder, &entry.asked),
        };
        let directory = self.make_directory(folder, home)?;
        Ok(Destination { home, directory, name: name.clone(), replaced: None })
    }

    fn kept_destination(&self, path: &[u8], home: Home) -> io::Result<Destination> {
        self.shelf_for(Home::Game)?.make()?;
        let mut directory = self.shelf_for(home)?.make_files()?;
        let (folders, name) = path::split(path);
        for folder in folders.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            let known = self.find_as_lower(&directory, folder)?;
            let spelling = known.as_ref().map_or(folder, |(spelling, _)| spelling);
            directory = directory.make_and_enter(spelling, 0o700)?;
        }
        let found = self.find_as_lower(&directory, name)?;
        let replaced = found.map(|(name, status)| Real::new(home, &directory, name, status));
        let name = replaced.as_ref().map_or(name, |real| &real.name).to_vec();
        Ok(Destination { home, directory, name, replaced })
    }

    /// The real folder for a folder of the tree. It is made if it is missing.
    pub(super) fn make_directory(&self, place: &Site, home: Home) -> io::Result<Directory> {
        if let Some(directory) = place.directory(home) {
            return Ok(directory.clone());
        }
        let Some(entry) = &place.entry else { return self.top_directory() };
        let parent = self.make_directory(&entry.folder, home)?;
        let name = if home == Home::Game { &entry.asked } else { &entry.name };
        let mode = self.folder_attributes(place)?.mode | 0o700;
        let made = self.spellings.changing(&parent, name, || parent.make_and_enter(name, mode))?;
        if home == Home::Game {
            self.made_folders().insert(Status::of(&made)?.id);
        }
        Ok(made)
    }

    /// Removes the folders that we made in the game's folder only to hold something that has now gone.
    /// A game may take an empty folder for a broken mod.
    pub(super) fn prune_made_folders(&self, mut place: &Site) {
        while let (Some(entry), Some(directory)) = (&place.entry, &place.game)
            && let (Some(real), Ok(status)) = (&entry.game, Status::of(directory))
            && place.layered().is_some()
            && self.made_folders().contains(&status.id)
            && real.directory.remove_folder(&real.name).is_ok()
        {
            self.made_folders().remove(&status.id);
            // If it was moved away and back, the lower folder must now stand for it again.
            if let Some(game) = &self.game
                && game.shelf.note(&place.path) == Some(Note::RemovedFolder)
            {
                game.shelf.try_note(&place.path, None);
            }
            place = &entry.folder;
        }
    }

    pub(super) fn refuse(&self, entry: &Entry, reason: &str) -> io::Error {
        self.vfs.warn_once(format!("{}: not changed, since {reason}", Escaped(&entry.path())));
        Errno::PERM.into()
    }

    /// Refuses a name at which nothing may be put, because the mount would hide it.
    pub(super) fn check_name(&self, entry: &Entry) -> io::Result<()> {
        let place = &entry.folder;
        let name = &entry.asked[..];
        let path = entry.path();
        let home = self.top_home();
        if name.len() > NAME_MAX {
            return Err(Errno::NAMETOOLONG.into());
        }
        if self.vfs.is_hidden_archive(&path) || self.holds_hidden(entry) {
            return Err(self.refuse(entry, "it is or holds an archive, or a file that arcfs hides"));
        }
        if place.published.rules.excludes(&place.path, name)
            || self.is_ignored(place, home, &path, false)
        {
            return Err(self.refuse(entry, "--exclude or .arcfsignore hides it"));
        }
        let start = name.get(..WHITEOUT.len()).unwrap_or_default();
        let is_whiteout = home == Home::Write && start.eq_ignore_ascii_case(WHITEOUT);
        if is_whiteout || name.starts_with(MERGED_PREFIX) || Self::is_reserved(place, name) {
            return Err(self.refuse(entry, "arcfs keeps such names for itself"));
        }
        Ok(())
    }

    /// Whether a file that the mount hides lies at or below this name, in any folder on disk.
    fn holds_hidden(&self, entry: &Entry) -> bool {
        let place = &entry.folder;
        let mut folders: Vec<_> =
            [&place.write, &place.game].into_iter().flatten().map(Directory::real).collect();
        for part in place.lower.iter().flat_map(|folder| folder.parts()) {
            if let Part::Loose(_, loose) = part {
                folders.push(&loose.real);
            }
        }
        let name = path::to_os(&entry.asked);
        folders.iter().any(|folder| place.published.rules.hides_at_or_below(&folder.join(&name)))
    }

    /// Makes a `.wh.` file for the entry in the folder of `--write`. What that folder itself has
    /// under the name stays in view. Returns `false` if the name is too long to have one.
    pub(super) fn make_whiteout(&self, entry: &Entry) -> io::Result<bool> {
        let name = [WHITEOUT, &entry.name].concat();
        if name.len() > NAME_MAX {
            return Ok(false);
        }
        if entry.whiteout.as_ref().is_none_or(|known| known.status.is_device_whiteout()) {
            let directory = self.make_directory(&entry.folder, Home::Write)?;
            let flags = OFlags::WRONLY | OFlags::CREATE;
            self.spellings.changing(&directory, &name, || directory.open(&name, flags, 0o644))?;
        }
        Ok(true)
    }

    /// Hides a name that is too long for a `.wh.` file as overlayfs does, with a device in its place.
    pub(super) fn make_device_whiteout(&self, entry: &Entry) -> io::Result<()> {
        let directory = self.make_directory(&entry.folder, Home::Write)?;
        self.spellings.changing(&directory, &entry.name, || {
            Ok(mknodat(&directory, &entry.name[..], FileType::CharacterDevice, Mode::empty(), 0)?)
        })
    }

    /// Frees a name that a device whiteout takes up.
    pub(super) fn make_room(&self, entry: &Entry) -> io::Result<()> {
        if let Some(device) =
            entry.whiteout.as_ref().filter(|real| real.status.is_device_whiteout())
        {
            self.make_whiteout(entry)?;
            device.directory.unlink(&device.name)?;
        }
        Ok(())
    }

    /// Brings whiteouts and notes up to date, once something has been put at the entry's name.
    pub(super) fn note_arrival(
        &self,
        entry: &Entry,
        at: &Destination,
        kind: Kind,
    ) -> io::Result<()> {
        let path = entry.path();
        log::debug!(
            "{}: made at {}",
            Escaped(&path),
            path::escaped(&at.directory.real_of(&at.name))
        );
        match at.home {
            Home::Write if kind == Kind::Folder => {
                // What a deleted folder held must not come back in the new one.
                if entry.beneath.is_folder() && !self.make_whiteout(entry)? {
                    let flags = OFlags::WRONLY | OFlags::CREATE;
                    at.directory.enter(&at.name)?.open(OPAQUE, flags, 0o644)?;
                }
            }
            Home::Write => {
                self.note_origin(entry)?;
                let hid_a_file = entry.beneath.exists() && !entry.beneath.is_folder();
                if hid_a_file || self.vfs.may_have_preview(&path) {
                    self.remove_whiteout(&at.directory, &entry.name)?;
                }
            }
            Home::Game if kind == Kind::Folder || entry.literal.is_some() => {}
            Home::Game => {
                self.remember_save(&path);
                if let Some(kept) =
                    entry.kept.as_ref().filter(|kept| !self.writes_content_in_place(kept.home))
                {
                    kept.directory.unlink(&kept.name)?;
                }
            }
            Home::Kept(_) => {
                let shelf = self.shelf_for(at.home)?;
                let is_known =
                    matches!(shelf.note(&path), Some(Note::Copied { only_attributes: false, .. }));
                if !is_known && let Some(file) = entry.lower_file() {
                    let origin = Origin::of(file);
                    shelf.try_note(&path, Some(Note::Copied { origin, only_attributes: false }));
                }
                self.say_where_kept(&path, at);
            }
        }
        Ok(())
    }

    /// Remembers what a new file in the folder of `--write` hides, so that an update of that is noticed.
    fn note_origin(&self, entry: &Entry) -> io::Result<()> {
        let shelf = self.shelf_for(Home::Write)?;
        let path = entry.path();
        let origin = match (shelf.note(&path), &entry.beneath) {
            // An editor's save replaces the copy, which is still made from the same original.
            (Some(Note::Copied { origin, .. }), _) if entry.write.is_some() => Some(origin),
            (_, Served::Version(file)) if !matches!(file, File::Derived(derived) if derived.role != Role::Merged) => {
                Some(Origin::of(file))
            }
            (_, Served::Real(real))
                if real.home == Home::Game && real.status.size <= LARGEST_HASHED =>
            {
                origin_of(real).ok()
            }
            _ => None,
        };
        shelf.try_note(&path, origin.map(|origin| Note::Copied { origin, only_attributes: false }));
        Ok(())
    }

    pub(super) fn say_where_kept(&self, path: &[u8], at: &Destination) {
        let real = at.directory.real_of(&at.name);
        self.vfs.inform_once(format!(
            "{} is a mod's file, so the game's change to it is kept in {}",
            Escaped(path),
            path::escaped(&real)
        ));
    }

    pub(super) fn remove_whiteout(&self, directory: &Directory, name: &[u8]) -> io::Result<()> {
        match self.find_as_lower(directory, &[WHITEOUT, name].concat())? {
            Some((name, status)) if status.kind() == Kind::File && status.size == 0 => {
                directory.unlink(&name)
            }
            _ => Ok(()),
        }
    }
}

impl Destination {
    /// What has been put there.
    pub fn real(&self) -> io::Result<Real> {
        let status = self.directory.status_of(&self.name)?.ok_or_else(stale)?;
        Ok(Real::new(self.home, &self.directory, self.name.clone(), status))
    }
}

/// The version of a real file, as a note records it.
pub fn origin_of(real: &Real) -> io::Result<Origin> {
    let mut hash = None;
    if real.status.kind() == Kind::File {
        hash = Some(read_pieces(&real.open(OFlags::RDONLY)?, u64::MAX, |_| Ok(()))?);
    }
    Ok(Origin::new(real.status.size, real.status.modified, hash))
}
