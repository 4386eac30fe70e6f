//! Lets the game's changes follow a plug-in whose folder has the plug-in's version in its name.
//!
//! An upper directory holds files at the game's paths, such as `mods/Quest-1.2/config.ini`. The next
//! version appears as `mods/Quest-1.3`, so the folder in the upper directory must be renamed to match.

use std::fs;
use std::path::Path;

use super::directory::StateDirectory;
use super::mod_name::upper_name;
use crate::error::{At, Result};
use crate::layer::Layer;
use crate::path::{self, Case, escaped};

/// A mod that is on, and the folder of the game at which it appears.
pub struct PlacedMod<'a> {
    source: &'a Path,
    folder: Vec<u8>,
}

impl<'a> PlacedMod<'a> {
    /// `source` is the folder or the archive of the mod's layer.
    pub fn new(source: &'a Path, layer: &Layer) -> Self {
        let mut folder = layer.place().to.to_vec();
        if folder.is_empty() {
            folder = spelled_out_folder(source, layer);
        }
        Self { source, folder }
    }
}

/// A mod may spell out its own folder, as in `mods/Quest-1.2/init.lua`. This returns that folder, which
/// holds all files but those at the mod's top, and is named like the mod. The path is empty if there is none.
fn spelled_out_folder(source: &Path, layer: &Layer) -> Vec<u8> {
    let mut common: Option<Vec<u8>> = None;
    layer.visit_paths(&mut |file| {
        let folder = path::split(file).0;
        if !folder.is_empty() {
            let common = common.get_or_insert_with(|| folder.into());
            while path::strip_folder(Case::Sensitive, file, common).is_none() {
                common.truncate(path::split(common).0.len());
            }
        }
    });
    let mut folder = common.unwrap_or_default();
    let wanted = upper_name(source);
    while !folder.is_empty() && name_without_version(path::split(&folder).1) != wanted {
        folder.truncate(path::split(&folder).0.len());
    }
    folder
}

fn name_without_version(name: &[u8]) -> String {
    upper_name(Path::new(&path::to_os(name)))
}

/// Renames each earlier version's folder in the mods' upper directories. Returns a warning for each such
/// folder that stays: one of the game itself, which is the user's, or one whose new name is taken.
pub fn follow_new_versions(
    state: &StateDirectory,
    game: &Path,
    mods: &[PlacedMod],
    case: Case,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for placed in mods.iter().filter(|placed| path::split(&placed.folder).0 != b"") {
        let name = upper_name(placed.source);
        let upper = state.upper(&name);
        let in_upper = |folder: &[u8]| state.direct_path(&upper).join(path::to_os(folder));
        if let [earlier] = &other_versions(state, &upper, &placed.folder, mods)[..]
            && !in_upper(&placed.folder).exists()
        {
            fs::rename(in_upper(earlier), in_upper(&placed.folder)).at(&upper)?;
            state.origin_log(&name, case).rename_folder(earlier, &placed.folder);
        }
        for top in [&upper, game] {
            for earlier in other_versions(state, top, &placed.folder, mods) {
                warnings.push(format!(
                    "{}: it may hold what the game saved for another version of {}; \
                     to use those files, end `arcfs play` and move them to {}",
                    escaped(&top.join(path::to_os(&earlier))),
                    escaped(placed.source),
                    escaped(&top.join(path::to_os(&placed.folder))),
                ));
            }
        }
    }
    Ok(warnings)
}

/// The folders beside `folder` whose names differ from it only in a version, and at which no mod
/// appears. All these paths start from the real path `top`.
fn other_versions(
    state: &StateDirectory,
    top: &Path,
    folder: &[u8],
    mods: &[PlacedMod],
) -> Vec<Vec<u8>> {
    let (parent, name) = path::split(folder);
    let wanted = name_without_version(name);
    let real_parent = top.join(path::to_os(parent));
    let mut found = Vec::new();
    for entry in fs::read_dir(state.direct_path(&real_parent)).into_iter().flatten().flatten() {
        let other_name = entry.file_name().into_encoded_bytes();
        let other = path::join(parent, &other_name);
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && name_without_version(&other_name) == wanted
            && !mods.iter().any(|placed| placed.folder.eq_ignore_ascii_case(&other))
        {
            found.push(other);
        }
    }
    found
}
