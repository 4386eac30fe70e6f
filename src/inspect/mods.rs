//! The messages that `play`, `mount` and `serve` log at their start: which engine was found, and
//! how many files each mod replaces, adds or deletes.

use std::collections::VecDeque;

use crate::engine::{self, Game, reporting};
use crate::inspect::{conflicts, info, near_misses};
use crate::path::{self, Case, Escaped, escaped};
use crate::tree::Stack;

/// How many directory entries are examined in the search for an archive in the wrong place.
const MOST_SEARCHED: usize = 2000;

/// Logs what a user should know about a tree that is about to be served.
pub fn introduce_served(stack: &Stack, game: Option<&Game>, ignores_real_case: bool) {
    match game {
        Some(game) => introduce(game, stack, ignores_real_case),
        None => info::log_naming(stack),
    }
    near_misses::report(stack);
}

/// Says which engine was found, and what each mod changes.
fn introduce(game: &Game, stack: &Stack, ignores_real_case: bool) {
    name_game(game, stack, ignores_real_case);
    if log::log_enabled!(log::Level::Info) {
        for line in describe(game, stack) {
            log::info!("{line}");
        }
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

/// Returns one line for each mod, with the same counts that `play --dry-run` and `conflicts` give.
fn describe(played: &Game, stack: &Stack) -> Vec<String> {
    let roles = stack.roles();
    let reports = conflicts::effects_of_mods(stack);
    let layers = || stack.layers().iter().zip(&reports);
    let is_game = |name: &str| {
        layers().any(|(layer, report)| report.path == name && roles.belongs_to_game(layer.id()))
    };
    let mut lines = Vec::new();
    let mut hidden = Vec::new();
    for (layer, report) in layers().filter(|(layer, _)| !roles.belongs_to_game(layer.id())) {
        let hidden_by_layer = report.hides.iter().filter(|file| is_game(&file.layer));
        hidden.extend(hidden_by_layer.map(|file| file.path.clone().into_bytes()));

        let is_own =
            |path: &[u8]| stack.find_file(path).is_some_and(|file| file.layer() == layer.id());
        let unused = stack.unused().iter().filter(|unused| is_own(&unused.path)).count();
        let is_unread = |path: &&String| {
            stack
                .find_file(path.as_bytes())
                .is_some_and(|file| !(played.can_load)(stack, path.as_bytes(), &file))
        };
        let mut effect = format!("replaces {}, adds {}", report.overrides.len(), report.adds.len());
        let further_counts = [
            (report.adds.iter().filter(is_unread).count(), "outside the game's volume"),
            (report.repeats.len(), "already there, unchanged"),
            (report.loses.len() + unused, "overridden by other mods or unused"),
        ];
        for (count, label) in further_counts.into_iter().filter(|(count, _)| *count != 0) {
            effect += &format!(", {count} {label}");
        }
        if let Some(count) = reporting::artifact_count(stack, layer) {
            effect = format!("a build folder of {count} artifacts");
        }
        if roles.write_folder != Some(layer.id()) || effect != "replaces 0, adds 0" {
            lines.push(format!("{}: {effect}", escaped(layer.path())));
        }
    }
    hidden.sort();
    lines.extend(describe_hidden(stack, &hidden));
    lines
}

/// Returns lines that say which of the game's files the mods have deleted or hidden. `hidden` has
/// the paths of those files.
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

/// Looks for a file that is named like an engine's archive, in a game where no engine was
/// recognised. Such a file suggests that the user has given the wrong folder. The search is
/// breadth-first, and stops after [`MOST_SEARCHED`] entries.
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
            if path == path::STATE_DIRECTORY {
                continue;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(path);
            } else if engine::is_named_as_archive(path::bytes(&name)) {
                return Some(path);
            }
        }
    }
    None
}
