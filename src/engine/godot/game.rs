//! Finds a Godot game's pack, and says what the engine needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::virtual_pack::VirtualPack;
use super::{notes, stubs};
use crate::disk::VisitedPaths;
use crate::engine::repacked::{self, Repacked};
use crate::engine::traits::{Engine, Game};
use crate::error::Result;
use crate::format::Format;
use crate::layer::GameFolder;
use crate::tree::Stack;
use crate::{godot, path};

pub struct Godot;

impl Engine for Godot {
    /// The engine tries its own program, and then a pack that is named after that. Any other pack
    /// counts only if it is the only one, since a launcher may name it.
    fn ranked_archives(&self, folder: &GameFolder) -> Vec<Vec<PathBuf>> {
        let has_pack = |file: &Path| {
            let source = folder.disk.open(file, &mut VisitedPaths::new());
            source.is_ok_and(|source| (godot::FORMAT.is_found_in)(&source))
        };
        let mut ranks = Vec::new();
        for programs in folder.programs_by_system() {
            let named_after = |part: fn(&Path) -> Option<&std::ffi::OsStr>| {
                let stems = programs.iter().filter_map(|program| part(program));
                stems
                    .flat_map(|stem| folder.named(&[path::bytes(stem), b".pck"].concat()))
                    .collect()
            };
            ranks.extend([
                programs.clone(),
                named_after(Path::file_stem),
                named_after(Path::file_name),
            ]);
        }
        let packs = folder.files().filter(|file| path::has_extension(path::bytes(file), "pck"));
        ranks.push(packs.map(Into::into).collect());
        for rank in &mut ranks {
            rank.sort();
            rank.dedup();
            rank.retain(|file| has_pack(file));
        }
        ranks
    }

    /// Wwise's packages of sounds end in `.pck` too.
    fn is_named_as_archive(&self, _: &[u8]) -> bool {
        false
    }

    fn recognise(&self, stack: &Stack) -> Result<Option<Game>> {
        let mut game = Game { notes: notes::for_play, ..Game::plain("a Godot game") };
        let base = stack.roles().game_archive.and_then(|id| stack.layer(id));
        let Some(base) = base else {
            // An export also runs when it is unpacked.
            return Ok(stack.root().get(stubs::PROJECT).map(|_| game));
        };
        let Some(pack) = stubs::pack_of(base) else { return Ok(None) };
        stubs::check_versions(stack, pack.dialect.engine[0])?;
        let name = repacked::archive_name(stack).unwrap_or_default();
        let layout = VirtualPack::new(&name, pack, stack);
        game.archives.push(name.clone());
        game.derivers.push(Arc::new(Repacked::new(name, layout)));
        Ok(Some(game))
    }

    fn asset_replaced_by<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        stubs::asset_behind(path)
    }

    fn stub_suffixes(&self) -> &'static [&'static [u8]] {
        &[stubs::IMPORT, stubs::REMAP]
    }

    fn source_names(&self, stack: &Stack) -> Vec<(Vec<u8>, Vec<u8>)> {
        stubs::source_names(stack)
    }

    fn optional_files(&self, format: &Format) -> &'static [&'static [u8]] {
        if *format == godot::FORMAT { &[b"override.cfg"] } else { &[] }
    }

    /// A pack's `addons` are parts of the game, and it does not look there for more.
    fn is_library_folder(&self, format: &Format, name: &[u8]) -> bool {
        *format == godot::FORMAT && name == b"addons"
    }

    #[cfg(feature = "cli")]
    fn converter(
        &self,
        stack: &Stack,
        adds_previews: bool,
    ) -> Option<Arc<dyn crate::tree::Deriver>> {
        // Stubs name their targets from the top of the pack.
        let version = stubs::version(stack).filter(|_| !stack.has_subdir())?;
        Some(Arc::new(super::convert::Converter::new(version, adds_previews)))
    }

    #[cfg(feature = "cli")]
    fn preview(
        &self,
        _: &Stack,
        path: &[u8],
        file: &crate::layer::File,
    ) -> Option<crate::engine::traits::Preview> {
        let kind = super::assets::Kind::of(path)?;
        Some(crate::engine::traits::Preview {
            suffix: kind.usual_suffix().as_bytes(),
            file: kind.preview(path, file),
        })
    }

    #[cfg(feature = "cli")]
    fn compare_exports(
        &self,
        sides: [crate::engine::traits::Stored; 2],
    ) -> Option<crate::engine::Comparison> {
        super::comparison::compare(sides)
    }

    #[cfg(feature = "cli")]
    fn imported_asset(
        &self,
        path: &[u8],
        file_at: crate::tree::FileAt,
    ) -> Option<crate::tree::ImportedAsset> {
        super::imported::find(path, file_at)
    }

    #[cfg(feature = "cli")]
    fn place_for_mod_loader(
        &self,
        layer: &crate::layer::Layer,
        paths: &[Vec<u8>],
        game_has: &dyn Fn(&[u8]) -> bool,
    ) -> Option<crate::layer::Place> {
        game_has(super::mod_loader::LOADER).then(|| super::mod_loader::place(layer, paths))?
    }
}
