//! Decides which branch or lower file a single name is served from.
//!
//! From the top down, the order is the write folder, the mods' upper directories, the lower tree
//! (the snapshot of archives, mods and derived files), and the game's folder. There is one
//! exception: an entry of the game's archive, or of a mod that is stacked on that archive, never
//! hides a real file of the game's folder, since that file may be a save.
//!
//! Two things narrow the search: an SQLite log is sought only beside its database, and a tombstone
//! hides a folder that the running game has removed.

use std::io;
use std::sync::Arc;

use super::matching::{Counterpart, Match, Matcher};
use super::tombstones::Tombstones;
use crate::layer::{File, LayerId, Role};
use crate::path::{self, Case};
use crate::state::database_of;
use crate::tree::Node;
use crate::vfs::write::branches::Branches;
use crate::vfs::write::entry::{Branch, Entry, MergedDir, Real, Served};
use crate::vfs::write::real::Directory;
use crate::vfs::{Kind, Vfs};

/// Where a name is looked for.
///
/// SQLite would apply one database's log to another database of the same name, and corrupt both. So the
/// log and the journal are looked for only where their database is.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    Everywhere,
    InBranch(Branch),
    InLayer(LayerId),
}

impl Search {
    fn includes(self, branch: Branch) -> bool {
        self == Self::Everywhere || self == Self::InBranch(branch)
    }

    fn includes_lower(self, node: &Node) -> bool {
        self == Self::Everywhere
            || node.file().is_some_and(|file| self == Self::InLayer(file.layer()))
    }
}

/// The rules of precedence among the branches and the lower tree.
pub struct Precedence<'a> {
    pub vfs: &'a Vfs,
    pub branches: &'a Branches,
    pub matcher: &'a Matcher,
    pub tombstones: &'a Tombstones,
}

