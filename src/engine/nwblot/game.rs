//! An NWBLot game: where its volume lies, and which files of a mod can get into that.

use std::path::PathBuf;
use std::sync::Arc;

use super::virtual_volume::VirtualVolume;
use crate::disk::VisitedPaths;
use crate::engine::traits::{Engine, Game};
use crate::error::{Error, Result};
use crate::layer::{ArchiveLayer, File, GameFolder, Layer};
use crate::path;
use crate::tree::Stack;
use crate::volume::segments::{self, SegmentFolder};
use crate::volume::{self, as_volume, hashed, shaders};

/// How many segments of the game's volume a mod or a write could plausibly bring.
const SEGMENTS: usize = 64;

pub struct NwbLot;

impl Engine for NwbLot {
    fn ranked_archives(&self, folder: &GameFolder) -> Vec<Vec<PathBuf>> {
        let mut found = folder.named(b"res");
        found.retain(|res| {
            let listing = SegmentFolder::read(folder.disk, res, &mut VisitedPaths::new());
            listing.is_ok_and(|listing| listing.has_volume())
        });
        vec![found]
    }

    fn is_named_as_archive(&self, name: &[u8]) -> bool {
        segments::stem(name).is_some()
    }

    fn recognise(&self, stack: &Stack) -> Result<Option<Game>> {
        let Some((_, layer)) = stack.game_with_archive(&volume::FORMAT) else { return Ok(None) };
        let Some((folder, id)) =
            as_volume(&*layer.archive().reader).and_then(|volume| volume.location())
        else {
            return Ok(None);
        };
        let res = path::bytes(folder.file_name().unwrap_or_default());
        let segment = |number| path::join(res, id.file_name(number).as_bytes());
        Ok(Some(Game {
            archives: (0..SEGMENTS).map(segment).collect(),
            derivers: vec![Arc::new(VirtualVolume::new(
                stack.context(),
                segment(0),
                layer.archive(),
            ))],
            can_load: is_in_volume,
            ..Game::plain("an NWBLot game")
        }))
    }

    #[cfg(feature = "cli")]
    fn check_build(&self, stack: &Stack, findings: &mut crate::engine::traits::Findings) {
        super::checks::check(stack, findings);
    }

    fn check_options(&self, stack: &Stack) -> Result<()> {
        check_volume_name(stack)
    }
}

/// Whether a file that a mod adds becomes an entry of the virtual volume.
fn is_in_volume(stack: &Stack, path: &[u8], file: &File) -> bool {
    let top = path::components(path).next().unwrap_or_default();
    hashed::TOP_FOLDERS.iter().any(|known| known.eq_ignore_ascii_case(top))
        || stack.layer(file.layer()).and_then(Layer::format) == Some(&volume::FORMAT)
        || path == shaders::INDEX_PATH
}

/// Fails if the stack has volumes, and none is the one that `--volume` names.
pub fn check_volume_name(stack: &Stack) -> Result<()> {
    let context = stack.context();
    let Some(wanted) = &context.options.volume else { return Ok(()) };
    let archives = || stack.layers().iter().filter_map(Layer::archive);
    if archives().filter_map(ArchiveLayer::own_name).any(|name| name.eq_ignore_ascii_case(wanted)) {
        return Ok(());
    }
    let Some((folder, _)) =
        archives().find_map(|layer| as_volume(&*layer.archive().reader)?.location())
    else {
        return Ok(());
    };
    let listing = SegmentFolder::read(&context.disk, folder, &mut VisitedPaths::new())?;
    let others = listing.describe(&context.disk)?;
    Err(Error::refused(format!("has no volume named '{wanted}', only {others}")).at(folder))
}
