//! What placement can come to, and recognising a download that has options to choose from.

use super::download::{Overlap, View};
use super::game::{GamePaths, may_hold_all_data};
use crate::layer::Place;
use crate::path;

/// Words by which a folder says that it is one of several options.
const OPTION_WORDS: [&str; 6] = ["option", "alternat", "variant", "extra", "patch", "compat"];

/// Where a mod goes.
#[derive(PartialEq)]
pub enum Fit {
    At(Place),
    /// It matches nothing, and stays as it is.
    Nowhere,
    /// The user must choose.
    Choices(Vec<Choice>),
}

/// One part of a download, and where it would go.
#[derive(PartialEq)]
pub struct Choice {
    pub place: Place,
    /// What its maker says of it, or that it is required.
    pub remark: String,
}

impl Fit {
    pub fn at(from: &[u8], to: &[u8]) -> Self {
        Self::At(Place::new(from, to))
    }

    pub fn one_of(view: &View, folders: &[Vec<u8>]) -> Self {
        Self::Choices(folders.iter().map(|to| Choice::new(&view.from, to, "")).collect())
    }
}

impl Choice {
    pub fn new(from: &[u8], to: &[u8], remark: &str) -> Self {
        Self { place: Place::new(from, to), remark: remark.into() }
    }
}

fn is_named_as_option(folder: &[u8]) -> bool {
    let name = String::from_utf8_lossy(folder).to_lowercase();
    let is_numbered = matches!(folder, [b'0'..=b'9', b'0'..=b'9', b' ' | b'-' | b'_', ..]);
    is_numbered || OPTION_WORDS.iter().any(|word| name.contains(word))
}

/// Where one folder of a download would go if it were a mod by itself, and how it would lie there.
fn place_of_option(
    option: &View,
    game: &GamePaths,
    known: Option<&[u8]>,
) -> Option<(Vec<u8>, Overlap)> {
    let mut candidates = vec![Vec::new()];
    match known {
        Some(to) => candidates.push(to.into()),
        None => {
            let namesakes = option.folders().into_iter().flat_map(|name| game.folders_named(name));
            let parents = namesakes.map(|folder| path::split(folder).0.to_vec());
            candidates.extend(parents.filter(|parent| may_hold_all_data(parent)));
            candidates.extend(game.hashed_folders());
        }
    }
    candidates.sort();
    candidates.dedup();
    let scored = candidates.into_iter().rev().map(|to| (option.overlap(game, &to), to));
    let fitting = scored.filter(|(overlap, _)| overlap.mostly_replaces() || overlap.mostly_fit());
    let (overlap, to) =
        fitting.max_by_key(|(overlap, _)| (overlap.replaced(), overlap.in_folders))?;
    Some((to, overlap))
}

/// The choices, if some of a view's folders are mods by themselves. `to` is where the view as a whole
/// would go, if anywhere.
pub fn options_in(view: &View, game: &GamePaths, to: Option<&[u8]>) -> Option<Fit> {
    let folders = view.folders();
    let has_loose_assets = view.has_loose_assets(game);
    if folders.len() + usize::from(has_loose_assets) < 2 {
        return None;
    }
    let is_the_games = |folder: &[u8]| game.has_folder(&path::join(to.unwrap_or_default(), folder));
    let has_core = has_loose_assets || folders.iter().any(|folder| is_the_games(folder));
    let mut options = Vec::new();
    let mut sure = 0;
    let known = to.filter(|to| !to.is_empty());
    for (folder, own) in view.subviews().into_iter().filter(|(folder, _)| !is_the_games(folder)) {
        // One folder, such as `Optional`, may hold all the options.
        let holds_options =
            place_of_option(&own, game, known).is_none() && !own.has_loose_assets(game);
        let parts = if holds_options {
            own.subviews().into_iter().map(|(_, inner)| inner).collect()
        } else {
            vec![own]
        };
        for option in parts {
            let Some((place, overlap)) = place_of_option(&option, game, known) else { continue };
            // A new folder of the mod's own may well have a `textures` in it, and so may a plug-in.
            let is_plugin = option.has_marker(game);
            let replaces =
                overlap.mostly_replaces() && (overlap.replaced_in_folders != 0 || !is_plugin);
            let is_sure = replaces || is_named_as_option(folder);
            if is_sure
                || (!has_core && !is_plugin && !holds_options && game.plugin_folder().is_none())
            {
                sure += usize::from(is_sure);
                options.push((folder, Choice::new(&option.from, &place, "")));
            }
        }
    }
    if sure == 0 && options.len() < 2 {
        return None;
    }

    let usual = to.map_or_else(|| options[0].1.place.to.clone(), <[u8]>::to_vec);
    let mut choices = Vec::new();
    if has_loose_assets {
        choices.push(Choice::new(&view.from, &usual, "the main files"));
    }
    let mut options = options.into_iter().peekable();
    for folder in folders {
        let from = path::join(&view.from, folder);
        let count = choices.len();
        while let Some((_, choice)) = options.next_if(|(holder, _)| *holder == folder) {
            choices.push(choice);
        }
        if choices.len() > count || has_loose_assets {
            continue;
        }
        choices.push(if is_the_games(folder) {
            let own = game.spelling(&path::join(to.unwrap_or_default(), folder));
            Choice::new(&from, &own, "the main files")
        } else if has_core {
            Choice::new(&from, &path::join(&usual, folder), "")
        } else {
            Choice::new(&from, &usual, "")
        });
    }
    Some(Fit::Choices(choices))
}
