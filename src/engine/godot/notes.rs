//! Tells which files of a mod Godot will not load as the modder may expect.

use std::collections::BTreeMap;

use super::stubs::{self, PROJECT};
use crate::engine::repacked;
use crate::layer::File;
use crate::litter::{is_metadata, is_one_of, is_paperwork};
use crate::path::{self, Escaped, escaped};
use crate::tree::Stack;

/// The images other than PNG that the editor imports as textures.
const IMAGES: &str = "jpg jpeg webp svg tga bmp exr hdr";
const SOUNDS_AND_MODELS: &str = "wav ogg mp3 glb gltf obj fbx dae blend";
/// Godot 3 loads these as they are.
const FONTS: &str = "ttf otf woff woff2 fnt";
/// How many paths one note names.
const MOST_NAMED: usize = 5;
const LARGEST_SCRIPT: u64 = 16 << 20;

pub const NEEDS_THE_EDITOR: &str = "Godot loads such a file only as its editor has imported it; \
    export the mod from the editor as a pack, or if it is an image, save it as PNG";

fn has_one_of(path: &[u8], extensions: &str) -> bool {
    path::extension(path).is_some_and(|extension| is_one_of(extension, extensions))
}

/// The image that a path such as `logo.svg.png` stands for.
pub fn image_behind(path: &[u8]) -> Option<&[u8]> {
    path::strip_suffix(path, b".png").filter(|image| has_one_of(image, IMAGES))
}

/// The name that a script gives its class, and the name of the class that it extends.
pub fn class_of(script: &File) -> Option<(String, String)> {
    let payload = script.open().ok().filter(|payload| payload.size() <= LARGEST_SCRIPT)?;
    let bytes = payload.read().ok()?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let word_after = |keyword: &str| {
        let is_declaration = |line: &&str| {
            ["@", "class_name", "extends"].iter().any(|start| line.starts_with(start))
        };
        let code = text.lines().filter(is_declaration).filter_map(|line| line.split('#').next());
        let words =
            code.flat_map(|line| line.split([' ', '\t', ',', ';'])).filter(|word| !word.is_empty());
        let word = words.skip_while(|word| *word != keyword).nth(1)?;
        word.chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_')
            .then(|| word.to_owned())
    };
    Some((word_after("class_name")?, word_after("extends").unwrap_or("RefCounted".into())))
}

pub fn for_play(stack: &Stack) -> Vec<String> {
    let mut notes = repacked::notes_on_archives(stack, "pck");
    notes.extend(on_plain_files(stack, stubs::major_version(stack).unwrap_or(4)));
    notes
}

/// One note for each mod and each reason. Files that replace an imported one have had a warning.
pub fn on_plain_files(stack: &Stack, major_version: u32) -> Vec<String> {
    let roles = stack.roles();
    let is_exported = |id| {
        roles.is_the_games(id)
            || stack.layer(id).is_some_and(|layer| {
                stubs::pack_of(layer).is_some() || stack.file_in(layer, PROJECT).is_some()
            })
    };
    let exported: Vec<_> =
        stack.layers().iter().map(|layer| layer.id()).filter(|id| is_exported(*id)).collect();
    let game = stack.tree_of(|id| exported.contains(&id));
    let settings = game.file_at(PROJECT).and_then(|file| file.open().ok()?.read().ok());
    let is_new_class = |script: &File| {
        let is_known = |name: &str| {
            settings
                .as_ref()
                .is_some_and(|bytes| memchr::memmem::find(bytes, name.as_bytes()).is_some())
        };
        class_of(script).is_some_and(|(name, _)| !is_known(&name))
    };
    let reason = |path: &[u8], file: &File| {
        let needs_import = has_one_of(path, IMAGES)
            || has_one_of(path, SOUNDS_AND_MODELS)
            || (major_version >= 4 && has_one_of(path, FONTS));
        if needs_import
            && game.file_at(path).is_none()
            && stack.stub_for(stack.root(), path).is_none()
        {
            Some(NEEDS_THE_EDITOR)
        } else if path == b"project.godot" && settings.is_some() {
            Some("an exported game does not read this; put the settings in override.cfg")
        } else if path::has_extension(path, "cs") {
            Some("an exported game cannot compile C#")
        } else if major_version < 4 && path::has_extension(path, "gd") && is_new_class(file) {
            Some("Godot 3 will not know its class_name, so other scripts must load it by its path")
        } else {
            None
        }
    };

    let mut found = BTreeMap::<_, Vec<String>>::new();
    stack.root().walk(b"", &mut |path, node| {
        if let Some(file) = node.file().filter(|file| !exported.contains(&file.layer()))
            && !is_paperwork(path)
            && !is_metadata(path)
            && let Some(reason) = reason(path, file)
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
