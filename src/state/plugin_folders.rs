//! Lets the game's changes follow a plug-in whose folder has the plug-in's version in its name.
//!
//! An upper directory holds files at the game's paths, such as `mods/Quest-1.2/config.ini`. The next
//! version appears as `mods/Quest-1.3`, so the folder in the upper directory must be renamed to match.

use std::fs;
use std::path::{Path, PathBuf};

use super::directory::StateDirectory;
use super::mod_name::upper_name;
use crate::error::{At, Result};
use crate::path::{self, escaped};

/// A mod that is on, and the folder of the game at which it appears.
pub struct PlacedMod<'a> {
    pub source: &'a Path,
    pub folder: &'a [u8],
}

/// Renames each earlier version's folder in the mods' upper directories. A folder of the game itself is the
/// user's, so for such a folder this only returns a warning.
pub fn follow_new_versions(
    state: &StateDirectory,
    game: &Path,
    mods: &[PlacedMod],
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for placed in mods.iter().filter(|placed| path::split(placed.folder).0 != b"") {
        let upper = state.upper(&upper_name(placed.source));
        let current = state.direct_path(&upper).join(path::to_os(placed.folder));
        if let [earlier] = &other_versions(state, &upper, placed.folder, mods)[..]
            && !current.exists()
        {
            fs::rename(state.direct_path(earlier), &current).at(earlier)?;
        }
        for earlier in other_versions(state, game, placed.folder, mods) {
            warnings.push(format!(
                "{}: it may hold what the game saved for another version of {}, which now appears as {}; \
                 to use those files, end `arcfs play` and give the folder that name",
                escaped(&earlier),
                escaped(placed.source),
                path::Escaped(placed.folder),
            ));
        }
    }
    Ok(warnings)
}

/// The folders on disk beside `folder` in `top` whose names differ from it only in a version, and at which no mod appears.
fn other_versions(
    state: &StateDirectory,
    top: &Path,
    folder: &[u8],
    mods: &[PlacedMod],
) -> Vec<PathBuf> {
    let (parent, name) = path::split(folder);
    let wanted = upper_name(Path::new(&path::to_os(name)));
    let real_parent = top.join(path::to_os(parent));
    let mut found = Vec::new();
    for entry in fs::read_dir(state.direct_path(&real_parent)).into_iter().flatten().flatten() {
        let other = entry.file_name();
        let is_in_use = || {
            let in_game = path::join(parent, path::bytes(&other));
            mods.iter().any(|placed| placed.folder.eq_ignore_ascii_case(&in_game))
        };
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && upper_name(Path::new(&other)) == wanted
            && !is_in_use()
        {
            found.push(real_parent.join(other));
        }
    }
    found
}
