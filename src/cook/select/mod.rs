//! Choosing: what goes into the output, and under which path.

mod files;
mod gather;
mod item;
pub mod origins;
mod patch;

pub use files::Selection;
pub use item::{Item, Origin, ensure_unchanged, measure};

use super::request::{Job, Target};
use crate::error::{Error, Result, ensure};
use crate::inspect::packable::PackRules;
use crate::volume::VolumeId;
use crate::{limits, path};

/// So many segments of an earlier build's volume are recognised in the source.
const MOST_EARLIER_SEGMENTS: usize = 256;

pub fn select(job: &Job) -> Result<Selection> {
    let Job { request, stack, .. } = job;
    let rules = pack_rules(job)?;
    for warning in stack.take_warnings() {
        match &warning.unread {
            Some(folder) if rules.may_enter(folder) => {
                return Err(warning
                    .error
                    .hint("its files would be missing; --exclude leaves it out"));
            }
            _ => warning.report(request.strict)?,
        }
    }

    let mut selection = match gather::gather(job)? {
        Some(items) => Selection { items, ..Selection::default() },
        None => files::choose(job, &rules)?,
    };
    selection.deletions = patch::deletions(job);
    let had_none = selection.items.is_empty() && selection.deletions.is_empty();
    if let Some(base) = job.base {
        selection.items = patch::differing(selection.items, base, &selection.deletions)?;
        if !had_none && selection.items.is_empty() && selection.deletions.is_empty() {
            let cause = "the base has all of it already";
            ensure!(request.target == Target::Zip, refused, "nothing to pack: {cause}");
            log::info!("note: {cause}, so the patch is empty");
        }
    }
    // After a prune there is nothing left, and that is as it should be.
    let has_skips_to_explain = request.is_dry_run && !selection.skipped.is_empty();
    if had_none && !(request.prune && job.output.exists()) && !has_skips_to_explain {
        return Err(nothing_to_pack(
            job,
            selection.skipped.iter().filter(|skip| skip.may_be_asset()).count(),
        ));
    }
    limits::check_entries(selection.items.len() as u64)?;
    limits::check_name_bytes(selection.items.iter().map(|item| item.path.len() as u64).sum())?;
    Ok(selection)
}

fn pack_rules(job: &Job) -> Result<PackRules> {
    let request = job.request;
    let mut rules = PackRules::new(job.stack, request.target.single_file(), &request.choice)?;
    let own_files = match request.target {
        Target::Volume => {
            let name = request.volume_name();
            let id = VolumeId::named(&name);
            let segments = (0..MOST_EARLIER_SEGMENTS).map(|number| id.file_name(number).into());
            segments.chain([format!("{name}.namesym").into()]).collect()
        }
        Target::Artifacts | Target::Static => Vec::new(),
        _ => Vec::from_iter(job.output.file_name().map(|name| path::bytes(name).to_vec())),
    };
    // A zip of a game's folder must keep the game's own archive, and a Static build must keep every file.
    if matches!(request.target, Target::Cecal | Target::Pak)
        || (request.choice.all && request.target != Target::Static)
    {
        rules.guard_earlier_outputs(job.stack, own_files);
    }
    Ok(rules)
}

pub fn nothing_to_pack(job: &Job, skipped: usize) -> Error {
    let error = Error::refused("nothing to pack").at(job.stack.layers()[0].path());
    match skipped {
        0 => error,
        _ => error.hint(format!(
            "{skipped} files are not of the engine's types, and --include or a line in .arcfsinclude takes them"
        )),
    }
}
