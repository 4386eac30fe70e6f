//! The folders on disk that make up a writable tree, and which of them takes a write.
//!
//! Each such folder is called a branch. Every mod has one, its upper directory, which holds the
//! game's changes to that mod's files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::entry::{Branch, Entry, MergedDir};
use super::real::{Directory, Root, stale};
use crate::layer::LayerId;
use crate::layer::loose::written;
use crate::path;
use crate::state::{self, OriginLog, StateDirectory};
use crate::tree::Stack;
use crate::vfs::Vfs;
use crate::vfs::follow::published::Published;

/// The top of one branch.
pub struct BranchRoot {
    pub root: Root,
    /// What the copies in this branch were made from. The game's folder keeps no such records.
    pub origins: Option<OriginLog>,
}

/// Which upper directory each of the mods that are on has.
#[derive(Default)]
pub struct ActiveUppers {
    /// The list of mods that this was worked out for.
    mods: Arc<[(LayerId, PathBuf)]>,
    by_layer: HashMap<LayerId, Branch>,
    /// Each upper directory once, from the top down, with the path of its highest mod.
    pub top_down: Vec<(Branch, PathBuf)>,
}

/// Every upper directory that some mod of this mount has had. An index into `roots` stays valid.
#[derive(Default)]
struct Uppers {
    roots: Vec<Arc<BranchRoot>>,
    by_name: HashMap<String, usize>,
    active: Arc<ActiveUppers>,
}

/// The folders on disk that make up a writable tree: the write folder, the mods' upper directories, and the game's
/// folder. It has a write folder, a game's folder, or both.
pub struct Branches {
    vfs: Arc<Vfs>,
    write: Option<Arc<BranchRoot>>,
    game: Option<Arc<BranchRoot>>,
    uppers: Mutex<Uppers>,
}

impl Branches {
    /// It returns `None` if the stack takes no writes.
    pub fn open(vfs: &Arc<Vfs>, stack: &Stack) -> Option<Self> {
        let disk = &stack.context().disk;
        let real_path = |layer: Option<LayerId>| {
            let mut real = stack.layer(layer?)?.loose()?.real().to_owned();
            real.extend(path::components(stack.subdir()).map(path::to_os));
            Some(real)
        };
        let write = real_path(vfs.roles.write_folder).map(|real| {
            let origins = Some(OriginLog::of_write_folder(disk, &real, vfs.case));
            Arc::new(BranchRoot { root: Root::new(disk, real), origins })
        });
        let game = real_path(vfs.roles.played_folder())
            .map(|real| Arc::new(BranchRoot { root: Root::new(disk, real), origins: None }));
        write.as_ref().or(game.as_ref())?;
        Some(Self { vfs: vfs.clone(), write, game, uppers: Mutex::default() })
    }

    pub fn has_write_folder(&self) -> bool {
        self.write.is_some()
    }

    /// The branch that takes a name which no mod has.
    pub fn default_branch(&self) -> Branch {
        if self.has_write_folder() { Branch::Write } else { Branch::Game }
    }

    /// Whether the files of a branch are changed where they lie, with no copy-up.
    pub fn is_writable(&self, branch: Branch) -> bool {
        !self.has_write_folder() || branch == Branch::Write
    }

    /// It returns `None` if the tree has no such branch.
    pub fn get(&self, branch: Branch) -> Option<Arc<BranchRoot>> {
        match branch {
            Branch::Write => self.write.clone(),
            Branch::Game => self.game.clone(),
            Branch::Upper(index) => self.uppers.lock().roots.get(index).cloned(),
        }
    }

    /// Opens the top of a branch, and makes it first if it is missing.
    pub fn make_root(&self, branch: Branch) -> io::Result<Directory> {
        let root = &self.get(branch).ok_or_else(stale)?.root;
        if let Some(directory) = root.get() {
            return Ok(directory);
        }
        let directory = root.make(0o755)?;
        if matches!(branch, Branch::Upper(_)) {
            // Without the mark, the directory would merely be placed like any other mod.
            _ = written::mark(&directory.path_to(b"."));
        }
        Ok(directory)
    }

    /// The state directory of the game's folder or of the write folder.
    pub fn state_directory(&self, branch: Branch) -> Option<StateDirectory> {
        Some(StateDirectory::of(&self.vfs.live.context.disk, self.get(branch)?.root.real()))
    }

