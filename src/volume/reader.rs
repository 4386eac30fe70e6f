//! Opens a volume by the checks of the engine's loader, and reads across its segments.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;
use zerocopy::FromBytes;

use super::kind::TAG_SIZE;
use super::layout::{HEADER_SIZE, Header, MAGIC, MAGIC_STEM, RECORD_SIZE, Record};
use super::{NameHash, VolumeId};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{At, Error, Result, ensure};
use crate::format::Payload;
use crate::limits;
use crate::path::{Escaped, escaped};

/// A volume's segment files, read as one range of bytes.
pub struct Segments {
    /// The folder or file by which the volume was opened.
    path: PathBuf,
    files: Vec<DiskFile>,
    /// The size of each but the last.
    size: u64,
}

/// An open volume, with its whole index in memory and sorted.
pub struct Volume {
    segments: Arc<Segments>,
    /// It is `None` for a lone file that is not named like a segment.
    id: Option<VolumeId>,
    header: Header,
    /// The records, in hash order.
    index: MmapMut,
    /// Where the records of each bucket start, and where the last ones end.
    starts: Vec<u32>,
}

impl Volume {
    /// The size of each segment but the last.
    pub fn segment_bytes(&self) -> u64 {
        self.header.segment_size.get()
    }

    /// Opens a volume from its segments, of which there is at least one. `id` serves to name a missing
    /// segment.
    pub fn open(path: &Path, id: Option<VolumeId>, segments: Vec<DiskFile>) -> Result<Self> {
        let first = &segments[0];
        let header = read_header(first).at(first.path())?;
        check_segments(&header, id, &segments).at(path)?;
        let mut index = first.read_index(HEADER_SIZE, header.index_size.get()).at(path)?;
        let records = <[Record]>::mut_from_bytes(&mut index).expect("the index is whole records");
        for Record { hash, offset, size } in &*records {
            let end = offset.get().checked_add(size.get());
            let inside = offset.get() >= header.metadata_size.get()
                && end.is_some_and(|end| end <= header.next_free.get());
            ensure!(
                inside,
                corrupt,
                "entry {hash} ({size} bytes at {offset}) lies outside the data"
            );
        }
        records.sort_unstable_by_key(|record| record.hash);
        for pair in records.windows(2) {
            ensure!(
                pair[0].hash != pair[1].hash,
                corrupt,
                "the hash {} occurs twice",
                pair[0].hash
            );
        }
        let mut starts = vec![0; records.len() / 2 + 2];
        for record in &*records {
            starts[bucket(&record.hash, records.len()) + 1] += 1;
        }
        for at in 1..starts.len() {
            starts[at] += starts[at - 1];
        }
        let segments =
            Segments { path: path.into(), files: segments, size: header.segment_size.get() };
        Ok(Self { segments: Arc::new(segments), id, header, index, starts })
    }

    pub fn records(&self) -> &[Record] {
        <[Record]>::ref_from_bytes(&self.index).expect("the index is whole records")
    }

    pub fn find(&self, hash: &NameHash) -> Option<usize> {
        let bucket = bucket(hash, self.records().len());
        let start = self.starts[bucket] as usize;
        let end = self.starts[bucket + 1] as usize;
        let found = self.records()[start..end].binary_search_by(|record| record.hash.cmp(hash));
        found.ok().map(|at| start + at)
    }

