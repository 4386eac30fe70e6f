//! The single steps by which a branch is changed: making directories and whiteouts, and moving files.
//!
//! The caller holds the lock on names. Each step leaves either the old tree or the new one, so a kill
//! between two steps loses nothing.

use std::fs::File;
use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, linkat, mknodat, renameat, renameat_with,
};
use rustix::io::Errno;

use super::branches::Branches;
use super::entry::{Branch, Entry, MergedDir, Real};
use super::lookup::Lookups;
use super::real::{Directory, FileId, Stat, descriptor_path, stale};
use super::resolve::{MERGED_PREFIX, Matcher, Resolver};
use crate::path::{self, Case, Escaped, NAME_MAX, OPAQUE, WHITEOUT};
use crate::tree::LayerFolder;
use crate::vfs::{Kind, Vfs};

/// A name in a branch, at which something is about to be put.
pub struct Destination {
    pub branch: Branch,
    pub directory: Directory,
    pub name: Vec<u8>,
    /// Whether something has that name now.
    pub is_taken: bool,
}

impl Destination {
    /// Makes a hard link to an open file there.
    pub fn link_to(&self, file: &File) -> io::Result<()> {
        let flags = AtFlags::SYMLINK_FOLLOW;
        Ok(linkat(CWD, descriptor_path(file), &self.directory, &self.name[..], flags)?)
    }

    /// What has been put there.
    pub fn real(&self) -> io::Result<Real> {
        let stat = self.directory.stat_of(&self.name)?.ok_or_else(stale)?;
        Ok(Real::new(self.branch, &self.directory, self.name.clone(), stat))
    }
}

/// Changes the real directories of a writable tree.
pub struct BranchWriter {
    vfs: Arc<Vfs>,
    branches: Arc<Branches>,
    resolver: Arc<Resolver>,
    lookups: Arc<Lookups>,
    /// The directories that arcfs made in the game's folder only because a mod has them.
    made_in_game: Mutex<HashSet<FileId>>,
}

impl BranchWriter {
    pub fn new(lookups: &Arc<Lookups>) -> Self {
        Self {
            vfs: lookups.vfs.clone(),
            branches: lookups.branches.clone(),
            resolver: lookups.resolver.clone(),
            lookups: lookups.clone(),
            made_in_game: Mutex::default(),
        }
    }

    /// Runs a step that adds or removes the entry `name` of a real directory.
    pub fn change<T>(
        &self,
        directory: &Directory,
        name: &[u8],
        step: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        self.resolver.matcher.spellings.changing(directory, name, step)
    }

    /// Warns that a change is refused, and returns the error for the program.
    pub fn refuse(&self, entry: &Entry, reason: &str) -> io::Error {
        self.vfs.warn_once(format!("{}: not changed, since {reason}", Escaped(&entry.path())));
        Errno::PERM.into()
    }

    /// Refuses a name at which nothing may be changed, because the mount would hide the result.
    pub fn check_name(&self, entry: &Entry) -> io::Result<()> {
        let dir = &entry.parent;
        let name = &entry.asked[..];
        let path = entry.path();
        let branch = self.branches.branch_for(entry);
        if name.len() > NAME_MAX {
            return Err(Errno::NAMETOOLONG.into());
        }
        if self.vfs.is_hidden_archive(&path) || holds_hidden_file(entry) {
            return Err(self.refuse(entry, "it is or holds an archive, or a file that arcfs hides"));
        }
        if dir.published.rules.excludes(&dir.path, name)
            || self.resolver.matcher.is_ignored(dir, branch, &path, false)
        {
            return Err(self.refuse(entry, "--exclude or .arcfsignore hides it"));
        }
        let start = name.get(..WHITEOUT.len()).unwrap_or_default();
        let is_whiteout = branch != Branch::Game && start.eq_ignore_ascii_case(WHITEOUT);
        if is_whiteout || name.starts_with(MERGED_PREFIX) || Matcher::is_reserved(dir, name) {
            return Err(self.refuse(entry, "arcfs keeps such names for itself"));
        }
        Ok(())
    }

    /// Finds the name for `entry` in a branch, and makes the directories that lead there.
    pub fn destination(&self, entry: &Entry, branch: Branch) -> io::Result<Destination> {
        if let Some(real) = entry.real_in(branch) {
            let directory = real.directory.clone();
            return Ok(Destination { branch, directory, name: real.name.clone(), is_taken: true });
        }
        let (dir, name) = match (&entry.literal, branch) {
            (Some((dir, literal)), Branch::Game) => (dir, literal),
            (_, Branch::Write | Branch::Upper(_)) if entry.served.exists() => {
                (&entry.parent, &entry.name)
            }
            _ => (&entry.parent, &entry.asked),
        };
        let directory = self.make_directory(dir, branch)?;
        Ok(Destination { branch, directory, name: name.clone(), is_taken: false })
    }

