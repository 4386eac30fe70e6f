//! The rule for a mod that the user has said nothing about.

use foldhash::HashSet;

use super::choices::{Fit, options_in};
use super::directed::as_plugin;
use super::download::{Download, Overlap, View, split_top};
use super::game::{
    CASE, GamePaths, has_data_name, is_in_a_plugin, is_plugin_folder_name, key, last_name,
    may_hold_all_data,
};
use crate::layer::Place;
use crate::litter::is_one_of;
use crate::path;

/// A name that more folders than this have says nothing.
const MOST_NAMESAKES: usize = 200;

/// Goes from the strongest evidence to the weakest. Each step tries the outermost view first.
pub fn fit(download: &Download, game: &GamePaths) -> Fit {
    let views = download.views(game);
    let top = &views[0];
    if top.files.is_empty() || game.is_empty() {
        return Fit::at(b"", b"");
    }
    let plugins = game.plugin_folder();
    let is_plugin = |view: &View| {
        let is_marked = view.has_marker(game) || view.holds_plugins(game);
        plugins.is_some() && is_marked && !view.goes_through_plugin_folder(game)
    };

    // It replaces the game's files, at their own paths or with a top folder left off.
    for (depth, view) in views.iter().enumerate() {
        let at_root = view.overlap(game, b"");
        if at_root.mostly_replaces() && (depth <= 1 || at_root.replaced_in_folders != 0) {
            explain(download, "it replaces the game's files at their own paths");
            return mirror(view, game, b"");
        }
        if is_plugin(view) {
            break;
        }
        let mut folders = inner_folders(view, game, Overlap::mostly_replaces);
        // A plug-in that is named like one of the game's own does not replace that one.
        if views.iter().any(is_plugin) {
            folders.retain(|to| !is_plugin_folder_name(last_name(to)));
        }
        match &folders[..] {
            [] => {}
            [only] => {
                explain(download, "it replaces the game's files, with a top folder left off");
                return mirror(view, game, only);
            }
            several if depth == 0 => return Fit::one_of(view, several),
            _ => {}
        }
    }
    // It says that it is a plug-in.
    if let Some(folder) = plugins.filter(|_| views.iter().any(is_plugin)) {
        explain(download, "it has a plug-in's manifest");
        return as_plugin(download, game, folder);
    }
    // It is built like one of the game's inner folders, so it is another of that kind.
    let lacks_a_place = |view: &View| {
        // The mod's `levels/desert` has said that it belongs beside the game's `levels/forest`.
        let above = last_name(path::split(&view.from).0);
        lookalike(view, game).is_some_and(|model| {
            above.is_empty() || !CASE.same(above, last_name(path::split(&model).0))
        })
    };
    if views.last().is_some_and(lacks_a_place) {
        explain(download, "it is built like one of the game's inner folders");
        return match plugins {
            Some(folder) if !top.goes_through_plugin_folder(game) => {
                as_plugin(download, game, folder)
            }
            _ => Fit::Nowhere,
        };
    }
    // It adds to the game's folders. Where there are plug-ins, they have such folders too.
    let fits = |view: &View, overlap: &Overlap| {
        let is_sure = plugins.is_none() || view.goes_through_plugin_folder(game);
        if is_sure { overlap.mostly_fit() } else { overlap.all_fit() }
    };
    if let Some(view) = views.iter().find(|view| fits(view, &view.overlap(game, b""))) {
        explain(download, "most of its files lie in folders that the game has");
        return mirror(view, game, b"");
    }
    for (depth, view) in views.iter().enumerate().rev() {
        let may_be_a_plugin =
            plugins.is_some() && depth != 0 && !view.goes_through_plugin_folder(game);
        let mut folders = inner_folders(view, game, |overlap| fits(view, overlap));
        folders.retain(|to| {
            may_hold_all_data(to) || view.folders().iter().all(|top| is_plugin_folder_name(top))
        });
        if let [only] = &folders[..]
            && !may_be_a_plugin
        {
            return mirror(view, game, only);
        }
    }
    if let Some(choices) = views.iter().find_map(|view| options_in(view, game, None)) {
        return choices;
    }
    explain(download, "most of its files match nothing in the game");
    unmatched(download, &views, game)
}

