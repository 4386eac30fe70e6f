//! Guesses where in the game a mod belongs, if the user has not said.
//!
//! A download seldom has exactly the game's paths. It may have a *wrapper* folder around its files,
//! such as `RedShips-1.2/`. It may leave off the game's top folder, such as `assets/`. Or it may be
//! a plug-in, which needs a folder of its own in one such as `mods/`. So this module looks at the
//! mod from its top and from inside each possible wrapper (a `View` each), and counts how its paths
//! meet the game's. `docs/placement.md` lists the rules.
//!
//! A wrong guess can damage the game. Where two places are both likely, the result is a list of
//! choices for the user.

use foldhash::HashSet;

use super::choices::{Choice, Fit, options_in};
use super::download::{Download, Overlap, View, is_versioned, split_top};
use super::game::{
    CASE, GamePaths, has_data_name, is_in_a_plugin, is_plugin_folder_name, key, last_name,
    may_hold_all_data,
};
use super::plugins::{as_plugin, several_plugins};
use crate::junk::is_one_of;
use crate::layer::Place;
use crate::path;

/// A folder name that the game uses more often than this, such as `textures` in every level, is no
/// evidence for a place.
const MOST_SAME_NAMED: usize = 200;

/// Finds a mod's place. If the mod would replace some of the game's files there, but looks as if it
/// were a plug-in, this returns both choices.
pub fn fit(download: &Download, game: &GamePaths) -> Fit {
    let found = best_fit(download, game);
    let place = match &found {
        _ if game.plugin_folder().is_some() => return found,
        Fit::Choices(_) => return found,
        Fit::At(place) => place.clone(),
        Fit::Nowhere => {
            let views = download.views(game);
            let replacing = views.iter().find(|view| view.overlap(game, b"").replaced() != 0);
            Place::new(replacing.map_or(b"", |view| &view.from), b"")
        }
    };
    // Some mod loaders append a plug-in's tables to the game's. Such a plug-in has a few files with
    // the game's very paths, which hold only the added rows. Laying those over the game's would
    // remove all other rows. The signs are a manifest, and that most of the mod's files match
    // nothing.
    let view = download.view_of(&place.from);
    let overlap = view.overlap(game, &place.to);
    let is_partial = overlap.replaced() != 0 && 2 * overlap.replaced() < overlap.files;
    if !is_partial || !(view.describes_itself(game) || download.top().describes_itself(game)) {
        return found;
    }
    let replacing = format!("replaces {} of the game's files", overlap.replaced());
    let mut choices = vec![Choice::new(&place.from, &place.to, &replacing)];
    if let Fit::At(own) = as_plugin(download, game, b"mods") {
        choices.push(Choice::new(
            &own.from,
            &own.to,
            "as a plug-in, if a mod loader reads that folder",
        ));
    }
    Fit::Choices(choices)
}

