//! A Polyphase game: which paks it tries, and what can keep a mod from reaching it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::registry::{self, CompleteRegistry};
use super::virtual_pak::PakIndex;
use crate::engine::traits::{Engine, Game};
use crate::engine::trimmed::Trimmed;
use crate::error::Result;
use crate::layer::{File, GameFolder, LayerId};
use crate::pak::{self, rules::FILE_NAME};
use crate::path::{self, Escaped};
use crate::tree::{Deriver, Stack};

/// How many paths one note names.
const MOST_NAMED: usize = 3;

pub struct Polyphase;

impl Engine for Polyphase {
    fn ranked_archives(&self, folder: &GameFolder) -> Vec<Vec<PathBuf>> {
        let name = FILE_NAME.as_bytes();
        vec![folder.named(name), folder.named_one_below(name)]
    }

    fn may_be_unpacked_in(&self, folder: &GameFolder) -> bool {
        !folder.named_one_below(pak::asset::REGISTRY_NAME).is_empty()
    }

    fn is_named_as_archive(&self, name: &[u8]) -> bool {
        name == FILE_NAME.as_bytes()
    }

    fn recognise(&self, stack: &Stack) -> Result<Option<Game>> {
        let registry = registry::find(stack).map(|(path, _)| path);
        let beside_registry = registry.as_deref().map(|path| path::split(path).0);
        let mut derivers: Vec<Arc<dyn Deriver>> = vec![Arc::new(CompleteRegistry::default())];
        let project = match (stack.game_with_archive(&pak::FORMAT), beside_registry) {
            (Some((folder, pak)), _) => {
                let within = path::bytes(pak.path().strip_prefix(folder).unwrap_or(Path::new("")));
                derivers.push(Arc::new(Trimmed::new(stack, PakIndex::new(stack, pak))?));
                match path::split(within).0 {
                    b"" => beside_registry.unwrap_or_default(),
                    beside_pak => beside_pak,
                }
            }
            // The game was shipped as loose files.
            (None, Some(project)) if stack.roles().game_archive.is_none() => project,
            (None, _) => return Ok(None),
        };
        Ok(Some(Game {
            // The engine tries its pak in its root and in the project's folder, and nowhere else.
            archives: vec![FILE_NAME.into(), path::join(project, FILE_NAME.as_bytes())],
            takes_backslashes: true,
            falls_back_from: stack.roles().game_archive.map(|_| &pak::FORMAT),
            derivers,
            notes,
            ..Game::plain("a Polyphase game")
        }))
    }

    fn check_build(&self, stack: &Stack, findings: &mut crate::engine::traits::Findings) {
        findings.notes.extend(unlisted_assets(stack));
    }

    fn advice_on_name(&self, name: &[u8], asset_name: &[u8]) -> Option<&'static str> {
        let is_media = path::extension(name).is_some_and(|extension| {
            crate::junk::is_one_of(extension, "png jpg jpeg tga bmp gif dds webp wav ogg mp3 flac")
        });
        let advice = "to replace an asset's content, its name must end in .oct.png or .oct.wav";
        (is_media && path::has_extension(asset_name, "oct")).then_some(advice)
    }

    fn asset_replaced_by<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        pak::media::asset_replaced_by(path)
    }

    #[cfg(feature = "cli")]
    fn converter(&self, _: &Stack, adds_previews: bool) -> Option<Arc<dyn Deriver>> {
        Some(Arc::new(super::previews::Previews::new(adds_previews)))
    }

    #[cfg(feature = "cli")]
    fn preview(
        &self,
        stack: &Stack,
        path: &[u8],
        file: &File,
    ) -> Option<crate::engine::traits::Preview> {
        let (suffix, payload) =
            path::has_extension(path, "oct").then(|| super::previews::preview(stack, file))??;
        let file = file.preview(path, || Ok(payload));
        Some(crate::engine::traits::Preview { suffix, file })
    }
}

/// Tells of further paks and of embedded assets, both of which win over the mods.
fn notes(stack: &Stack) -> Vec<String> {
    let mut notes = Vec::new();
    let files = stack.root().files(b"");
    for (path, file) in &files {
        if stack.roles().game_folder == Some(file.layer()) && is_pak(path, file) {
            notes.push(format!(
                "{}: if the game opens this pak, its files win over the mods'; to put it beneath \
                 them, name it before them as a mod",
                Escaped(path)
            ));
        }
    }
    notes.extend(embedded_notes(stack, &files));
    notes
}

fn is_pak(path: &[u8], file: &File) -> bool {
    let head = || file.open_to_peek().and_then(|payload| payload.head(16)).unwrap_or_default();
    path::has_extension(path, "pak") && head().starts_with(crate::pak::FORMAT.magic)
}

/// An embedded build has its assets and scripts inside its program, and those win over everything. Its
/// registry gives it away by listing assets that the game has no file for.
fn embedded_notes(stack: &Stack, files: &[(Vec<u8>, File)]) -> Vec<String> {
    let roles = stack.roles();
    let game = stack.tree_of(|layer| roles.belongs_to_game(layer));
    let is_in_game = |path: &[u8]| game.find_path(path).is_some();
    let Some((registry_path, _)) = registry::find(stack) else { return Vec::new() };
    let Some((_, node)) = game.find_path(&registry_path) else { return Vec::new() };
    let Some(own) = node.file() else { return Vec::new() };
    let mut embedded = HashSet::default();
    for key in registry::keys(stack, &(registry_path, own.clone())) {
        if !is_in_game(&key) {
            embedded.insert(stack.rules().case.key(&key).into_owned());
        }
    }
    let has_scripts = game.files(b"").iter().any(|(path, _)| path::has_extension(path, "lua"));
    if embedded.is_empty() {
        return Vec::new();
    }

    let is_ignored = |path: &[u8]| {
        let asset = crate::pak::media::asset_replaced_by(path).unwrap_or(path);
        embedded.contains(&*stack.rules().case.key(asset))
            || (path::has_extension(path, "lua") && !has_scripts)
    };
    let ignored_in = |layer: LayerId| -> Vec<String> {
        let own = files.iter().filter(|(path, file)| file.layer() == layer && is_ignored(path));
        own.map(|(path, _)| Escaped(path).to_string()).collect()
    };
    let mut notes = Vec::new();
    for layer in stack.layers().iter().filter(|layer| !roles.belongs_to_game(layer.id())) {
        let mut ignored = ignored_in(layer.id());
        if ignored.len() > MOST_NAMED {
            let more = ignored.split_off(MOST_NAMED).len();
            ignored.push(format!("and {more} more"));
        }
        if !ignored.is_empty() {
            notes.push(format!(
                "{}: the game has its assets and scripts embedded in its program, and will ignore \
                 what replaces one of them: {}",
                path::escaped(layer.path()),
                ignored.join(", ")
            ));
        }
    }
    notes
}

/// Returns a note if the registry lacks some of the assets beside it.
fn unlisted_assets(stack: &Stack) -> Option<String> {
    let registry = registry::find(stack)?;
    let unlisted =
        registry::unlisted(stack, &registry).ok().filter(|unlisted| !unlisted.is_empty())?;
    let examples: Vec<_> =
        unlisted.iter().take(5).map(|(path, _)| path::Escaped(path).to_string()).collect();
    Some(format!(
        "{} lacks {} of the assets, so the game will not find them: {}{}",
        path::Escaped(&registry.0),
        unlisted.len(),
        examples.join(", "),
        if unlisted.len() > examples.len() { ", ..." } else { "" }
    ))
}
