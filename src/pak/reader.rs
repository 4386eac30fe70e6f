//! Reads a pak's index. An entry's own header is checked only when the entry is read.

use std::sync::Arc;

use memmap2::MmapMut;
use zerocopy::FromBytes;

use super::layout::{HEADER_SIZE, Header, RECORD_SIZE, Record, VERSION};
use super::{Pepper, container, fnv32};
use crate::error::{Error, Result, ensure};
use crate::limits;
use crate::source::{ReadAt, Source};

const WRAPPING: u64 = container::HEADER_SIZE as u64;

pub struct Pak {
    source: Arc<Source>,
    pepper: Pepper,
    count: usize,
    /// Decoded: the records, then the keys.
    index: MmapMut,
}

impl Pak {
    /// Opens a file that starts with the magic. `fallback` is tried if `pepper` does not fit.
    pub fn open(source: Source, mut pepper: Pepper, fallback: Option<Pepper>) -> Result<Self> {
        let size = source.size();
        let header = Header::read_from_bytes(&source.head(HEADER_SIZE)?)
            .map_err(|_| Error::corrupt(format!("cut off: {size} bytes hold no pak header")))?;
        ensure!(
            header.version == VERSION,
            unsupported,
            "pak version {} is unsupported: this arcfs reads version {VERSION}",
            header.version
        );
        ensure!(header.check == header.own_check(), corrupt, "the pak's header fails its checksum");

        let count = u64::from(header.count.get());
        let (position, stored) =
            (header.index_position.get().into(), header.index_size.get().into());
        ensure!(
            source.holds(position, stored),
            corrupt,
            "cut off: its index ends at byte {}, but the file has {size} bytes",
            position + stored
        );
        let wrapper = read_header(&source, position, stored).map_err(|e| e.about(b"the index"))?;
        let (length, records) = (wrapper.size().min(stored - WRAPPING), count * RECORD_SIZE as u64);
        ensure!(length == wrapper.size(), corrupt, "its index is cut short");
        ensure!(
            records <= length,
            corrupt,
            "its index of {length} bytes cannot hold {count} entries"
        );
        limits::check_entries(count)?;
        limits::check_name_bytes(length - records)?;

        let mut index = source.read_index(position + WRAPPING, length)?;
        wrapper.keystream(pepper).apply(0, &mut index);
        let passes = |index: &[u8]| wrapper.checksum().is_none_or(|sum| sum == fnv32::hash(index));
        let mut is_sound = passes(&index);
        if let Some(other) = fallback.filter(|_| !is_sound) {
            [pepper, other].iter().for_each(|&it| wrapper.keystream(it).apply(0, &mut index));
            (pepper, is_sound) = (other, passes(&index));
        }
        ensure!(
            is_sound,
            corrupt,
            "its index fails its checksum: the pak is damaged, or was made with other peppers \
             (give the studio's own with --pepper A,B)"
        );
        let pak = Self { source: Arc::new(source), pepper, count: count as usize, index };
        // Keys may overlap, so the index's size does not bound their sum.
        let mut total = 0;
        for key in (0..pak.count).filter_map(|entry| pak.key(entry)) {
            limits::check_path_length(key.len())?;
            total += key.len() as u64;
        }
        limits::check_name_bytes(total)?;
        Ok(pak)
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn pepper(&self) -> Pepper {
        self.pepper
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// Bytes taken by the header and the index.
    pub fn index_size(&self) -> u64 {
        (HEADER_SIZE + container::HEADER_SIZE + self.index.len()) as u64
    }

    pub fn record(&self, entry: usize) -> &Record {
        let bytes = &self.index[entry * RECORD_SIZE..][..RECORD_SIZE];
        Record::ref_from_bytes(bytes).expect("the slice has a record's size")
    }

    /// `None` if the record points outside the keys.
    pub fn key(&self, entry: usize) -> Option<&[u8]> {
        let (record, keys) = (self.record(entry), &self.index[self.count * RECORD_SIZE..]);
        keys.get(record.key_position.get() as usize..)?.get(..record.key_length.get() as usize)
    }

    /// The position and size of the entry's container.
    pub fn span(&self, entry: usize) -> (u64, u64) {
        let record = self.record(entry);
        (record.position.get().into(), record.stored_size.get().into())
    }

    /// The plain size, as far as the index tells. An entry too small to be a container is never
    /// called empty, since nobody would then read it and learn of the damage.
    pub fn size(&self, entry: usize) -> u64 {
        let stored = self.span(entry).1;
        stored.checked_sub(WRAPPING).unwrap_or(stored.max(1))
    }

    /// The entry's own header, which must agree with the index.
    pub fn header(&self, entry: usize) -> Result<container::Header> {
        let (position, stored) = self.span(entry);
        let header = read_header(&self.source, position, stored)?;
        ensure!(
            header.size() == stored - WRAPPING,
            corrupt,
            "damaged: its header states {} bytes, but {} are stored",
            header.size(),
            stored - WRAPPING
        );
        Ok(header)
    }
}

fn read_header(source: &Source, position: u64, stored: u64) -> Result<container::Header> {
    ensure!(source.holds(position, stored), corrupt, "damaged: it lies past the end of the file");
    let mut bytes = [0; container::HEADER_SIZE];
    let bytes = &mut bytes[..stored.min(WRAPPING) as usize];
    source.read_at(position, bytes)?;
    container::Header::parse(bytes).ok_or_else(|| Error::corrupt("damaged: not a PLYOBF container"))
}
