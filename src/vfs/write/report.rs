//! What a writable tree says about itself: to `which`, to `status`, and to the player at the start.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::entry::{Branch, Entry, Served};
use super::lookup::Lookups;
use crate::path::{self, Escaped, escaped};
use crate::state::{self, Change, Reverted};
use crate::vfs::Ino;
use crate::vfs::report::{Hidden, Kept, Received, Report};

/// How many hidden changes are named at the start.
const MOST_NAMED: usize = 100;

/// Answers the questions that other arcfs commands put to a writable mount.
pub struct Reports {
    pub(super) lookups: Arc<Lookups>,
}

fn text(path: &Path) -> String {
    path::text(path::bytes(path))
}

impl Reports {
    /// The entry of a file or directory. It is `None` for the root, and for a file that has lost its name.
    fn entry_of(&self, ino: Ino) -> Option<Entry> {
        let Lookups { vfs, resolver, inodes, .. } = &*self.lookups;
        let _names = resolver.lock_to_read();
        if inodes.branch(ino).is_some() {
            return self.lookups.find_by_names(ino).ok().map(|(entry, _)| entry);
        }
        resolver.entry_at(&vfs.path(ino).filter(|path| !path.is_empty())?).ok()
    }

    /// The layers and branches that have something at the inode's path, with the one that serves it first.
    pub fn providers(&self, ino: Ino) -> Option<Vec<PathBuf>> {
        let Lookups { vfs, branches, .. } = &*self.lookups;
        vfs.live.catch_up();
        let Some(entry) = self.entry_of(ino) else { return vfs.providers(ino) };
        let mut providers = vfs.providers_at(&entry.path());
        let serving = match &entry.served {
            Served::Real(real) => branches.user_path(real.branch),
            Served::Folder if providers.is_empty() => {
                branches.user_path(entry.reals.first()?.branch)
            }
            _ => None,
        };
        if let Some(serving) = serving {
            // What the stack has at this path then differs from this file by case, or is only in the archive.
            if entry.lower.is_none() && entry.reals.len() == 1 {
                providers.clear();
            }
            providers.retain(|provider| *provider != serving);
            providers.insert(0, serving);
        }
        Some(providers)
    }

    /// The layer or branch that this very file comes from, or the top one that has this directory.
    pub fn serving_layer(&self, ino: Ino) -> Option<PathBuf> {
        let Lookups { vfs, branches, inodes, .. } = &*self.lookups;
        match inodes.branch(ino) {
            Some(branch) => branches.user_path(branch),
            None if vfs.file(ino).is_some() => vfs.serving_layer(ino),
            None => self.providers(ino)?.into_iter().next(),
        }
    }

    pub fn merged_from(&self, ino: Ino) -> Option<Vec<PathBuf>> {
        self.lookups.vfs.merged_from(ino)
    }

    /// What the whiteouts in a directory hide.
    pub fn hidden_in(&self, ino: Ino) -> Option<Vec<Hidden>> {
        let Lookups { vfs, branches, resolver, .. } = &*self.lookups;
        vfs.live.catch_up();
        let mut hidden = vfs.hidden_in(ino).unwrap_or_default();
        let names = resolver.lock_to_read();
        let dir = resolver.dir_of(ino).ok()?;
        let mut deleted = Vec::new();
        for name in dir.candidate_names().ok()? {
            let entry = resolver.entry(&dir, &name).ok()?;
            if let Some(upper) = entry.top_upper.filter(|_| !entry.served.exists()) {
                deleted.push((name, upper));
            }
        }
        drop(names);
        for (name, upper) in deleted {
            let hides = vfs
                .providers_at(&path::join(&dir.path, &name))
                .iter()
                .map(|layer| text(layer))
                .collect();
            hidden.push(Hidden {
                path: path::text(&name),
                layer: text(&branches.user_path(upper)?),
                hides,
            });
        }
        Some(hidden)
    }

    /// The live tree's report, with the changes that the upper directories hold added to it.
    pub fn status(&self) -> Report {
        let vfs = &self.lookups.vfs;
        vfs.live.catch_up();
        let mut kept = Vec::new();
        for (source, upper) in self.active_uppers().iter().rev() {
            for Change { path, is_deletion, .. } in self.changes_in(upper) {
                kept.push(Kept {
                    path: path::text(&path),
                    layer: text(source),
                    folder: text(upper),
                    is_deletion,
                });
            }
        }
        Report { kept, ..vfs.status() }
    }

