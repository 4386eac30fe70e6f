//! What each mod does to a game, in counts, and with no file read.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::engine::nwblot::build_folder;
use crate::engine::{self, Game};
use crate::inspect::{info, misses};
use crate::layer::{Layer, LayerId};
use crate::path::{self, Case, Escaped, escaped};
use crate::tree::Stack;

/// How many names are looked at in the search for a stray archive.
const MOST_SEARCHED: usize = 2000;

#[derive(Default)]
struct Effect {
    replaces: usize,
    adds: usize,
    /// They are in the game's folder, but not in its volume, which is all that it reads.
    unread: usize,
}

/// Says what a user should know of a tree that is about to be served.
pub fn introduce_served(stack: &Stack, game: Option<&Game>, ignores_real_case: bool) {
    match game {
        Some(game) => introduce(game, stack, ignores_real_case),
        None => info::log_naming(stack),
    }
    misses::report(stack);
}

/// Says which engine was found, and what each mod changes.
fn introduce(game: &Game, stack: &Stack, ignores_real_case: bool) {
    name_game(game, stack, ignores_real_case);
    for line in describe(game, stack) {
        log::info!("{line}");
    }
    for merged in stack.merged_files() {
        let layers = merged.layers.iter().filter_map(|id| stack.layer(*id));
        let names: Vec<_> = layers.map(|layer| escaped(layer.path()).to_string()).collect();
        log::info!("{}: merged from {}", Escaped(&merged.job.path), names.join(", "));
    }
    match log::log_enabled!(log::Level::Info).then(|| stack.count_mergeable()) {
        None | Some(0) => {}
        Some(1) => log::info!("note: --merge would settle 1 clash between the mods"),
        Some(count) => log::info!("note: --merge would settle {count} clashes between the mods"),
    }
    log_notes(game, stack);
}

/// Says which engine was found, and how it treats letter case.
pub fn name_game(game: &Game, stack: &Stack, ignores_real_case: bool) {
    let case = match stack.rules().case {
        _ if ignores_real_case => "; letter case is ignored throughout",
        Case::Sensitive => "; letter case matters",
        Case::Insensitive => "",
    };
    if let Some(folder) = stack.roles().game_folder.and_then(|id| stack.layer(id)) {
        log::info!("{}: {}{case}", escaped(folder.path()), game.name);
    }
    if game.archives.is_empty()
        && log::log_enabled!(log::Level::Info)
        && let Some(stray) = stray_archive(stack)
    {
        log::info!(
            "note: {} is not where its engine would look, and is not opened; is GAME the folder that \
             has the game's program?",
            Escaped(&stray)
        );
    }
}

/// Says what else the player should know before the game starts.
pub fn log_notes(game: &Game, stack: &Stack) {
    for note in (game.notes)(stack) {
        log::info!("note: {note}");
    }
    if let Some(folder) = stack.roles().write_folder.and_then(|id| stack.layer(id)) {
        log::info!(
            "{}: takes every write, so the game's saves go there too",
            escaped(folder.path())
        );
    }
}

