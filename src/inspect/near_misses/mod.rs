//! Finds the files and layers that were probably meant to replace something, but replace nothing.
//!
//! A mod with `brick.png.png` or `Brick (1).png` mounts without an error and has no effect, which is hard to
//! track down. This module only produces notes for the user. It never changes what is served.
//!
//! `walk` looks for single files whose names nearly match a lower layer's, and `names` decides what counts as
//! nearly matching. This file adds a note for each whole layer that replaces nothing.

mod names;
mod walk;

use foldhash::HashSet;

use self::names::has_one_of;
use crate::layer::{Basis, Layer, LayerId};
use crate::path::{self, Escaped, escaped};
use crate::tree::Stack;
use crate::tree::placement::{self, GamePaths};

/// How many of one layer's near misses are named, unless the log is verbose.
const MOST_NAMED: usize = 3;
/// How many places are suggested for one layer.
const MOST_SUGGESTED: usize = 16;
const ARCHIVES: &str = "zip 7z rar cecal pak vol pck";

/// A note on something that a layer was probably meant to do, and does not.
pub struct Miss {
    pub layer: LayerId,
    pub note: String,
    /// Whether the layer may be right after all, because it could be meant only to add files.
    pub is_doubtful: bool,
}

/// Finds the stack's near misses and logs them, unless the log is quiet.
pub fn report(stack: &Stack) {
    if log::log_enabled!(log::Level::Info) {
        log(stack, &find(stack));
    }
}

pub fn log(stack: &Stack, misses: &[Miss]) {
    for Miss { layer, note, .. } in misses {
        if let Some(layer) = stack.layer(*layer) {
            log::info!("note: {}: {note}", escaped(layer.path()));
        }
    }
}

/// Returns the near misses of each layer above the game, from the bottom up.
pub fn find(stack: &Stack) -> Vec<Miss> {
    let mut findings = walk::walk(stack);
    let roles = stack.roles();
    // The game's paths are indexed only if some layer needs advice, since that takes time.
    let mut game = None;
    let mut misses = Vec::new();
    for layer in stack.layers().iter().skip(1) {
        let id = layer.id();
        let is_placed_by_user = layer.place().basis == Basis::Directed;
        if roles.belongs_to_game(id) || roles.write_folder == Some(id) || is_placed_by_user {
            continue;
        }
        let mut notes = findings.notes.remove(&id).unwrap_or_default();
        if notes.len() > MOST_NAMED + 1 && !log::log_enabled!(log::Level::Debug) {
            let more = notes.split_off(MOST_NAMED).len();
            notes.push(format!("{more} more of its names nearly match; -v names them"));
        }
        let has_right_paths =
            is_engine_archive(layer) || layer.is_laid_out_like_game(&stack.context().disk);
        if !has_right_paths && !findings.replacing.contains(&id) {
            let game = game.get_or_insert_with(|| paths_of_game(stack, &findings.replacing));
            // The notes on single files explain more than a doubtful note on the whole layer would.
            let on_whole_layer = explain_idle_layer(stack, layer, game);
            misses.extend(on_whole_layer.filter(|miss| notes.is_empty() || !miss.is_doubtful));
        }
        for note in notes {
            misses.push(Miss { layer: id, note, is_doubtful: false });
        }
    }
    misses
}

/// Whether a layer is an archive in an engine's own format that was not given as a mod, such as a DLC.
fn is_engine_archive(layer: &Layer) -> bool {
    !layer.is_mod() && layer.format().is_some_and(|format| !format.is_general_purpose)
}

/// Indexes the paths of the layers that make up the game. A layer that is no mod and replaces some file has
/// shown that its paths are right, so it counts too.
fn paths_of_game(stack: &Stack, replacing: &HashSet<LayerId>) -> GamePaths {
    let is_part_of_game = |layer: &&Layer| {
        let has_right_paths = layer.id() == stack.layers()[0].id()
            || stack.roles().belongs_to_game(layer.id())
            || replacing.contains(&layer.id())
            || is_engine_archive(layer);
        has_right_paths && !layer.is_mod()
    };
    GamePaths::of(stack.layers().iter().filter(is_part_of_game), stack.layers(), stack.engines())
}

/// Explains why a layer replaces nothing. The result is `None` if there is nothing useful to say.
fn explain_idle_layer(stack: &Stack, layer: &Layer, game: &GamePaths) -> Option<Miss> {
    let miss = |note: String| Miss { layer: layer.id(), note, is_doubtful: false };
    let paths = placement::assets_of(layer, stack.engines());
    if paths.is_empty() {
        return layer.is_mod().then(|| miss("it has no assets".into()));
    }
    for path in &paths {
        let suffix_length = path::extension(path).map_or(0, |extension| extension.len() + 1);
        if game.has_hashed(&path[..path.len() - suffix_length]) {
            let path = Escaped(path);
            let note = format!("{path} replaces nothing; the volume has it with no extension");
            return Some(miss(note));
        }
    }
    // A mod has had its advice when it was placed. A folder of build artifacts needs none, since each
    // artifact says which asset it is.
    if layer.is_mod() || paths.iter().all(|path| has_one_of(path, "nwba list")) {
        return None;
    }

    let Some(places) = placement::suggest(layer, game, stack.engines()) else {
        if let Some(archive) = paths.iter().find(|path| has_one_of(path, ARCHIVES)) {
            let archive = Escaped(archive);
            let note =
                format!("it holds {archive}, which is not opened; give it as a layer of its own");
            return Some(miss(note));
        }
        let note = "nothing at its top is in the layers beneath, so it only adds";
        return Some(Miss { is_doubtful: true, ..miss(note.into()) });
    };
    let arguments: Vec<String> =
        places.iter().take(MOST_SUGGESTED).map(|place| layer.argument_for(place)).collect();
    let suggestion = match &arguments[..] {
        [] => return None,
        [only] => only.clone(),
        several => format!("one of {}", several.join(", ")),
    };
    Some(miss(format!("it replaces nothing; did you mean {suggestion}?")))
}
