//! Places the mods of the Godot Mod Loader, which most moddable Godot games use.
//!
//! The loader runs each `mods-unpacked/NAMESPACE-NAME/mod_main.gd` that it finds in the game's pack. A mod's
//! other scripts extend the game's under the same names, so they must never be laid over those.

use crate::layer::{Layer, Place};
use crate::merge::JsonDocument;
use crate::path::{self, Case};

/// A game that has this script has the loader.
pub const LOADER: &[u8] = b"addons/mod_loader/mod_loader.gd";
const MODS: &[u8] = b"mods-unpacked";

/// Where a mod goes, if it is one for the loader. `paths` are those of its files.
pub fn place(layer: &Layer, paths: &[Vec<u8>]) -> Option<Place> {
    let has = |folder: &[u8], name: &[u8]| {
        paths.iter().any(|path| Case::Insensitive.same(path, &path::join(folder, name)))
    };
    let entry_scripts = paths
        .iter()
        .map(|path| path::split(path))
        .filter(|(_, name)| name.starts_with(b"mod_main.gd"));
    let mods: Vec<_> = entry_scripts
        .map(|(folder, _)| folder)
        .filter(|folder| has(folder, b"manifest.json"))
        .collect();
    let own_folder = *mods.iter().min_by_key(|folder| folder.len())?;

    let holder = path::split(own_folder).0;
    let (top, holder_name) = path::split(holder);
    if Case::Insensitive.same(holder_name, MODS) {
        // A download may have imported assets beside its `mods-unpacked`. A repository that is a whole
        // project has a copy of the game or the loader there.
        return Some(if has(top, b"project.godot") {
            Place::new(holder, MODS)
        } else {
            Place::new(top, b"")
        });
    }
    if mods.iter().any(|other| *other != own_folder) {
        return Some(Place::new(holder, MODS));
    }
    let text = layer.read_small(&path::join(own_folder, b"manifest.json"))?;
    let text = encoding_rs::UTF_8.decode(&text).0;
    // The engine's parser allows trailing commas, so a strict one would refuse mods that work.
    let manifest = JsonDocument::parse(text.as_bytes())?;
    let field = |key| serde_json::from_slice::<String>(manifest.top_level_value(key)?).ok();
    let folder = format!("{}-{}", field("namespace")?, field("name")?);
    let is_a_name = folder.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    is_a_name.then(|| Place::new(own_folder, &path::join(MODS, folder.as_bytes())))
}
