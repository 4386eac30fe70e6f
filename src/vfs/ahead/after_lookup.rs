//! Reads a small file in the short time between the reply to its LOOKUP and the arrival of its
//! READ.
//!
//! A program that opens files by path sends those two requests for each file, and the worker would
//! be idle between them. The worker reads ahead only if the previous file that was looked up was
//! then read. So a program that turns to mere `stat` calls wastes the read of one small file at
//! most.

use crate::layer::File;

/// The largest file that is read ahead. A larger one takes longer to read than its READ takes to
/// arrive.
const LARGEST_FILE: u64 = 128 << 10;

/// One worker thread's read-ahead: the file that it has read, and whether the last lookup led to a
/// read.
#[derive(Default)]
pub struct LookupReadAhead {
    /// The version id of the latest file to be looked up, and whether a read of it followed.
    looked_up: Option<u64>,
    was_read: bool,
    /// The size of that file, if its verified content is at the start of `bytes`.
    size: Option<usize>,
    bytes: Vec<u8>,
}

impl LookupReadAhead {
    /// Notes a lookup of `file`, and reads the file if the previous lookup was followed by a read.
    /// An error is ignored here, because the READ that follows will meet and report it.
    pub fn note_lookup(&mut self, file: &File) {
        self.looked_up = Some(file.version_id());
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
        let is_same_file = self.looked_up == Some(file.version_id());
        self.was_read |= is_same_file;
        let size = self.size.filter(|_| is_same_file)?;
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