impl Precedence<'_> {
    /// Looks for a name in every branch and in the lower tree, and decides what is served.
    pub fn resolve(&self, parent: &Arc<MergedDir>, name: &[u8]) -> io::Result<Entry> {
        let everywhere = self.search(parent, name, Search::Everywhere)?;
        let Some(database_name) = database_of(name).filter(|_| !everywhere.served.is_folder())
        else {
            return Ok(everywhere);
        };
        let database = self.search(parent, database_name, Search::Everywhere)?;
        let is_deleted = !database.whiteouts.is_empty() || database.hiding_mod.is_some();
        let beside = match &database.served {
            Served::Real(real) => Search::InBranch(real.branch),
            Served::Lower(file) => Search::InLayer(file.layer()),
            Served::Nothing if is_deleted => Search::InBranch(self.branches.branch_for(&database)),
            Served::Nothing | Served::Folder => return Ok(everywhere),
        };
        Ok(Entry { database: Some(Box::new(database)), ..self.search(parent, name, beside)? })
    }

    /// Collects what the places allowed by `search` have under a name. The write folder comes last,
    /// because what it hides and how it matches letter case depend on what is beneath it.
    fn search(&self, parent: &Arc<MergedDir>, name: &[u8], search: Search) -> io::Result<Entry> {
        let lower = parent.lower.as_ref().and_then(|lower| lower.find(name));
        let lower = lower
            .filter(|(_, node)| search.includes_lower(node) && !node.is_absent())
            .filter(|_| !Matcher::is_reserved(parent, name));
        // A whiteout for a folder of the game's archive deletes the entries in it. The game's folder
        // of that name stays, as it would if the archive were replaced, since it may hold saves.
        let hiding_mod = parent.lower.as_ref().and_then(|lower| lower.whiteout_layer(name));
        let hiding_mod = hiding_mod
            .filter(|_| !parent.published.is_packed_folder(&path::join(&parent.path, name)));
        let mut entry = Entry {
            parent: parent.clone(),
            asked: name.into(),
            name: lower.map_or(name, |(listed, _)| listed).into(),
            lower: lower.map(|(_, node)| node.clone()),
            reals: Vec::new(),
            whiteouts: Vec::new(),
            top_upper: None,
            hiding_mod,
            beneath: Served::Nothing,
            served: Served::Nothing,
            database: None,
            literal: None,
        };
        for (branch, directory) in &parent.directories {
            match branch {
                _ if !search.includes(*branch) => {}
                Branch::Upper(_) => self.look_in_upper(&mut entry, *branch, directory)?,
                Branch::Game if entry.hiding_mod.is_none() => {
                    self.look_in_game(&mut entry, directory)?;
                }
                Branch::Game | Branch::Write => {}
            }
        }
        entry.beneath = self.choose_beneath(&mut entry)?;
        entry.served = entry.beneath.clone();
        if let Some(directory) =
            parent.directory(Branch::Write).filter(|_| search.includes(Branch::Write))
        {
            self.look_in_write_folder(&mut entry, directory)?;
        }
        Ok(entry)
    }

    /// An upper directory holds changes to the lower tree, so its names match by that tree's case rule.
    fn look_in_upper(
        &self,
        entry: &mut Entry,
        branch: Branch,
        directory: &Directory,
    ) -> io::Result<()> {
        // A whiteout is either overlayfs's device under the name itself, or a `.wh.` file beside
        // it.
        let any_case = self.vfs.case == Case::Insensitive;
        let mut real = self.matcher.find_in_upper(entry, branch, directory)?;
        let device = real.take_if(|real| real.stat.is_device_whiteout());
        let whiteout =
            device.or(self.matcher.find_whiteout(branch, directory, &entry.name, any_case)?);
        if whiteout.is_some() || real.as_ref().is_some_and(|real| !real.is_folder()) {
            entry.top_upper.get_or_insert(branch);
        }
        if let Some(real) =
            real.as_ref().filter(|_| entry.lower.is_none() && entry.reals.is_empty())
        {
            entry.name.clone_from(&real.name);
        }
        entry.reals.extend(real);
        entry.whiteouts.extend(whiteout);
        Ok(())
    }

    /// Adds what the game's folder has under the name. What the mods have there has been collected
    /// already, and decides whether another letter case matches.
    fn look_in_game(&self, entry: &mut Entry, directory: &Directory) -> io::Result<()> {
        let lower = entry
            .lower
            .as_ref()
            .filter(|node| node.folder().is_none_or(|folder| !folder.is_synthetic));
        let has_upper_folder = entry.reals.iter().any(Real::is_folder);
        let mut counterpart = None;
        if lower.is_some() || !entry.reals.is_empty() {
            let lower_folder = lower.and_then(Node::folder);
            counterpart = Some(Counterpart {
                name: &entry.name,
                matches_any_case: self.vfs.case == Case::Insensitive,
                is_folder: lower_folder.is_some() || has_upper_folder,
                has_files: lower_folder.is_some_and(|folder| folder.totals.files != 0)
                    || has_upper_folder,
            });
        }
        let real = match self.matcher.find_real(entry, Branch::Game, directory, counterpart)? {
            Match::Paired(real) => real,
            Match::Unrelated(real) => {
                forget_other_branches(entry);
                Some(real)
            }
        };
        let Some(real) = real else { return Ok(()) };
        // The real file's spelling is the one that listings show, so that the name appears only once.
        entry.name.clone_from(&real.name);
        // An archive's entry answers to any spelling, but a Linux game's save only to its own.
        let has_archive_entry =
            entry.lower_file().is_some_and(|file| self.vfs.is_archive_entry(file));
        if !has_archive_entry || real.name == entry.asked || self.vfs.ignores_real_case {
            entry.reals.push(real);
        }
        Ok(())
    }

    /// Chooses among the upper directories, the lower tree and the game's folder.
    fn choose_beneath(&self, entry: &mut Entry) -> io::Result<Served> {
        if self.tombstones.hides(entry) {
            return Ok(Served::Nothing);
        }
        let file = self.top_file(entry);
        let in_game = entry.real_in(Branch::Game);
        let has_mods_folder = entry.lower_folder().is_some_and(|folder| !folder.is_synthetic)
            || entry.reals.iter().any(|real| real.is_folder() && real.branch != Branch::Game);
        let is_in_upper = matches!(&file, Served::Real(real) if real.branch != Branch::Game);
        if !has_mods_folder || is_in_upper {
            return Ok(if file.exists() {
                file
            } else {
                Served::of(in_game.filter(|real| real.is_folder()))
            });
        }
        // The game may have removed a mod's folder, and saved a file under that name since. The next
        // mount has the folder again, with all its files whited out, and it must not hide that file.
        let game_file = in_game.filter(|real| real.stat.kind() != Kind::Folder);
        if (file.exists() || game_file.is_some()) && self.has_no_visible_file(entry)? {
            for real in &mut entry.reals {
                // With no visible file to merge, a link is no longer shown as a merged directory.
                real.followed = None;
            }
            let file = self.top_file(entry);
            if file.exists() {
                return Ok(file);
            }
        }
        Ok(Served::Folder)
    }

    /// The highest file under the name that no upper directory whites out. Folders are passed over.
    fn top_file(&self, entry: &Entry) -> Served {
        let is_file = |real: &&Real| !real.is_folder();
        if let Some(upper) = entry.top_upper {
            return Served::of(entry.real_in(upper).filter(is_file));
        }
        let in_game = entry.real_in(Branch::Game);
        match entry.lower_file() {
            Some(file) if in_game.is_none() || !self.vfs.is_archive_entry(file) => {
                Served::Lower(file.clone())
            }
            _ => Served::of(in_game.filter(is_file)),
        }
    }

    /// Whether the lower folder and the upper directories under a name show no file, at any depth.
    fn has_no_visible_file(&self, entry: &Entry) -> io::Result<bool> {
        let dir = Arc::new(mods_directory(entry)?);
        for name in dir.candidate_names()? {
            let child = self.search(&dir, &name, Search::Everywhere)?;
            if child.served.is_file()
                || (child.served.is_folder() && !self.has_no_visible_file(&child)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Lays the write folder's file or whiteout over `entry.beneath`, and sets what is served.
    fn look_in_write_folder(&self, entry: &mut Entry, directory: &Directory) -> io::Result<()> {
        let is_modded = entry.lower.is_some() || entry.top_upper.is_some();
        let any_case = is_modded && self.vfs.case == Case::Insensitive;
        let mut whiteout = None;
        let mut counterpart = None;
        if entry.beneath.exists() {
            whiteout =
                self.matcher.find_whiteout(Branch::Write, directory, &entry.name, any_case)?;
            counterpart = Some(Counterpart {
                name: &entry.name,
                matches_any_case: any_case,
                is_folder: entry.beneath.is_folder(),
                has_files: whiteout.is_none()
                    && entry.beneath.is_folder()
                    && entry.lower_folder().is_none_or(|folder| folder.totals.files != 0),
            });
        }
        let mut own = match self.matcher.find_real(entry, Branch::Write, directory, counterpart)? {
            Match::Paired(real) => real,
            Match::Unrelated(real) => {
                forget_other_branches(entry);
                entry.beneath = Served::Nothing;
                whiteout = None;
                Some(real)
            }
        };
        let whiteout = own.take_if(|real| real.stat.is_device_whiteout()).or(whiteout);

        // A derived file is served in place of the file that it was derived from. The write folder is
        // the top layer, so if it has a file here, the derivers have seen that file, and a converted
        // file at the same path was made from it.
        let is_derived_from_own = whiteout.is_none()
            && own.as_ref().is_some_and(|real| real.stat.kind() == Kind::File)
            && matches!(&entry.beneath, Served::Lower(File::Derived(file)) if file.role == Role::Converted);
        if (own.is_some() || whiteout.is_some()) && !is_derived_from_own {
            entry.served = Served::of(own.as_ref());
        }
        if let Some(real) = own {
            entry.name.clone_from(&real.name);
            entry.reals.insert(0, real);
        }
        entry.whiteouts.splice(0..0, whiteout);
        Ok(())
    }
}

/// Drops what has been found for a name so far, because it belongs to another spelling of that name.
fn forget_other_branches(entry: &mut Entry) {
    entry.lower = None;
    entry.reals.clear();
    entry.whiteouts.clear();
    entry.top_upper = None;
}

/// The part of the directory `entry` that the lower tree and the upper directories bring.
pub fn mods_directory(entry: &Entry) -> io::Result<MergedDir> {
    let mut directories = Vec::new();
    for real in &entry.reals {
        if matches!(real.branch, Branch::Upper(_)) && real.is_folder() {
            directories.push((real.branch, real.enter()?));
        }
    }
    let lower = entry.lower_folder().cloned();
    Ok(MergedDir {
        path: entry.path(),
        entry: None,
        lower,
        directories,
        ..MergedDir::clone(&entry.parent)
    })
}
