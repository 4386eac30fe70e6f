//! The rules for a mod that is to go into a given folder, or into a folder of its own there.

use super::choices::{Fit, options_in};
use super::download::{Download, View, is_named_after};
use super::game::{CASE, GamePaths, is_in_a_plugin, last_name};
use crate::path;

/// A mod that spells out `folder`, or the end of it, is not put there twice.
fn spelled_out(view: &View, game: &GamePaths, folder: &[u8]) -> Option<Fit> {
    let parts: Vec<_> = path::parts(folder).collect();
    for skipped in 0..parts.len() {
        let end = parts[skipped..].join(&b'/');
        let is_inside = |path: &[u8]| path::strip_folder(CASE, path, &end).is_some();
        // What lies beside only a part of the path could not be placed.
        let spells_it = if skipped == 0 {
            view.files.iter().any(|path| is_inside(path))
        } else {
            view.assets(game).next().is_some() && view.assets(game).all(is_inside)
        };
        if spells_it {
            let to = parts[..skipped].join(&b'/');
            return Some(
                options_in(view, game, Some(&to)).unwrap_or_else(|| Fit::at(&view.from, &to)),
            );
        }
    }
    None
}

/// Places a mod under `--into`. If it has a lone top folder, this also returns that folder's name, and
/// whether it was kept.
pub fn into(
    download: &Download,
    game: &GamePaths,
    folder: &[u8],
) -> (Fit, Option<(Vec<u8>, bool)>) {
    let mut view = download.top();
    let mut lone = None;
    loop {
        if let Some(fit) = spelled_out(&view, game, folder) {
            return (fit, None);
        }
        let Some(name) = view.lone_folder(game) else { break };
        let inner = view.enter(name);
        let is_kept = game.has_folder(&path::join(folder, name));
        // Within one wrapper, another folder is one only if something shows that.
        let is_another_wrapper = || {
            is_named_after(&view.from, name)
                || inner.overlap(game, folder).in_folders != 0
                || spelled_out(&inner, game, folder).is_some()
        };
        if lone.is_none() {
            lone = Some((name.to_vec(), is_kept));
        }
        if is_kept || inner.files.is_empty() || (!view.from.is_empty() && !is_another_wrapper()) {
            break;
        }
        view = inner;
    }
    (options_in(&view, game, Some(folder)).unwrap_or_else(|| Fit::at(&view.from, folder)), lone)
}

/// Places a mod that a mod manager has already laid out as `folder` is.
pub fn laid_out(download: &Download, game: &GamePaths, folder: &[u8]) -> Fit {
    let is_spelled_out =
        download.top().files.iter().any(|path| path::strip_folder(CASE, path, folder).is_some());
    Fit::at(b"", &if is_spelled_out { Vec::new() } else { game.spelling(folder) })
}

/// Places a mod under `--plugins`. It may spell that folder out itself.
pub fn into_plugins(download: &Download, game: &GamePaths, folder: &[u8]) -> Fit {
    for view in download.views(game) {
        let is_a_plugin = view.has_marker(game) && !view.goes_through_plugin_folder(game);
        if is_a_plugin {
            break;
        }
        if let Some(fit) = spelled_out(&view, game, folder) {
            return fit;
        }
    }
    as_plugin(download, game, folder)
}

/// Gives a mod a folder of its own in `folder`.
pub fn as_plugin(download: &Download, game: &GamePaths, folder: &[u8]) -> Fit {
    let mut view = download.top();
    let mut chosen = Vec::new();
    while !view.has_marker(game)
        && let Some(name) = view.lone_folder(game)
    {
        let inner = view.enter(name);
        // A lone `textures` or `lua` is a part of the plug-in, as it is of the game or of its others.
        let is_a_part = game.has_folder(&path::join(path::split(folder).0, name))
            || game.folders_named(name).iter().any(|other| is_in_a_plugin(path::split(other).0));
        let has_only_paperwork_beside = view.files.iter().all(|path| path.contains(&b'/'));
        let is_wrapper = if view.from.is_empty() {
            !is_a_part && has_only_paperwork_beside
        } else {
            chosen == view.from && is_named_after(&view.from, name)
        };
        if is_wrapper || inner.has_marker(game) {
            chosen.clone_from(&inner.from);
        }
        view = inner;
    }
    if view.holds_plugins(game) && view.from.is_empty() {
        return Fit::at(b"", folder);
    }
    let name = if chosen.is_empty() { &download.name } else { last_name(&chosen) };
    Fit::at(&chosen, &path::join(folder, name))
}
