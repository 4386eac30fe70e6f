//! Takes back changes and deletions in a mounted tree, so that the layers beneath show again.

use std::io;

use super::entry::{Branch, Served};
use super::lookup::Lookups;
use super::real::stale;
use crate::layer::File;
use crate::path::{self, Case};
use crate::state::{Change, Refusal, Revert, Reverted, changes_at};
use crate::vfs::Ino;

/// Reverts the child `name` of a directory, with all that is below it. An empty name stands for the
/// directory itself.
pub fn revert(lookups: &Lookups, parent: Ino, name: &[u8]) -> io::Result<Reverted> {
    let Lookups { vfs, branches, resolver, cache, .. } = lookups;
    vfs.live.catch_up();
    let names = resolver.lock_to_change();
    let dir = resolver.dir_of(parent)?;
    let path = if name.is_empty() { dir.path.clone() } else { resolver.entry(&dir, name)?.path() };
    let state = branches.state_directory(branches.default_branch()).ok_or_else(stale)?;
    let mut revert = Revert::new(&state);
    let mut take_back_all = || {
        for (branch, top) in branches.top_down(&dir.published) {
            let Some(origins) = top.origins.as_ref().filter(|_| branches.is_writable(branch))
            else {
                continue;
            };
            let real = top.root.real();
            let changes = changes_in_branch(lookups, branch, &state.direct_path(real), &path)?;
            // A whiteout may hide the file that a change replaces, so the deletions are taken back first.
            let (deletions, files): (Vec<_>, Vec<_>) =
                changes.into_iter().partition(|change| change.is_deletion);
            for deletion in &deletions {
                revert.take_back(real, origins, deletion)?;
                resolver.tombstones.remove_along(&deletion.path);
            }
            // Every file is judged before any is moved, so that each directory is indexed only once.
            let mut replacing = Vec::new();
            for change in files {
                if replaces_something(lookups, branch, &change) {
                    replacing.push(change);
                }
            }
            for change in &replacing {
                revert.take_back(real, origins, change)?;
            }
            for change in deletions.iter().chain(&replacing) {
                revert.remove_emptied_folders(real, change);
            }
        }
        io::Result::Ok(())
    };
    let outcome = take_back_all();
    resolver.tombstones.remove_below(&path);
    vfs.live.catch_up();
    cache.expire_stale_below(&path);
    outcome?;

    let mut reverted = revert.finish();
    if reverted.is_empty() && !name.is_empty() {
        let entry = resolver.entry_at(&path)?;
        reverted.refusal = match &entry.served {
            Served::Nothing => Some(Refusal::Missing),
            Served::Real(real) if !branches.is_writable(real.branch) => None,
            Served::Real(real) if real.branch == Branch::Game => Some(Refusal::GamesOwn),
            Served::Real(_) => Some(Refusal::NothingBeneath),
            Served::Lower(_) | Served::Folder => None,
        };
    }
    drop(names);
    Ok(reverted)
}

/// The changes at or below `path` in a branch, whose top is reached by `top`.
fn changes_in_branch(
    lookups: &Lookups,
    branch: Branch,
    top: &std::path::Path,
    path: &[u8],
) -> io::Result<Vec<Change>> {
    // The write folder can have two names that differ only by case, and `path` has the spelling of one.
    let exact = changes_at(top, path, Case::Sensitive)?;
    if branch == Branch::Write && !exact.is_empty() {
        return Ok(exact);
    }
    changes_at(top, path, lookups.vfs.case)
}

/// Whether another file would show if this changed file were gone. The file is pinned if so.
fn replaces_something(lookups: &Lookups, branch: Branch, change: &Change) -> bool {
    let Lookups { vfs, resolver, inodes, .. } = lookups;
    let Ok(entry) = resolver.entry_at(&change.path) else { return false };
    let Some(own) = entry.real_in(branch).filter(|own| own.name == path::split(&change.path).1)
    else {
        return false;
    };
    let replaces = match (branch, &entry.beneath) {
        (Branch::Write, _) if vfs.may_have_preview(&change.path) => true,
        // A derived file may have been made from nothing but the file that is to go.
        (Branch::Write, Served::Lower(File::Derived(_))) => vfs.is_in_lower_layer(&change.path),
        (Branch::Write, beneath) => beneath.exists(),
        _ => entry.lower.is_some() || entry.hiding_mod.is_some() || entry.reals.len() > 1,
    };
    if replaces {
        inodes.pin(own);
    }
    replaces
}