    /// The real directory that a branch has for a merged one. It is made if it is missing.
    pub fn make_directory(&self, dir: &MergedDir, branch: Branch) -> io::Result<Directory> {
        if let Some(directory) = dir.directory(branch) {
            return Ok(directory.clone());
        }
        let Some(entry) = &dir.entry else { return self.branches.make_root(branch) };
        let parent = self.make_directory(&entry.parent, branch)?;
        let name = if branch == Branch::Game { &entry.asked } else { &entry.name };
        let mode = self.lookups.directory_attributes(dir)?.mode | 0o700;
        let made = self.change(&parent, name, || parent.make_and_enter(name, mode))?;
        if branch == Branch::Game {
            self.made_in_game.lock().insert(Stat::of(&made)?.id);
        }
        Ok(made)
    }

    /// Removes the directories that were made in the game's folder only to hold something that has now
    /// gone, from `dir` upwards. Without its mods, a game may take such an empty folder for a broken mod.
    pub fn prune_made_directories(&self, mut dir: &MergedDir) {
        while let Some(entry) = &dir.entry
            && let Some(real) = entry.real_in(Branch::Game)
            && dir.layered().is_some()
            && self.made_in_game.lock().contains(&real.stat.id)
            && real.directory.remove_folder(&real.name).is_ok()
        {
            self.made_in_game.lock().remove(&real.stat.id);
            dir = &entry.parent;
        }
    }

    pub fn unlink(&self, real: &Real) -> io::Result<()> {
        self.change(&real.directory, &real.name, || real.directory.unlink(&real.name))
    }

    /// Renames a real file or directory. With no flags, it replaces what is at the destination.
    pub fn rename(&self, real: &Real, to: &Destination, flags: RenameFlags) -> io::Result<()> {
        let from_name = &real.name[..];
        let rename = || {
            // Some disks know no flags at all.
            if flags.is_empty() {
                Ok(renameat(&real.directory, from_name, &to.directory, &to.name[..])?)
            } else {
                Ok(renameat_with(&real.directory, from_name, &to.directory, &to.name[..], flags)?)
            }
        };
        self.change(&real.directory, from_name, || self.change(&to.directory, &to.name, rename))
    }

    /// Makes a `.wh.` file for `entry` in a branch. A file that the branch itself has under the name stays
    /// visible. It returns `false` if the name is too long to have such a whiteout.
    pub fn make_whiteout(&self, entry: &Entry, branch: Branch) -> io::Result<bool> {
        let name = [WHITEOUT, &entry.name].concat();
        if name.len() > NAME_MAX {
            return Ok(false);
        }
        if entry.whiteout_in(branch).is_none_or(|known| known.stat.is_device_whiteout()) {
            let directory = self.make_directory(&entry.parent, branch)?;
            self.change(&directory, &name, || {
                directory.open(&name, OFlags::WRONLY | OFlags::CREATE, 0o644)
            })?;
        }
        Ok(true)
    }

    /// Runs a `step` that takes the name of `entry` out of a branch, and leaves a whiteout in that branch.
    pub fn with_whiteout(
        &self,
        entry: &Entry,
        branch: Branch,
        step: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        // The branch's own file stays visible over a whiteout, so the whiteout can safely come first.
        let is_made = entry.real_in(branch).is_some() && self.make_whiteout(entry, branch)?;
        if let Err(error) = step() {
            if is_made && entry.whiteout_in(branch).is_none() {
                self.remove_whiteout(
                    branch,
                    &self.make_directory(&entry.parent, branch)?,
                    &entry.name,
                )?;
            }
            return Err(error);
        }
        if !is_made && !self.make_whiteout(entry, branch)? {
            // A name that is too long for a `.wh.` file is hidden as overlayfs does it, by a device.
            let directory = self.make_directory(&entry.parent, branch)?;
            self.change(&directory, &entry.name, || {
                Ok(mknodat(
                    &directory,
                    &entry.name[..],
                    FileType::CharacterDevice,
                    Mode::empty(),
                    0,
                )?)
            })?;
        }
        Ok(())
    }

