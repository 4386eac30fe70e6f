//! Gives the mods of a stack their places, and tells the user what was decided or must be.

use std::sync::Arc;

use foldhash::HashMap;

use super::choices::{Choice, Fit};
use super::download::Download;
use super::game::{CASE, GamePaths};
use super::{automatic, directed};
use crate::error::Error;
use crate::layer::{Basis, Context, Layer, LayerId, Place, Target};
use crate::path::{self, Escaped, escaped};
use crate::tree::EngineRules;
use crate::tree::partial_game::{Included, partial_game};

/// How many choices a refusal lists.
const MOST_CHOICES: usize = 200;

/// Places each layer that has a target. `write_folder` is no part of the game. Returns the failures,
/// each with the layer that it is about.
pub fn place(
    context: &Arc<Context>,
    engines: &dyn EngineRules,
    layers: &mut [Layer],
    targets: &HashMap<LayerId, Target>,
    write_folder: Option<LayerId>,
) -> Vec<(LayerId, Error)> {
    let mut failures = Vec::new();
    if targets.is_empty() {
        return failures;
    }
    let game_of = |layers: &[Layer]| {
        let own = layers.iter().filter(|layer| !layer.is_mod() && Some(layer.id()) != write_folder);
        GamePaths::of(own, layers, engines)
    };
    Included::default().update(context, engines, layers);
    let mut game = game_of(layers);
    let is_in_doubt = |layer: &Layer| {
        targets.get(&layer.id()).is_some_and(|target| {
            let is_plain =
                || *target == Target::Automatic && is_plain_mirror(layer, engines, &game);
            !layer.has_the_games_paths(&context.disk) && !is_plain()
        })
    };
    if partial_game(layers).is_some()
        && layers.iter().any(is_in_doubt)
        && let Some(folder) = partial_game(layers)
    {
        folder.include_all(context);
        game = game_of(layers);
    }
    for layer in layers {
        let Some(target) = targets.get(&layer.id()) else { continue };
        let placed = decide(context, engines, layer, &game, target).and_then(|found| {
            let from = path::normalise(&path::join(&layer.place().from, &found.from));
            layer.set_place(context, Place { from, ..found })
        });
        failures.extend(placed.err().map(|error| (layer.id(), error)));
    }
    failures
}

/// Whether a mod stays as it is whatever else the game has, so that a look at its own paths is enough.
/// It must mostly replace the game's files, and have no folder that could be a wrapper or an option.
fn is_plain_mirror(layer: &Layer, engines: &dyn EngineRules, game: &GamePaths) -> bool {
    let download = Download::of(layer, engines);
    let top = download.top();
    let has_installer = |path: &Vec<u8>| path::parts(path).any(|name| CASE.same(name, b"fomod"));
    let is_known = |folder: &&[u8]| game.has_folder(folder);
    let stays = top.overlap(game, b"").mostly_replaces() && top.folders().iter().all(is_known);
    (stays || top.files.is_empty()) && !download.paths.iter().any(has_installer)
}

fn decide(
    context: &Context,
    engines: &dyn EngineRules,
    layer: &Layer,
    game: &GamePaths,
    target: &Target,
) -> Result<Place, Error> {
    let source = escaped(layer.path());
    if layer.has_the_games_paths(&context.disk) {
        log::debug!("{source}: it is known to have the game's own paths, so it stays as it is");
        return Ok(Place { basis: Basis::Found, ..Place::default() });
    }
    let download = Download::of(layer, engines);
    let (mut fit, lone_folder) = match target {
        Target::Automatic => (automatic::fit(&download, game), None),
        Target::Into(folder) => directed::into(&download, game, folder),
        Target::Plugins(folder) => (directed::into_plugins(&download, game, folder), None),
        Target::LaidOut(folder) => match folder.clone().or_else(|| game.data_folder()) {
            Some(folder) => (directed::laid_out(&download, game, &folder), None),
            None => (Fit::at(b"", b""), None),
        },
    };
    if !matches!(target, Target::LaidOut(_)) {
        fit = installer_fit(layer, &download, game, target).unwrap_or(fit);
    }
    match fit {
        Fit::Choices(choices) => Err(refusal(layer, choices)),
        Fit::Nowhere => {
            log::info!(
                "note: {source}: nothing in it matches the game, so it stays as it is; {}",
                advice(layer, &download, game)
            );
            Ok(Place { basis: Basis::Unmatched, ..Place::default() })
        }
        Fit::At(place) => {
            match lone_folder {
                Some((name, true)) => log::info!(
                    "{source}: {place}; its folder {} is kept, since the game has one there",
                    Escaped(&name)
                ),
                Some((name, false)) => {
                    log::info!("{source}: {place}, since the game has no {} there", Escaped(&name));
                }
                None if place.is_plain() => log::debug!("{source}: it fits as it is"),
                None => log::info!("{source}: {place}"),
            }
            let basis = if *target == Target::Automatic { Basis::Found } else { Basis::Directed };
            Ok(Place { basis, ..place })
        }
    }
}

