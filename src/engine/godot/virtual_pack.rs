//! The pack that a Godot game gets in place of its own. A program that holds its pack keeps its place.

use std::sync::Arc;

use crate::engine::repacked::{Entry, Layout};
use crate::engine::virtual_archive::{Content, PAGE, Spacing, VirtualArchive};
use crate::error::{Error, Result};
use crate::format::{Payload, Reader, composed};
use crate::godot::layout::{self, Dialect, Record};
use crate::godot::{self, Pack};
use crate::layer::File;
use crate::path;
use crate::tree::Stack;

/// The directory may grow to twice its first size and this much more, while the game runs.
const SPARE_ROOM: u64 = 1 << 20;

pub struct VirtualPack {
    archive: Arc<VirtualArchive>,
    dialect: Dialect,
    /// The size of the program before the pack, or 0.
    start: u64,
    /// The size of the real file. Windows refuses a program that is shorter than its sections say.
    least_size: u64,
}

impl VirtualPack {
    pub fn new(path: &[u8], own: &Pack, stack: &Stack) -> Self {
        let mut directory_size = 0;
        stack.root().walk(b"", &mut |path, _| directory_size += own.dialect.record_size(path));
        let room = (2 * directory_size + SPARE_ROOM).next_multiple_of(PAGE);
        let spacing = Spacing::preferred(stack.context());
        Self {
            archive: VirtualArchive::new(stack.context(), path, own.program(), room, spacing),
            dialect: own.dialect,
            start: own.start,
            least_size: if own.start == 0 { 0 } else { own.disk_files()[0].size() },
        }
    }

    fn place(&self, (path, file): Entry) -> Record {
        let mut md5 = [0; 16];
        if let File::Packed(archive, entry) = &file
            && let Some(pack) = godot::as_pack(&*archive.reader)
        {
            let own = pack.record(*entry as usize);
            // The engine has the key to an encrypted entry, so it gets the very bytes that are stored.
            if own.flags != 0 {
                let (start, _) = self.archive.place(b"", Content::Archive(archive.clone()));
                return Record { path, position: start + own.position, ..*own };
            }
            md5 = own.md5;
        }
        let (position, size) = self.archive.place(&path, Content::File(file));
        Record { path, position, size, md5, flags: 0 }
    }
}

impl Layout for VirtualPack {
    fn lay_out(&self, entries: Vec<Entry>) -> Result<Payload> {
        let paths = entries.iter().map(|(path, _)| &path[..]);
        if self.dialect.head_size(paths) > self.archive.index_room() {
            let error =
                Error::refused("the mods have gained more files than its directory has room for");
            return Err(error.hint("they are loaded once `arcfs play` is started again"));
        }
        let records: Vec<_> = entries.into_iter().map(|entry| self.place(entry)).collect();
        self.archive.grow_to(self.least_size);
        let dialect = self.dialect;
        let start = self.start;
        let pack = self.archive.version(move |_| dialect.head(start, &records));
        if start == 0 {
            return Ok(pack);
        }
        let footer = Payload::in_memory(layout::footer(pack.size() - start));
        Ok(composed::joined(pack, footer))
    }

    fn is_read_from_disk(&self, path: &[u8]) -> bool {
        let is_for_mod_loader = path::split(path).0 == b"mods" && path::has_extension(path, "zip");
        path == b"override.cfg" || path::has_extension(path, "pck") || is_for_mod_loader
    }
}
