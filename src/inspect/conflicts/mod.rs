//! The work of `arcfs conflicts` and `play --dry-run`: finds what each layer of a stack does to the
//! others.
//!
//! `walk` records what each layer adds, overrides and loses. `clashes` picks the losses that a
//! player should hear of, and `report` has the types of the result.

mod clashes;
mod report;
mod walk;

use std::path::PathBuf;

use foldhash::HashSet;
pub use report::{Clash, Conflicts, LayerReport, Merged, Relation, StaleFile};
use walk::Scope;

use super::near_misses::Miss;
use crate::engine::SourceNames;
use crate::junk::is_documentation;
use crate::layer::{Layer, LayerId};
use crate::path;
use crate::tree::combine::Staleness;
use crate::tree::{LayerFolder, Stack};

/// Makes the whole report.
///
/// `misses` are the near misses that have been found in the stack. `overlay_options` are the
/// paths that were given with `--overlay`. Such a folder may be meant to be copied into the game, so
/// the report says which of its files the engine would then ignore. `is_a_check` is set if the user
/// has asked for a failing exit status on clashes.
pub fn find(
    stack: &Stack,
    misses: &[Miss],
    overlay_options: &[PathBuf],
    is_a_check: bool,
) -> Conflicts {
    let names = SourceNames::of(stack);
    let mods = layers_that_can_clash(stack, is_a_check);
    let findings = walk::walk(stack, &names, Scope::AllLayers);
    Conflicts {
        clashes: clashes::find(stack, &mods, &names, findings.losses),
        merged: merged_files(stack),
        mergeable: stack.count_mergeable(),
        stale: stale_files(stack),
        idle: idle_mods(stack, &mods, &findings.layers, misses),
        unused: stack.unused().iter().map(|unused| unused.cause.clone()).collect(),
        layers: findings.layers,
        never_loaded: never_loaded(stack, overlay_options),
        errors: findings.errors,
    }
}

/// Returns only the report on each layer, as quickly as possible, for a game that is about to
/// start. The reports on the game's own layers are incomplete.
pub fn effects_of_mods(stack: &Stack) -> Vec<LayerReport> {
    walk::walk(stack, &SourceNames::of(stack), Scope::Mods).layers
}

/// The layers that can clash with each other. These are the mods, and the plain folders above the
/// base layer. A stack with no mods has none, unless `is_a_check` is set.
fn layers_that_can_clash(stack: &Stack, is_a_check: bool) -> HashSet<LayerId> {
    if !is_a_check && !stack.layers().iter().any(Layer::is_mod) {
        return HashSet::default();
    }
    let above = stack.layers().iter().skip_while(|layer| layer.id() != stack.base().id()).skip(1);
    let all = above
        .filter(|layer| layer.loose().is_some())
        .chain(stack.layers().iter().filter(|layer| layer.is_mod()));
    all.map(Layer::id).collect()
}

fn layer_name(stack: &Stack, id: LayerId) -> String {
    stack.layer(id).map(|layer| path::text(path::bytes(layer.path()))).unwrap_or_default()
}

fn merged_files(stack: &Stack) -> Vec<Merged> {
    let mut files = Vec::new();
    for merged in stack.merged_files() {
        let layers = merged.layers.iter().map(|id| layer_name(stack, *id)).collect();
        files.push(Merged { path: path::text(&merged.job.path), layers });
    }
    files
}

fn stale_files(stack: &Stack) -> Vec<StaleFile> {
    let mut files = Vec::new();
    for stale in stack.stale_files() {
        let (change, to) = match &stale.staleness {
            Staleness::Changed => ("changed", None),
            Staleness::Added => ("added", None),
            Staleness::Moved(to) => ("moved", Some(path::text(to))),
            Staleness::Gone => ("gone", None),
        };
        files.push(StaleFile {
            path: path::text(&stale.path),
            layer: layer_name(stack, stale.layer),
            change,
            to,
        });
    }
    files
}

/// The mods that have no effect. Such a mod changes no asset, and either adds none, or adds only
/// files that were evidently meant to replace something.
fn idle_mods(
    stack: &Stack,
    mods: &HashSet<LayerId>,
    reports: &[LayerReport],
    misses: &[Miss],
) -> Vec<String> {
    let is_an_asset = |path: &String| !is_documentation(path.as_bytes());
    let mod_names: HashSet<String> = mods.iter().map(|id| layer_name(stack, *id)).collect();
    let mut idle = Vec::new();
    for (layer, report) in stack.layers().iter().zip(reports) {
        let has_missed = misses.iter().any(|miss| miss.layer == layer.id() && !miss.is_doubtful);
        // If a mod is given twice, the upper copy repeats the lower one's files. That counts as a
        // change, so that only the lower copy is called idle.
        let repeats_of_mods =
            report.repeats.iter().filter(|repeat| mod_names.contains(&repeat.layer));
        let mut changed = report.overrides.iter().chain(&report.hides).chain(repeats_of_mods);
        let changes_an_asset = changed.any(|relation| is_an_asset(&relation.path));
        let adds_an_asset = !has_missed && report.adds.iter().any(is_an_asset);
        if mods.contains(&layer.id()) && !changes_an_asset && !adds_an_asset {
            idle.push(report.path.clone());
        }
    }
    idle
}

/// The paths of the loose files that the game will not load, because its archive has the same
/// paths. An engine asks its archive first, whatever the order of the layers here.
fn never_loaded(stack: &Stack, overlay_options: &[PathBuf]) -> Vec<String> {
    let layer_folders = stack.layer_roots();
    let mut paths = Vec::new();
    let is_game_archive =
        |layer_folder: &&LayerFolder| stack.roles().game_archive == Some(layer_folder.layer());
    let Some(packed) = layer_folders.iter().find(is_game_archive) else { return paths };
    for layer_folder in &layer_folders {
        let LayerFolder::Loose(layer, folder) = layer_folder else { continue };
        // A mod is meant for `play`, which removes the replaced entries from the archive that the
        // game sees. So a mod's files do get loaded.
        if stack.layer(*layer).is_some_and(|layer| {
            layer.is_mod() && !overlay_options.iter().any(|path| path == layer.path())
        }) {
            continue;
        }
        folder.visit(b"", &mut |path, _| {
            let is_packed = packed.has_packed(path);
            let is_exempt = !stack.has_subdir() && stack.rules().is_loose_first(path);
            if is_packed && !is_exempt && !stack.rules().excludes(b"", path) {
                paths.push(path::text(path));
            }
        });
    }
    paths.sort();
    paths.dedup();
    paths
}
