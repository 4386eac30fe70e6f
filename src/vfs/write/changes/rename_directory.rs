//! Moves a directory whose files may lie in several branches and in the lower tree.
//!
//! Under `--write`, with or without `play`, everything in the directory is copied up, and one real rename
//! then moves it all.
//!
//! Under plain `play`, the game's own directory is renamed, and each file that comes from an upper directory or
//! must end up in one is moved by itself. A kill in the middle leaves each file visible under one of the two
//! directory names.
//!
//! The source may hold a file of the game that a mod hides. Moving that file would break the game once the
//! mod is off, and one real rename cannot leave it behind. So the rename then fails with EXDEV before it
//! changes anything. `mv` and most libraries copy and delete instead.

use std::io;
use std::sync::Arc;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::remove::Removal;
use crate::path::{self, Escaped};
use crate::vfs::Kind;
use crate::vfs::write::copy_up::CopyUp;
use crate::vfs::write::entry::{Branch, Entry, Identity, MergedDir, Served};
use crate::vfs::write::lookup::Lookups;
use crate::vfs::write::real::{Directory, stale};

/// What a directory holds, at any depth, that a rename of one real directory would not move rightly.
#[derive(Default)]
struct Contents {
    /// The directory itself and its subdirectories, parents first.
    directories: Vec<Arc<MergedDir>>,
    files: Vec<Entry>,
}

/// The move of the directory `source` to the name `target`. The caller holds the lock on names.
pub struct DirectoryMove<'a> {
    pub copy_up: &'a CopyUp,
    pub removal: &'a Removal,
    pub source: &'a Arc<Entry>,
    pub target: &'a Arc<Entry>,
}