    /// Does what `find` does for each hash. It first touches the memory that they will need, so that
    /// the cache misses overlap.
    pub fn find_all<'a>(
        &self,
        hashes: impl Iterator<Item = &'a NameHash> + Clone,
    ) -> Vec<Option<usize>> {
        let records = self.records();
        let starts: Vec<_> =
            hashes.clone().map(|hash| self.starts[bucket(hash, records.len())] as usize).collect();
        let near = starts.iter().flat_map(|&start| records[start..].iter().take(3));
        std::hint::black_box(
            near.fold(0, |all, record| all ^ record.hash.0[0].get() ^ record.hash.0[7].get()),
        );
        hashes.map(|hash| self.find(hash)).collect()
    }

    /// The first bytes of each of these entries, or zeros for one that is too short. Those that lie in
    /// one page share a read.
    pub fn tags(&self, entries: &[u32]) -> Result<Vec<[u8; TAG_SIZE]>> {
        let spans = entries.iter().map(|&entry| self.extent(entry as usize)).zip(0..);
        let mut starts: Vec<_> = spans
            .filter(|(span, _)| span.1 >= TAG_SIZE as u64)
            .map(|(span, at)| (span.0, at))
            .collect();
        starts.sort_unstable();
        let mut tags = vec![[0; TAG_SIZE]; entries.len()];
        let mut page = [0; 4096 + TAG_SIZE];
        for near in starts.chunk_by(|a, b| a.0 / 4096 == b.0 / 4096) {
            let first = near[0].0;
            let last = near[near.len() - 1].0;
            self.segments.read_at(first, &mut page[..(last - first) as usize + TAG_SIZE])?;
            for &(start, at) in near {
                tags[at].copy_from_slice(&page[(start - first) as usize..][..TAG_SIZE]);
            }
        }
        Ok(tags)
    }

    pub fn data(&self) -> &Segments {
        &self.segments
    }

    /// The content of an entry.
    pub fn payload(&self, entry: usize) -> Payload {
        let (offset, size) = self.extent(entry);
        Payload::new(self.segments.clone(), offset, size, None)
    }

    pub fn files(&self) -> &[DiskFile] {
        &self.segments.files
    }

    /// The folder of its segments and its id, unless it is a lone file under another name.
    pub fn location(&self) -> Option<(&Path, VolumeId)> {
        Some((self.files()[0].path().parent()?, self.id?))
    }

    pub fn metadata_size(&self) -> u64 {
        self.header.metadata_size.get()
    }

    /// The offset and the size of an entry.
    pub fn extent(&self, entry: usize) -> (u64, u64) {
        let record = &self.records()[entry];
        (record.offset.get(), record.size.get())
    }

    /// Whether this could be a copy that is still under way: some segments are those of `old`
    /// and some are not. The loader's checks pass such a mixture when the sizes happen to agree.
    pub fn may_be_mixed_with(&self, old: &Self) -> bool {
        let same = |(a, b): (&DiskFile, &DiskFile)| a.stamp().same_bytes(b.stamp());
        let kept = self.files().iter().zip(old.files()).map(same).collect::<Vec<_>>();
        kept.contains(&true) && kept.contains(&false) && !self.is_an_edit_of(old)
    }

    /// Whether the engine's editing in place could have made this from `old`. It appends
    /// payloads, and rewrites the index.
    pub fn is_an_edit_of(&self, old: &Self) -> bool {
        let plausible = |record: &Record| {
            record.offset.get() >= old.header.next_free.get()
                || old.find(&record.hash).is_some_and(|entry| old.records()[entry] == *record)
        };
        self.files()[0].stamp().same_file(old.files()[0].stamp())
            && self.records() != old.records()
            && self.records().iter().all(plausible)
    }
}

/// Hashes are spread evenly, so about two of `count` share a bucket. That spares a search most of
/// its cache misses.
fn bucket(hash: &NameHash, count: usize) -> usize {
    ((u128::from(hash.0[0].get()) * (count / 2 + 1) as u128) >> 64) as usize
}

fn read_header(first: &DiskFile) -> Result<Header> {
    let head = first.head(HEADER_SIZE as usize)?;
    let header = Header::read_from_bytes(&head).map_err(|_| {
        Error::corrupt(format!("cut off: {} bytes hold no volume header", first.size()))
    })?;
    let Header { magic, segment_size, metadata_size, count, index_size, next_free } = &header;
    ensure!(magic.starts_with(MAGIC_STEM), corrupt, "a damaged volume: segment 0 lacks the magic");
    ensure!(
        magic == MAGIC,
        unsupported,
        "volume version {} is unsupported: this arcfs reads version 1",
        Escaped(&magic[MAGIC_STEM.len()..][..1])
    );
    let metadata = metadata_size.get();
    ensure!(
        HEADER_SIZE < metadata && metadata < segment_size.get() && metadata <= next_free.get(),
        corrupt,
        "inconsistent header: metadata size {metadata}, segment size {segment_size}, end {next_free}"
    );
    ensure!(
        count.get().checked_mul(RECORD_SIZE) == Some(index_size.get())
            && index_size.get() <= metadata - HEADER_SIZE,
        corrupt,
        "inconsistent header: {count} entries, an index of {index_size} bytes, room for {metadata}"
    );
    limits::check_entries(count.get())?;
    Ok(header)
}

fn check_segments(header: &Header, id: Option<VolumeId>, segments: &[DiskFile]) -> Result<()> {
    let full = header.segment_size.get();
    let needed = header.next_free.get();
    let count = segments.len();
    ensure!(full.checked_mul(count as u64).is_some(), corrupt, "its segment size overflows");
    for (number, segment) in segments.iter().enumerate() {
        let size = segment.size();
        ensure!(
            size == full || (number + 1 == count && (1..full).contains(&size)),
            corrupt,
            "segment {number} ({}) has {size} bytes, but the segment size is {full}",
            escaped(segment.path())
        );
    }
    let total: u64 = segments.iter().map(DiskFile::size).sum();
    if total < needed && total.is_multiple_of(full) {
        let name =
            id.map_or("it is found by the first one's name".into(), |id| id.file_name(count));
        return Err(Error::corrupt(format!("segment {count} of the volume is missing ({name})")));
    }
    ensure!(total >= needed, corrupt, "cut off: its segments hold {total} of {needed} bytes");
    Ok(())
}

impl ReadAt for Segments {
    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        let full = self.size;
        while !buffer.is_empty() {
            let number = offset / full;
            let position = offset % full;
            let length = (full - position).min(buffer.len() as u64);
            let (now, later) = buffer.split_at_mut(length as usize);
            self.files[number as usize].read_at(position, now)?;
            offset += length;
            buffer = later;
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        &self.path
    }
}
