//! What a patch needs beyond a choice of files: its deletions, and leaving out what the base has.

use rayon::prelude::*;

use super::Item;
use crate::cook::request::{Job, Target};
use crate::error::Result;
use crate::path::{self, Escaped};
use crate::tree::{Folder, Stack};
use crate::volume::hashed;

/// The paths that the source's whiteouts are to hide in whatever the output is put on top of.
pub fn deletions(job: &Job) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    collect(job, job.stack.root(), b"", &mut found);
    if job.base.is_none() && job.request.target == Target::Pck {
        // One that has hidden a source's stub has done its work too.
        let plain = job.stack.tree_of(|_| true);
        found.retain(|path| job.stack.stub_for(&plain, path).is_none());
    }
    if let Some(first) = found.first().filter(|_| !job.holds_deletions()) {
        log::warn!(
            "{}: only a zip can hold a deletion, and a pack from Godot 4.4 on, so its whiteouts are dropped: {} in all, such as that of {}",
            path::escaped(&job.request.output),
            found.len(),
            Escaped(first)
        );
        found.clear();
    }
    found
}

fn collect(job: &Job, folder: &Folder, path: &[u8], found: &mut Vec<Vec<u8>>) {
    // An archive's own folder has no whiteout at any depth.
    if folder.layer_folders().is_empty() {
        return;
    }
    // With no base, one that has hidden a lower layer's file has done its work.
    let whiteouts = job.stack.whiteouts_in(folder.layer_folders(), path.is_empty()).into_iter();
    let open = whiteouts.filter(|whiteout| job.base.is_some() || whiteout.hides.is_empty());
    found.extend(
        open.filter(|whiteout| !job.stack.rules().excludes(path, &whiteout.name))
            .map(|whiteout| path::join(path, &whiteout.name)),
    );
    for (name, node) in folder.children() {
        if let Some(inner) = node.folder() {
            collect(job, inner, &path::join(path, name), found);
        }
    }
}

/// The items that `base` lacks, has with other content, or would lose to one of the `deletions`.
pub fn differing(items: Vec<Item>, base: &Stack, deletions: &[Vec<u8>]) -> Result<Vec<Item>> {
    let case = base.rules().case;
    let deleted: foldhash::HashSet<_> = deletions.iter().map(|path| case.key(path)).collect();
    // A volume's entry may be shown under other names than the item's, but its hash is the same.
    let mut by_hash = foldhash::HashMap::default();
    if base.entry_names(base.base()).is_some() {
        by_hash.extend(
            base.root()
                .files(b"")
                .into_iter()
                .map(|(path, file)| (hashed::identify(&path).hash, file)),
        );
    }
    let differs = |item: &Item| -> Result<bool> {
        let mut above = std::iter::successors(Some(&item.path[..]), |path| {
            Some(path::split(path).0).filter(|folder| !folder.is_empty())
        });
        let old = base
            .find_file(&item.path)
            .or_else(|| (!by_hash.is_empty()).then(|| by_hash.get(&item.hash()).cloned())?);
        match old.filter(|_| !above.any(|path| deleted.contains(&*case.key(path)))) {
            Some(old) => Ok(!item.open()?.same_content(&old.open()?)?),
            None => Ok(true),
        }
    };
    let keep = |item: Item| {
        differs(&item)
            .map_err(|error| item.name_in(error))
            .map(|differs| differs.then_some(item))
            .transpose()
    };
    items.into_par_iter().filter_map(keep).collect()
}