impl DirectoryMove<'_> {
    fn lookups(&self) -> &Lookups {
        &self.copy_up.lookups
    }

    /// The paths of the files that must be copied up first. It fails with EXDEV if the move is not possible.
    pub fn files_to_copy_up(&self) -> io::Result<Vec<Vec<u8>>> {
        let Lookups { branches, resolver, .. } = self.lookups();
        if !branches.has_write_folder() {
            let source = resolver.enter(self.source.clone())?;
            self.ensure_nothing_is_hidden(&source)?;
            let is_forced = |entry| branches.forced_upper_for(entry).is_some();
            let has_whiteouts_in_target =
                self.target.lower_folder().is_some_and(|folder| folder.hides_any());
            let is_blocked = match self.target.real_in(Branch::Game) {
                Some(real) if real.is_folder() => {
                    !is_plain(self.target, Branch::Game)
                        && self.kinds_differ(&source, &real.enter()?)?
                }
                Some(_) => true,
                None => false,
            };
            if is_blocked
                || is_forced(self.target)
                || is_forced(self.source)
                || has_whiteouts_in_target
            {
                return Err(self.refuse(self.target));
            }
        }
        let mut paths = Vec::new();
        for entry in self.contents()?.files {
            if self.copy_up.is_needed(&entry) {
                paths.push(entry.path());
            }
        }
        Ok(paths)
    }

    /// The game's directory `target` looks empty, but may still hold files that a mod hides. Returns whether
    /// one of those is a file where `source` has a directory, or the reverse. The two cannot then be merged.
    fn kinds_differ(&self, source: &Arc<MergedDir>, target: &Directory) -> io::Result<bool> {
        let resolver = &self.lookups().resolver;
        for name in target.names()? {
            let entry = Arc::new(resolver.entry(source, &name)?);
            let is_folder = target.stat_of(&name)?.is_some_and(|stat| stat.kind() == Kind::Folder);
            if entry.served.exists() && entry.served.is_folder() != is_folder {
                return Ok(true);
            }
            if entry.served.is_folder()
                && self.kinds_differ(&resolver.enter(entry)?, &target.enter(&name)?)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if a mod or an upper directory hides something that the game's folder has in `dir`.
    fn ensure_nothing_is_hidden(&self, dir: &Arc<MergedDir>) -> io::Result<()> {
        let resolver = &self.lookups().resolver;
        let Some(in_game) = dir.directory(Branch::Game).filter(|_| is_merged(dir, Branch::Game))
        else {
            return Ok(());
        };
        for name in in_game.names()? {
            let entry = Arc::new(resolver.entry(dir, &name)?);
            let is_visible = match &entry.served {
                Served::Real(real) => real.branch == Branch::Game,
                Served::Folder => entry.real_in(Branch::Game).is_some_and(|real| real.is_folder()),
                Served::Lower(_) => resolver.own_file(&entry).is_some(),
                // What `--exclude` or `.arcfsignore` hides is no mod's doing, and moves with its directory.
                // An SQLite log, though, may be hidden because a mod's database is served.
                Served::Nothing => is_plain(&entry, Branch::Game) && entry.database.is_none(),
            };
            if !is_visible {
                return Err(self.refuse(&entry));
            }
            if entry.served.is_folder() {
                self.ensure_nothing_is_hidden(&resolver.enter(entry)?)?;
            }
        }
        Ok(())
    }

    /// Warns that a mod hides something of the game at or below `entry`, and returns EXDEV.
    fn refuse(&self, entry: &Entry) -> io::Error {
        let Lookups { vfs, branches, .. } = self.lookups();
        let published = &entry.parent.published;
        let uppers = entry.reals.iter().map(|real| real.branch);
        let mut candidates = [branches.branch_for(entry)]
            .into_iter()
            .chain(uppers)
            .chain(branches.forced_upper_for(entry));
        let name = candidates.find_map(|branch| branches.mod_of(published, branch));
        vfs.warn_once(format!(
            "{}: not renamed, since {} hides the game's own files at {}; a program that copies the folder \
             instead, as `mv` does, still works",
            Escaped(&self.source.path()),
            name.map_or("a mod".into(), |source| format!("the mod {}", path::escaped(&source))),
            Escaped(&entry.path()),
        ));
        Errno::XDEV.into()
    }

    fn contents(&self) -> io::Result<Contents> {
        let mut contents = Contents::default();
        let mut below_target = None;
        if !self.lookups().branches.has_write_folder() {
            below_target = self.lookups().resolver.enter_hidden(self.target)?;
        }
        self.collect(self.source.clone(), below_target, &mut contents)?;
        Ok(contents)
    }

    /// Adds the directory `entry` to `contents`. `at_target` is what the mods and their upper directories
    /// have at the directory's new path. A part that only the default branch has at both paths is skipped.
    fn collect(
        &self,
        entry: Arc<Entry>,
        at_target: Option<Arc<MergedDir>>,
        contents: &mut Contents,
    ) -> io::Result<()> {
        let Lookups { branches, resolver, .. } = self.lookups();
        let dir = resolver.enter(entry)?;
        contents.directories.push(dir.clone());
        if !is_merged(&dir, branches.default_branch()) && at_target.is_none() {
            return Ok(());
        }
        for name in dir.candidate_names()? {
            let child = resolver.entry(&dir, &name)?;
            let is_preview = matches!(&child.served, Served::Lower(file) if file.is_preview());
            if !child.is_listed() || is_preview {
                continue;
            }
            if child.served.is_folder() {
                let inner = match &at_target {
                    Some(at_target) => {
                        resolver.enter_hidden(&Arc::new(resolver.entry(at_target, &name)?))?
                    }
                    None => None,
                };
                self.collect(Arc::new(child), inner, contents)?;
            } else {
                contents.files.push(child);
            }
        }
        Ok(())
    }

    /// Gives every directory at or below the source a real directory in `branch`.
    pub fn make_directories(&self, branch: Branch) -> io::Result<()> {
        for dir in self.contents()?.directories {
            self.copy_up.writer.make_directory(&dir, branch)?;
        }
        Ok(())
    }

    /// Makes the move. Returns each name in an upper directory that has got a new file, with that directory.
    pub fn run(&self) -> io::Result<Vec<(Arc<Entry>, Branch)>> {
        let Lookups { branches, resolver, .. } = self.lookups();
        let writer = &self.copy_up.writer;
        let branch = branches.default_branch();
        let contents = self.contents()?;
        for dir in &contents.directories {
            writer.make_directory(dir, branch)?;
        }
        let source = resolver.entry_at(&self.source.path())?;
        let own = source.real_in(branch).ok_or_else(stale)?;
        let at = writer.destination(self.target, branch)?;
        let rename = || writer.rename(own, &at, RenameFlags::empty());
        if branch == Branch::Game {
            // The game may have removed the target, whose real directory still holds the files that a mod hid.
            let may_hold_hidden_files = !is_plain(self.target, branch);
            return self.run_in_game(contents, || match rename() {
                Err(error)
                    if error.kind() == io::ErrorKind::DirectoryNotEmpty
                        && may_hold_hidden_files =>
                {
                    let merge = || move_contents(&own.enter()?, &at.directory.enter(&at.name)?);
                    writer.change(&at.directory, &at.name, merge)?;
                    writer.change(&own.directory, &own.name, || {
                        own.directory.remove_folder(&own.name)
                    })
                }
                outcome => outcome,
            });
        }

        if self.target.served.exists() {
            writer.clear_whiteouts(&*resolver.enter(self.target.clone())?)?;
        }
        writer.make_room(self.target, branch)?;
        if source.beneath.exists() {
            writer.with_whiteout(&source, branch, rename)?;
        } else {
            rename()?;
        }
        writer.finish_arrival(self.target, &at, Kind::Folder)?;
        Ok(Vec::new())
    }

    /// `rename` moves the game's own directory. The files that go into an upper directory are moved before
    /// that, since the mods would hide them at their new paths in the game's folder.
    fn run_in_game(
        &self,
        contents: Contents,
        rename: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Vec<(Arc<Entry>, Branch)>> {
        let Lookups { branches, resolver, .. } = self.lookups();
        let writer = &self.copy_up.writer;
        let mut arrivals = Vec::new();
        let mut into_game = Vec::new();
        for file in &contents.files {
            let is_in_upper = resolver.own_file(file).is_some_and(|own| own.branch != Branch::Game);
            match self.entry_at_target(file)? {
                Some(target) if branches.branch_for(&target) != Branch::Game => {
                    arrivals.push((file, target));
                }
                _ if is_in_upper => into_game.push(file),
                _ => {}
            }
        }

        let mut replaced = Vec::new();
        for (file, target) in arrivals {
            let branch = branches.branch_for(&target);
            self.move_file(file, &target, branch)?;
            replaced.push((Arc::new(target), branch));
        }
        rename()?;
        for dir in &contents.directories {
            resolver.tombstones.remove(&self.new_path(&dir.path));
        }
        for file in into_game {
            self.move_file(file, &resolver.entry_at(&self.new_path(&file.path()))?, Branch::Game)?;
        }

        for dir in contents.directories.iter().rev() {
            let Some(entry) = &dir.entry else { continue };
            if let Ok(remains) = resolver.entry_at(&dir.path) {
                // An upper directory's folder stays if it has whiteouts.
                for real in remains.reals.iter().filter(|real| real.branch != Branch::Game) {
                    _ = real.directory.remove_folder(&real.name);
                }
                writer.hide_remains(entry)?;
            }
            if let Ok(moved) = resolver.dir_at(&self.new_path(&dir.path)) {
                writer.prune_made_directories(&moved);
            }
        }
        writer.prune_made_directories(&self.source.parent);
        Ok(replaced)
    }

    /// The path below the target for a path at or below the source.
    fn new_path(&self, old_path: &[u8]) -> Vec<u8> {
        let depth = self.source.path().split(|&byte| byte == b'/').count();
        let mut new_path = self.target.path();
        for name in old_path.split(|&byte| byte == b'/').skip(depth) {
            new_path = path::join(&new_path, name);
        }
        new_path
    }

    /// What the mods and their upper directories have at the new path of `file`. It is `None` if they have
    /// no directory there.
    fn entry_at_target(&self, file: &Entry) -> io::Result<Option<Entry>> {
        let resolver = &self.lookups().resolver;
        let new_path = self.new_path(&file.path());
        let mut entry = self.target.clone();
        for name in new_path[self.target.path().len() + 1..].split(|&byte| byte == b'/') {
            let Some(dir) = resolver.enter_hidden(&entry)? else { return Ok(None) };
            entry = Arc::new(resolver.entry(&dir, name)?);
        }
        Ok(Arc::into_inner(entry))
    }

    /// Moves one file of the directory to the name `target` in `branch`, and leaves a whiteout if
    /// its old name needs one.
    fn move_file(&self, file: &Entry, target: &Entry, branch: Branch) -> io::Result<()> {
        let Lookups { resolver, inodes, .. } = self.lookups();
        let writer = &self.copy_up.writer;
        let own = resolver.own_file(file).ok_or_else(stale)?;
        let mut at = writer.destination(target, branch)?;
        if !at.is_taken {
            at.name.clone_from(&file.name);
        }
        writer.make_room(target, branch)?;
        self.removal.take_file_out(file, || writer.rename(own, &at, RenameFlags::empty()))?;
        writer.finish_arrival(target, &at, Kind::File)?;
        if let Some(ino) = inodes.find(Identity::Real(own.stat.id)) {
            inodes.with(ino, |inode| inode.branch = branch);
        }
        Ok(())
    }
}

/// Moves all that one real directory holds into another, and replaces nothing there.
fn move_contents(from: &Directory, to: &Directory) -> io::Result<()> {
    for name in from.names()? {
        match to.stat_of(&name)? {
            None => rustix::fs::renameat(from, &name[..], to, &name[..])?,
            Some(stat) if stat.kind() == Kind::Folder => {
                move_contents(&from.enter(&name)?, &to.enter(&name)?)?;
                from.remove_folder(&name)?;
            }
            Some(_) => return Err(Errno::EXIST.into()),
        }
    }
    Ok(())
}

/// Whether anything but `branch` brings something to a directory.
fn is_merged(dir: &MergedDir, branch: Branch) -> bool {
    dir.layered().is_some() || dir.directories.iter().any(|(other, _)| *other != branch)
}

/// Whether nothing but `branch` has or hides the name of `entry`.
fn is_plain(entry: &Entry, branch: Branch) -> bool {
    entry.lower.is_none()
        && entry.hiding_mod.is_none()
        && entry.whiteouts.is_empty()
        && entry.reals.iter().all(|real| real.branch == branch)
}
