//! The Popcorning Guinea Pig engine, whose archive is a `.cecal`. It reads a loose file where
//! the archive has no entry.

use std::path::PathBuf;
use std::sync::Arc;

use super::traits::{Engine, Game};
use super::trimmed::{Index, IndexEntry, Trimmed};
use crate::archive::{self, writer::Toc};
use crate::error::Result;
use crate::format::Format;
use crate::layer::{File, GameFolder};
use crate::path;
use crate::tree::Stack;

/// The names that the engine tries after those of its own program.
const USUAL_NAMES: [&[u8]; 2] = [b"game.cecal", b"assets.cecal"];

pub struct Cecal;

impl Engine for Cecal {
    fn ranked_archives(&self, folder: &GameFolder) -> Vec<Vec<PathBuf>> {
        let mut own: Vec<_> =
            own_names(folder).iter().flat_map(|name| folder.named(name)).collect();
        own.sort();
        own.dedup();
        let mut ranks = vec![own];
        ranks.extend(USUAL_NAMES.map(|name| folder.named(name)));
        ranks
    }

    fn is_named_as_archive(&self, name: &[u8]) -> bool {
        path::has_extension(name, "cecal")
    }

    fn recognise(&self, stack: &Stack) -> Result<Option<Game>> {
        let Some((folder, _)) = stack.game_with_archive(&archive::FORMAT) else { return Ok(None) };
        let mut archives = own_names(&GameFolder::read(&stack.context().disk, folder)?);
        archives.extend(USUAL_NAMES.map(Vec::from));
        Ok(Some(Game {
            archives,
            takes_backslashes: true,
            falls_back_from: Some(&archive::FORMAT),
            derivers: vec![Arc::new(Trimmed::new(stack, CecalIndex)?)],
            ..Game::plain("a cecal game")
        }))
    }

    fn loose_first(&self, format: &Format) -> Option<&'static [u8]> {
        (*format == archive::FORMAT).then_some(archive::rules::SETTINGS)
    }
}

/// The names of archives that are named after one of the folder's programs.
fn own_names(folder: &GameFolder) -> Vec<Vec<u8>> {
    let mut names = Vec::new();
    for program in folder.executables() {
        if path::has_extension(path::bytes(program), "cecal") {
            continue;
        }
        // On Linux a name such as `My.Game` has no extension to drop.
        for stem in [program.file_stem(), program.file_name()].into_iter().flatten() {
            names.push([path::bytes(stem), b".cecal"].concat());
        }
    }
    names
}

/// Writes the header and the table of contents of a virtual cecal.
struct CecalIndex;

impl Index for CecalIndex {
    const HEADER_SIZE: u64 = archive::writer::DATA_START;

    fn write(&self, entries: &[IndexEntry], position: u64) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut toc = Toc::default();
        for entry in entries {
            let stored_hash = match &entry.file {
                File::Packed(source, number) => {
                    archive::stored_hash(&*source.reader, *number as usize)
                }
                _ => None,
            };
            let hash = match stored_hash {
                Some(hash) => hash,
                None => entry.file.open()?.content_hash()?,
            };
            toc.push_at(&entry.path, entry.position, entry.size, hash);
        }
        Ok(toc.finish_at(position))
    }
}
