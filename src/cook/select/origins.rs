//! Makes a patch's record of what each of its files replaces.

use std::time::UNIX_EPOCH;

use foldhash::HashMap;
use rayon::prelude::*;

use super::item::{self, Item};
use crate::cook::request::Job;
use crate::error::Result;
use crate::format::Payload;
use crate::layer::{DerivedFile, File, Input};
use crate::merge::{LARGEST_TEXT, Text};
use crate::tree::Stack;
use crate::tree::combine::{Fingerprint, Origin, Origins, plain_content};

/// The entry that holds the record for these items.
pub fn record(job: &Job, base: &Stack, items: &[Item]) -> Result<Item> {
    // A stale file stays stale, for the new base is not what it was made from.
    let stale = job.stack.stale_files().iter();
    let stale: HashMap<_, _> = stale.map(|stale| (&stale.path[..], &stale.origin)).collect();
    let origin_of = |item: &Item| match stale.get(&item.path[..]) {
        Some(&known) => Ok(known.clone()),
        None => describe(base, item).map_err(|error| item.name_in(error)),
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

fn describe(base: &Stack, item: &Item) -> Result<Origin> {
    let Some(replaced) = base.find_file(&item.path) else { return Ok(Origin::default()) };
    let original = plain_content(base.context(), &replaced)?;
    let ours = match item.file() {
        Some(file) => plain_content(base.context(), file)?,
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
        plain_content(base.context(), &file).ok()?.content_hash().ok()
    };
    let hashes: Vec<_> = base.root().files(b"").into_par_iter().filter_map(hash).collect();
    let mut counts = HashMap::default();
    for hash in hashes {
        *counts.entry(hash).or_default() += 1;
    }
    counts
}
