//! Finds a name in one real directory: in which spellings it matches, and what the mount hides.
//!
//! A mod's names match in any letter case, but a real directory on Linux can have two files that differ
//! only by case. At most one of those is paired with the mod's name, so that neither is lost.
//!
//! The lower tree, below, is the snapshot of the archives, mods and derived files.

use std::io;
use std::sync::Arc;

use crate::disk::VisitedPaths;
use crate::disk::unnamed::HIDDEN_PREFIX;
use crate::layer::IGNORE_FILE;
use crate::layer::loose::written;
use crate::path::{self, Case, STATE_DIRECTORY, WHITEOUT};
use crate::vfs::write::branches::Branches;
use crate::vfs::write::entry::{Branch, Entry, MergedDir, Real};
use crate::vfs::write::real::{Directory, Spellings, Stat};
use crate::vfs::{Kind, Vfs};

/// What the other branches or the lower tree have under the name that is being looked for.
pub struct Counterpart<'a> {
    pub name: &'a [u8],
    pub matches_any_case: bool,
    pub is_folder: bool,
    /// Whether it is a folder with files in it. A real symbolic link of the same name is then
    /// followed and merged with it, so that those files stay visible.
    pub has_files: bool,
}

/// What a real directory has under a name.
pub enum Match {
    /// The directory entry that lies over or under the counterpart, if there is one.
    Paired(Option<Real>),
    /// A directory entry of exactly the asked name. The counterpart is paired with another spelling.
    Unrelated(Real),
}

/// Looks for names in real directories.
pub struct Matcher {
    vfs: Arc<Vfs>,
    branches: Arc<Branches>,
    pub spellings: Spellings,
}

impl Matcher {
    pub fn new(vfs: &Arc<Vfs>, branches: &Arc<Branches>) -> Self {
        Self { vfs: vfs.clone(), branches: branches.clone(), spellings: Spellings::default() }
    }

    /// Looks for the asked name of `entry` in the game's folder or in the write folder.
    ///
    /// A counterpart that matches in any case is paired with the directory entry of its own spelling, or
    /// else with the bytewise first of the other spellings.
    pub fn find_real(
        &self,
        entry: &Entry,
        branch: Branch,
        directory: &Directory,
        counterpart: Option<Counterpart>,
    ) -> io::Result<Match> {
        let asked = &entry.asked[..];
        if self.hides_name(&entry.parent, branch, directory, asked) {
            return Ok(Match::Paired(None));
        }
        let exact = directory.stat_of(asked)?.map(|stat| (asked.to_vec(), stat));
        let any_case = self.vfs.ignores_real_case
            || counterpart.as_ref().is_some_and(|counterpart| counterpart.matches_any_case);
        let wanted = counterpart.as_ref().map_or(asked, |counterpart| counterpart.name);
        let partner = match &exact {
            _ if !any_case => exact.clone(),
            Some(_) if wanted == asked => exact.clone(),
            None if wanted == asked => self.spellings.find_other(directory, asked)?,
            _ => self.spellings.find(directory, wanted)?,
        };
        let to_real = |(name, stat): (Vec<u8>, Stat)| {
            self.visible(&entry.parent, branch, directory, name, stat)
        };
        let mut partner = partner.and_then(to_real);
        if let (Some(real), Some(counterpart)) = (&mut partner, &counterpart) {
            if counterpart.has_files && real.stat.kind() == Kind::Link {
                real.followed = self.follow(real);
            }
            // A program `game` and a folder `Game` have nothing to do with each other.
            let is_unrelated = real.name != wanted && real.is_folder() != counterpart.is_folder;
            if is_unrelated && !self.vfs.ignores_real_case && !real.stat.is_device_whiteout() {
                partner = None;
            }
        }
        let is_partner = |stat: &Stat| {
            // A disk that itself ignores case finds one file under both spellings.
            let has_one_name = stat.links == 1 || stat.kind() == Kind::Folder;
            partner.as_ref().is_some_and(|partner| {
                partner.name == asked || (partner.stat.id == stat.id && has_one_name)
            })
        };
        let unrelated = exact.filter(|(_, stat)| !is_partner(stat)).and_then(to_real);
        Ok(unrelated.map_or(Match::Paired(partner), Match::Unrelated))
    }