/// One line for each mod.
fn describe(played: &Game, stack: &Stack) -> Vec<String> {
    let roles = stack.roles();
    let game = stack.tree_of(|layer| roles.is_the_games(layer));
    let mut effects = HashMap::<LayerId, Effect>::default();
    let mut hidden = Vec::new();
    let mods = || stack.layers().iter().filter(|layer| !roles.is_the_games(layer.id()));
    game.changes(&stack.tree_of(|_| true), b"", &mut |path| {
        let target = stack.engines().asset_of(path).unwrap_or(path::without_self(path));
        let before =
            game.descend(path::parts(target)).is_some_and(|(_, node)| node.own_file().is_some())
                || stack.stub_for(&game, path).is_some();
        match stack.find_file(path) {
            Some(_) if stack.unused().iter().any(|unused| unused.path == path) => {}
            Some(file) if before => effects.entry(file.layer()).or_default().replaces += 1,
            Some(file) if !(played.can_load)(stack, path, &file) => {
                effects.entry(file.layer()).or_default().unread += 1;
            }
            Some(file) => effects.entry(file.layer()).or_default().adds += 1,
            // A stub is dropped so that its source is loaded.
            None if stack
                .engines()
                .source_of(path)
                .is_some_and(|source| stack.find_file(source).is_some()) => {}
            None if before => hidden.push(path.to_vec()),
            None => {}
        }
    });
    for merged in stack.merged_files() {
        let top = stack.find_file(&merged.job.path).map(|file| file.layer());
        for layer in merged.layers.iter().filter(|layer| Some(**layer) != top) {
            effects.entry(*layer).or_default().replaces += 1;
        }
    }
    let line = |layer: &Layer| {
        let Effect { replaces, adds, unread } = effects.remove(&layer.id()).unwrap_or_default();
        let loses = count_files(stack, layer).saturating_sub(replaces + adds + unread);
        let rest =
            [("overridden by other mods or unused", loses), ("outside the game's volume", unread)]
                .map(
                    |(label, count)| {
                        if count == 0 { String::new() } else { format!(", {count} {label}") }
                    },
                );
        let effect = match build_folder::artifacts(&stack.context().disk, layer, None) {
            Ok(Some(artifacts)) => format!("a build folder of {} artifacts", artifacts.len()),
            _ => format!("replaces {replaces}, adds {adds}{}", rest.concat()),
        };
        format!("{}: {effect}", escaped(layer.path()))
    };
    let hidden = describe_hidden(stack, &hidden);
    let is_worth_a_line =
        |layer: &&Layer| roles.write_folder != Some(layer.id()) || count_files(stack, layer) != 0;
    mods().filter(is_worth_a_line).map(line).chain(hidden).collect()
}

/// Says which of the game's files are gone from the tree, and why.
fn describe_hidden(stack: &Stack, hidden: &[Vec<u8>]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut deleted = Vec::new();
    for path in hidden {
        let mut above = std::iter::successors(Some(&path[..]), |path| Some(path::split(path).0));
        let (found, node) = above.find_map(|path| stack.find(path)).expect("the root is there");
        let line = match node.file() {
            Some(_) => {
                format!("a mod's file {} hides the game's folder of that name", Escaped(&found))
            }
            None if stack.rules().case.same(&found, path) => {
                format!("a mod's folder {} hides the game's file of that name", Escaped(&found))
            }
            None => {
                deleted.push(Escaped(path));
                continue;
            }
        };
        lines.push(format!("note: {line}"));
    }
    lines.dedup();
    match &deleted[..] {
        [] => {}
        [only] => lines.push(format!("the mods delete the game's {only}")),
        [first, rest @ ..] => {
            lines.push(format!("the mods delete the game's {first}, and {} more", rest.len()));
        }
    }
    lines
}

/// A file that is named like an engine's archive, for a game in which none was found. Only the folders
/// nearest to the game's top are searched.
fn stray_archive(stack: &Stack) -> Option<Vec<u8>> {
    let disk = &stack.context().disk;
    let top = stack.layer(stack.roles().game_folder?)?.loose()?.real();
    let mut folders = VecDeque::from([Vec::new()]);
    let mut seen = 0;
    while let Some(folder) = folders.pop_front().filter(|_| seen < MOST_SEARCHED) {
        let listing = std::fs::read_dir(disk.direct_path(&top.join(path::to_os(&folder))));
        for entry in listing.into_iter().flatten().flatten().take(MOST_SEARCHED - seen) {
            seen += 1;
            let name = entry.file_name();
            let path = path::join(&folder, path::bytes(&name));
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(path);
            } else if engine::is_named_as_archive(path::bytes(&name)) {
                return Some(path);
            }
        }
    }
    None
}

fn count_files(stack: &Stack, layer: &Layer) -> usize {
    let mut count = stack.archive_tree(layer).map_or(0, |tree| tree.totals.files as usize);
    if let Some(layer) = layer.loose() {
        layer.root().visit(b"", &mut |path, _| {
            count += usize::from(!path::split(path).1.starts_with(path::WHITEOUT));
        });
    }
    count
}
