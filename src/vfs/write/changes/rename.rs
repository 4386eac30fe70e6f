//! Renaming and exchanging. What is not yet in a folder that takes writes is copied there first.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use rustix::fs::{AtFlags, RenameFlags, linkat, renameat, renameat_with};
use rustix::io::Errno;

use super::copy::CopyPurpose;
use super::destination::Destination;
use super::duplicate::Copy;
use crate::path;
use crate::vfs::write::cache::answers::Answer;
use crate::vfs::write::cache::tasks::Task;
use crate::vfs::write::entry::{Entry, Meaning, Real, Served};
use crate::vfs::write::home::{Home, stale};
use crate::vfs::write::tree::WritableTree;
use crate::vfs::{Ino, Kind};

/// What a rename does if the new name is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Rename {
    Replace,
    Refuse,
    Exchange,
}

type Paths = HashSet<Vec<u8>>;

/// One side of a rename: the name as the client knows it, and what it stands for.
struct Side<'a> {
    folder: Ino,
    name: &'a [u8],
    entry: Arc<Entry>,
}

impl WritableTree {
    pub fn rename(&self, from: (Ino, &[u8]), to: (Ino, &[u8]), how: Rename) -> io::Result<()> {
        if self.vfs.has_derived_files() {
            self.vfs.live.catch_up();
        }
        let mut copy = None;
        let mut is_prepared = false;
        let mut copied = HashSet::default();
        loop {
            let changing = self.lock_names_to_change();
            let source = self.side(from)?;
            let target = self.side(to)?;
            self.check_rename(&source.entry, &target.entry, how)?;
            if source.entry.path() == target.entry.path() {
                return self.respell(&source, &target);
            }
            if !is_prepared && (how == Rename::Exchange || source.entry.served.is_folder()) {
                drop(changing);
                self.make_real(&source.entry, &mut copied)?;
                if how == Rename::Exchange {
                    self.make_real(&target.entry, &mut copied)?;
                }
                is_prepared = true;
                continue;
            }
            if how == Rename::Exchange {
                return self.exchange(&source, &target);
            }
            if source.entry.served.is_folder() {
                return self.rename_folder(&source, &target, how, &copied);
            }
            let at = self.destination(&target.entry, self.home_for(&target.entry))?;
            if self.rename_file(&source, &target, &at, how, copy.take())? {
                return Ok(());
            }
            let original = self.source_of(&source.entry)?;
            drop(changing);
            self.stop_sending_ahead(source.entry.served.meaning());
            copy = Some(self.make_copy(&original, &at.directory, u64::MAX)?);
        }
    }

