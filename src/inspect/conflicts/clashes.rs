//! Picks out the clashes, which are the cases where one mod's asset is overridden by another mod's
//! different one.
//!
//! `walk` records every file that loses to another layer. Most of those are as intended or
//! harmless, such as a game's file under a mod's, two READMEs, or two identical files. This module
//! filters those out.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::report::Clash;
use super::walk::Loss;
use crate::engine::SourceNames;
use crate::junk::{is_documentation, is_metadata};
use crate::layer::{File, Layer, LayerId};
use crate::path;
use crate::tree::Stack;

/// The clashes between `mods`, sorted by path.
pub fn find(
    stack: &Stack,
    mods: &HashSet<LayerId>,
    names: &SourceNames,
    mut losses: Vec<Loss>,
) -> Vec<Clash> {
    let case = stack.rules().case;
    let unmerged: HashSet<_> =
        stack.unmerged_paths().map(|path| case.key(path).into_owned()).collect();
    losses.retain(|loss| {
        let has_same_content = || {
            loss.files.as_ref().is_some_and(|(lost, served)| {
                lost.same_content(&loss.path, served).unwrap_or(false)
            })
        };
        let is_between_mods =
            loss.winner != loss.loser && mods.contains(&loss.winner) && mods.contains(&loss.loser);
        if !is_between_mods || is_documentation(&loss.path) || is_store_metadata(stack, mods, loss)
        {
            return false;
        }
        let is_settled_by_merge =
            was_offered_to_merge(stack, loss) && !unmerged.contains(&*case.key(&loss.path));
        !is_settled_by_merge && !is_combined(stack, loss) && !has_same_content()
    });
    for loss in losses.iter_mut().filter(|_| !names.is_empty()) {
        let source = names
            .get(&loss.path)
            .or_else(|| stack.engines().source_of_stub(&loss.path).map(path::text));
        if let Some(source) = source {
            loss.path = source.into();
        }
    }

    let heights: HashMap<LayerId, usize> = stack.layers().iter().map(Layer::id).zip(0..).collect();
    let name = |id: LayerId| path::text(path::bytes(stack.layers()[heights[&id]].path()));
    losses.sort_by_key(|loss| (loss.path.clone(), Reverse(heights[&loss.loser])));
    losses.dedup_by(|a, b| (&a.path, a.loser) == (&b.path, b.loser));
    let mut clashes = Vec::new();
    for at_one_path in losses.chunk_by(|a, b| a.path == b.path) {
        let winners = at_one_path.iter().map(|loss| loss.winner);
        clashes.push(Clash {
            path: path::text(&at_one_path[0].path),
            winner: name(winners.max_by_key(|id| heights[id]).unwrap_or(at_one_path[0].winner)),
            losers: at_one_path.iter().map(|loss| name(loss.loser)).collect(),
        });
    }
    clashes
}

/// Whether the loss concerns a mod store's metadata, such as `icon.png`, at the top of two mods.
/// That file means nothing to the game, unless the game has a file at the same path.
fn is_store_metadata(stack: &Stack, mods: &HashSet<LayerId>, loss: &Loss) -> bool {
    let is_at_top_of = |id| {
        let to = stack.layer(id).map(|layer| &layer.place().to[..]).unwrap_or_default();
        path::strip_folder(stack.rules().case, &loss.path, to).is_some_and(is_metadata)
    };
    let is_game_with_file = |layer: &Layer| {
        let has_stub = |tree| stack.stub_for(tree, &loss.path).is_some();
        !mods.contains(&layer.id())
            && (stack.file_in(layer, &loss.path).is_some()
                || stack.archive_tree(layer).is_some_and(has_stub))
    };
    is_at_top_of(loss.loser)
        && is_at_top_of(loss.winner)
        && !stack.layers().iter().any(is_game_with_file)
}

/// Whether `--merge` has examined both versions of the file. If the merge then reported no clash,
/// the losing version had changed nothing.
fn was_offered_to_merge(stack: &Stack, loss: &Loss) -> bool {
    let has_the_path =
        |id| stack.layer(id).is_some_and(|layer| stack.file_in(layer, &loss.path).is_some());
    stack.merges() && loss.files.is_some() && has_the_path(loss.loser) && has_the_path(loss.winner)
}

/// Whether the tree serves a derived file that was made from both layers' versions, so that neither
/// has really lost.
fn is_combined(stack: &Stack, loss: &Loss) -> bool {
    let Some(File::Derived(served)) = stack.root().file_at(&loss.path) else {
        return false;
    };
    let went_in = |layer: LayerId| {
        served.inputs().iter().any(|input| input.layer == layer && *input.path == loss.path)
    };
    went_in(loss.loser) && went_in(loss.winner)
}
