//! Deleting a pak's originals, and guarding a pak that may be the only copy of its files.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::manifest::{self, Manifest, StoredStamp};
use crate::cook::request::{Done, Job};
use crate::cook::select::{self, Item};
use crate::cook::stage;
use crate::error::{At, Error, Result, ensure};
use crate::format::{Payload, Reader};
use crate::layer::{Layer, LooseFile, LooseLayer};
use crate::limits::total;
use crate::path::{self, Escaped, escaped};
use crate::{disk, pak};

/// The pak that is at the output's path now.
struct Published {
    pak: Box<dyn Reader>,
    entries: HashMap<Vec<u8>, usize>,
}

impl Published {
    /// It returns `None` if there is no pak.
    fn open(job: &Job) -> Result<Option<Self>> {
        let source = match disk::open(job.output) {
            Err(error) if error.is_absence() => return Ok(None),
            source => source?,
        };
        if source.head(pak::FORMAT.magic.len())? != pak::FORMAT.magic {
            return Ok(None);
        }
        let pak = (pak::FORMAT.open)(source, &job.stack.context().open_options())?;
        let entries =
            (0..pak.len()).map(|at| (pak.path(at).unwrap_or_default().into(), at)).collect();
        Ok(Some(Self { pak, entries }))
    }

    /// Whether the pak has this content under the item's path. Every byte of both is read.
    fn holds(&self, item: &Item, content: &Payload) -> Result<bool> {
        let Some(&entry) = self.entries.get(&item.path) else { return Ok(false) };
        self.pak
            .open(entry)
            .and_then(|stored| stored.same_content(content))
            .map_err(|error| item.name_in(error))
    }

    fn holds_all(&self, items: &[Item]) -> Result<bool> {
        let holds = |item: &Item| self.holds(item, &item.open()?);
        items.par_iter().map(holds).try_reduce(|| true, |a, b| Ok(a && b))
    }
}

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
    const ONLY_COPY: &str = "it may be the only copy of its files";
    let old =
        Published::open(job).map_err(|error| error.hint(ONLY_COPY).hint("--force discards it"))?;
    let Some(old) = old else { return Ok(()) };
    let kept: HashSet<_> = items.iter().map(|item| path::normalise(&item.path)).collect();
    let lost: Vec<_> =
        old.entries.keys().filter(|key| !kept.contains(&path::normalise(key))).collect();
    let Some(example) = lost.iter().min() else { return Ok(()) };
    let cause = format!(
        "the new pak would lack {} of its entries, such as '{}'",
        lost.len(),
        Escaped(example)
    );
    let way_out = match job.request.prune || Manifest::records_a_prune(job.output) {
        false => &format!(
            "{}; or if it is never pruned, give --allow-removals",
            super::replacing::how_to_bake(job)
        ),
        true if old.holds_all(items).unwrap_or(false) => {
            "it has all that is left here, so --prune finishes an interrupted prune"
        }
        true => "to add to it, pack it onto itself with --overlay",
    };
    Err(Error::refused(cause)
        .hint(ONLY_COPY)
        .hint(way_out)
        .hint("--force loses those entries for good"))
}

/// Finishes a prune that was interrupted, or finds that it is done. `None` if the files that are
/// left are not just a part of what the pak holds.
pub fn resume(job: &Job, items: &[Item], old: Option<&Manifest>) -> Result<Option<Done>> {
    // With `--force`, files that were extracted again do replace the pak, however few they are.
    let may_resume = match old {
        Some(old) => old.pruned && (!job.request.force || are_the_originals(job, items, old)),
        None => !job.request.force,
    };
    let published = may_resume.then(|| Published::open(job).ok().flatten()).flatten();
    let Some(Published { pak, .. }) = published
        .filter(|old| old.entries.len() > items.len() && old.holds_all(items).unwrap_or(false))
    else {
        return if items.is_empty() { Err(select::nothing_to_pack(job, 0)) } else { Ok(None) };
    };
    let size = total((0..pak.len()).map(|entry| pak.size(entry)));
    let pruned = if job.request.is_dry_run { 0 } else { prune(job, items)? };
    Ok(Some(Done { up_to_date: true, size, pruned, files: Some(pak.len()) }))
}

fn are_the_originals(job: &Job, items: &[Item], old: &Manifest) -> bool {
    let stamps: HashMap<_, _> =
        old.files.iter().map(|record| (&record.id, record.source)).collect();
    items.iter().all(|item| {
        let recorded = stamps.get(&manifest::id(job.request.target, &item.path));
        recorded.zip(StoredStamp::of_item(item)).is_some_and(|(then, now)| then.is_same_file(&now))
    })
}

/// Checks the whole published pak, and then deletes each original just after comparing its bytes
/// with the pak's. Returns how many went.
pub fn prune(job: &Job, items: &[Item]) -> Result<usize> {
    let published =
        read_back(job).map_err(|error| error.at(job.output).hint("nothing was pruned"))?;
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
        } else if !is_as_packed(&published, item, file).unwrap_or(false) {
            log::warn!("{}: kept, since it has changed since it was packed", escaped(&file.real));
        } else {
            stage::remove(&file.real)?;
            deleted += 1;
            // A pak is meant to hide names, those of folders too. Only an empty folder can be removed.
            let mut folders = file.real.ancestors().skip(1).take_while(|folder| folder != root);
            _ = folders.try_for_each(std::fs::remove_dir);
        }
    }
    Ok(deleted)
}

/// Whether what is at the file's path at this moment is in the pak.
fn is_as_packed(published: &Published, item: &Item, file: &LooseFile) -> Result<bool> {
    let now = std::sync::Arc::new(file.current()?);
    let is_same =
        now.real == file.real && published.holds(item, &item.with_file(now.clone()).open()?)?;
    now.ensure_unchanged().map(|()| is_same)
}

fn read_back(job: &Job) -> Result<Published> {
    let published = Published::open(job)?.ok_or_else(Error::changed)?;
    let pak = &published.pak;
    ensure!(
        pak.faults().iter().all(|fault| fault.entry.is_none()),
        corrupt,
        "the engine would not find all its entries"
    );
    let check = |entry| {
        pak.open(entry)?.verify().map_err(|error| error.about(pak.path(entry).unwrap_or_default()))
    };
    (0..pak.len()).into_par_iter().try_for_each(check).at(job.output)?;
    Ok(published)
}
