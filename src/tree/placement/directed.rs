//! Places a mod whose destination the user has given, with `--into`, with `--plugins`, or through a
//! mod manager's profile.
//!
//! What is left to decide is which folder of the download corresponds to that destination, since a
//! download may have wrapper folders, or may contain the destination's path itself.

use super::choices::{Fit, options_in};
use super::download::{Download, View, is_named_after};
use super::game::{CASE, GamePaths};
use super::plugins::as_plugin;
use crate::path;

/// Places a mod whose own paths already start with `folder`, or with the last components of
/// `folder`. Without this, `Data/a.nif` under `--into Data` would land at `Data/Data/a.nif`. The
/// result is `None` for any other mod.
fn spelled_out(view: &View, game: &GamePaths, folder: &[u8]) -> Option<Fit> {
    let parts: Vec<_> = path::components(folder).collect();
    for skipped in 0..parts.len() {
        let end = parts[skipped..].join(&b'/');
        let is_inside = |path: &[u8]| path::strip_folder(CASE, path, &end).is_some();
        // If the mod has only the end of the path, all its assets must be inside that. There would
        // be no place for an asset that lay beside it.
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

/// Places a mod under `--into folder`, dropping any wrapper folders. If all of the mod lies in one
/// top folder, this also returns that folder's name, and whether the folder was kept because the
/// game has one of that name.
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
        // The outermost lone folder is taken for a wrapper. A second one inside it is dropped only
        // on evidence: it repeats the wrapper's name, or its content fits the destination.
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

/// Places a mod that a mod manager has already unpacked, so that its top corresponds to `folder`.
pub fn laid_out(download: &Download, game: &GamePaths, folder: &[u8]) -> Fit {
    let is_spelled_out =
        download.top().files.iter().any(|path| path::strip_folder(CASE, path, folder).is_some());
    Fit::at(b"", &if is_spelled_out { Vec::new() } else { game.spelling(folder) })
}

/// Places a mod under `--plugins folder`, in a subfolder of its own. A mod whose paths already lead
/// into `folder` keeps those paths.
pub fn into_plugins(download: &Download, game: &GamePaths, folder: &[u8]) -> Fit {
    for view in download.views(game) {
        let is_a_plugin = view.has_manifest(game) && !view.goes_through_plugin_folder(game);
        if is_a_plugin {
            break;
        }
        if let Some(fit) = spelled_out(&view, game, folder) {
            return fit;
        }
    }
    as_plugin(download, game, folder)
}
