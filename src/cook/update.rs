//! `diff --patch`: writes the patch that turns one build into the next.
//!
//! The invariant is that the old build with the patch on top is exactly the new build. A whiteout hides a name
//! in any letter case and all that lies below it, so whatever the new build has there goes into the patch, changed
//! or not.

use std::path::Path;

use foldhash::HashSet;
use indicatif::ProgressBar;

use super::request::{Job, Request, Target};
use super::select::{Item, Origin, origins};
use super::write::{pck, zip};
use crate::disk::real_path;
use crate::error::{At, Error, Result, ensure};
use crate::inspect::diff::{Entry, Matching};
use crate::junk;
use crate::layer::Layer;
use crate::path::{self, Case, Escaped, escaped};
use crate::tree::{Options, Stack};

/// Writes the patch to `given`. `matching` has the files of `old` and `new` that were compared. If that
/// `is_partial`, the files that were not compared stay as they are.
pub fn write_update(
    [old, new]: [&Stack; 2],
    matching: &Matching,
    is_partial: bool,
    given: &Path,
    progress: &ProgressBar,
) -> Result<()> {
    let name = path::bytes(given);
    let target = if path::has_extension(name, "pck") { Target::Pck } else { Target::Zip };
    let is_other_archive = Target::of_output(given).is_ok_and(|named| named != target)
        || path::has_extension(name, "love");
    if is_other_archive {
        return Err(Error::refused("a patch is a .zip, or for Godot a .pck").at(given));
    }
    let request = Request::new(Options::default(), given.into(), target);
    request.check().at(given)?;
    let output = real_path(given)?;
    let archives = old.layers().iter().chain(new.layers()).filter_map(Layer::archive);
    if archives.flat_map(|layer| layer.stamps().real_paths()).any(|source| source == output) {
        return Err(Error::refused("the patch would replace one of the sources").at(given));
    }
    let folder = output.parent().unwrap_or(&output);
    let job =
        Job { request: &request, stack: new, base: Some(old), output: &output, folder, progress };

    let deletions = deletions([old, new], matching, is_partial || target == Target::Pck);
    if target == Target::Pck {
        let is_godot = job.source_pack().is_some();
        if !is_godot || (!deletions.is_empty() && !job.holds_deletions()) {
            let cause = if is_godot {
                "a pack can delete files only from Godot 4.4 on"
            } else {
                "neither source is a Godot pack"
            };
            return Err(Error::refused(cause).hint("name the patch .zip").at(given));
        }
    }
    let mut items = items(&job, matching, &deletions).at(given)?;
    let count = items.len();
    if !items.is_empty() {
        let record = origins::record(&job, old, &items)?;
        items.insert(items.partition_point(|item| item.path < record.path), record);
    }
    let _held = super::output_folder::prepare(&request, folder, &output)?;
    let write = if target == Target::Pck { pck::write } else { zip::write };
    write(&job, items, &deletions).at(given)?;
    log::info!("{}: a patch; files: {count}, deletions: {}", escaped(given), matching.only_a.len());
    Ok(())
}

/// The paths of a file's folders, from the top down, and then its own.
fn prefixes(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|end| &path[..end]).chain([path])
}

fn is_respelled((old, _): &Entry, (new, _): &Entry) -> bool {
    let [old, new] = [old, new].map(|path| path::without_self(path));
    old != new && Case::Insensitive.same(old, new)
}

/// The paths that get a whiteout. A folder that has gone gets one for all its files, unless `only_files` is set.
fn deletions([old, new]: [&Stack; 2], matching: &Matching, only_files: bool) -> Vec<Vec<u8>> {
    let respelled =
        matching.pairs.iter().filter(|(old, new, _)| is_respelled(old, new)).map(|(old, ..)| old);
    let mut gone: Vec<Vec<u8>> = matching
        .only_a
        .iter()
        .chain(respelled)
        .map(|(path, _)| path::without_self(path).into())
        .collect();
    if !only_files {
        let mut kept = HashSet::default();
        let kept_files = matching
            .pairs
            .iter()
            .filter(|(old, new, _)| !is_respelled(old, new))
            .map(|(old, ..)| old);
        for (path, _) in kept_files.chain(&matching.only_b) {
            kept.extend(prefixes(path::split(path).0).map(<[u8]>::to_vec));
        }
        for empty in empty_folders(new) {
            kept.extend(prefixes(&empty).map(<[u8]>::to_vec));
        }
        gone.extend(empty_folders(old).into_iter().filter(|folder| !kept.contains(folder)));
        for path in &mut gone {
            let topmost = prefixes(path).find(|prefix| !kept.contains(*prefix));
            path.truncate(topmost.unwrap_or(path).len());
        }
    }
    gone.sort();
    // One whiteout hides every spelling of its name, and a second would clash with it.
    let mut keys = HashSet::default();
    gone.retain(|path| keys.insert(Case::Insensitive.key(path).into_owned()));
    gone
}

fn empty_folders(stack: &Stack) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    stack.root().walk(b"", &mut |path, node| {
        if node.folder().is_some_and(|folder| folder.len() == 0) {
            found.push(path.to_vec());
        }
    });
    found
}

/// The new build's files that the old one lacks, has with other content, or would lose to a whiteout.
fn items(job: &Job, matching: &Matching, deletions: &[Vec<u8>]) -> Result<Vec<Item>> {
    let key = |path: &[u8]| Case::Insensitive.key(path).into_owned();
    let deleted: HashSet<_> = deletions.iter().map(|path| key(path)).collect();
    // Deleting a source also deletes the stub that an export has left for it.
    let is_deleted = |path: &[u8]| {
        prefixes(path)
            .chain(job.stack.engines().source_of_stub(path))
            .any(|prefix| deleted.contains(&key(prefix)))
    };
    let changed =
        matching.pairs.iter().filter(|(_, (path, _), differs)| *differs || is_deleted(path));
    let mut items = Vec::new();
    let mut junk_count = 0;
    for (path, file) in changed.map(|(_, new, _)| new).chain(&matching.only_b) {
        let path = path::without_self(path);
        if path::components(path).any(|name| junk::is_junk(name) || junk::is_version_control(name))
        {
            junk_count += 1;
        } else if !file.is_preview() {
            let is_like_whiteout =
                path::split(path).1.starts_with(path::WHITEOUT) && file.rough_size() == 0;
            ensure!(
                !is_like_whiteout && !path.contains(&b'\\'),
                refused,
                "a patch cannot hold a file that is named '{}'",
                Escaped(path)
            );
            items.push(Item::new(path.into(), Origin::File(file.clone())));
        }
    }
    if junk_count != 0 {
        log::info!(
            "note: the patch leaves out {junk_count} files of version control or file managers"
        );
    }
    items.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(items)
}
