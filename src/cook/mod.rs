//! Packing: choosing files, writing them in a format, and publishing the result.
//!
//! Nothing is lost. All output is written to a staging folder and synced before a rename gives it
//! its name, under a lock on the output's folder. The same input gives the same bytes.

mod notes;
mod own_names;
mod request;
mod select;
mod stage;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use indicatif::ProgressBar;

pub use own_names::manifest as manifest_path;
use request::{Done, Job, Skip, leads_to};
pub use request::{Request, Summary, Target};
use select::{Item, Selection};
use write::manifest::Manifest;
use write::{artifacts, pck, single, statics, volumes, zip};

use crate::disk::output::MadeFolders;
use crate::disk::{Disk, real_path};
use crate::engine::polyphase::previews;
use crate::engine::polyphase::registry::CompleteRegistry;
use crate::engine::{self, godot};
use crate::error::{At, Result, ensure};
use crate::inspect::misses;
use crate::layer::Purpose;
use crate::path;
use crate::tree::{Options, Stack};

pub fn pack(request: &Request, progress: &ProgressBar) -> Result<Summary> {
    let given = &request.output;
    request.check().at(given)?;
    let output = real_path(given)?;
    let folder =
        output.parent().filter(|_| request.target.single_file().is_some()).unwrap_or(&output);
    let _held = (!request.is_dry_run).then(|| prepare(request, folder, &output)).transpose()?;

    let read_manifest = || request.target.single_file().and_then(|_| Manifest::read(&output));
    let (stack, manifest) = rayon::join(|| open_source(request, &output), read_manifest);
    let (stack, base) = stack?;
    let job =
        Job { request, stack: &stack, base: base.as_ref(), output: &output, folder, progress };
    let Selection { mut items, mut skipped, deletions } = select::select(&job)?;
    notes::log(&job, &items);
    let referring_files = notes::referring_files(&items, &skipped);
    let chosen = items.len();
    let skip_count = skipped.len();
    let skipped_extensions = count_extensions(skipped.iter());
    let is_litter = |skip: &Skip| crate::litter::rule(skip.path.as_bytes()).is_some();
    let skipped_litter = skipped.iter().filter(|skip| is_litter(skip)).count() as u64;
    let skipped_assets = count_extensions(skipped.iter().filter(|skip| !is_litter(skip)));
    if request.is_dry_run {
        skipped.extend(notes::excluded(request, &stack)?);
        skipped.extend(notes::ignored(&stack)?);
    }
    let listed = if request.lists_files { &items[..] } else { &[] };
    let packed_files = listed.iter().map(|item| path::text(&item.path)).collect();

    let mut record_size = 0;
    if let Some(base) = job.base
        && request.target.single_file().is_some()
        && !request.is_dry_run
        && !items.is_empty()
    {
        let record = select::origins::record(&job, base, &items)?;
        record_size = record.open()?.size();
        items.insert(items.partition_point(|item| item.path < record.path), record);
    }
    let done = write(&job, items, &deletions, manifest);
    // An output that is up to date has cost no reading, and this note is not worth that.
    if done.as_ref().is_ok_and(|done| request.is_dry_run || !done.up_to_date) {
        notes::log_skipped_references(&job, &referring_files, &skipped[..skip_count]);
    }
    drop(referring_files);
    if cfg!(windows) && request.target == Target::Volume && !request.is_dry_run {
        drop((stack, base));
        _ = stage::recover(folder, &request.volume_name())
            .inspect_err(|error| log::info!("{error}"));
    } else {
        // Freeing a large tree takes a while, and nothing needs to wait for it.
        rayon::spawn(move || drop(stack));
    }
    let Done { up_to_date, size, pruned, files } = done.at(given)?;
    Ok(Summary {
        output: path::text(path::bytes(given)),
        format: request.target,
        up_to_date,
        files: files.unwrap_or(chosen),
        size: size - record_size,
        skipped: skip_count as u64,
        skipped_extensions,
        skipped_litter,
        skipped_assets,
        pruned,
        dry_run: request.is_dry_run,
        packed_files,
        skipped_files: skipped,
        deletions: deletions.iter().map(|path| path::text(path)).collect(),
    })
}

