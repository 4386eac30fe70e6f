//! Packing: choosing files, writing them in a format, and publishing the result.
//!
//! Nothing is lost. All output is written to a staging folder and synced before a rename gives it
//! its name, under a lock on the output's folder. The same input gives the same bytes.

mod notes;
mod output_folder;
mod own_names;
mod request;
mod select;
mod stage;
#[cfg(test)]
mod tests;
mod update;
mod write;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use indicatif::ProgressBar;

pub use own_names::manifest as manifest_path;
use request::{Done, Job, leads_to};
pub use request::{Request, Skip, Summary, Target};
use select::{Item, Selection};
pub use update::write_update;
use write::manifest::Manifest;
use write::{artifacts, pck, replacing, single, statics, volumes, zip};

use crate::disk::{Disk, real_path};
use crate::engine::polyphase::previews;
use crate::engine::polyphase::registry::CompleteRegistry;
use crate::engine::{self, godot};
use crate::error::{At, Result, ensure};
use crate::inspect::near_misses;
use crate::layer::{Context, Kind, Layer, Purpose, Spec, formats};
use crate::path;
use crate::tree::{Options, Stack};

pub fn pack(request: &Request, progress: &ProgressBar) -> Result<Summary> {
    let given = &request.output;
    request.check().at(given)?;
    let output = real_path(given)?;
    let folder =
        output.parent().filter(|_| request.target.single_file().is_some()).unwrap_or(&output);
    let _held = (!request.is_dry_run)
        .then(|| output_folder::prepare(request, folder, &output))
        .transpose()?;

    let read_manifest = || request.target.single_file().and_then(|_| Manifest::read(&output));
    let (stack, manifest) = rayon::join(|| open_source(request, &output), read_manifest);
    let (stack, base) = stack?;
    let job =
        Job { request, stack: &stack, base: base.as_ref(), output: &output, folder, progress };
    let Selection { mut items, mut skipped, deletions } = select::select(&job)?;
    notes::log(&job, &items, &deletions);
    let referring_files = notes::referring_files(&items, &skipped);
    let chosen = items.len();
    let skip_count = skipped.len();
    let skipped_extensions = count_extensions(skipped.iter());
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
        if let Some(spec) = request.base.as_ref().filter(|_| job.output.is_file()) {
            let spec = as_game_if_installed(spec, &request.source)?;
            select::origins::warn_of_unchanged_stale_files(&job, spec, &items);
        }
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
    match job.request.target {
        Target::Cecal | Target::Pak => return single::write(job, items, manifest),
        Target::Zip | Target::Pck | Target::Volume => {
            replacing::refuse_to_replace_game(job, &items)?;
        }
        Target::Static | Target::Artifacts => {}
    }
    let done = match job.request.target {
        _ if job.request.is_dry_run => {
            return Ok(Done { size: select::measure(&mut items)?, ..Done::default() });
        }
        Target::Zip => zip::write(job, items, deletions)?,
        Target::Pck => pck::write(job, items, deletions)?,
        Target::Volume => volumes::write(job, items)?,
        Target::Static => statics::write(job, items)?,
        _ => artifacts::write(job, items)?,
    };
    match (done.up_to_date, job.request.force) {
        (true, _) => {}
        (false, true) => log::debug!("packed, since --force was given"),
        (false, false) => log::debug!("packed, since the output was missing, or had other content"),
    }
    Ok(done)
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
        for spec in options.layers.iter_mut().filter(|spec| is_loose_folder(spec)) {
            spec.is_mod = true;
        }
        options.layers.insert(0, as_game_if_installed(base, &options)?);
    }
    let mut stack = engine::open(&options, Disk::default())?.stack;
    stack.set_converts_mod_files(request.source.previews || request.target == Target::Pck);
    near_misses::report(&stack);
    let baked = if request.target == Target::Pck {
        let dialect = request.dialect(godot::stubs::first_pack(&stack).map(|(_, pack)| pack))?;
        Some(godot::convert::baked(
            &stack,
            godot::stubs::Version::of(&dialect),
            request.base.is_some(),
        )?)
    } else {
        request.source.previews.then(|| previews::baked(&stack)).transpose()?
    };
    let mut base = request.base.as_ref().map(|_| stack.clone());
    if let Some(base) = &mut base {
        let is_game = options.layers[0].kind == Kind::Game;
        let count = if is_game && stack.roles().game_archive.is_some() { 2 } else { 1 };
        ensure!(stack.layers().len() > count, refused, "there is no layer to pack");
        let is_output = |layer: &Layer| leads_to(layer.path(), output);
        ensure!(
            !stack.layers()[..count].iter().any(is_output),
            refused,
            "the output would replace the base"
        );
        base.freeze_merges(false);
        stack.freeze_merges(true);
        base.set_layers(stack.layers()[..count].into())?;
        stack.set_layers(stack.layers()[count..].into())?;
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

fn is_loose_folder(spec: &Spec) -> bool {
    let is_volume = || {
        formats::locate(&Disk::default(), &spec.path, &Default::default())
            .is_ok_and(|set| set.is_some())
    };
    spec.path.is_dir() && (spec.kind == Kind::Loose || (spec.kind == Kind::Source && !is_volume()))
}

/// A folder that holds a game's archive stands for that game, since a patch is laid over the archive's files.
fn as_game_if_installed(base: &Spec, options: &Options) -> Result<Spec> {
    let context = Context::new(Disk::default(), options.purpose, options.reading.clone())?;
    let is_installed = base.kind == Kind::Source
        && is_loose_folder(base)
        && !engine::tried_archives(&context, &base.path)?.is_empty();
    Ok(Spec { kind: if is_installed { Kind::Game } else { base.kind }, ..base.clone() })
}
