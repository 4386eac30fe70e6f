//! Reads a file between its lookup and its first read, while the reader is still waking up.
//!
//! That is done only if the file looked up before it was read too. So a reader who turns to mere
//! `stat` calls wastes one small file.

use crate::layer::File;

/// A larger file takes longer to read than its reader takes to wake up.
const LARGEST_FILE: u64 = 128 << 10;

/// The file that one worker has read ahead, and whether doing so has been paying.
#[derive(Default)]
pub struct LookupReadAhead {
    /// The serial of the latest file to be looked up, and whether a read of it followed.
    looked_up: Option<u64>,
    was_read: bool,
    /// Its size, if its checked content is at the start of `bytes`.
    size: Option<usize>,
    bytes: Vec<u8>,
}

impl LookupReadAhead {
    /// Notes a lookup of `file`, and reads the file if the previous lookup was followed by a read. If
    /// that fails, the real read reports the error.
    pub fn note_lookup(&mut self, file: &File) {
        self.looked_up = Some(file.serial());
        self.size = None;
        if std::mem::take(&mut self.was_read)
            && file.rough_size() <= LARGEST_FILE
            && let Ok(payload) = file.open()
        {
            let size = payload.size() as usize;
            self.bytes.resize(self.bytes.len().max(size), 0);
            self.size = payload.read_whole(&mut self.bytes[..size]).ok().map(|()| size);
        }
    }

    /// Notes a read, and returns its bytes if the file was read ahead. The bytes are forgotten once the
    /// last of them has been returned.
    pub fn note_read(&mut self, file: &File, offset: u64, length: u32) -> Option<&[u8]> {
        let is_it = self.looked_up == Some(file.serial());
        self.was_read |= is_it;
        let size = self.size.filter(|_| is_it)?;
        let rest = &self.bytes[offset.min(size as u64) as usize..size];
        self.size = self.size.filter(|_| rest.len() > length as usize);
        Some(&rest[..rest.len().min(length as usize)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::Disk;
    use crate::layer::{Kind, Spec};
    use crate::tree::Options;

    #[test]
    fn a_read_is_foreseen_only_after_a_lookup_that_was_read() {
        let layers = vec![Spec::new(Kind::Source, "tests/fixtures/cecal/game.cecal".into())];
        let stack = crate::engine::open(&Options { layers, ..Options::default() }, Disk::default())
            .unwrap()
            .stack;
        let file = stack.root().get(b"settings.json").unwrap().file().unwrap();
        let content = file.open().unwrap().read().unwrap();
        let mut ahead = LookupReadAhead::default();

        ahead.note_lookup(file);
        assert_eq!(ahead.note_read(file, 0, 4096), None);
        ahead.note_lookup(file);
        assert_eq!(ahead.note_read(file, 2, 3), Some(&content[2..5]));
        assert_eq!(ahead.note_read(file, 5, 4096), Some(&content[5..]));
        assert_eq!(ahead.note_read(file, 0, 4096), None);
        ahead.note_lookup(file);
        assert_eq!(ahead.note_read(file, u64::MAX, 1), Some(&[][..]));
        ahead.note_lookup(file);
        ahead.note_lookup(file);
        assert_eq!(ahead.note_read(file, 0, 4096), None);
    }
}
