//! Writes the formats that are one file with a manifest: cecal and pak.

use foldhash::HashSet;
use rayon::prelude::*;

use super::copy::Copier;
use super::manifest::{self, Manifest, Record, Settings, StoredStamp};
use super::{prune, replacing};
use crate::cook::request::{Done, Job, Target};
use crate::cook::select::{self, Item};
use crate::cook::stage::{self, Sink, Stage};
use crate::disk::stamp::Stamp;
use crate::error::{Error, Result};
use crate::layer::{File, Warning};
use crate::limits::total;
use crate::path::Escaped;
use crate::{archive, pak};

pub fn write(job: &Job, mut items: Vec<Item>, old: Option<Manifest>) -> Result<Done> {
    let Job { request, output, .. } = *job;
    let old = old.filter(|old| old.describes(job));
    if request.allows_removals && Manifest::records_a_prune(output) {
        let cause = "its manifest records a prune, so it may be the only copy of its files";
        return Err(
            Error::refused(cause).hint("--allow-removals is for a pak that is never pruned")
        );
    }
    if request.prune {
        prune::check_request(job)?;
        if let Some(done) = prune::resume(job, &items, old.as_ref())? {
            return Ok(done);
        }
    }
    let was_whole_elsewhere = old.as_ref().is_some_and(|old| !old.pruned);
    let has_same_source = old.as_ref().is_some_and(|old| old.has_source_of(job));
    let stamps: Vec<StoredStamp> = items.iter().filter_map(StoredStamp::of_item).collect();

    let current = match old {
        _ if request.force => Err("--force was given".into()),
        None if !output.exists() => Err("there is no output yet".into()),
        None => Err("the output has no manifest, or has changed since that was written".into()),
        Some(old) if old.options != Settings::of(request) => Err("the options have changed".into()),
        Some(old) => confirm(job, old, &items, &stamps)?,
    };
    let current = current.inspect_err(|why| log::debug!("packing, since {why}")).ok();
    let up_to_date = current.is_some();
    if !up_to_date && !request.force && !request.allows_removals && !was_whole_elsewhere {
        prune::refuse_to_lose_entries(job, &items)?;
    }
    if !up_to_date && !has_same_source {
        replacing::refuse_to_replace_game(job, &items)?;
    }
    if request.is_dry_run {
        return Ok(Done { up_to_date, size: select::measure(&mut items)?, ..Done::default() });
    }
    // The manifest must tell of a prune before the first original goes.
    let size = match current {
        Some((old, is_saved)) => {
            if !is_saved || (request.prune && !old.pruned) {
                manifest::save(
                    job,
                    &Stage::new(job)?,
                    old.pruned || request.prune,
                    old.files.iter(),
                )?;
            }
            total(old.files.iter().map(|file| file.size))
        }
        None => {
            let is_only_copy =
                request.prune || (!was_whole_elsewhere && is_packed_onto_itself(job, &items));
            build(job, &mut items, &stamps, is_only_copy)?
        }
    };
    let pruned = if request.prune { prune::prune(job, &items)? } else { 0 };
    Ok(Done { up_to_date, size, pruned, files: None })
}

/// What comes out of a pak that may be the only copy is still the only copy.
fn is_packed_onto_itself(job: &Job, items: &[Item]) -> bool {
    let Ok(output) = job.output.metadata().map(|metadata| Stamp::of_path(job.output, &metadata))
    else {
        return false;
    };
    items.iter().filter_map(Item::file).any(|file| {
        matches!(file, File::Packed(archive, _) if archive.disk_files()[0].stamp().same_file(&output))
    })
}

