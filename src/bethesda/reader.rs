//! An open BSA or BA2, and the content of its entries.

use std::io::{self, BufReader};
use std::sync::Arc;

use flate2::bufread::ZlibDecoder;
use lz4_flex::frame::FrameDecoder;

use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cached, Cursor, Decoder, Streams};
use crate::format::encoding::Names;
use crate::format::{Format, OpenOptions, Payload, Reader, fields};
use crate::limits::{self, PathBudget};
use crate::path::Case;

const INPUT_BUFFER: u64 = 64 << 10;
/// LZ4 makes at most this many bytes of one.
const MOST_LZ4_EXPANSION: u64 = 255;

/// Returns `format` with what is true of all Bethesda's formats.
pub const fn of_bethesda(format: Format) -> Format {
    Format {
        case: Case::Insensitive,
        is_general_purpose: false,
        stays_whole_as_mod: true,
        ..format
    }
}

/// How an entry's bytes are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Plain,
    Zlib,
    Lz4Frame,
    Lz4Block,
}

/// Where an entry's bytes lie, and how many they stand for.
#[derive(Clone, Copy)]
pub struct Data {
    pub position: u64,
    pub stored_size: u64,
    pub size: u64,
    pub method: Method,
}

impl Data {
    pub fn plain(position: u64, size: u64) -> Self {
        Self { position, stored_size: size, size, method: Method::Plain }
    }
}

/// The entries of one archive, as its parser adds them.
pub struct Index {
    disk_file: Arc<DiskFile>,
    entries: Vec<(Vec<u8>, Data)>,
    names: Names,
    budget: PathBudget,
}

impl Index {
    pub fn new(disk_file: &Arc<DiskFile>, options: &OpenOptions) -> Result<Self> {
        let names = Names::with_default(options, "windows-1252")?;
        let budget = PathBudget::default();
        Ok(Self { disk_file: disk_file.clone(), entries: Vec::new(), names, budget })
    }

    /// Adds an entry, whose path is as the archive stores it.
    pub fn add(&mut self, path: &[u8], data: Data) -> Result<()> {
        let path = self.names.decode(path, false);
        self.budget.spend(&path)?;
        fields::ensure_within(&self.disk_file, &path, data.position, data.stored_size)?;
        self.entries.push((path, data));
        Ok(())
    }

    pub fn into_reader(self, format: &'static Format, version: u32, size: u64) -> Box<dyn Reader> {
        Box::new(Bethesda { format, version, index_size: size, index: Cached::new(self) })
    }

    /// A bare block has no pieces, so it is decoded whole.
    fn decode_block(&self, data: Data) -> Result<Vec<u8>> {
        let is_possible = data.size <= data.stored_size * MOST_LZ4_EXPANSION;
        ensure!(is_possible, corrupt, "damaged: it ends before its stated size");
        if data.size + data.stored_size > limits::DECODER_BYTES {
            return Err(decoded::too_much_memory());
        }
        let stored = Payload::new(self.disk_file.clone(), data.position, data.stored_size, None);
        lz4_flex::block::decompress(&stored.read()?, data.size as usize)
            .map_err(|error| Error::corrupt(format!("damaged: it cannot be decoded ({error})")))
    }
}

impl Streams for Index {
    fn disk_file(&self) -> &dyn ReadAt {
        &*self.disk_file
    }

    fn start(&self, stream: usize) -> Result<Decoder> {
        let (_, data) = self.entries[stream];
        let input = Cursor::new(self.disk_file.clone(), data.position, data.stored_size);
        let input = BufReader::with_capacity(data.stored_size.min(INPUT_BUFFER) as usize, input);
        Ok(match data.method {
            Method::Plain => Box::new(input),
            Method::Zlib => Box::new(ZlibDecoder::new(input)),
            Method::Lz4Frame => Box::new(FrameDecoder::new(input)),
            Method::Lz4Block => Box::new(io::Cursor::new(self.decode_block(data)?)),
        })
    }
}

/// An open archive of any of Bethesda's formats.
struct Bethesda {
    format: &'static Format,
    version: u32,
    index_size: u64,
    index: Arc<Cached<Index>>,
}

impl Bethesda {
    fn data(&self, entry: usize) -> Data {
        self.index.streams.entries[entry].1
    }
}

impl Reader for Bethesda {
    fn format(&self) -> &'static Format {
        self.format
    }

    fn version(&self) -> u32 {
        self.version
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.index.streams.disk_file)
    }

    fn len(&self) -> usize {
        self.index.streams.entries.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.index.streams.entries[entry].0)
    }

    fn guessed_name(&self) -> Option<&[u8]> {
        self.index.streams.names.first_guess.as_deref()
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        (self.data(entry).position, self.data(entry).stored_size)
    }

    fn size(&self, entry: usize) -> u64 {
        self.data(entry).size
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let Data { position, size, method, .. } = self.data(entry);
        if method == Method::Plain {
            return Ok(Payload::new(self.index.streams.disk_file.clone(), position, size, None));
        }
        // A stream's own checksum comes at its end, so no byte is trusted before all are decoded.
        Ok(Payload::new(self.index.decoded(entry, size), 0, size, Some(decoded::to_the_end())))
    }

    fn index_size(&self) -> u64 {
        self.index_size
    }
}
