//! Small files, read and checked before anybody has asked for them.
//!
//! They are kept by serial, so the content of one version is never taken for another's. A file that
//! fails is left out in silence: a reader who asks for it gets the error then.

use std::ops::Range;

use crate::layer::File;

/// A larger file costs more in copying than in round trips, and the kernel reads ahead in it.
const LARGEST_FILE: u64 = 128 << 10;

pub fn is_small(file: &File) -> bool {
    (1..=LARGEST_FILE).contains(&file.rough_size())
}

/// The checked content of a few small files. Each thread that reads ahead has its own.
#[derive(Default)]
pub struct ReadAheadBuffer {
    bytes: Vec<u8>,
    /// Each file's serial, and its place in `bytes`.
    places: Vec<(u64, Range<usize>)>,
}

impl ReadAheadBuffer {
    pub fn clear(&mut self) {
        self.places.clear();
    }

    pub fn fill(&mut self, file: &File) {
        if let Some(place) = self.read(file) {
            self.places.push((file.serial(), place));
        }
    }

    /// A part of a file that is in the buffer. With its last byte, the file leaves it.
    pub fn take_part(&mut self, file: &File, offset: u64, length: u32) -> Option<&[u8]> {
        let at = self.position(file)?;
        let place = self.places[at].1.clone();
        let rest = &self.bytes[place.start + offset.min(place.len() as u64) as usize..place.end];
        if rest.len() <= length as usize {
            self.places.remove(at);
        }
        Some(&rest[..rest.len().min(length as usize)])
    }

    pub fn take_or_read(&mut self, file: &File) -> Option<&[u8]> {
        let buffered = self.position(file).map(|at| self.places.remove(at).1);
        buffered.or_else(|| self.read(file)).map(|place| &self.bytes[place])
    }

    fn position(&self, file: &File) -> Option<usize> {
        self.places.iter().position(|(serial, _)| *serial == file.serial())
    }

    /// Reads into the room after the files that are there.
    fn read(&mut self, file: &File) -> Option<Range<usize>> {
        let payload = is_small(file).then(|| file.open().ok())??;
        let start = self.places.last().map_or(0, |(_, place)| place.end);
        let place = start..start + payload.size() as usize;
        self.bytes.resize(self.bytes.len().max(place.end), 0);
        payload.read_whole(&mut self.bytes[place.clone()]).ok().map(|()| place)
    }
}
