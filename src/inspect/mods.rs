//! What each mod does to a game, in counts, and with no file read.

use foldhash::HashMap;

use crate::layer::{Layer, LayerId, build_folder};
use crate::path::{self, escaped};
use crate::tree::Stack;

#[derive(Default)]
struct Effect {
    replaces: usize,
    adds: usize,
}

/// One line for each mod.
pub fn describe(stack: &Stack) -> Vec<String> {
    let roles = stack.roles();
    let game = stack.tree_of(|layer| roles.is_the_games(layer));
    let (mut effects, mut hidden) = (HashMap::<LayerId, Effect>::default(), 0);
    let mods = || stack.layers().iter().filter(|layer| !roles.is_the_games(layer.id()));
    game.changes(&stack.tree_of(|_| true), b"", &mut |path| {
        let before = game
            .descend(path::parts(path::without_self(path)))
            .is_some_and(|it| it.1.own_file().is_some());
        match stack.find_file(path) {
            Some(file) if before => effects.entry(file.layer()).or_default().replaces += 1,
            Some(file) => effects.entry(file.layer()).or_default().adds += 1,
            None => hidden += usize::from(before),
        }
    });
    let line = |layer: &Layer| {
        let Effect { replaces, adds } = effects.remove(&layer.id()).unwrap_or_default();
        let loses = count_files(stack, layer).saturating_sub(replaces + adds);
        let effect = match build_folder::artifacts(&stack.context().disk, layer, None) {
            Ok(Some(artifacts)) => format!("a build folder of {} artifacts", artifacts.len()),
            _ if loses == 0 => format!("replaces {replaces}, adds {adds}"),
            _ => format!("replaces {replaces}, adds {adds}, loses {loses}"),
        };
        format!("{}: {effect}", escaped(layer.path()))
    };
    let hidden = (hidden != 0).then(|| format!("whiteouts hide {hidden} of the game's files"));
    let is_worth_a_line =
        |layer: &&Layer| roles.write_folder != Some(layer.id()) || count_files(stack, layer) != 0;
    mods().filter(is_worth_a_line).map(line).chain(hidden).collect()
}

fn count_files(stack: &Stack, layer: &Layer) -> usize {
    let mut count = stack.archive_tree(layer).map_or(0, |tree| tree.totals.files as usize);
    if let Some(layer) = layer.loose() {
        layer.root().visit(b"", &mut |path, _| {
            count += usize::from(!path::split(path).1.starts_with(path::WHITEOUT))
        });
    }
    count
}
