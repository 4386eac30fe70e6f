//! The list of engines, and the questions that are put to all of them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use super::traits::{Comparison, Engine, Preview, Stored};
use super::{cecal, nwblot, polyphase};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::layer::{ArchiveLayer, Context, File, GameFolder, Layer, Place};
use crate::path::escaped;
use crate::tree::{Deriver, EngineRules, FileAt, ImportedAsset, Stack};

/// If a folder has the archives of several engines, the earlier engine wins.
pub const ENGINES: &[&dyn Engine] = &[
    &cecal::Cecal,
    &polyphase::Polyphase,
    &nwblot::NwbLot,
    #[cfg(feature = "packs")]
    &super::godot::Godot,
    #[cfg(feature = "packs")]
    &super::love::Love,
];

static STUB_SUFFIXES: LazyLock<Vec<&[u8]>> =
    LazyLock::new(|| ENGINES.iter().flat_map(|engine| engine.stub_suffixes()).copied().collect());

/// Answers a stack's questions by asking each engine in turn.
pub struct AllEngines;

impl EngineRules for AllEngines {
    /// As in the engines, an archive that does not open is passed over for the next.
    fn find_archive(&self, context: &Context, folder: &Path) -> Result<Option<ArchiveLayer>> {
        let mut failures: Vec<Error> = Vec::new();
        let top = GameFolder::read(&context.disk, folder)?;
        for rank in ENGINES.iter().flat_map(|engine| engine.ranked_archives(&top)) {
            let path = match &rank[..] {
                [] => continue,
                [only] => only,
                several => {
                    let list: Vec<_> =
                        several.iter().map(|path| escaped(path).to_string()).collect();
                    let cause = format!("the game could load any of {}", list.join(", "));
                    return Err(Error::refused(cause).hint("give the layers by name, or for `play`, move the others out of the folder").at(folder));
                }
            };
            match ArchiveLayer::open(context, path) {
                Ok(layer) => {
                    for error in failures {
                        context.warn(error.hint("passed over"));
                    }
                    log::info!("the game's archive is {}", escaped(path));
                    return Ok(Some(layer));
                }
                Err(error) => failures.push(error),
            }
        }
        log::debug!("{}: no engine finds an archive that opens", escaped(folder));
        failures.into_iter().next().map_or(Ok(None), Err)
    }

    fn loose_first(&self, format: &Format) -> Option<&'static [u8]> {
        ENGINES.iter().find_map(|engine| engine.loose_first(format))
    }

    fn asset_replaced_by<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        ENGINES.iter().find_map(|engine| engine.asset_replaced_by(path))
    }

    fn imported_asset(&self, path: &[u8], file_at: FileAt) -> Option<ImportedAsset> {
        ENGINES.iter().find_map(|engine| engine.imported_asset(path, file_at))
    }

    fn place_for_mod_loader(
        &self,
        layer: &Layer,
        paths: &[Vec<u8>],
        game_has: &dyn Fn(&[u8]) -> bool,
    ) -> Option<Place> {
        ENGINES.iter().find_map(|engine| engine.place_for_mod_loader(layer, paths, game_has))
    }

    fn stub_suffixes(&self) -> &[&'static [u8]] {
        &STUB_SUFFIXES
    }

    fn optional_files(&self, format: &Format) -> Vec<&'static [u8]> {
        ENGINES.iter().flat_map(|engine| engine.optional_files(format)).copied().collect()
    }

    fn is_library_folder(&self, format: &Format, name: &[u8]) -> bool {
        ENGINES.iter().any(|engine| engine.is_library_folder(format, name))
    }
}

/// Shows a file as an ordinary image or sound, if it is such an asset of some engine.
pub fn preview(stack: &Stack, path: &[u8], file: &File) -> Option<Preview> {
    ENGINES.iter().find_map(|engine| engine.preview(stack, path, file))
}

/// Compares two versions of an asset by their meaning, if they are files of some engine's.
pub fn compare_exports(sides: [Stored; 2]) -> Option<Comparison> {
    ENGINES.iter().find_map(|engine| engine.compare_exports(sides))
}

/// The derivers that turn ordinary files into the engines' assets, and that can add previews.
pub fn converters(stack: &Stack, adds_previews: bool) -> Vec<Arc<dyn Deriver>> {
    ENGINES.iter().filter_map(|engine| engine.converter(stack, adds_previews)).collect()
}

/// The archives that the game in `folder` would try, up to the first that opens.
pub fn tried_archives(context: &Context, folder: &Path) -> Result<Vec<PathBuf>> {
    let top = GameFolder::read(&context.disk, folder)?;
    let mut tried = Vec::new();
    for rank in ENGINES.iter().flat_map(|engine| engine.ranked_archives(&top)) {
        tried.extend(rank.iter().cloned());
        if rank.iter().any(|path| ArchiveLayer::open(context, path).is_ok()) {
            break;
        }
    }
    Ok(tried)
}

/// Whether a file of this name is meant as some engine's archive.
pub fn is_named_as_archive(name: &[u8]) -> bool {
    ENGINES.iter().any(|engine| engine.is_named_as_archive(name))
}

/// The format that a project folder is meant to be packed in, of those whose packers choose by type.
pub fn packer_of_project(stack: &Stack) -> &'static Format {
    if polyphase::registry::find(stack).is_some() {
        &crate::pak::FORMAT
    } else {
        &crate::archive::FORMAT
    }
}
