//! The questions that merging and placement must ask about game engines, without naming any.

use std::path::Path;

use super::imported::{FileAt, ImportedAsset};
use crate::error::Result;
use crate::format::Format;
use crate::layer::{ArchiveLayer, Context, Layer, Place};

/// What a stack must ask about engines. The module `engine` answers for all of them.
pub trait EngineRules: Sync {
    /// Opens the archive that the game in `folder` would load, if it has one.
    fn find_archive(&self, context: &Context, folder: &Path) -> Result<Option<ArchiveLayer>>;

    /// Some engines read one file from the game's folder even if their archive has it. Returns that
    /// file's name for an archive of this format.
    fn loose_first(&self, format: &Format) -> Option<&'static [u8]>;

    /// If `path` names an ordinary file that replaces an asset of another name, returns the asset's
    /// path. For example, `logo.svg.png` replaces `logo.svg`.
    fn asset_replaced_by<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]>;

    /// The suffixes that turn a source file's name into the name of its stub, such as `.import`. A
    /// stub is the small file that an export leaves in a source's place, and that points to the
    /// converted files.
    fn stub_suffixes(&self) -> &[&'static [u8]];

    /// Whether a folder of this name is part of the game's own code, if the game's archive has this
    /// format. Mods are then not placed there, even if its name suggests a folder for plug-ins.
    fn is_library_folder(&self, format: &Format, name: &[u8]) -> bool;

    /// The files that a game with such an archive reads if they exist, though it is shipped without
    /// them. A mod that has one counts as matching the game.
    fn optional_files(&self, format: &Format) -> Vec<&'static [u8]>;

    /// Finds the converted files in which the game stores the asset at `path`. `path` is the
    /// asset's path in the project, or that of its preview, which is the ordinary file (such as a
    /// PNG) that arcfs shows the asset as.
    fn imported_asset(&self, path: &[u8], file_at: FileAt) -> Option<ImportedAsset>;

    /// Where a mod with these paths goes, if the game has a well-known mod loader and the mod is made for that.
    fn place_for_mod_loader(
        &self,
        layer: &Layer,
        paths: &[Vec<u8>],
        game_has: &dyn Fn(&[u8]) -> bool,
    ) -> Option<Place>;

    /// If `path` is named like a stub, returns the path of the source file that the stub stands
    /// for.
    fn source_of_stub<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let source = self.stub_suffixes().iter().find_map(|suffix| path.strip_suffix(*suffix))?;
        Some(source).filter(|source| !crate::path::split(source).1.is_empty())
    }
}