    pub fn received(&self) -> Option<Received> {
        let Lookups { vfs, branches, .. } = &*self.lookups;
        branches.get(Branch::Write)?;
        vfs.live.catch_up();
        vfs.received()
    }

    /// Reverts the child `name` of a directory. An empty name stands for the directory itself.
    pub fn revert(&self, parent: Ino, name: &[u8]) -> io::Result<Reverted> {
        super::revert::revert(&self.lookups, parent, name)
    }

    /// The path of each mod that is on, with the real path of its upper directory, from the top down.
    fn active_uppers(&self) -> Vec<(PathBuf, PathBuf)> {
        let Lookups { vfs, branches, .. } = &*self.lookups;
        let active = branches.active_uppers(&vfs.live.published());
        let with_path = |(branch, source): &(Branch, PathBuf)| {
            Some((source.clone(), branches.user_path(*branch)?))
        };
        active.top_down.iter().filter_map(with_path).collect()
    }

    fn changes_in(&self, upper: &Path) -> Vec<Change> {
        let vfs = &self.lookups.vfs;
        state::changes_at(&vfs.live.context.disk.direct_path(upper), b"", vfs.case)
            .unwrap_or_default()
    }

    /// Tells the player which changes each upper directory holds, and names each changed file that the game
    /// will not see although it sees another version of that file.
    pub(super) fn introduce_uppers(&self) {
        let Lookups { vfs, branches, .. } = &*self.lookups;
        let Some(state) = branches.state_directory(Branch::Game) else { return };
        let published = vfs.live.published();
        let active = self.active_uppers();
        let inactive = state.upper_names().into_iter().map(|name| state.upper(&name));
        let inactive = inactive.filter(|upper| !active.iter().any(|(_, known)| known == upper));
        let all = active.iter().map(|(source, upper)| (Some(source), upper.clone()));

        // By the key of each path: where that path lies in the highest upper directory that has changed or deleted it.
        let mut winners = BTreeMap::new();
        let mut hidden = Vec::new();
        for (source, upper) in all.chain(inactive.map(|upper| (None, upper))) {
            let changes = self.changes_in(&upper);
            match (source, changes.len()) {
                (_, 0) => {}
                (Some(source), count) => vfs.inform_once(format!(
                    "{}: the game has changed or deleted {count} of its files; see {}",
                    escaped(source),
                    escaped(&upper)
                )),
                (None, count) => vfs.inform_once(format!(
                    "note: {} has the game's changes to {count} of the files of a mod that is off",
                    escaped(&upper)
                )),
            }
            let paths: BTreeSet<_> = changes.iter().map(|change| change.path.clone()).collect();
            for change in changes {
                // An SQLite log is handed over with its database, and never by itself.
                if state::database_of(&change.path).is_some_and(|database| paths.contains(database))
                {
                    continue;
                }
                let key = vfs.case.key(&change.path).into_owned();
                let mut winner = winners.get(&key).cloned();
                if source.is_some() {
                    winners.entry(key).or_insert_with(|| upper.join(path::to_os(&change.path)));
                } else if winner.is_none() {
                    let layer = published.root.file_at(&change.path).map(|file| file.layer());
                    let owner = published.mods.iter().find(|(id, _)| Some(*id) == layer);
                    winner = owner.map(|(_, source)| {
                        state.upper(&state::upper_name(source)).join(&change.file)
                    });
                }
                if let Some(winner) = winner.filter(|_| !change.is_deletion) {
                    hidden.push((change, upper.clone(), source.is_some(), winner));
                }
            }
        }

        for (change, upper, is_on, winner) in hidden.iter().take(MOST_NAMED) {
            let cause = if *is_on {
                "a later mod's changes hide it"
            } else {
                "its mod is off, and another mod has that file"
            };
            vfs.warn_once(format!(
                "{}: the game's change in {} is not used, since {cause}; to use it, end `arcfs play` and run: {}",
                Escaped(&change.path),
                escaped(upper),
                state::hand_over_command(&state, &upper.join(&change.file), winner),
            ));
        }
        if hidden.len() > MOST_NAMED {
            vfs.warn_once(format!(
                "{} more of the game's changes are not used",
                hidden.len() - MOST_NAMED
            ));
        }
    }
}