fn count_extensions<'a>(skipped: impl Iterator<Item = &'a Skip>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for skip in skipped {
        let extension = path::extension(skip.path.as_bytes()).unwrap_or_default();
        *counts.entry(path::text(extension)).or_default() += 1;
    }
    counts
}

fn write(
    job: &Job,
    mut items: Vec<Item>,
    deletions: &[Vec<u8>],
    manifest: Option<Manifest>,
) -> Result<Done> {
    let done = match job.request.target {
        Target::Cecal | Target::Pak => return single::write(job, items, manifest),
        _ if job.request.is_dry_run => {
            return Ok(Done { size: select::measure(&mut items)?, ..Done::default() });
        }
        Target::Zip => zip::write(job, items, deletions)?,
        Target::Pck => pck::write(job, items, deletions)?,
        Target::Volume => volumes::write(job, items)?,
        Target::Static => statics::write(job, items)?,
        Target::Artifacts => artifacts::write(job, items)?,
    };
    match (done.up_to_date, job.request.force) {
        (true, _) => {}
        (false, true) => log::debug!("packed, since --force was given"),
        (false, false) => log::debug!("packed, since the output was missing, or had other content"),
    }
    Ok(done)
}

/// Makes and locks the output's folder, until the result is dropped, and clears up after a killed run.
fn prepare(request: &Request, folder: &Path, output: &Path) -> Result<impl Sized + use<>> {
    let made = MadeFolders::make(folder).at(&request.output)?;
    let lock = stage::lock(folder)?;
    // This comes before the sources are opened, since the output may be one of them.
    if request.target == Target::Volume {
        stage::recover(folder, &request.volume_name())?;
    }
    stage::clear_stage(folder, &request.label(output))?;
    Ok((lock, made))
}

/// The source, less the output wherever that lies within it, and the base.
fn open_source(request: &Request, output: &Path) -> Result<(Stack, Option<Stack>)> {
    let mut options =
        Options { purpose: Purpose::Combine, previews: false, ..request.source.clone() };
    options.hidden.push(output.into());
    match request.target {
        Target::Cecal | Target::Pak => options.hidden.push(manifest_path(output)),
        // A dry run has not made the folder.
        Target::Volume if !output.exists() => {}
        Target::Volume => {
            options.hidden.extend(volumes::own_files(output, &request.volume_name())?);
        }
        Target::Artifacts => ensure!(
            !options.layers.iter().any(|spec| leads_to(&spec.path, output)),
            refused,
            "artifacts need a folder of their own"
        ),
        Target::Pck | Target::Static | Target::Zip => {}
    }
    // On top of the base, the source is placed and checked as it would be in a game.
    if let Some(base) = &request.base {
        ensure!(!leads_to(&base.path, output), refused, "the output would replace the base");
        options.layers.insert(0, base.clone());
    }
    let mut stack = engine::open(&options, Disk::default())?.stack;
    stack.set_imports(request.source.previews || request.target == Target::Pck);
    misses::report(&stack);
    let baked = if request.target == Target::Pck {
        let dialect = request.dialect(godot::stubs::first_pack(&stack).map(|(_, pack)| pack))?;
        Some(godot::convert::baked(&stack, dialect.engine[0], request.base.is_some())?)
    } else {
        request.source.previews.then(|| previews::baked(&stack)).transpose()?
    };
    let mut base = request.base.as_ref().map(|_| stack.clone());
    if let Some(base) = &mut base {
        ensure!(stack.layers().len() > 1, refused, "there is no layer to pack");
        base.freeze_merges(false);
        stack.freeze_merges(true);
        base.set_layers(stack.layers()[..1].into())?;
        stack.set_layers(stack.layers()[1..].into())?;
    }
    if let Some(baked) = baked {
        stack.derive_with(vec![Arc::new(baked)], Vec::new())?;
    }
    if matches!(request.target, Target::Pak | Target::Static) && stack.layers().len() > 1 {
        stack.derive_with(vec![Arc::new(CompleteRegistry::default())], Vec::new())?;
    }
    match engine::nwblot::check_volume_name(&stack) {
        Err(error) if request.target == Target::Volume => {
            let read = stack.layers().iter().find_map(|layer| layer.archive()?.own_name());
            log::info!("{error}; packing {} under the new name", read.unwrap_or("that one"));
        }
        outcome => outcome?,
    }
    Ok((stack, base))
}
