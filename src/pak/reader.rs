//! Reads a pak's index. An entry's own header is checked only when the entry is read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashSet;
use memmap2::MmapMut;
use zerocopy::{FromBytes, FromZeros};

use super::layout::{HEADER_SIZE, Header, MAGIC, RECORD_SIZE, Record, VERSION, key_hash};
use super::{Pepper, container, fnv32, rules};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{At, Error, ErrorKind, Result, ensure};
use crate::format::{Fault, Format, Payload, Reader};
use crate::limits;
use crate::path::Case;

const WRAPPING: u64 = container::HEADER_SIZE as u64;

/// The peppers with which a pak may be scrambled. They are tried in turn.
pub struct Peppers(pub Vec<Pepper>);

pub static FORMAT: Format = Format {
    name: "pak",
    version: VERSION,
    magic: MAGIC,
    is_found_in: |_| false,
    locate: None,
    open: |disk_file, options| {
        Ok(Box::new(Pak::open(
            disk_file,
            options.get().map_or(&[Pepper::default()], |Peppers(all)| all),
        )?))
    },
    case: Case::Sensitive,
    has_meaningful_order: false,
    is_general_purpose: false,
    stays_whole_as_mod: false,
    skips: rules::skips,
    enters: rules::enters,
};

/// An open pak, with its whole index in memory and unscrambled.
struct Pak {
    disk_file: Arc<DiskFile>,
    pepper: Pepper,
    count: usize,
    /// Decoded: the records, then the keys.
    index: MmapMut,
    /// The salt and the checksum of each entry that has been opened, else 0. They are not in the
    /// index, and must outlive a change to the file, when only they can vouch for the entry.
    headers: Box<[AtomicU64]>,
}

impl Pak {
    /// Takes the first of `peppers` that unscrambles the index.
    fn open(disk_file: DiskFile, peppers: &[Pepper]) -> Result<Self> {
        let size = disk_file.size();
        let header = Header::read_from_bytes(&disk_file.head(HEADER_SIZE)?)
            .map_err(|_| Error::corrupt(format!("cut off: {size} bytes hold no pak header")))?;
        ensure!(
            header.version == VERSION,
            unsupported,
            "pak version {} is unsupported: this arcfs reads version {VERSION}",
            header.version
        );
        ensure!(header.check == header.own_check(), corrupt, "the pak's header fails its checksum");

        let count = u64::from(header.count.get());
        let position = header.index_position.get().into();
        let stored = header.index_size.get().into();
        ensure!(
            disk_file.holds(position, stored),
            corrupt,
            "cut off: its index ends at byte {}, but the file has {size} bytes",
            position + stored
        );
        let wrapper =
            read_header(&disk_file, size, position, stored).map_err(|e| e.about(b"the index"))?;
        let length = wrapper.size().min(stored - WRAPPING);
        let records = count * RECORD_SIZE as u64;
        ensure!(length == wrapper.size(), corrupt, "its index is cut short");
        ensure!(
            records <= length,
            corrupt,
            "its index of {length} bytes cannot hold {count} entries"
        );
        limits::check_entries(count)?;
        limits::check_name_bytes(length - records)?;

        let mut index = disk_file.read_index(position + WRAPPING, length)?;
        let unscrambles = |&pepper: &Pepper| {
            wrapper.keystream(pepper).apply(0, &mut index);
            let passes = wrapper.checksum().is_none_or(|sum| sum == fnv32::hash(&index));
            if !passes {
                // A second application undoes the first.
                wrapper.keystream(pepper).apply(0, &mut index);
            }
            passes
        };
        let pepper = peppers.iter().copied().find(unscrambles).ok_or_else(|| {
            Error::corrupt(
                "its index fails its checksum: the pak is damaged, or was made with other peppers \
                 (give the studio's own with --pepper A,B)",
            )
        })?;
        let headers = <[AtomicU64]>::new_box_zeroed_with_elems(count as usize)
            .map_err(|_| std::io::Error::from(std::io::ErrorKind::OutOfMemory))?;
        let pak =
            Self { disk_file: Arc::new(disk_file), pepper, count: count as usize, index, headers };
        // Keys may overlap, so the index's size does not bound their sum.
        let mut total = 0;
        for key in (0..pak.count).filter_map(|entry| pak.path(entry)) {
            limits::check_path_length(key.len())?;
            total += key.len() as u64;
        }
        limits::check_name_bytes(total)?;
        Ok(pak)
    }

