//! Defines [`Fit`], the outcome of placing a mod, and recognises a download that holds several
//! options.
//!
//! Many downloads have folders such as `Main`, `Optional` and `4K textures`, each of which is a mod
//! by itself. Placing such a download whole would put its files where the game never looks, so the
//! user is asked to choose.

use super::download::{Overlap, View};
use super::game::{GamePaths, may_hold_all_data};
use crate::layer::Place;
use crate::path;

/// Words that mark a folder's name as that of one option among several.
const OPTION_WORDS: [&str; 6] = ["option", "alternat", "variant", "extra", "patch", "compat"];

/// The outcome of placing one mod.
#[derive(PartialEq)]
pub enum Fit {
    At(Place),
    /// None of the mod's paths match the game's, so it is left at the root.
    Nowhere,
    /// The mod is refused, and the user is shown these choices.
    Choices(Vec<Choice>),
}

/// One folder of a download, and where it would go if the user chose it.
#[derive(PartialEq)]
pub struct Choice {
    pub place: Place,
    /// A remark for the user, such as the maker's description of the option, or that the option is
    /// required.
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

pub fn is_named_as_option(folder: &[u8]) -> bool {
    let name = String::from_utf8_lossy(folder).to_lowercase();
    let is_numbered = matches!(folder, [b'0'..=b'9', b'0'..=b'9', b' ' | b'-' | b'_', ..]);
    is_numbered || OPTION_WORDS.iter().any(|word| name.contains(word))
}

/// Finds where one folder of a download would go if it were a mod by itself. Returns that folder of
/// the game, and how the option's files overlap the game's there. `known` is a folder to try
/// besides the root.
fn place_of_option(
    option: &View,
    game: &GamePaths,
    known: Option<&[u8]>,
) -> Option<(Vec<u8>, Overlap)> {
    let mut candidates = vec![Vec::new()];
    match known {
        Some(to) => candidates.push(to.into()),
        None => {
            let same_named = option.folders().into_iter().flat_map(|name| game.folders_named(name));
            let parents = same_named.map(|folder| path::split(folder).0.to_vec());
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

/// Returns the choices if some subfolders of `view` are mods by themselves, and otherwise `None`.
/// `to` is where the view as a whole would go, if that is known.
pub fn options_in(view: &View, game: &GamePaths, to: Option<&[u8]>) -> Option<Fit> {
    let folders = view.folders();
    let has_loose_assets = view.has_loose_assets(game);
    if folders.len() + usize::from(has_loose_assets) < 2 {
        return None;
    }
    let belongs_to_game =
        |folder: &[u8]| game.has_folder(&path::join(to.unwrap_or_default(), folder));
    let has_core = has_loose_assets || folders.iter().any(|folder| belongs_to_game(folder));
    let mut options = Vec::new();
    let mut sure = 0;
    let known = to.filter(|to| !to.is_empty());
    for (folder, own) in view.subviews().into_iter().filter(|(folder, _)| !belongs_to_game(folder))
    {
        // A folder that is no mod by itself, such as `Optional`, may hold the options as its
        // subfolders.
        let holds_options =
            place_of_option(&own, game, known).is_none() && !own.has_loose_assets(game);
        let parts = if holds_options {
            own.subviews().into_iter().map(|(_, inner)| inner).collect()
        } else {
            vec![own]
        };
        for option in parts {
            let Some((place, overlap)) = place_of_option(&option, game, known) else { continue };
            // Having subfolders with the game's names is weak evidence, since a plug-in or any new
            // folder may have a `textures` in it. An option is certain only if it replaces the
            // game's files or is named like one.
            let is_plugin = option.has_manifest(game);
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
        choices.push(if belongs_to_game(folder) {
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