/// Tries the rules in turn, from the strongest evidence to the weakest. Each rule tries the mod's
/// top first, and then the insides of its wrappers.
fn best_fit(download: &Download, game: &GamePaths) -> Fit {
    let views = download.views(game);
    let top = &views[0];
    if top.files.is_empty() || game.is_empty() {
        return Fit::at(b"", b"");
    }
    let plugins = game.plugin_folder();
    let is_plugin = |view: &View| {
        let is_marked = view.has_manifest(game) || !several_plugins(view, game).is_empty();
        plugins.is_some() && is_marked && !view.goes_through_plugin_folder(game)
    };

    // If the game has a folder for plug-ins, what looks like a wrapper may be a plug-in's own
    // folder. So dropping it takes stronger evidence there.
    let may_be_own_folder = |view: &View| {
        plugins.is_some() && !view.from.is_empty() && !view.goes_through_plugin_folder(game)
    };

    // Rule 1: the mod replaces the game's files, either at their own paths or with a top folder
    // left off.
    for (depth, view) in views.iter().enumerate().take_while(|(_, view)| !is_plugin(view)) {
        let replaces = |overlap: &Overlap| {
            overlap.mostly_replaces() && (overlap.replaces_over_half() || !may_be_own_folder(view))
        };
        let at_root = view.overlap(game, b"");
        if replaces(&at_root) && (depth <= 1 || at_root.replaced_in_folders != 0) {
            explain(download, "it replaces the game's files at their own paths");
            return mirror(view, game, b"");
        }
        let mut folders = inner_folders(view, game, replaces);
        // A download that is a plug-in must not be laid over one of the game's own plug-ins, just
        // because their files have the same names.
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
    // Rule 2: the mod has a manifest, so it is a plug-in.
    if let Some(folder) = plugins.filter(|_| views.iter().any(is_plugin)) {
        explain(download, "it has a plug-in's manifest");
        return as_plugin(download, game, folder);
    }
    // Rule 3: the mod is built like one of the game's inner folders, such as a campaign. So it is
    // one more of that kind, and must not be laid over that folder or over the game's top.
    let lacks_a_place = |view: &View| {
        // A mod with the path `levels/desert` already says that it belongs beside the game's
        // `levels/forest`, so the later rules can place it.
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
    // Rule 4: the mod adds files to folders that the game has. Plug-ins often have folders of the
    // same names, so in a game with plug-ins every file must fit.
    let fits = |view: &View, overlap: &Overlap| {
        let is_sure = plugins.is_none() || view.goes_through_plugin_folder(game);
        let is_mostly_known = view.from.is_empty() || has_mostly_known_folders(view, game);
        let fits = if is_sure { overlap.mostly_fit() } else { overlap.all_fit() };
        fits && is_mostly_known && !may_be_own_folder(view)
    };
    if let Some(view) = views.iter().find(|view| fits(view, &view.overlap(game, b""))) {
        explain(download, "most of its files lie in folders that the game has");
        return mirror(view, game, b"");
    }
    for view in views.iter().rev() {
        let mut folders = inner_folders(view, game, |overlap| fits(view, overlap));
        folders.retain(|to| {
            may_hold_all_data(to) || view.folders().iter().all(|top| is_plugin_folder_name(top))
        });
        if let [only] = &folders[..] {
            return mirror(view, game, only);
        }
    }
    if let Some(choices) = views.iter().find_map(|view| options_in(view, game, None)) {
        return choices;
    }
    explain(download, "most of its files match nothing in the game");
    unmatched(download, &views, game)
}

/// Whether at least half of the folders at the top of a view have a name that the game uses
/// somewhere. Counting files alone would let one large folder, such as `images`, outvote many that
/// the game has no place for.
fn has_mostly_known_folders(view: &View, game: &GamePaths) -> bool {
    let folders = view.folders();
    2 * folders.iter().filter(|name| !game.folders_named(name).is_empty()).count() >= folders.len()
}

fn explain(download: &Download, reason: &str) {
    log::debug!("placing {}: {reason}", path::Escaped(&download.name));
}

/// Finds an inner folder of the game that the view resembles: one that shares more names with the
/// view's top than the game's own top does. At least one shared name must be a file's, since folder
/// names such as `images` recur at every level.
pub fn lookalike(view: &View, game: &GamePaths) -> Option<Vec<u8>> {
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

/// Places a mod for which no rule has found a match. It becomes a plug-in if the game has a folder
/// for those, and otherwise stays at the top.
fn unmatched(download: &Download, views: &[View], game: &GamePaths) -> Fit {
    let top = &views[0];
    let touches_game = |view: &View| {
        let overlap = view.overlap(game, b"");
        overlap.in_folders != 0 || overlap.replaced_at_top != 0
    };
    // A mod with a program or a library at its top is a mod loader or the like, and must lie beside
    // the game's program.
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
        (None, Some(inner))
            if inner.overlap(game, b"").in_folders != 0
                && has_mostly_known_folders(inner, game) =>
        {
            Fit::at(&inner.from, b"")
        }
        _ => Fit::Nowhere,
    }
}

/// Puts the view's files into the game's folder `to`. If the view also has folders of optional
/// files, this returns the choices instead.
fn mirror(view: &View, game: &GamePaths, to: &[u8]) -> Fit {
    options_in(view, game, Some(to)).unwrap_or_else(|| Fit::at(&view.from, to))
}

/// Finds the inner folders of the game into which a view's files would fit best, as `ui/a.png` fits
/// into `assets`. Only folders for which `fits` holds count. Several are returned if they fit
/// equally well.
///
/// A view from inside a wrapper is held to a stricter rule, because the wrapper's name may matter:
/// a mod's `desert/map.json` is not meant to replace the game's `forest/map.json`. So such a view
/// only goes into a folder that may hold all of the game's data.
pub fn inner_folders(
    view: &View,
    game: &GamePaths,
    fits: impl Fn(&Overlap) -> bool,
) -> Vec<Vec<u8>> {
    let mut candidates: HashSet<Vec<u8>> = game.hashed_folders().collect();
    for name in view.folders() {
        let same_named = game.folders_named(name);
        for folder in same_named.iter().filter(|_| same_named.len() <= MOST_SAME_NAMED) {
            let parent = path::split(folder).0;
            let is_in_another_plugin = is_in_a_plugin(parent) && !is_plugin_folder_name(name);
            if !parent.is_empty() && !is_in_another_plugin && !game.holds_libraries(folder) {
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
