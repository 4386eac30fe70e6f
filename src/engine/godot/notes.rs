//! Tells which files of a mod Godot will not load as the modder may expect.

use std::collections::BTreeMap;

use super::stubs::{self, PROJECT, has_one_of};
use crate::engine::repacked;
use crate::junk::{is_documentation, is_metadata};
use crate::path::{self, Escaped, escaped};
use crate::tree::Stack;

/// How many paths one note names.
const MOST_NAMED: usize = 5;

pub const NEEDS_THE_EDITOR: &str = "Godot loads such a file only as its editor has imported it; \
    export the mod from the editor as a pack, or if it is an image, save it as PNG";
pub const IMPORTED_AS_ANOTHER_TYPE: &str = "the game has imported this file as something other than \
    a plain texture, sound or font; export the mod from the editor as a pack";

pub fn for_play(stack: &Stack) -> Vec<String> {
    let mut notes = repacked::notes_on_archives(stack, "pck");
    notes.extend(on_plain_files(stack));
    notes
}

/// One note for each mod and each reason. Files that replace an imported one have had a warning.
pub fn on_plain_files(stack: &Stack) -> Vec<String> {
    let roles = stack.roles();
    let is_exported = |id| {
        roles.belongs_to_game(id)
            || stack.layer(id).is_some_and(|layer| {
                stubs::pack_of(layer).is_some() || stack.file_in(layer, PROJECT).is_some()
            })
    };
    let exported: Vec<_> =
        stack.layers().iter().map(|layer| layer.id()).filter(|id| is_exported(*id)).collect();
    let game = stack.tree_of(|id| exported.contains(&id));
    let reason = |path: &[u8]| {
        let needs_import = has_one_of(path, stubs::OTHER_IMAGES) || has_one_of(path, stubs::MODELS);
        if needs_import
            && game.file_at(path).is_none()
            && stack.stub_for(stack.root(), path).is_none()
        {
            Some(NEEDS_THE_EDITOR)
        } else if path == b"project.godot" && game.file_at(PROJECT).is_some() {
            Some("an exported game does not read this; put the settings in override.cfg")
        } else if path::has_extension(path, "cs") {
            Some("an exported game cannot compile C#")
        } else {
            None
        }
    };

    let mut found = BTreeMap::<_, Vec<String>>::new();
    stack.root().walk(b"", &mut |path, node| {
        if let Some(file) = node.file().filter(|file| !exported.contains(&file.layer()))
            && !is_documentation(path)
            && !is_metadata(path)
            && let Some(reason) = reason(path)
        {
            found
                .entry((stack.layer_path(file), reason))
                .or_default()
                .push(Escaped(path).to_string());
        }
    });
    let mut notes = Vec::new();
    for ((layer, reason), mut paths) in found {
        if paths.len() > MOST_NAMED {
            let more = paths.split_off(MOST_NAMED).len();
            paths.push(format!("and {more} more"));
        }
        notes.push(format!("{}: {}: {reason}", escaped(layer), paths.join(", ")));
    }
    notes
}