    fn side<'a>(&self, (folder, name): (Ino, &'a [u8])) -> io::Result<Side<'a>> {
        Ok(Side { folder, name, entry: Arc::new(self.entry_in(folder, name)?) })
    }

    fn check_rename(&self, source: &Entry, target: &Arc<Entry>, how: Rename) -> io::Result<()> {
        if !source.served.exists() || (how == Rename::Exchange && !target.served.exists()) {
            return Err(Errno::NOENT.into());
        }
        self.check_name(source)?;
        self.check_name(target)?;
        // The client cannot see this where the two paths are spelled differently.
        if target.path().starts_with(&path::join(&source.path(), b"")) {
            return Err(Errno::INVAL.into());
        }
        if how == Rename::Exchange || !target.served.exists() || source.path() == target.path() {
            return Ok(());
        }
        match (source.served.is_folder(), target.served.is_folder()) {
            _ if how == Rename::Refuse => Err(Errno::EXIST.into()),
            (true, false) => Err(Errno::NOTDIR.into()),
            (false, true) => Err(Errno::ISDIR.into()),
            (true, true) => self.ensure_empty(&self.enter(target.clone())?),
            (false, false) => Ok(()),
        }
    }

    /// Returns `false` if the file cannot be moved there, and a copy of it is needed.
    fn rename_file(
        &self,
        source: &Side,
        target: &Side,
        at: &Destination,
        how: Rename,
        copy: Option<Copy>,
    ) -> io::Result<bool> {
        let mut meaning = source.entry.served.meaning();
        if meaning == target.entry.served.meaning() {
            return Ok(true);
        }
        let copy = copy.filter(|copy| copy.of == meaning);
        let movable =
            self.own_file(&source.entry).filter(|own| self.writes_content_in_place(own.home));
        if copy.is_none() && movable.is_none() {
            return Ok(false);
        }
        self.anchor(&target.entry);
        self.make_room(&target.entry)?;
        let is_altered = self.needs_write_back(&target.entry, at.home);
        if let Some(copy) = copy {
            self.back_up_loose_copy(&source.entry)?;
            let file = Arc::new(self.name_copy(copy, at)?);
            if let Some(ino) = self.inode_of(meaning) {
                meaning = Meaning::Real(self.adopt(ino, at.home, &file)?.id);
            }
            self.note_arrival(&target.entry, at, Kind::File)?;
            self.remove_name(&source.entry, |own| {
                own.map_or(Ok(()), |own| own.directory.unlink(&own.name))
            })?;
        } else if let Some(own) = movable {
            // Under its new name, the alteration could be taken for the file's own setting before it is undone.
            if is_altered && own.status.kind() == Kind::File {
                self.undo_alteration(&target.entry.path(), own)?;
            }
            match self.remove_name(&source.entry, |_| self.move_real(own, at, how)) {
                Err(error)
                    if error.kind() == io::ErrorKind::CrossesDevices && own.home != at.home =>
                {
                    return Ok(false);
                }
                moved => moved?,
            }
            self.note_arrival(&target.entry, at, Kind::File)?;
        }
        if is_altered
            && let Ok(real) = at.real()
            && real.status.kind() == Kind::File
        {
            self.undo_alteration(&target.entry.path(), &real)?;
            meaning = Meaning::Nothing;
        }
        // An editor that has moved an image to its backup counts on the name being free.
        if self.write.is_some() && self.vfs.may_have_preview(&source.entry.path()) {
            self.make_whiteout(&source.entry)?;
        }
        self.prune_made_folders(&source.entry.folder);
        self.note_departure(&target.entry, target.folder, target.name);
        let moved = self.take_name(source);
        self.give_name(moved, meaning, target, at.home);
        self.expire_stale_spellings(&source.entry.path());
        self.expire_stale_spellings(&target.entry.path());
        Ok(true)
    }

    fn move_real(&self, real: &Real, to: &Destination, how: Rename) -> io::Result<()> {
        let from = &real.directory;
        let name = &real.name[..];
        self.spellings.changing(&to.directory, &to.name, || {
            let flags = match how {
                Rename::Exchange => RenameFlags::EXCHANGE,
                Rename::Refuse if to.replaced.is_none() => RenameFlags::NOREPLACE,
                _ => return Ok(renameat(from, name, &to.directory, &to.name[..])?),
            };
            Ok(renameat_with(from, name, &to.directory, &to.name[..], flags)?)
        })
    }

    /// Takes the client's name off an inode, with all that the client was told about what is below it.
    fn take_name(&self, side: &Side) -> Moved {
        let path = side.entry.path();
        let mut answers = self.answers();
        let answer = answers.take(&path, side.folder, side.name);
        let below = answers.take_below(&path);
        drop(answers);
        let folder = self.vfs.live.inodes().detach_folder(side.folder, side.name);
        let file = answer.and_then(|answer| answer.ino).filter(|_| folder.is_none());
        let file = file.or_else(|| self.inode_of(side.entry.served.meaning()));
        if let Some(ino) = file
            && let Some(node) = self.nodes().get(ino)
        {
            node.names.retain(|known| known.0 != side.folder || *known.1 != *side.name);
        }
        Moved { file, folder, below }
    }

    /// Gives the inode its new name, as the client will once it has our reply.
    fn give_name(&self, moved: Moved, meaning: Meaning, to: &Side, home: Home) {
        if let Some(ino) = moved.file
            && let Some(node) = self.nodes().get(ino)
        {
            node.add_name(to.folder, to.name);
            node.home = home;
        }
        let mut inodes = self.vfs.live.inodes();
        if let Some(ino) = moved.folder {
            inodes.attach_folder(ino, to.folder, to.name);
        }
        let is_on_record = inodes.remember_spelling(to.folder, to.name);
        drop(inodes);
        let path = to.entry.path();
        let ino = moved.file.or(moved.folder);
        let answer = Answer { folder: to.folder, name: to.name.into(), meaning, ino };
        let mut answers = self.answers();
        answers.record(&path, answer.clone());
        for (rest, answer) in moved.below {
            answers.record(&path::join(&path, &rest), answer);
        }
        drop(answers);
        // The name keeps the lifetime that it had, which may be too long for its new place.
        if !is_on_record || matches!(home, Home::Kept(_)) || !to.entry.folder.is_heard {
            self.tasks.add(Task::Expire(answer));
        }
    }

    /// Copies a file, or all that other layers have in a folder, to where it can be moved from.
    /// `copied` gets the path of each lower file that is copied as it is.
    fn make_real(&self, entry: &Arc<Entry>, copied: &mut Paths) -> io::Result<()> {
        if entry.served.is_folder() {
            return self.make_folder_real(&entry.path(), copied);
        }
        if matches!(&entry.served, Served::Real(real) if self.writes_content_in_place(real.home)) {
            return Ok(());
        }
        let ino = self.inode_of(entry.served.meaning()).ok_or_else(stale)?;
        self.copy_inode(ino, CopyPurpose::WHOLE).map(drop)
    }

    fn make_folder_real(&self, path: &[u8], copied: &mut Paths) -> io::Result<()> {
        let home = self.top_home();
        let children = {
            let _changing = self.lock_names_to_change();
            let place = self.place_at(path)?;
            self.make_directory(&place, home)?;
            if place.layered().is_none() && (home == Home::Game || place.game.is_none()) {
                return Ok(());
            }
            self.children(&place)?
        };
        for child in children {
            let is_preview = child.lower_file().is_some_and(|file| file.is_preview());
            if child.served.is_folder() {
                self.make_folder_real(&child.path(), copied)?;
            } else if child.real_in(home).is_none() && !is_preview {
                if child.kept.is_none() {
                    copied.insert(child.path());
                }
                if !self.link_kept(&child)? {
                    self.copy_path(&child.path())?;
                }
            } else if home == Home::Game
                && child.kept.as_ref().is_some_and(|kept| self.writes_content_in_place(kept.home))
            {
                // Both the game's own file and the changed one must survive. `mv` then copies.
                return Err(Errno::XDEV.into());
            }
        }
        Ok(())
    }

    /// Gives a kept file a second name in the game's folder. Returns `false` if it must be copied.
    fn link_kept(&self, entry: &Entry) -> io::Result<bool> {
        let Some(kept) = entry.kept.as_ref().filter(|_| self.write.is_none()) else {
            return Ok(false);
        };
        let _changing = self.lock_names_to_change();
        let at = self.destination(entry, Home::Game)?;
        let linked =
            linkat(&kept.directory, &kept.name[..], &at.directory, &at.name[..], AtFlags::empty());
        Ok(linked.is_ok())
    }

    fn rename_folder(
        &self,
        source: &Side,
        target: &Side,
        how: Rename,
        copied: &Paths,
    ) -> io::Result<()> {
        let home = self.top_home();
        let own = source.entry.real_in(home).ok_or_else(stale)?;
        let at = self.destination(&target.entry, home)?;
        if home == Home::Write {
            if target.entry.served.exists() {
                self.clear_folder(&*self.enter(target.entry.clone())?)?;
            }
            self.make_room(&target.entry)?;
            self.hiding_beneath(&source.entry, true, || self.move_real(own, &at, how))?;
            self.note_arrival(&target.entry, &at, Kind::Folder)?;
        } else {
            let mut lower = Vec::new();
            self.gather_lower(&self.enter(source.entry.clone())?, &mut lower)?;
            let notes = self.shelf_for(home)?.notes_below(&source.entry.path());
            self.move_real(own, &at, how)?;
            self.move_saves(notes, &source.entry.path(), &target.entry.path());
            self.note_removed_folder(&source.entry)?;
            for entry in &lower {
                self.note_moved_away(entry, copied.contains(&entry.path()))?;
            }
            self.prune_made_folders(&source.entry.folder);
        }
        self.pass_name(source, target);
        if home == Home::Game {
            self.welcome_back(&target.entry.path())?;
        }
        Ok(())
    }

    /// Gives a folder another spelling of its name. The client does not ask this for a file.
    fn respell(&self, source: &Side, target: &Side) -> io::Result<()> {
        if let Some(own) = source.entry.real_in(self.top_home()) {
            let mut at = self.destination(&source.entry, own.home)?;
            at.name = target.name.into();
            self.move_real(own, &at, Rename::Replace)?;
        }
        self.pass_name(source, target);
        Ok(())
    }

    /// Passes the client's inode from one name to the other, in place of what had that.
    fn pass_name(&self, source: &Side, target: &Side) {
        let moved = self.take_name(source);
        self.vfs.live.inodes().remove_folder(target.folder, target.name);
        self.give_name(moved, source.entry.served.meaning(), target, self.top_home());
        self.expire_stale_spellings(&source.entry.path());
        self.expire_stale_spellings(&target.entry.path());
    }

    fn exchange(&self, first: &Side, second: &Side) -> io::Result<()> {
        let own = |entry: &Entry| match &entry.served {
            Served::Real(real) => Ok(real.clone()),
            _ => entry.real_in(self.top_home()).cloned().ok_or_else(stale),
        };
        let first_real = own(&first.entry)?;
        let second_real = own(&second.entry)?;
        if first_real.is_folder() || second_real.is_folder() {
            for entry in [&first.entry, &second.entry] {
                let is_hidden = match self.write {
                    Some(_) => !entry.beneath.exists() || self.make_whiteout(entry)?,
                    None => entry.lower.is_none(),
                };
                if !is_hidden {
                    return Err(Errno::INVAL.into());
                }
            }
        }
        let at = self.destination(&second.entry, second_real.home)?;
        self.move_real(&first_real, &at, Rename::Exchange)?;
        let first_moved = self.take_name(first);
        let second_moved = self.take_name(second);
        self.give_name(first_moved, first.entry.served.meaning(), second, second_real.home);
        self.give_name(second_moved, second.entry.served.meaning(), first, first_real.home);
        self.expire_stale_spellings(&first.entry.path());
        self.expire_stale_spellings(&second.entry.path());
        Ok(())
    }
}

/// An inode between two names.
struct Moved {
    file: Option<Ino>,
    folder: Option<Ino>,
    /// The answers about what a folder holds, by their paths within it.
    below: Vec<(Box<[u8]>, Answer)>,
}
