//! Suggests a place for a mod that placement could not match with the game. A suggestion is only
//! printed, and never applied. Each one rests on some file or folder that the game has.

use foldhash::HashSet;

use super::automatic::lookalike;
use super::download::{Download, View, is_versioned};
use super::game::{
    CASE, GamePaths, has_data_name, is_in_a_plugin, key, last_name, may_hold_all_data,
};
use crate::junk::is_metadata;
use crate::layer::Place;
use crate::path;

/// Suggests a place for a download, or returns `None` if there is no good evidence for any.
pub fn guess(download: &Download, game: &GamePaths) -> Option<Place> {
    let views = download.views(game);
    let view = views.last()?;
    // A suggestion must not select an inner folder if that would leave out assets which lie beside
    // the folder.
    let has_every_file = view.files.len() >= views[0].assets(game).count();
    if let Some(folder) = folder_with_its_names(view, game).filter(|_| has_every_file) {
        return Some(Place::new(&view.from, &folder));
    }
    if let Some(model) = lookalike(view, game) {
        let name = if view.from.is_empty() { &download.name } else { last_name(&view.from) };
        return Some(Place::new(&view.from, &path::join(path::split(&model).0, name)));
    }
    if view.goes_through_plugin_folder(game) {
        return None;
    }
    if let Some(inner) = views.get(1).filter(|inner| is_versioned(&inner.from) && views.len() > 2) {
        return Some(Place::new(&inner.from, b""));
    }
    let beside = views[0].files.iter().filter(|path| !is_metadata(path)).count();
    if !view.from.is_empty() && view.files.len() < beside {
        return None;
    }
    // A FOMOD installer copies into the game's data folder.
    let has_installer = download
        .paths
        .iter()
        .any(|path| path::components(path).any(|name| CASE.same(name, b"fomod")));
    let folder =
        folder_for_its_type(view, game).or(game.data_folder().filter(|_| has_installer))?;
    (view.overlap(game, &folder).replaced() == 0).then(|| Place::new(&view.from, &folder))
}

/// Suggests a place for a mod that consists of one folder which the game also has, if the game has
/// the mod's files in a subfolder of that folder.
pub fn guess_within(download: &Download, game: &GamePaths) -> Option<Place> {
    let top = download.top();
    let view = top.enter(top.lone_folder(game)?);
    let folder = folder_with_its_names(&view, game)?;
    path::strip_folder(CASE, &folder, &view.from).map(|_| Place::new(&view.from, &folder))
}

/// The folder of the game that has files with over half of the view's file names, if exactly one
/// folder has.
fn folder_with_its_names(view: &View, game: &GamePaths) -> Option<Vec<u8>> {
    let names: HashSet<_> = view.files.iter().map(|path| key(path)).collect();
    let mut folders = game.folders_with(|name| names.contains(name));
    folders.retain(|folder, count| {
        2 * *count > names.len() && !folder.is_empty() && !is_in_a_plugin(folder)
    });
    let mut folders = folders.into_keys();
    folders.next().filter(|_| folders.next().is_none())
}

/// The folder of the game that has the most files with the same extension as the view's first
/// asset.
fn folder_for_its_type(view: &View, game: &GamePaths) -> Option<Vec<u8>> {
    let wanted = view.assets(game).find(|path| !path.contains(&b'/')).and_then(path::extension)?;
    let mut folders = game.folders_with(|name| {
        path::extension(name).is_some_and(|found| found.eq_ignore_ascii_case(wanted))
    });
    // If the game has files of this type in its top folder, as with a loader's library beside the
    // program, the mod is probably right where it is.
    if view.from.is_empty() && folders.contains_key(&[][..]) {
        return None;
    }
    // If the files lie in a named folder of the mod, only a folder with a general name such as
    // `data` is suggested. Any other would put them under an unrelated name.
    folders.retain(|folder, _| {
        !folder.is_empty()
            && !folder.starts_with(b".")
            && may_hold_all_data(folder)
            && (view.from.is_empty() || has_data_name(folder))
    });
    let (folder, _) = folders.into_iter().max_by_key(|(folder, count)| (*count, folder.clone()))?;
    Some(folder)
}