    fn record(&self, entry: usize) -> &Record {
        let bytes = &self.index[entry * RECORD_SIZE..][..RECORD_SIZE];
        Record::ref_from_bytes(bytes).expect("the slice has a record's size")
    }

    /// The entry's own header, which must agree with the index.
    fn header(&self, entry: usize) -> Result<container::Header> {
        let (position, stored) = self.span(entry);
        if let known @ 1.. = self.headers[entry].load(Ordering::Relaxed) {
            return Ok(container::Header::new(
                (stored - WRAPPING) as u32,
                (known >> 32) as u32,
                known as u32,
            ));
        }
        let header = match read_header(&*self.disk_file, self.disk_file.size(), position, stored) {
            // Nothing of this entry has been given out, so its checksum rules out any mixture.
            Err(error) if error.kind() == ErrorKind::Changed && self.seems_unchanged()? => {
                read_header(
                    &*self.disk_file.as_it_is_now()?.0,
                    self.disk_file.size(),
                    position,
                    stored,
                )
            }
            header => header,
        }?;
        ensure!(
            header.size() == stored - WRAPPING,
            corrupt,
            "damaged: its header states {} bytes, but {} are stored",
            header.size(),
            stored - WRAPPING
        );
        if let Some(checksum) = header.checksum() {
            let both = u64::from(header.salt()) << 32 | u64::from(checksum);
            self.headers[entry].store(both, Ordering::Relaxed);
        }
        Ok(header)
    }

    /// Whether the pak seems to have its old bytes despite a new stamp, as after a `chmod` that sent no
    /// event.
    fn seems_unchanged(&self) -> Result<bool> {
        Ok(!self.disk_file.baseline().is_written()
            && self.disk_file.stamp_now()?.same_bytes(self.disk_file.stamp()))
    }
}

impl Reader for Pak {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.disk_file)
    }

    fn len(&self) -> usize {
        self.count
    }

    /// It returns `None` if the record points outside the keys.
    fn path(&self, entry: usize) -> Option<&[u8]> {
        let record = self.record(entry);
        let keys = &self.index[self.count * RECORD_SIZE..];
        keys.get(record.key_position.get() as usize..)?.get(..record.key_length.get() as usize)
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        let record = self.record(entry);
        (record.position.get().into(), record.stored_size.get().into())
    }

    /// An entry too small to be a container is never called empty, since nobody would then read it
    /// and learn of the damage.
    fn size(&self, entry: usize) -> u64 {
        let stored = self.span(entry).1;
        stored.checked_sub(WRAPPING).unwrap_or(stored.max(1))
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let header = self.header(entry).at(self.disk_file.path())?;
        let (position, size) = self.span(entry);
        let stored = Payload::new(self.disk_file.clone(), position, size, None);
        Ok(header.unscramble(stored, self.pepper, container::DAMAGED))
    }

    fn index_size(&self) -> u64 {
        (HEADER_SIZE + container::HEADER_SIZE + self.index.len()) as u64
    }

    fn faults(&self) -> Vec<Fault> {
        let mut seen = HashSet::default();
        let hash = |entry| self.record(entry).key_hash.get();
        let mut cause = |entry| {
            let Some(key) = self.path(entry) else { return Some("its key lies outside the index") };
            if hash(entry) != key_hash(key) {
                Some("its key hash is wrong, so the engine's lookup misses it")
            } else if entry > 0 && hash(entry - 1) > hash(entry) {
                Some("its record is out of hash order, which breaks the engine's binary search")
            } else if key.contains(&b'\\') || key.starts_with(b"./") {
                Some("its key has a '\\' or starts with './', so the engine's lookup misses it")
            } else if !seen.insert(key) {
                Some("an earlier entry has the same key")
            } else {
                None
            }
        };
        let fault = |entry| Some(Fault { entry: Some(entry), cause: cause(entry)? });
        let too_large = Fault { entry: None, cause: rules::TOO_LARGE };
        let too_large = (self.disk_file.size() >= rules::PORTABLE_SIZE).then_some(too_large);
        (0..self.count).filter_map(fault).chain(too_large).collect()
    }
}

fn read_header(
    disk_file: &dyn ReadAt,
    size: u64,
    position: u64,
    stored: u64,
) -> Result<container::Header> {
    ensure!(position + stored <= size, corrupt, "damaged: it lies past the end of the file");
    let mut bytes = [0; container::HEADER_SIZE];
    let bytes = &mut bytes[..stored.min(WRAPPING) as usize];
    disk_file.read_at(position, bytes)?;
    container::Header::parse(bytes).ok_or_else(|| Error::corrupt("damaged: not a PLYOBF container"))
}