/// What to type for a mod that matches nothing.
fn advice(layer: &Layer, download: &Download, game: &GamePaths) -> String {
    if let Some(inner) = download.top().files.first().filter(|_| download.holds_only_downloads()) {
        return format!("if {} in it is the mod, unpack that", Escaped(inner));
    }
    match automatic::guess(download, game) {
        Some(place) => format!("to move it, write for example {}", layer.spell(&place)),
        None => format!(
            "to move it, write {} with the game's folder for it",
            layer.spell(&Place::new(b"", b"FOLDER"))
        ),
    }
}

fn refusal(layer: &Layer, choices: Vec<Choice>) -> Error {
    let mut lines = Vec::new();
    for Choice { place, remark } in choices.iter().take(MOST_CHOICES) {
        let comment = if remark.is_empty() { String::new() } else { format!("  # {remark}") };
        lines.push(format!("  {}{comment}", layer.spell(place)));
    }
    if choices.len() > MOST_CHOICES {
        lines.push(format!("  # and {} more", choices.len() - MOST_CHOICES));
    }
    let cause = "it has parts to choose from; in its place, name the ones that you want:";
    Error::refused(cause).at(layer.path()).with_lines(lines)
}

/// What a FOMOD installer in the download comes to, if it has one that offers a choice.
#[cfg(feature = "zip")]
fn installer_fit(
    layer: &Layer,
    download: &Download,
    game: &GamePaths,
    target: &Target,
) -> Option<Fit> {
    use super::fomod::{self, CONFIG, REQUIRED};

    let is_script = |path: &&Vec<u8>| {
        let (above, end) = path.split_at(path.len().saturating_sub(CONFIG.len()));
        CASE.same(end, CONFIG) && matches!(above, [] | [.., b'/'])
    };
    let script = download.paths.iter().filter(is_script).min_by_key(|path| path.len())?;
    let base = path::split(path::split(script).0).0;
    let view = if base.is_empty() { download.top() } else { download.top().enter(base) };
    let mut choices =
        layer.read_small(script).map(|text| fomod::choices(&text)).unwrap_or_default();
    // It copies everything just as it lies, so it is a mod like any other.
    let is_plain = |choice: &Choice| {
        choice.remark.starts_with(REQUIRED) && CASE.same(&choice.place.from, &choice.place.to)
    };
    if !choices.is_empty() && choices.iter().all(is_plain) {
        return None;
    }
    let data = match target {
        Target::Into(folder) => folder.clone(),
        Target::Plugins(folder) => path::join(folder, &download.name),
        _ => game.data_folder().unwrap_or_default(),
    };
    if choices.is_empty() {
        // With no script to go by, each folder that is not the game's is taken for an option.
        let is_the_games =
            |name: &&[u8]| game.has_folder(name) || game.has_folder(&path::join(&data, name));
        if view.folders().len() < 2
            || view.has_loose_assets(game)
            || view.folders().iter().any(is_the_games)
        {
            return None;
        }
        choices = view.folders().iter().map(|folder| Choice::new(folder, b"", "")).collect();
    }
    for Choice { place, .. } in choices.iter_mut().take(MOST_CHOICES) {
        // Some games' installers count from the game's top, and so name its data folder themselves.
        let first = path::parts(&place.to).next().map(<[u8]>::to_vec);
        let tops = first.map_or_else(
            || view.enter(&place.from).folders().iter().map(|name| name.to_vec()).collect(),
            |first| vec![first],
        );
        let starts_at_top = tops
            .iter()
            .any(|top| game.has_folder(top) && !game.has_folder(&path::join(&data, top)));
        let to = if starts_at_top { place.to.clone() } else { path::join(&data, &place.to) };
        *place =
            Place::new(&path::normalise(&path::join(base, &place.from)), &path::normalise(&to));
    }
    match &choices[..] {
        [only] if only.remark.starts_with(REQUIRED) => Some(Fit::At(only.place.clone())),
        _ => Some(Fit::Choices(choices)),
    }
}

#[cfg(not(feature = "zip"))]
fn installer_fit(_: &Layer, _: &Download, _: &GamePaths, _: &Target) -> Option<Fit> {
    None
}

/// Where a plain layer that replaces nothing was probably meant to go. It is empty if it seems right
/// as it is, and `None` if the layer matches nothing.
pub fn suggest(layer: &Layer, game: &GamePaths, engines: &dyn EngineRules) -> Option<Vec<Place>> {
    let download = Download::of(layer, engines);
    let replaces_something = |place: &Place| {
        let view =
            if place.from.is_empty() { download.top() } else { download.top().enter(&place.from) };
        view.overlap(game, &place.to).replaced() != 0
    };
    let guess = || automatic::guess(&download, game).filter(replaces_something);
    match automatic::fit(&download, game) {
        Fit::At(place) if place.is_plain() => {
            Some(Vec::from_iter(automatic::guess_within(&download, game)))
        }
        Fit::At(place) => Some(vec![place]),
        Fit::Choices(choices) => Some(choices.into_iter().map(|choice| choice.place).collect()),
        Fit::Nowhere => guess().map(|place| vec![place]),
    }
}
