//! Reads and checks the TOC.

use std::sync::Arc;

use memmap2::MmapMut;
use xxhash_rust::xxh3::Xxh3Default;
use zerocopy::FromBytes;

use super::layout::{HEADER_SIZE, Header, MAGIC, RECORD_SIZE, Record, VERSION, in_either_order};
use super::rules;
use crate::disk::disk_file::{DiskFile, ReadAt, index_memory};
use crate::error::{Error, Result, ensure};
use crate::format::{Checksum, Digest, Fault, Format, Payload, Reader};
use crate::limits;
use crate::path::{Case, Escaped};

/// The TOC's size is not stored, so it is read in steps of this much, as far as its records go.
const STEP: usize = 1 << 20;

pub static FORMAT: Format = Format {
    name: "cecal",
    version: VERSION,
    magic: MAGIC,
    is_found_in: |_| false,
    locate: None,
    open: |disk_file, _| Ok(Box::new(Cecal::open(disk_file)?)),
    case: Case::Insensitive,
    has_meaningful_order: true,
    is_general_purpose: false,
    stays_whole_as_mod: false,
    skips: rules::skips,
    enters: rules::enters,
};

/// An open `.cecal`, with its whole TOC in memory and checked.
struct Cecal {
    disk_file: Arc<DiskFile>,
    toc: MmapMut,
    /// Where each record starts in `toc`, and where the last one ends.
    starts: Vec<u32>,
}

impl Cecal {
    fn open(disk_file: DiskFile) -> Result<Self> {
        let size = disk_file.size();
        let header = Header::read_from_bytes(&disk_file.head(HEADER_SIZE)?)
            .map_err(|_| Error::corrupt(format!("cut off: {size} bytes hold no cecal header")))?;
        let position = header.toc_position.get();
        let count = u64::from(header.count.get());
        ensure!(
            header.version == VERSION,
            unsupported,
            "cecal version {} is unsupported: this arcfs reads version {VERSION}",
            header.version
        );
        ensure!(
            header.reserved == 0,
            unsupported,
            "unsupported header flags {:#x}",
            header.reserved
        );
        ensure!(
            position >= HEADER_SIZE as u64,
            corrupt,
            "its table of contents is at byte {position}, inside the header: it was never finished"
        );
        let fixed = count * RECORD_SIZE as u64;
        ensure!(
            disk_file.holds(position, fixed),
            corrupt,
            "cut off or damaged: {count} records at byte {position} do not fit in its {size} bytes"
        );
        limits::check_entries(count)?;

        let most = fixed + (count * u64::from(u16::MAX)).min(limits::NAME_BYTES + STEP as u64);
        let toc = index_memory(most.min(size - position))?;
        let mut cecal = Self { disk_file: Arc::new(disk_file), toc, starts: vec![0] };
        cecal.read_toc(position, count as usize)?;
        Ok(cecal)
    }

    fn read_toc(&mut self, position: u64, count: usize) -> Result<()> {
        let mut at = 0;
        let mut filled = 0;
        for number in 1..=count {
            if filled < self.toc.len().min(at + RECORD_SIZE + usize::from(u16::MAX)) {
                let end = self.toc.len().min(filled + STEP);
                self.disk_file.read_at(position + filled as u64, &mut self.toc[filled..end])?;
                filled = end;
            }
            let cut_off = || Error::corrupt(format!("cut off in record {number} of {count}"));
            let (record, rest) =
                Record::ref_from_prefix(&self.toc[at..filled]).map_err(|_| cut_off())?;
            let path = rest.get(..record.path_length.get().into()).ok_or_else(cut_off)?;
            self.check(record, path)?;
            at += RECORD_SIZE + path.len();
            limits::check_name_bytes((at - number * RECORD_SIZE) as u64)?;
            self.starts.push(at as u32);
        }
        self.starts.shrink_to_fit();
        Ok(())
    }

    fn check(&self, record: &Record, path: &[u8]) -> Result<()> {
        limits::check_path_length(path.len())?;
        let position = record.position.get();
        let size = record.size.get();
        let name = Escaped(path);
        ensure!(
            record.flags == 0,
            unsupported,
            "entry '{name}' has unsupported flags {:#x}: a newer packer may have written it",
            record.flags
        );
        ensure!(
            self.disk_file.holds(position, size) && (position >= HEADER_SIZE as u64 || size == 0),
            corrupt,
            "entry '{name}' ({size} bytes at {position}) lies outside the file's data"
        );
        Ok(())
    }

    fn record(&self, entry: usize) -> &Record {
        let bytes = &self.toc[self.starts[entry] as usize..][..RECORD_SIZE];
        Record::ref_from_bytes(bytes).expect("the slice has a record's size")
    }
}

/// The hash of a cecal's entry, in the byte order that its record has. It is `None` for another format.
pub fn stored_hash(reader: &dyn Reader, entry: usize) -> Option<u128> {
    let cecal = (reader as &dyn std::any::Any).downcast_ref::<Cecal>()?;
    Some(u128::from_be_bytes(cecal.record(entry).hash))
}

impl Reader for Cecal {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.disk_file)
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.toc[self.starts[entry] as usize + RECORD_SIZE..self.starts[entry + 1] as usize])
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        let record = self.record(entry);
        (record.position.get(), record.size.get())
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let (position, size) = self.span(entry);
        let checksum = self.content_hash(entry).map(|hash| Checksum::new(hash, Xxh3::start));
        Ok(Payload::new(self.disk_file.clone(), position, size, checksum))
    }

    fn content_hash(&self, entry: usize) -> Option<u128> {
        Some(in_either_order(u128::from_be_bytes(self.record(entry).hash)))
    }

    fn index_size(&self) -> u64 {
        HEADER_SIZE as u64 + u64::from(self.starts[self.len()])
    }

    fn faults(&self) -> Vec<Fault> {
        rules::faults(self)
    }
}

struct Xxh3(Xxh3Default);

impl Xxh3 {
    fn start() -> Box<dyn Digest> {
        Box::new(Self(Xxh3Default::new()))
    }
}

impl Digest for Xxh3 {
    fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    fn value(&self) -> u128 {
        in_either_order(self.0.digest128())
    }
}
