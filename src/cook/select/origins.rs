//! Makes a patch's record of what each of its files replaces.

use std::time::UNIX_EPOCH;

use foldhash::HashMap;
use rayon::prelude::*;

use super::item::{self, Item};
use crate::cook::request::Job;
use crate::disk::Disk;
use crate::engine;
use crate::error::Result;
use crate::format::Payload;
use crate::layer::{DerivedFile, File, Input, Kind, Purpose, Spec};
use crate::merge::{LARGEST_TEXT, Text};
use crate::path::{Case, Escaped, escaped};
use crate::tree::combine::{Fingerprint, Origin, Origins, Staleness};
use crate::tree::{Options, Stack};

/// The entry that holds the record for these items.
pub fn record(job: &Job, base: &Stack, items: &[Item]) -> Result<Item> {
    // A stale file stays stale, for the new base is not what it was made from. That does not hold for a file
    // that a higher layer has put in its place, which is how a modder resolves a clash.
    let mut stale = HashMap::default();
    for found in job.stack.stale_files() {
        let served = job.stack.find_file(&found.path);
        let is_overridden = served
            .is_some_and(|file| file.layer() != found.layer && !matches!(file, File::Derived(_)));
        if !is_overridden {
            stale.insert(&found.path[..], &found.origin);
        }
    }
    // With a patch on top, the base ignores letter case even if it minds case alone.
    let mut by_any_case = HashMap::default();
    if base.rules().case == Case::Sensitive {
        by_any_case.extend(
            base.root()
                .files(b"")
                .into_iter()
                .map(|(path, file)| (Case::Insensitive.key(&path).into_owned(), file)),
        );
    }
    let replaced_by = |item: &Item| {
        base.find_file(&item.path)
            .or_else(|| by_any_case.get(&*Case::Insensitive.key(&item.path)).cloned())
    };
    let origin_of = |item: &Item| match stale.get(&item.path[..]) {
        Some(&known) => Ok(known.clone()),
        None => describe(base, replaced_by(item), item).map_err(|error| item.name_in(error)),
    };
    let mut origins: Vec<_> = items.par_iter().map(origin_of).collect::<Result<_>>()?;

    let counts = count_contents(base, &origins);
    for (item, origin) in items.iter().zip(&mut origins) {
        if let Some(replaced) = origin.replaced.filter(|_| !stale.contains_key(&item.path[..])) {
            origin.was_unique = replaced.size != 0 && counts.get(&replaced.hash) == Some(&1);
        }
    }
    let origins = Origins(items.iter().map(|item| item.path.clone()).zip(origins).collect());
    let input = Input::new(job.stack.layers()[0].id(), b"");
    let file =
        DerivedFile::new(Payload::in_memory(origins.to_bytes()), input, Vec::new(), UNIX_EPOCH);
    Ok(Item::new(crate::path::PATCH_RECORD.into(), item::Origin::File(file.into())))
}

/// Warns if the output is an earlier patch with a stale file that is being packed again unchanged. The new
/// record would call that file current, though it still undoes the game's update.
pub fn warn_of_unchanged_stale_files(job: &Job, base_spec: Spec, items: &[Item]) {
    let layers = vec![base_spec, Spec::new(Kind::Source, job.output.into())];
    let reading = job.request.source.reading.clone();
    let options = Options { purpose: Purpose::Combine, layers, reading, ..Options::default() };
    // An output that is missing or does not open is no earlier patch.
    let Ok(earlier) = engine::open(&options, Disk::default()) else { return };
    let by_path: HashMap<_, _> = items.iter().map(|item| (&item.path, item)).collect();
    for stale in earlier.stack.stale_files() {
        let Some(item) = by_path.get(&stale.path) else { continue };
        let Some(old) = earlier.stack.find_file(&stale.path) else { continue };
        let is_unchanged = || item.open()?.same_content(&old.open()?);
        let is_still_stale = job.stack.stale_files().iter().any(|own| own.path == stale.path);
        if stale.staleness == Staleness::Changed
            && !is_still_stale
            && is_unchanged().unwrap_or(false)
        {
            log::warn!(
                "{}: the game's file has changed since {} was last packed, and this one has not, so it undoes \
                 that change; bring it up to date, and pack again",
                Escaped(&stale.path),
                escaped(&job.request.output)
            );
        }
    }
}

fn describe(base: &Stack, replaced: Option<File>, item: &Item) -> Result<Origin> {
    let Some(replaced) = replaced else { return Ok(Origin::default()) };
    let original = replaced.open_unscrambled(base.context())?;
    let ours = match item.file() {
        Some(file) => file.open_unscrambled(base.context())?,
        None => item.open()?,
    };
    let mut origin = Origin { replaced: Some(Fingerprint::of(&original)?), ..Origin::default() };
    if original.size().max(ours.size()) <= LARGEST_TEXT {
        let original = original.read()?;
        if Text::new(original.clone()).is_some() {
            origin.set_delta(&ours.read()?, &original);
        }
    }
    Ok(origin)
}

/// How many of the base's files have each content. Only those of a replaced file's size are read.
fn count_contents(base: &Stack, origins: &[Origin]) -> HashMap<u128, usize> {
    let sizes: foldhash::HashSet<_> =
        origins.iter().filter_map(|origin| Some(origin.replaced?.size)).collect();
    let hash = |(_, file): (Vec<u8>, File)| {
        file.size().ok().filter(|size| sizes.contains(size))?;
        file.open_unscrambled(base.context()).ok()?.content_hash().ok()
    };
    let hashes: Vec<_> = base.root().files(b"").into_par_iter().filter_map(hash).collect();
    let mut counts = HashMap::default();
    for hash in hashes {
        *counts.entry(hash).or_default() += 1;
    }
    counts
}