    /// Looks for the name of `entry` in an upper directory, by the lower tree's case rule.
    pub fn find_in_upper(
        &self,
        entry: &Entry,
        branch: Branch,
        directory: &Directory,
    ) -> io::Result<Option<Real>> {
        let found = self.find(directory, &entry.name, self.vfs.case == Case::Insensitive)?;
        Ok(found
            .and_then(|(name, stat)| self.visible(&entry.parent, branch, directory, name, stat)))
    }

    /// Looks for the `.wh.` file that hides `name`.
    pub fn find_whiteout(
        &self,
        branch: Branch,
        directory: &Directory,
        name: &[u8],
        any_case: bool,
    ) -> io::Result<Option<Real>> {
        let found = self.find(
            directory,
            &[WHITEOUT, name].concat(),
            any_case || self.vfs.ignores_real_case,
        )?;
        let found = found.filter(|(_, stat)| stat.kind() == Kind::File && stat.size == 0);
        Ok(found.map(|(name, stat)| Real::new(branch, directory, name, stat)))
    }

    fn find(
        &self,
        directory: &Directory,
        name: &[u8],
        any_case: bool,
    ) -> io::Result<Option<(Vec<u8>, Stat)>> {
        if any_case {
            return self.spellings.find(directory, name);
        }
        Ok(directory.stat_of(name)?.map(|stat| (name.into(), stat)))
    }

    /// The folder that a link leads to, if it leads to one that may be shown.
    fn follow(&self, link: &Real) -> Option<Directory> {
        let context = &self.vfs.live.context;
        let link_path = link.directory.real_of(&link.name);
        let (real, metadata) = context.disk.resolve(&link_path, &mut VisitedPaths::new()).ok()?;
        let is_confined = !context.options.confine
            || real.starts_with(self.branches.get(link.branch)?.root.real());
        if !metadata.is_dir() || !is_confined || link_path.starts_with(&real) {
            return None;
        }
        Directory::behind_link(&context.disk, real).ok()
    }

    /// Makes a [`Real`] of a directory entry, unless the mount hides it.
    fn visible(
        &self,
        dir: &MergedDir,
        branch: Branch,
        directory: &Directory,
        name: Vec<u8>,
        stat: Stat,
    ) -> Option<Real> {
        let path = path::join(&dir.path, &name);
        let is_folder = stat.kind() == Kind::Folder;
        let is_hidden = self.hides_name(dir, branch, directory, &name)
            || (!is_folder && self.vfs.is_hidden_archive(&path))
            || self.is_ignored(dir, branch, &path, is_folder);
        (!is_hidden).then(|| Real::new(branch, directory, name, stat))
    }

    /// Whether the mount hides whatever a real directory has under this name.
    fn hides_name(
        &self,
        dir: &MergedDir,
        branch: Branch,
        directory: &Directory,
        name: &[u8],
    ) -> bool {
        let rules = &dir.published.rules;
        Self::is_reserved(dir, name)
            || (branch != Branch::Game && name.starts_with(WHITEOUT))
            || rules.excludes(&dir.path, name)
            || rules.hides(&directory.real_of(name))
    }

    /// Whether arcfs gives this name a meaning of its own in every branch.
    pub fn is_reserved(dir: &MergedDir, name: &[u8]) -> bool {
        let is_reserved_at_top = name == IGNORE_FILE || name.eq_ignore_ascii_case(STATE_DIRECTORY);
        name.starts_with(HIDDEN_PREFIX.as_bytes())
            || name == written::FILE_NAME.as_bytes()
            || (dir.path.is_empty() && is_reserved_at_top)
    }

    /// Whether the `.arcfsignore` of a branch hides this path.
    pub fn is_ignored(
        &self,
        dir: &MergedDir,
        branch: Branch,
        path: &[u8],
        is_folder: bool,
    ) -> bool {
        let layer = match branch {
            Branch::Write => self.vfs.roles.write_folder,
            Branch::Game => self.vfs.roles.game_folder,
            Branch::Upper(_) => None,
        };
        let filter = layer.and_then(|layer| dir.published.filter_of(layer));
        filter.is_some_and(|filter| filter.hides(path, is_folder))
    }
}
