//! The index of the pak that a Polyphase game gets in place of its own.

use xxhash_rust::xxh3::xxh3_128;

use crate::engine::trimmed::{Index, IndexEntry};
use crate::error::Result;
use crate::layer::{ArchiveLayer, Layer};
use crate::pak::writer::{self, Placed};
use crate::pak::{Pepper, container, rules};
use crate::tree::Stack;

/// The engine finds its shaders by listing this folder of the pak, and lists the disk only if the pak
/// has none. A game crashes if just some of its shaders are loose.
const SHADER_FOLDER: &[u8] = b"Engine/Shaders/GLSL/bin";

/// Writes the header and the index of a virtual pak.
pub struct PakIndex {
    pepper: Pepper,
    has_shaders: bool,
}

impl PakIndex {
    pub fn new(stack: &Stack, pak: &ArchiveLayer) -> Self {
        let tree = stack.archive_tree(&Layer::Archive(pak.clone()));
        Self {
            pepper: stack.context().options.pepper,
            has_shaders: tree.is_some_and(|tree| tree.folder_at(SHADER_FOLDER).is_some()),
        }
    }
}

impl Index for PakIndex {
    const HEADER_SIZE: u64 = writer::DATA_START;

    /// A pak that works on Windows must still do so once it has been padded.
    fn size_limit(&self, unpadded_size: u64) -> u64 {
        if unpadded_size < rules::PORTABLE_SIZE { rules::PORTABLE_SIZE } else { u32::MAX.into() }
    }

    fn packed_folder(&self) -> Option<&'static [u8]> {
        self.has_shaders.then_some(SHADER_FOLDER)
    }

    fn stored_form(&self, path: &[u8], plain: Vec<u8>) -> Vec<u8> {
        container::wrap(&plain, container::salt(path, xxh3_128(&plain)), self.pepper)
    }

    fn write(&self, entries: &[IndexEntry], position: u64) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut placed = Vec::with_capacity(entries.len());
        for entry in entries {
            placed.push(Placed {
                key: &entry.path,
                position: entry.position as u32,
                stored_size: entry.size as u32,
            });
        }
        // Of two records with one key, the engine takes the first.
        placed.sort_by_key(|entry| entry.key);
        placed.dedup_by_key(|entry| entry.key);
        writer::header_and_index(&placed, position as u32, self.pepper)
    }
}
