//! What the reports need to know of particular engines. The module `inspect` asks here, and names no engine.

use super::all::ENGINES;
use super::nwblot::build_folder;
pub use super::nwblot::checks::check_file as check_artifact;
use super::polyphase::registry::AssetTypes;
use super::traits::Findings;
use crate::error::Result;
use crate::layer::{File, Layer};
use crate::path;
use crate::tree::Stack;
use crate::volume::{hashed, kind};

/// Checks what the engines' loaders rely on in a stack of one layer, besides checksums.
pub fn check_build(stack: &Stack) -> Findings {
    let mut findings = Findings::default();
    for engine in ENGINES {
        engine.check_build(stack, &mut findings);
    }
    findings
}

/// If a mod's file seems meant to replace the asset called `asset_name`, says what it must be called.
pub fn advice_on_name(name: &[u8], asset_name: &[u8]) -> Option<&'static str> {
    ENGINES.iter().find_map(|engine| engine.advice_on_name(name, asset_name))
}

/// Returns a function that names a file's type. That is usually the extension. It comes from the content in an
/// archive that stores no names, and for an engine's own assets if the stack converts those.
pub fn file_types(stack: &Stack) -> impl Fn(&[u8], &File) -> Result<String> + Sync {
    let is_volume = stack.entry_names(stack.base()).is_some();
    let types = stack.converts_mod_files().then(|| AssetTypes::new(stack));
    move |path, file| {
        if is_volume {
            return Ok(kind::of(&file.open()?.head(kind::TAG_SIZE)?).into());
        }
        let extension = || {
            path::extension(path::without_self(path))
                .map(|extension| path::text(extension).to_lowercase())
        };
        let known = types.as_ref().and_then(|types| types.of(path, file)).or_else(extension);
        Ok(known.unwrap_or("(none)".into()))
    }
}

/// The hash under which an archive that stores no names would have the file at this path of the tree.
pub fn name_hash(path: &[u8]) -> impl std::hash::Hash + Eq + use<> {
    hashed::identify(path).hash
}

/// Whether arcfs has made this path up, for an entry whose true name is unknown.
pub fn is_made_up(path: &[u8]) -> bool {
    hashed::identify(path).is_made_up
}

/// If the layer is a folder of build artifacts, returns how many it has.
pub fn artifact_count(stack: &Stack, layer: &Layer) -> Option<usize> {
    Some(build_folder::artifacts(&stack.context().disk, layer, None).ok()??.len())
}
