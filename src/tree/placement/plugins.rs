//! Places a plug-in, which is a mod that needs a folder of its own in one such as `mods/`.
//!
//! The difficulty is to find which folder of the download is the plug-in's own: that may be its
//! top, or lie within wrapper folders. A download may also hold several plug-ins, which either all
//! belong in the game, or are variants of which the user wants one.

use foldhash::HashSet;

use super::choices::{Choice, Fit, is_named_as_option};
use super::download::{Download, View, is_named_after};
use super::game::{GamePaths, is_in_a_plugin, is_plugin_folder_name, key, last_name};
use super::manifest::is_manifest;
use crate::path;

/// How many levels below a download's wrappers its plug-ins are looked for.
const DEEPEST_PLUGIN: usize = 2;
/// Two names that start or end with this many letters in common are taken to be related.
const RELATED_LETTERS: usize = 3;
/// Two plug-ins that share this many paths, and most of their paths, are variants of each other,
/// whatever their names.
const MANY_SHARED_PATHS: usize = 3;
/// A download with more plug-ins than this is taken for a collection, and is not searched for
/// variants.
const MOST_COMPARED: usize = 50;

/// Places a mod as a plug-in in the game's folder `folder`.
///
/// This descends through the folders that hold all of the mod's assets, until it meets a manifest.
/// The last wrapper on the way is the plug-in's own folder, and keeps its name. If there is none,
/// the plug-in is named after the download.
pub fn as_plugin(download: &Download, game: &GamePaths, folder: &[u8]) -> Fit {
    // A folder such as `textures` or `lua` is a part of the plug-in and no wrapper, even if it
    // holds all the files. It is known by the game or its other plug-ins having a folder of that
    // name.
    let is_a_part = |name: &[u8]| {
        game.has_folder(&path::join(path::split(folder).0, name))
            || game.folders_named(name).iter().any(|other| is_in_a_plugin(path::split(other).0))
    };
    let mut view = download.top();
    let mut own_folder = Vec::new();
    while !view.has_manifest(game)
        && let Some(name) = view.lone_folder(game)
    {
        let inner = view.enter(name);
        let is_wrapper = if view.from.is_empty() {
            !is_a_part(name) && view.files.iter().all(|path| path.contains(&b'/'))
        } else {
            let holds_only_parts =
                !inner.has_loose_assets(game) && inner.folders().into_iter().all(is_a_part);
            let is_below_wrapper = own_folder == view.from;
            is_below_wrapper
                && (is_named_after(&view.from, name) || (holds_only_parts && !is_a_part(name)))
        };
        if is_wrapper || inner.has_manifest(game) {
            own_folder.clone_from(&inner.from);
        }
        view = inner;
    }
    let plugins = several_plugins(&view, game);
    if !plugins.is_empty() {
        return place_several(&view, &plugins, game, folder);
    }
    let name = if own_folder.is_empty() { &download.name } else { last_name(&own_folder) };
    Fit::at(&own_folder, &path::join(folder, name))
}

/// If a view is a bundle of plug-ins, returns a view of each. That takes at least two folders with
/// a manifest, which together hold most of the files, and no manifest in the view itself. Otherwise
/// the list is empty.
pub fn several_plugins<'a>(view: &View<'a>, game: &GamePaths) -> Vec<View<'a>> {
    let mut plugins = Vec::new();
    let mut others = view.subviews();
    others.retain(|(name, _)| !game.has_folder(name));
    for _ in 0..DEEPEST_PLUGIN {
        for (name, inner) in std::mem::take(&mut others) {
            if inner.has_manifest(game) {
                plugins.push(inner);
            } else if !is_plugin_folder_name(name) {
                others.extend(inner.subviews());
            }
        }
    }
    let held: usize = plugins.iter().map(|plugin| plugin.files.len()).sum();
    if plugins.len() < 2 || 2 * held <= view.assets(game).count() || view.has_manifest(game) {
        plugins.clear();
    }
    plugins
}

/// Puts several plug-ins side by side in `folder`, if the download holds nothing else and none is a
/// variant of another. Otherwise it returns each as a choice.
fn place_several(view: &View, plugins: &[View], game: &GamePaths, folder: &[u8]) -> Fit {
    let are_side_by_side = !view.has_loose_assets(game)
        && view.folders().len() == plugins.len()
        && plugins.iter().all(|plugin| path::split(&plugin.from).0 == view.from);
    let has_alternatives = is_named_as_option(last_name(&view.from))
        || (plugins.len() <= MOST_COMPARED
            && plugins.iter().enumerate().any(|(index, plugin)| {
                plugins[..index].iter().any(|other| are_alternatives(plugin, other, game))
            }));
    if are_side_by_side && !has_alternatives {
        return Fit::at(&view.from, folder);
    }
    let choice =
        |plugin: &View| Choice::new(&plugin.from, &path::join(folder, last_name(&plugin.from)), "");
    Fit::Choices(plugins.iter().map(choice).collect())
}

/// Whether two plug-ins look like variants of one, of which the user wants only one.
fn are_alternatives(first: &View, second: &View, game: &GamePaths) -> bool {
    let [first_name, second_name] = [first, second].map(|plugin| key(last_name(&plugin.from)));
    let is_same = |(a, b): &(&u8, &u8)| a == b;
    let same_start = first_name.iter().zip(&second_name).take_while(is_same).count();
    let same_end =
        first_name.iter().rev().zip(second_name.iter().rev()).take_while(is_same).count();
    let are_related = same_start.max(same_end) >= RELATED_LETTERS;

    let [first_paths, second_paths] = [first, second].map(|plugin| {
        let assets = plugin
            .assets(game)
            .filter(|path| !is_manifest(path) && !game.is_usual_in_plugins(path));
        assets.map(key).collect::<HashSet<_>>()
    });
    let shared = first_paths.intersection(&second_paths).count();
    let mostly_share = 2 * shared > first_paths.len().min(second_paths.len());
    is_named_as_option(&first_name)
        || is_named_as_option(&second_name)
        || (mostly_share && (are_related || shared >= MANY_SHARED_PATHS))
}