    /// The upper directories of the mods that are on in `published`. They need not exist on disk.
    pub fn active_uppers(&self, published: &Published) -> Arc<ActiveUppers> {
        let mut uppers = self.uppers.lock();
        let Some(game) =
            self.game.as_ref().filter(|_| !Arc::ptr_eq(&uppers.active.mods, &published.mods))
        else {
            return uppers.active.clone();
        };
        let disk = &self.vfs.live.context.disk;
        let state = StateDirectory::of(disk, game.root.real());
        let mut active = ActiveUppers { mods: published.mods.clone(), ..ActiveUppers::default() };
        for (layer, source) in published.mods.iter().rev() {
            let name = state::upper_name(source);
            let unused_index = uppers.roots.len();
            let index = *uppers.by_name.entry(name.clone()).or_insert(unused_index);
            if index == unused_index {
                let origins = Some(state.origin_log(&name, self.vfs.case));
                uppers.roots.push(Arc::new(BranchRoot {
                    root: Root::new(disk, state.upper(&name)),
                    origins,
                }));
            }
            let branch = Branch::Upper(index);
            active.by_layer.insert(*layer, branch);
            if !active.top_down.iter().any(|(known, _)| *known == branch) {
                active.top_down.push((branch, source.clone()));
            }
        }
        uppers.active = Arc::new(active);
        uppers.active.clone()
    }

    /// All branches of the tree `published`, from the top down.
    pub fn top_down(&self, published: &Published) -> Vec<(Branch, Arc<BranchRoot>)> {
        let active = self.active_uppers(published);
        let uppers = active.top_down.iter().map(|(branch, _)| *branch);
        let all = [Branch::Write].into_iter().chain(uppers).chain([Branch::Game]);
        all.filter_map(|branch| Some((branch, self.get(branch)?))).collect()
    }

    /// The path of the mod that an upper directory belongs to.
    pub fn mod_of(&self, published: &Published, branch: Branch) -> Option<PathBuf> {
        let active = self.active_uppers(published);
        active.top_down.iter().find(|(known, _)| *known == branch).map(|(_, source)| source.clone())
    }

    /// The path by which the user knows a branch.
    pub fn user_path(&self, branch: Branch) -> Option<PathBuf> {
        let layer = match branch {
            Branch::Write => self.vfs.roles.write_folder,
            Branch::Game => self.vfs.roles.game_folder,
            Branch::Upper(_) => return Some(self.get(branch)?.root.real().into()),
        };
        self.vfs.live.published().layer_path(layer?).map(Path::to_owned)
    }

    /// Decides where a file goes that is changed, created or moved at the name of `entry`.
    ///
    /// The file must be what that name means afterwards, and must not replace a file of the game that a
    /// mod hides. So a name that an upper directory or a mod has or hides goes to that upper directory, or
    /// to the one of that mod. Any other name goes to the game's folder.
    pub fn branch_for(&self, entry: &Entry) -> Branch {
        if self.has_write_folder() {
            return Branch::Write;
        }
        if let Some(database) = &entry.database {
            return self.branch_for(database);
        }
        let modded = entry.lower_file().filter(|file| !self.vfs.is_archive_entry(file));
        let claiming_mod = modded.map(|file| file.layer()).or(entry.hiding_mod);
        let upper = entry.top_upper.or_else(|| self.upper_of(entry, claiming_mod?));
        upper.or(entry.parent.forced_upper).unwrap_or(Branch::Game)
    }

    /// The upper directory that must hold the folder at the name of `entry`, and all that is made in it.
    /// There is one only if the game's folder cannot have a visible folder there, because a mod deletes
    /// that name, or because the game has a hidden file of that name.
    pub fn forced_upper_for(&self, entry: &Entry) -> Option<Branch> {
        let is_taken = entry.real_in(Branch::Game).is_some_and(|real| !real.is_folder());
        if entry.parent.forced_upper.is_some() || (entry.hiding_mod.is_none() && !is_taken) {
            return entry.parent.forced_upper;
        }
        // An upper directory that has the name already is preferred. Otherwise the folder goes to
        // that of the mod which causes the problem.
        let mut with_folder = entry.reals.iter().map(|real| real.branch);
        let lower_files = entry.lower_folder().map(|folder| folder.files(b"")).unwrap_or_default();
        let lower_layer = lower_files.first().map(|(_, file)| file).or(entry.lower_file());
        with_folder.find(|branch| matches!(branch, Branch::Upper(_))).or(entry.top_upper).or_else(
            || self.upper_of(entry, entry.hiding_mod.or(lower_layer.map(|file| file.layer()))?),
        )
    }

    /// Decides where a folder goes that is made at the name of `entry`.
    pub fn branch_for_folder(&self, entry: &Entry) -> Branch {
        if self.has_write_folder() {
            return Branch::Write;
        }
        self.forced_upper_for(entry).unwrap_or(Branch::Game)
    }

    /// The branch that takes a name in `dir` which no mod has.
    pub fn branch_for_new_names(&self, dir: &MergedDir) -> Branch {
        dir.forced_upper.filter(|_| !self.has_write_folder()).unwrap_or(self.default_branch())
    }

    /// The upper directory of a mod that is on.
    pub fn upper_of(&self, entry: &Entry, layer: LayerId) -> Option<Branch> {
        self.active_uppers(&entry.parent.published).by_layer.get(&layer).copied()
    }
}