/// The manifest, if the output holds just these items, and whether it needs no saving. Only the
/// files whose stamps have changed are read, unless the originals are about to be deleted. The inner
/// error says what differs.
fn confirm(
    job: &Job,
    mut old: Manifest,
    items: &[Item],
    stamps: &[StoredStamp],
) -> Result<Result<(Manifest, bool), String>> {
    let same_path = |(record, item): (&Record, &Item)| {
        record.id == manifest::id(job.request.target, &item.path)
    };
    if old.files.len() != items.len() || !old.files.iter().zip(items).all(same_path) {
        let known: HashSet<_> = old.files.iter().map(|record| &record.id).collect();
        let is_new = |item: &&Item| !known.contains(&manifest::id(job.request.target, &item.path));
        return Ok(Err(match items.iter().find(is_new) {
            Some(item) => format!("{} is new", Escaped(&item.path)),
            None => format!("{} of the files were removed", old.files.len().abs_diff(items.len())),
        }));
    }
    let is_in_doubt = |&at: &usize| job.request.prune || old.files[at].source != stamps[at];
    let touched: Vec<usize> = (0..items.len()).filter(is_in_doubt).collect();
    if !touched.is_empty() {
        let read = manifest::wait_for_stamps(stamps);
        let differs = |&at: &usize| -> Result<bool> {
            let record = &old.files[at];
            let payload = items[at].open()?;
            Ok(payload.size() != record.size
                || manifest::hex(payload.content_hash()?) != record.hash)
        };
        // A file that cannot be read is reported by the packing that follows.
        if let Some(&at) = touched.par_iter().find_first(|at| differs(at).unwrap_or(true)) {
            return Ok(Err(format!("{} has changed", Escaped(&items[at].path))));
        }
        for &at in &touched {
            old.files[at].source = stamps[at].as_of(read);
        }
    }
    let is_saved = touched.is_empty() && old.output == StoredStamp::of_path(job.output)?;
    Ok(Ok((old, is_saved)))
}

/// Writes and publishes the archive, and then its manifest. Returns the size of the content.
fn build(job: &Job, items: &mut [Item], stamps: &[StoredStamp], is_only_copy: bool) -> Result<u64> {
    let Job { request, output, folder, progress, .. } = *job;
    let read = manifest::wait_for_stamps(stamps);
    let size = select::measure(items)?;
    progress.set_length(size);
    let plan = (request.target == Target::Pak).then(|| plan_pak(job, items)).transpose()?;

    let stage = Stage::new(job)?;
    let draft = stage.start(0, output.into())?;
    let copier = Copier {
        sink: &draft,
        wrap: plan.as_ref().map(|_| request.source.reading.pepper),
        progress,
    };
    let (hashes, header, index, index_position) = match plan {
        Some(pak::writer::Plan { header, index, size }) => {
            let position = size - index.len() as u64;
            (copier.copy(items, pak::writer::DATA_START)?, header, index, position)
        }
        None => {
            let hashes = copier.copy(items, archive::writer::DATA_START)?;
            let mut toc = archive::writer::Toc::default();
            for (item, &hash) in items.iter().zip(&hashes) {
                toc.push(&item.path, item.size, hash);
            }
            let position = toc.position();
            let (header, toc) = toc.finish();
            (hashes, header, toc, position)
        }
    };
    draft.write_at(index_position, &index)?;
    draft.write_at(0, &header)?;
    let staged = draft.finish()?;
    select::ensure_unchanged(items)?;
    staged.publish()?;
    stage::sync_folder(folder)?;

    let record = |((item, &source), &hash): ((&Item, &StoredStamp), &u128)| Record {
        id: manifest::id(request.target, &item.path),
        source: source.as_of(read),
        size: item.size,
        hash: manifest::hex(hash),
    };
    manifest::save(job, &stage, is_only_copy, items.iter().zip(stamps).zip(&hashes).map(record))?;
    Ok(size)
}

fn plan_pak(job: &Job, items: &[Item]) -> Result<pak::writer::Plan> {
    let entries: Vec<_> = items.iter().map(|item| (&item.path[..], item.size)).collect();
    let plan = pak::writer::plan(&entries, job.request.source.reading.pepper)?;
    if plan.size >= pak::rules::PORTABLE_SIZE {
        let error = Error::refused(pak::rules::TOO_LARGE).at(&job.request.output);
        Warning::from(error).report(job.request.strict)?;
    }
    Ok(plan)
}
