//! Finds a LÖVE game's zip.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::virtual_zip::VirtualZip;
use crate::containers::zip;
use crate::disk::VisitedPaths;
use crate::engine::repacked::{self, Repacked};
use crate::engine::traits::{Engine, Game};
use crate::error::Result;
use crate::format::OpenOptions;
use crate::layer::GameFolder;
use crate::path;
use crate::tree::Stack;

const EXTENSION: &str = "love";

pub struct Love;

impl Engine for Love {
    /// A fused program ignores any other game that it is given.
    fn ranked_archives(&self, folder: &GameFolder) -> Vec<Vec<PathBuf>> {
        let mut ranks = folder.programs_by_system();
        for rank in &mut ranks {
            rank.retain(|program| is_fused(folder, program));
        }
        let games = folder.files().filter(|file| self.is_named_as_archive(path::bytes(file)));
        ranks.push(games.map(Into::into).collect());
        ranks
    }

    fn is_named_as_archive(&self, name: &[u8]) -> bool {
        path::has_extension(name, EXTENSION)
    }

    fn recognise(&self, stack: &Stack) -> Result<Option<Game>> {
        let Some((_, layer)) = stack.game_with_archive(&zip::FORMAT) else { return Ok(None) };
        let name = repacked::archive_name(stack).unwrap_or_default();
        let layout = VirtualZip::new(stack.context(), &name, layer.archive());
        Ok(Some(Game {
            archives: vec![name.clone()],
            derivers: vec![Arc::new(Repacked::new(name, layout))],
            notes: |stack| repacked::notes_on_archives(stack, EXTENSION),
            ..Game::plain("a LÖVE game")
        }))
    }
}

/// Whether a program ends in a zip that has one of the scripts with which LÖVE starts.
fn is_fused(folder: &GameFolder, program: &Path) -> bool {
    let Ok(source) = folder.disk.open(program, &mut VisitedPaths::new()) else { return false };
    let Ok(zip) = (zip::FORMAT.open)(source, &OpenOptions::default()) else { return false };
    (0..zip.len()).any(|entry| matches!(zip.path(entry), Some(b"main.lua" | b"conf.lua")))
}
