//! What a build engineer may not expect of a pack, though it is no fault.

use foldhash::HashMap;

use super::request::{Job, Request, Skip, Target};
use super::select::Item;
use crate::disk::{self, Disk};
use crate::engine::references::{self, Missing};
use crate::engine::{self, repacked::is_native_library};
use crate::error::Result;
use crate::glob::Globs;
use crate::inspect::packable::SkipKind;
use crate::layer::File;
use crate::layer::Purpose;
use crate::layer::formats;
use crate::path::{self, Escaped, escaped};
use crate::tree::{Options, Stack};

const MOST_NAMED: usize = 5;

pub fn log(job: &Job, items: &[Item], deletions: &[Vec<u8>]) {
    let format = job.request.target.single_file();
    let is_foreign = |old| {
        formats::recognise(&old).is_ok_and(|found| {
            found != format && found.is_none_or(|found| found.is_general_purpose)
        })
    };
    if format.is_some() && disk::open(job.output).is_ok_and(is_foreign) {
        let output = escaped(&job.request.output);
        log::info!("note: {output}: replacing a file that is not an archive of ours");
    }

    let source = &job.stack.layers()[0];
    // A zip is more often a mod than a whole build, and an update from the game to a mod would delete the game.
    let has_most_files = || {
        job.base.is_some_and(|base| 2 * job.stack.root().totals.files > base.root().totals.files)
    };
    let is_whole_build = deletions.is_empty()
        && source.archive().is_some_and(|layer| {
            !layer.archive().format().is_general_purpose
                || (!layer.archive().is_patch() && has_most_files())
        });
    if let Some(base) = job.request.base.as_ref().filter(|_| is_whole_build) {
        let [base, source, output] = [&base.path, source.path(), &job.request.output].map(escaped);
        log::info!(
            "note: this patch deletes nothing; for the whole update from one build to the next, run \
             `arcfs diff {base} {source} --patch {output}`"
        );
    }

    if job.request.is_dry_run && job.request.prune {
        log::info!(
            "note: without --dry-run, --prune would delete the originals of the packed files"
        );
    }

    if job.request.target == Target::Pck {
        let belongs_to_mod = |item: &&Item| {
            item.file().is_some_and(|file| {
                job.source_pack().is_none_or(|(pack, _)| pack.id() != file.layer())
            })
        };
        for item in items.iter().filter(|item| is_native_library(&item.path)).filter(belongs_to_mod)
        {
            let library = Escaped(&item.path);
            log::info!(
                "note: {library}: Godot loads no native library from a pack; copy it beside the game"
            );
        }
    }

    let stack = job.stack;
    let roles = job.stack.roles();
    let Some(folder) = roles.game_archive.and(roles.game_folder).and_then(|id| stack.layer(id))
    else {
        return;
    };
    let loose =
        items.iter().filter(|item| item.file().is_some_and(|file| file.layer() == folder.id()));
    let mut names: Vec<_> = loose.map(|item| Escaped(&item.path).to_string()).collect();
    if names.len() > MOST_NAMED {
        let more = names.split_off(MOST_NAMED).len();
        names.push(format!("and {more} more"));
    }
    if !names.is_empty() {
        log::info!(
            "note: {}: --game bakes in loose files, which may be saves: {}; --exclude leaves them out",
            escaped(folder.path()),
            names.join(", ")
        );
    }
}

/// The files that may refer to a skipped one. There are none if nothing was skipped.
pub fn referring_files(items: &[Item], skipped: &[Skip]) -> Vec<(Vec<u8>, File)> {
    if skipped.is_empty() || !log::log_enabled!(log::Level::Info) {
        return Vec::new();
    }
    items.iter().filter_map(|item| Some((item.path.clone(), item.file()?.clone()))).collect()
}

/// Tells of the skipped files that these packed `files` refer to.
pub fn log_skipped_references(job: &Job, files: &[(Vec<u8>, File)], skipped: &[Skip]) {
    let case = job.stack.rules().case;
    let assets = skipped.iter().filter(|skip| skip.kind != Some(SkipKind::Junk));
    let rules: HashMap<_, _> =
        assets.map(|skip| (case.key(skip.path.as_bytes()), &skip.rule)).collect();
    if rules.is_empty() {
        return;
    }
    let why_skipped =
        |_: &[u8], path: &[u8]| rules.get(&*case.key(path)).map(|rule| rule.to_string());
    let mut found = references::find(files, case, &why_skipped);
    found.retain(|missing| missing.rule.is_some());
    for Missing { asset, path, rule, .. } in found.iter().take(MOST_NAMED) {
        let asset = Escaped(asset.as_bytes());
        let path = Escaped(path.as_bytes());
        let rule = rule.as_deref().unwrap_or_default();
        log::info!("note: {asset} refers to {path}, which is skipped ({rule}); --include takes it");
    }
    if let more @ 1.. = found.len().saturating_sub(MOST_NAMED) {
        log::info!(
            "note: there are {more} more references to skipped files; `arcfs verify --references` lists them"
        );
    }
}

/// The files that `--exclude` hides from `stack`, each with its pattern.
pub fn excluded(request: &Request, stack: &Stack) -> Result<Vec<Skip>> {
    let patterns = &request.source.exclude;
    let case = stack.rules().case;
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let compile =
        |pattern: &String| Ok((pattern.clone(), Globs::new(std::slice::from_ref(pattern), case)?));
    let globs = patterns.iter().map(compile).collect::<Result<Vec<_>>>()?;
    let options = Options {
        exclude: Vec::new(),
        purpose: Purpose::Combine,
        previews: false,
        ..request.source.clone()
    };
    let files = engine::open(&options, Disk::default())?.stack.root().files(b"");
    let skip = |path: &[u8]| {
        let (pattern, _) = globs.iter().find(|(_, glob)| glob.covers(path))?;
        Some(Skip {
            path: path::text(path),
            rule: format!("--exclude {pattern}").into(),
            kind: None,
        })
    };
    Ok(files.iter().filter_map(|(path, _)| skip(path)).collect())
}

/// The files that the layers' `.arcfsignore` files hide from `stack`.
pub fn ignored(stack: &Stack) -> Result<Vec<Skip>> {
    let mut skips = Vec::new();
    for layer in stack.layers() {
        layer.visit_ignored(stack.context(), &mut |path| {
            let shown = path::strip_folder(stack.rules().case, path, stack.subdir());
            let skip =
                |shown| Skip { path: path::text(shown), rule: ".arcfsignore".into(), kind: None };
            skips.extend(shown.map(skip));
        })?;
    }
    Ok(skips)
}