fn explain(download: &Download, reason: &str) {
    log::debug!("placing {}: {reason}", path::Escaped(&download.name));
}

/// The inner folder of the game that has more of the names at a view's top than the game's own top has.
/// One of those names must be a file's, since folder names such as `images` recur at every level.
fn lookalike(view: &View, game: &GamePaths) -> Option<Vec<u8>> {
    let top_name = |path: &[u8]| key(split_top(path).map_or(path, |(folder, _)| folder));
    let names: HashSet<_> = view.assets(game).map(top_name).collect();
    let counts = game.folders_sharing(&names);
    let at_top = counts.get(&[][..]).copied().unwrap_or(0);
    let loose: Vec<_> = view.assets(game).filter(|path| !path.contains(&b'/')).collect();
    let candidates = counts.into_iter().filter(|&(folder, count)| {
        count > at_top.max(1)
            && !may_hold_all_data(folder)
            && loose.iter().any(|name| game.has_file(&path::join(folder, name)))
    });
    let (folder, _) = candidates.max_by_key(|&(folder, count)| (count, folder))?;
    Some(game.spelling(folder))
}

/// Places a mod that mostly lies outside the game's folders.
fn unmatched(download: &Download, views: &[View], game: &GamePaths) -> Fit {
    let top = &views[0];
    let touches_game = |view: &View| {
        let overlap = view.overlap(game, b"");
        overlap.in_folders != 0 || overlap.replaced_at_top != 0
    };
    // A loader, which patches the game's program, must lie beside that.
    let has_program = |view: &View| {
        let is_program = |path: &[u8]| {
            path::extension(path).is_some_and(|end| is_one_of(end, "exe dll asi so sh"))
        };
        view.files.iter().any(|path| !path.contains(&b'/') && is_program(path))
    };
    if download.holds_only_downloads() {
        return Fit::Nowhere;
    }
    let has_said = top.goes_through_plugin_folder(game);
    match (game.plugin_folder(), views.get(1)) {
        (_, None) if touches_game(top) => Fit::at(b"", b""),
        (_, Some(inner))
            if has_said && is_versioned(&inner.from) && inner.goes_through_plugin_folder(game) =>
        {
            Fit::at(&inner.from, b"")
        }
        (Some(folder), wrapped)
            if !has_said && !download.is_single && (wrapped.is_some() || !has_program(top)) =>
        {
            as_plugin(download, game, folder)
        }
        (None, Some(inner)) if inner.overlap(game, b"").in_folders != 0 => {
            Fit::at(&inner.from, b"")
        }
        _ => Fit::Nowhere,
    }
}

/// Whether a name ends in a version or a branch, which no folder of a game does.
fn is_versioned(name: &[u8]) -> bool {
    let last_word = name.rsplit(|byte| b"-_ ".contains(byte)).next().unwrap_or_default();
    let number = last_word.strip_prefix(b"v").unwrap_or(last_word);
    last_word != name
        && (number.first().is_some_and(u8::is_ascii_digit) || is_one_of(last_word, "master main"))
}

/// Puts a view at `to`, unless it has options beside its core.
fn mirror(view: &View, game: &GamePaths, to: &[u8]) -> Fit {
    options_in(view, game, Some(to)).unwrap_or_else(|| Fit::at(&view.from, to))
}