    fn remove_whiteout(
        &self,
        branch: Branch,
        directory: &Directory,
        name: &[u8],
    ) -> io::Result<()> {
        let any_case = self.vfs.case == Case::Insensitive;
        match self.resolver.matcher.find_whiteout(branch, directory, name, any_case)? {
            Some(whiteout) => self.unlink(&whiteout),
            None => Ok(()),
        }
    }

    /// Frees the name of `entry` in a branch, if a device whiteout takes that name up.
    pub fn make_room(&self, entry: &Entry, branch: Branch) -> io::Result<()> {
        if let Some(device) =
            entry.whiteout_in(branch).filter(|real| real.stat.is_device_whiteout())
        {
            self.make_whiteout(entry, branch)?;
            self.unlink(device)?;
        }
        Ok(())
    }

    /// Removes the whiteouts from a directory of the write folder that is about to be removed or replaced.
    pub fn clear_whiteouts(&self, dir: &MergedDir) -> io::Result<()> {
        let (Some(directory), Some(entry)) = (dir.directory(Branch::Write), &dir.entry) else {
            return Ok(());
        };
        let mut whiteouts = Vec::new();
        for name in directory.names().unwrap_or_default() {
            let Some(stat) = directory.stat_of(&name)? else { continue };
            let is_empty_file = stat.kind() == Kind::File && stat.size == 0;
            if stat.is_device_whiteout() || (is_empty_file && name.starts_with(WHITEOUT)) {
                whiteouts.push(name);
            }
        }
        if !whiteouts.is_empty() && entry.beneath.exists() {
            self.make_whiteout(entry, Branch::Write)?;
        }
        for name in whiteouts {
            directory.unlink(&name)?;
        }
        Ok(())
    }

    /// Brings the whiteouts and tombstones up to date, once something has been put at the name of `entry`.
    pub fn finish_arrival(&self, entry: &Entry, at: &Destination, kind: Kind) -> io::Result<()> {
        let path = entry.path();
        let real = at.directory.real_of(&at.name);
        log::debug!("{}: made at {}", Escaped(&path), path::escaped(&real));
        self.resolver.tombstones.remove(&path);
        match at.branch {
            Branch::Write if kind == Kind::Folder => {
                // What a deleted directory held must not come back in the new one. A whiteout hides
                // that, or an opaque mark if the name is too long for a whiteout.
                let needs_opaque_mark =
                    entry.beneath.is_folder() && !self.make_whiteout(entry, Branch::Write)?;
                if needs_opaque_mark {
                    let flags = OFlags::WRONLY | OFlags::CREATE;
                    at.directory.enter(&at.name)?.open(OPAQUE, flags, 0o644)?;
                }
            }
            Branch::Write if entry.beneath.is_file() || self.vfs.may_have_preview(&path) => {
                self.remove_whiteout(at.branch, &at.directory, &entry.name)?;
            }
            Branch::Upper(_) if kind != Kind::Folder => {
                self.remove_whiteout(at.branch, &at.directory, &entry.name)?;
                self.vfs.inform_once(format!(
                    "{} belongs to a mod, so the game's change to it is kept in {}",
                    Escaped(&path),
                    path::escaped(&real)
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// Hides with tombstones whatever still shows at the name of `entry`, which the game has just removed.
    /// Each folder below gets a tombstone of its own, so that a new folder of this name starts out empty.
    pub fn hide_remains(&self, entry: &Entry) -> io::Result<()> {
        if self.branches.has_write_folder() {
            return Ok(());
        }
        let remains = Arc::new(self.resolver.entry_at(&entry.path())?);
        if remains.served.is_folder() {
            let dir = self.resolver.enter(remains.clone())?;
            for name in dir.candidate_names()? {
                let child = self.resolver.entry(&dir, &name)?;
                if child.served.is_folder() {
                    self.hide_remains(&child)?;
                }
            }
        }
        if remains.served.exists() {
            self.resolver.tombstones.add(&remains);
        }
        Ok(())
    }
}

/// Whether a file that the mount hides, such as a layer's archive, lies at or below the name of `entry`.
fn holds_hidden_file(entry: &Entry) -> bool {
    let dir = &entry.parent;
    let mut folders: Vec<_> =
        dir.directories.iter().map(|(_, directory)| directory.real()).collect();
    for part in dir.lower.iter().flat_map(|folder| folder.layer_folders()) {
        if let LayerFolder::Loose(_, loose) = part {
            folders.push(&loose.real);
        }
    }
    let name = path::to_os(&entry.asked);
    folders.iter().any(|folder| dir.published.rules.hides_at_or_below(&folder.join(&name)))
}
