//! Gives each mod of a stack its place, and tells the user what was decided, or what they must
//! choose.
//!
//! A mod's `Target` says what the user has asked for. `automatic` guesses the place if they have
//! said nothing, and `directed` follows `--into` and `--plugins`. Either returns a `Fit`: one
//! place, no place, or choices, for which the mod is refused with the lines to paste.

use std::sync::Arc;

use foldhash::HashMap;

use super::choices::{Choice, Fit};
use super::download::Download;
use super::game::{CASE, GamePaths};
use super::{advice, automatic, directed};
use crate::error::Error;
use crate::layer::{Basis, Context, Layer, LayerId, Place, Target};
use crate::path::{self, Escaped, escaped};
use crate::tree::EngineRules;
use crate::tree::partial_game::{Included, partial_game};

/// How many choices a refusal lists.
const MOST_CHOICES: usize = 200;

/// Places each layer that has an entry in `targets`. All layers that are not mods, except
/// `write_folder`, count as the game. Returns the failures, each with the layer that it is about.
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
            !layer.is_laid_out_like_game(&context.disk) && !is_plain()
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

/// Whether a mod certainly has the game's own paths, and so stays at the top. That is so if it
/// mostly replaces the game's files, and has no manifest, no installer, and no top folder that the
/// game lacks.
///
/// For such a mod the game's folder need not be scanned in full, which saves much time at the start
/// of `play`.
fn is_plain_mirror(layer: &Layer, engines: &dyn EngineRules, game: &GamePaths) -> bool {
    let download = Download::of(layer, engines);
    let top = download.top();
    let has_installer =
        |path: &Vec<u8>| path::components(path).any(|name| CASE.same(name, b"fomod"));
    let is_known = |folder: &&[u8]| game.has_folder(folder);
    let stays = top.overlap(game, b"").mostly_replaces()
        && top.folders().iter().all(is_known)
        && !top.has_manifest(game);
    (stays || top.files.is_empty()) && !download.paths.iter().any(has_installer)
}

/// Finds one mod's place, and logs it. This fails if the user must choose among several places.
fn decide(
    context: &Context,
    engines: &dyn EngineRules,
    layer: &Layer,
    game: &GamePaths,
    target: &Target,
) -> Result<Place, Error> {
    let source = escaped(layer.path());
    if layer.is_laid_out_like_game(&context.disk) {
        log::debug!("{source}: it is known to have the game's own paths, so it stays as it is");
        return Ok(Place { basis: Basis::Found, ..Place::default() });
    }
    let download = Download::of(layer, engines);
    let (mut fit, lone_folder) = match target {
        Target::Automatic => {
            let for_loader =
                engines.place_for_mod_loader(layer, &download.paths, &|path| game.has_file(path));
            (for_loader.map_or_else(|| automatic::fit(&download, game), Fit::At), None)
        }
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
        Fit::Nowhere if download.top().files.iter().all(|path| game.has_file(path)) => {
            log::debug!("{source}: it fits as it is");
            Ok(Place { basis: Basis::Found, ..Place::default() })
        }
        Fit::Nowhere => {
            log::info!(
                "note: {source}: nothing in it matches the game, so it stays as it is; {}",
                what_to_type(layer, &download, game)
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
                None if place.is_whole_layer_at_root() => log::debug!("{source}: it fits as it is"),
                None => log::info!("{source}: {place}"),
            }
            let basis = if *target == Target::Automatic { Basis::Found } else { Basis::Directed };
            Ok(Place { basis, ..place })
        }
    }
}

/// Returns the advice for a mod that matches nothing in the game: what the user could type to place
/// it.
fn what_to_type(layer: &Layer, download: &Download, game: &GamePaths) -> String {
    if let Some(inner) = download.top().files.first().filter(|_| download.holds_only_downloads()) {
        return format!("if {} in it is the mod, unpack that", Escaped(inner));
    }
    match advice::guess(download, game) {
        Some(place) => format!("to move it, write for example {}", layer.argument_for(&place)),
        None => format!(
            "to move it, write {} with the game's folder for it",
            layer.argument_for(&Place::new(b"", b"FOLDER"))
        ),
    }
}

/// Makes the error that lists a mod's choices, each as a line that the user can paste.
fn refusal(layer: &Layer, choices: Vec<Choice>) -> Error {
    let mut lines = Vec::new();
    for Choice { place, remark } in choices.iter().take(MOST_CHOICES) {
        let comment = if remark.is_empty() { String::new() } else { format!("  # {remark}") };
        lines.push(format!("  {}{comment}", layer.argument_for(place)));
    }
    if choices.len() > MOST_CHOICES {
        lines.push(format!("  # and {} more", choices.len() - MOST_CHOICES));
    }
    let cause = "it has parts to choose from; in its place, name the ones that you want:";
    Error::refused(cause).at(layer.path()).with_lines(lines)
}

/// If the download has a FOMOD installer that moves files or offers options, returns the place or
/// the choices that the installer describes. Otherwise the mod is placed by the usual rules.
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
    let view = download.view_of(base);
    let mut choices =
        layer.read_small(script).map(|text| fomod::choices(&text)).unwrap_or_default();
    // An installer that only copies required files to the paths that they have already adds nothing
    // to the usual rules.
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
        // The installer's XML cannot be read. So each of its folders is taken for an option, unless
        // the folders look like the game's.
        let belongs_to_game =
            |name: &&[u8]| game.has_folder(name) || game.has_folder(&path::join(&data, name));
        if view.folders().len() < 2
            || view.has_loose_assets(game)
            || view.folders().iter().any(belongs_to_game)
        {
            return None;
        }
        choices = view.folders().iter().map(|folder| Choice::new(folder, b"", "")).collect();
    }
    for Choice { place, .. } in choices.iter_mut().take(MOST_CHOICES) {
        // An installer's destinations usually count from the game's data folder. But for some games
        // they count from the top, which shows in that they start with one of the game's top
        // folders.
        let first = path::components(&place.to).next().map(<[u8]>::to_vec);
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

/// Suggests where a layer that replaces nothing was probably meant to go. This is for layers that
/// are never placed, such as those of `mount`. The list is empty if the layer seems right as it is,
/// and the result is `None` if the layer matches nothing.
pub fn suggest(layer: &Layer, game: &GamePaths, engines: &dyn EngineRules) -> Option<Vec<Place>> {
    let download = Download::of(layer, engines);
    let replaces_something =
        |place: &Place| download.view_of(&place.from).overlap(game, &place.to).replaced() != 0;
    let guess = || advice::guess(&download, game).filter(replaces_something);
    match automatic::fit(&download, game) {
        Fit::At(place) if place.is_whole_layer_at_root() => {
            Some(Vec::from_iter(advice::guess_within(&download, game)))
        }
        Fit::At(place) => Some(vec![place]),
        Fit::Choices(choices) => Some(choices.into_iter().map(|choice| choice.place).collect()),
        Fit::Nowhere => guess().map(|place| vec![place]),
    }
}
