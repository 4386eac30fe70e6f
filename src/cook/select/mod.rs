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
use crate::limits;

pub fn select(job: &Job) -> Result<Selection> {
    let Job { request, stack, .. } = job;
    let engine = request.target.single_file().filter(|_| !request.all);
    for warning in stack.take_warnings() {
        match &warning.unread {
            Some(folder)
                if !request.include.is_empty()
                    || engine.is_none_or(|format| (format.enters)(folder)) =>
            {
                return Err(warning
                    .error
                    .hint("its files would be missing; --exclude leaves it out"));
            }
            _ => warning.report(request.strict)?,
        }
    }

    let mut selection = match gather::gather(job)? {
        Some(items) => Selection { items, ..Selection::default() },
        None => files::choose(job, engine)?,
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
        let assets = selection
            .skipped
            .iter()
            .filter(|skip| crate::litter::rule(skip.path.as_bytes()).is_none());
        return Err(nothing_to_pack(job, assets.count()));
    }
    limits::check_entries(selection.items.len() as u64)?;
    limits::check_name_bytes(selection.items.iter().map(|item| item.path.len() as u64).sum())?;
    Ok(selection)
}

pub fn nothing_to_pack(job: &Job, skipped: usize) -> Error {
    let error = Error::refused("nothing to pack").at(job.stack.layers()[0].path());
    match skipped {
        0 => error,
        _ => error.hint(format!(
            "{skipped} files are not of the engine's types, and --all or --include takes them"
        )),
    }
}
