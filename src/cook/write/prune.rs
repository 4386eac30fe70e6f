//! Deleting a pak's originals, and guarding a pak that may be the only copy of its files.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::manifest::{self, Record};
use crate::cook::request::Job;
use crate::cook::select::Item;
use crate::cook::stage;
use crate::disk;
use crate::error::{At, Error, Result, ensure};
use crate::layer::{Layer, LooseLayer};
use crate::pak;
use crate::path::{self, Escaped, escaped};

fn sole_folder<'a>(job: &Job<'a>) -> Option<&'a LooseLayer> {
    match job.stack.layers() {
        [Layer::Loose(layer)] if !job.stack.has_subdir() => Some(layer),
        _ => None,
    }
}

pub fn check_request(job: &Job) -> Result<()> {
    ensure!(
        sole_folder(job).is_some(),
        refused,
        "--prune is only for a pak made from one loose folder"
    );
    Ok(())
}

/// Fails if the output is a pak with entries that the new one would lack.
pub fn refuse_to_lose_entries(job: &Job, items: &[Item]) -> Result<()> {
    const WAY_OUT: &str = "it may be the only copy of its files, so replacing it takes --force";
    let source = match disk::open(job.output) {
        Err(error) if error.is_absence() => return Ok(()),
        source => source.map_err(|error| error.hint(WAY_OUT))?,
    };
    if source.head(pak::FORMAT.magic.len())? != pak::FORMAT.magic {
        return Ok(());
    }
    let old = (pak::FORMAT.open)(source, &job.stack.context().open_options())
        .map_err(|error| error.hint(WAY_OUT))?;
    let kept: HashSet<&[u8]> = items.iter().map(|item| &item.path[..]).collect();
    let keys = (0..old.len()).map(|entry| path::normalise(old.path(entry).unwrap_or_default()));
    let lost: Vec<_> = keys.filter(|key| !kept.contains(&key[..])).collect();
    let Some(example) = lost.iter().min() else { return Ok(()) };
    let cause = format!(
        "the new pak would lack {} of its entries, such as '{}'",
        lost.len(),
        Escaped(example)
    );
    Err(Error::refused(cause)
        .hint(WAY_OUT)
        .hint("to add to it, pack it onto itself with --overlay"))
}

/// Reads the published pak back, and only then deletes the originals. Returns how many went.
pub fn prune(job: &Job, items: &[Item], records: &[Record]) -> Result<usize> {
    read_back(job, items, records)
        .map_err(|error| error.at(job.output).hint("nothing was pruned"))?;
    let Some(root) = sole_folder(job).map(|layer| &layer.root().real) else { return Ok(0) };

    let mut deleted = 0;
    for (item, file) in items.iter().filter_map(|item| Some((item, item.file()?.loose()?))) {
        // A file that was reached through a link has another path than the one that it is packed by.
        let own_path = file
            .real
            .strip_prefix(root)
            .map(|rest| path::normalise(path::without_self(path::bytes(rest))));
        if own_path.as_ref() != Ok(&item.path) {
            log::warn!("{}: kept, since it is reached through a link", Escaped(&item.path));
        } else if !is_as_packed(file) {
            log::warn!("{}: kept, since it has changed since it was packed", escaped(&file.real));
        } else {
            stage::remove(&file.real)?;
            deleted += 1;
        }
    }
    Ok(deleted)
}

/// The ctime is left out: deleting one hard link changes that of the others.
fn is_as_packed(file: &crate::layer::LooseFile) -> bool {
    file.current().is_ok_and(|now| now.real == file.real && now.stamp.same_bytes(&file.stamp))
}

fn read_back(job: &Job, items: &[Item], records: &[Record]) -> Result<()> {
    let archive = (pak::FORMAT.open)(disk::open(job.output)?, &job.stack.context().open_options())?;
    ensure!(
        archive.faults().iter().all(|fault| fault.entry.is_none()),
        corrupt,
        "the engine would not find all its entries"
    );
    let entries: HashMap<_, _> =
        (0..archive.len()).map(|entry| (archive.path(entry), entry)).collect();
    items.par_iter().zip(records).try_for_each(|(item, record)| {
        let stored =
            entries.get(&Some(&item.path[..])).map(|&entry| archive.open(entry)?.content_hash());
        let is_same =
            stored.transpose().map_err(|error| item.name_in(error))?.map(manifest::hex).as_ref()
                == Some(&record.hash);
        ensure!(is_same, corrupt, "it does not hold '{}' as that was packed", Escaped(&item.path));
        Ok(())
    })?;
    crate::cook::select::ensure_unchanged(items).at(job.output)
}