/// The best of the game's inner folders that a view could be laid out as, and for which `fits` holds.
///
/// A path with no wrapper says itself which file it means. A wrapper may be a name that matters, as
/// `desert` is beside the game's `forest`. So it is dropped only for a folder that holds all the data.
pub fn inner_folders(
    view: &View,
    game: &GamePaths,
    fits: impl Fn(&Overlap) -> bool,
) -> Vec<Vec<u8>> {
    let mut candidates: HashSet<Vec<u8>> = game.hashed_folders().collect();
    for name in view.folders() {
        let namesakes = game.folders_named(name);
        for folder in namesakes.iter().filter(|_| namesakes.len() <= MOST_NAMESAKES) {
            let parent = path::split(folder).0;
            let is_anothers = is_in_a_plugin(parent) && !is_plugin_folder_name(name);
            if !parent.is_empty() && !is_anothers && !game.holds_libraries(folder) {
                candidates.insert(parent.into());
            }
        }
    }
    let mut scored = Vec::new();
    for to in candidates {
        let overlap = view.overlap(game, &to);
        let is_allowed = if view.from.is_empty() {
            overlap.replaced_at_top == 0 || may_hold_all_data(&to)
        } else {
            has_data_name(&to) && !is_in_a_plugin(&to)
                || (overlap.replaced_at_top == 0
                    && (may_hold_all_data(&to) || view.goes_through_plugin_folder(game)))
        };
        if is_allowed && overlap.in_folders != 0 && fits(&overlap) {
            scored.push(((overlap.replaced(), overlap.in_folders), to));
        }
    }
    let best = scored.iter().map(|(score, _)| *score).max();
    scored.retain(|(score, _)| Some(*score) == best);
    let mut folders: Vec<_> = scored.into_iter().map(|(_, to)| to).collect();
    folders.sort();
    folders
}

/// A place that the user may want for something that matches nothing. It replaces no folder of the
/// game's by one of another name.
pub fn guess(download: &Download, game: &GamePaths) -> Option<Place> {
    let views = download.views(game);
    let view = views.last()?;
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
    // Advice must not leave out a file that lies beside a folder.
    let beside = views[0].files.iter().filter(|path| !crate::litter::is_metadata(path)).count();
    if !view.from.is_empty() && view.files.len() < beside {
        return None;
    }
    if let Some(home) = home_of_bare_files(view, game) {
        let beside = path::join(path::split(&home).0, last_name(&view.from));
        return Some(Place::new(&view.from, if view.from.is_empty() { &home } else { &beside }));
    }
    // Otherwise the folder that has most files of the same type as its first.
    let extension = view.assets(game).find(|path| !path.contains(&b'/')).and_then(path::extension);
    let mut homes = game.folders_with(|name| {
        extension.is_some_and(|wanted| {
            path::extension(name).is_some_and(|found| found.eq_ignore_ascii_case(wanted))
        })
    });
    // A folder's own files are never poured into a folder that has another name.
    homes.retain(|folder, _| {
        !folder.is_empty()
            && !folder.starts_with(b".")
            && may_hold_all_data(folder)
            && (view.from.is_empty() || has_data_name(folder))
    });
    let home = homes
        .into_iter()
        .max_by_key(|(folder, count)| (*count, folder.clone()))
        .map(|(folder, _)| folder);
    let view = if home.is_some() { view } else { &views[0] };
    let place =
        Place::new(&view.from, &home.or_else(|| game.data_folder().filter(|_| views.len() == 1))?);
    (view.overlap(game, &place.to).replaced() == 0).then_some(place)
}

/// Where the files in a mod's one folder were meant to go, if the game has them all deeper in that.
pub fn guess_within(download: &Download, game: &GamePaths) -> Option<Place> {
    let top = download.top();
    let view = top.enter(top.lone_folder(game)?);
    let home = home_of_bare_files(&view, game)?;
    path::strip_folder(CASE, &home, &view.from).map(|_| Place::new(&view.from, &home))
}

/// The one folder of the game that has a file of each of a view's names.
fn home_of_bare_files(view: &View, game: &GamePaths) -> Option<Vec<u8>> {
    let names: HashSet<_> = view.files.iter().map(|path| key(path)).collect();
    let mut homes = game.folders_with(|name| names.contains(name));
    homes.retain(|folder, count| {
        *count == names.len() && !folder.is_empty() && !is_in_a_plugin(folder)
    });
    let mut homes = homes.into_keys();
    homes.next().filter(|_| homes.next().is_none())
}
