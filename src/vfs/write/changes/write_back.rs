//! Writing to a file that the game is shown in an altered form.
//!
//! The game writes back what it read, alteration included. So it writes to a scratch copy, and after
//! each change the real file gets that content with the alteration undone.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::vfs::write::entry::{Entry, Real};
use crate::vfs::write::home::Home;
use crate::vfs::write::real::read_pieces;
use crate::vfs::write::tree::WritableTree;

/// Such a file holds settings. One that grows past this is refused.
const LARGEST: u64 = 16 << 20;

impl WritableTree {
    pub(super) fn needs_write_back(&self, entry: &Entry, home: Home) -> bool {
        !matches!(home, Home::Kept(_)) && self.vfs.is_altered(&entry.path())
    }

    pub(crate) fn write_back(&self, path: &[u8], scratch: &File) -> io::Result<()> {
        let at = {
            let _changing = self.lock_names_to_change();
            let entry = self.entry_at(path)?;
            self.destination(&entry, self.top_home())?
        };
        // The game may keep a link here, which its own write would follow too.
        let mut options = File::options();
        options.write(true).create(true).mode(0o644);
        let real = options.open(at.directory.path_to(&at.name))?;
        self.write_unaltered(path, scratch, &real)
    }

    /// Undoes the alteration in a file that is being renamed to `path`.
    pub(super) fn undo_alteration(&self, path: &[u8], real: &Real) -> io::Result<()> {
        let file = real.open(OFlags::RDWR)?;
        self.write_unaltered(path, &file, &file)
    }

    fn write_unaltered(&self, path: &[u8], from: &File, to: &File) -> io::Result<()> {
        if from.metadata()?.len() > LARGEST {
            return Err(Errno::FBIG.into());
        }
        let mut altered = Vec::new();
        read_pieces(from, LARGEST, |piece| {
            altered.extend(piece);
            Ok(())
        })?;
        let content = self.vfs.unaltered(path, &altered);
        to.write_all_at(&content, 0)?;
        to.set_len(content.len() as u64)
    }
}
