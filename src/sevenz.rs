//! 7z archives, read with `sevenz-rust2`. A block is one compressed stream. In a solid archive it
//! holds many files, back to back.

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use sevenz_rust2::{Archive, ArchiveEntry, BlockDecoder, Password};

use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cached, Cursor, Decoder, Streams};
use crate::format::{Format, Payload, Reader};
use crate::path::{self, Case};
use crate::source::Source;
use crate::{limits, litter};

const MEMORY_LIMIT_KIB: usize = (limits::DECODER_BYTES >> 10) as usize;
const HEADER_SIZE: usize = 32;
/// A decoding thread hands over pieces of this size, and runs a few of them ahead.
const PIECE: usize = 256 << 10;
const PIECES_AHEAD: usize = 8;

pub static FORMAT: Format = Format {
    name: "7z",
    version: 1,
    magic: b"7z\xbc\xaf\x27\x1c",
    open: |source, _| Ok(Box::new(SevenZ::open(source)?)),
    case: Case::Sensitive,
    has_chosen_order: true,
    is_general: true,
    skips: litter::rule,
    enters: |path| !path::parts(path).any(litter::is_litter),
};

/// An open 7z.
struct SevenZ {
    blocks: Arc<Cached<Blocks>>,
    /// For each entry: its number among the archive's files, and its offset in its block.
    entries: Vec<(usize, u64)>,
    /// Of each block's files together.
    block_sizes: Vec<u64>,
    links: Vec<String>,
}

#[derive(Clone)]
struct Blocks {
    source: Arc<Source>,
    archive: Arc<Archive>,
}

fn failure(error: sevenz_rust2::Error) -> Error {
    use sevenz_rust2::Error::*;
    match error {
        Io(error, _) | MaybeBadPassword(error) => decoded::failure(error),
        PasswordRequired => decoded::encrypted(),
        UnsupportedCompressionMethod(method) if method.contains("AES") => decoded::encrypted(),
        UnsupportedCompressionMethod(method) => {
            Error::unsupported(format!("compressed by {method}, which arcfs does not read"))
                .hint("unpack it, and give the folder")
        }
        MaxMemLimited { .. } => decoded::too_much_memory(),
        other => Error::corrupt(format!("a damaged 7z: {other}")),
    }
}

fn input(source: &Arc<Source>) -> BufReader<Cursor> {
    BufReader::with_capacity(64 << 10, Cursor::new(source.clone(), 0, source.size()))
}

/// The Unix mode that p7zip keeps in the upper half of the attributes, else 0.
fn unix_mode(file: &ArchiveEntry) -> u32 {
    if file.windows_attributes & 0x8000 == 0 { 0 } else { file.windows_attributes >> 16 }
}

fn is_link(file: &ArchiveEntry) -> bool {
    unix_mode(file) & 0o170_000 == 0o120_000
}

impl SevenZ {
    fn open(source: Source) -> Result<Self> {
        let (header, source) = (source.head(HEADER_SIZE)?, Arc::new(source));
        let field = |at: usize| header.get(at..)?.first_chunk().map(|it| u64::from_le_bytes(*it));
        let index = field(12).and_then(|at| at.checked_add(HEADER_SIZE as u64)).zip(field(20));
        if !index.is_some_and(|(position, length)| source.holds(position, length)) {
            return Err(decoded::cut_off(&source, "7z"));
        }
        let archive = Archive::read_with_memory_limit(
            &mut input(&source),
            &Password::empty(),
            MEMORY_LIMIT_KIB,
        );
        let archive = Arc::new(archive.map_err(failure)?);
        limits::check_entries(archive.files.len() as u64)?;

        let (mut entries, mut links) = (Vec::new(), Vec::new());
        let mut block_sizes = vec![0u64; archive.blocks.len()];
        for (number, file) in archive.files.iter().enumerate() {
            limits::check_path_length(file.name.len())?;
            if archive.is_file_encrypted(number) {
                return Err(decoded::encrypted());
            }
            let mut offset = 0;
            if file.has_stream {
                let block = archive.stream_map.file_block_index[number];
                let size = block.and_then(|block| block_sizes.get_mut(block));
                let size =
                    size.ok_or_else(|| Error::corrupt("a damaged 7z: a file is in no block"))?;
                (offset, *size) = (*size, size.saturating_add(file.size));
                ensure!(*size < 1 << 62, corrupt, "a damaged 7z: its sizes are beyond belief");
            }
            if is_link(file) {
                links.push(file.name.clone());
            } else if !file.is_anti_item {
                entries.push((number, offset));
            }
        }
        Ok(Self { blocks: Cached::new(Blocks { source, archive }), entries, block_sizes, links })
    }

    fn file(&self, entry: usize) -> &ArchiveEntry {
        &self.blocks.streams.archive.files[self.entries[entry].0]
    }

    fn block(&self, entry: usize) -> Option<usize> {
        let blocks = &self.blocks.streams.archive.stream_map.file_block_index;
        blocks[self.entries[entry].0].filter(|_| self.size(entry) != 0)
    }
}

impl Reader for SevenZ {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn sources(&self) -> &[Source] {
        std::slice::from_ref(&self.blocks.streams.source)
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    /// A stream that was compressed from a pipe has no name.
    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(self.file(entry).name.as_bytes())
    }

    fn is_folder(&self, entry: usize) -> bool {
        self.file(entry).is_directory
    }

    fn is_executable(&self, entry: usize) -> bool {
        unix_mode(self.file(entry)) & 0o100 != 0
    }

    fn links(&self) -> &[String] {
        &self.links
    }

    /// All files of a block have the same span.
    fn span(&self, entry: usize) -> (u64, u64) {
        let Blocks { source, archive } = &self.blocks.streams;
        let span = self.block(entry).and_then(|block| {
            let map = &archive.stream_map;
            let first = *map.block_first_pack_stream_index().get(block)?;
            let next = map.block_first_pack_stream_index().get(block + 1).copied();
            let sizes =
                archive.pack_sizes().get(first..next.unwrap_or(archive.pack_sizes().len()))?;
            Some((*map.pack_stream_offsets().get(first)?, limits::total(sizes.iter().copied())))
        });
        let (position, length) = span.unwrap_or_default();
        (position.min(source.size()), length.min(source.size()))
    }

    fn size(&self, entry: usize) -> u64 {
        Some(self.file(entry)).filter(|file| file.has_stream).map_or(0, |file| file.size)
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let Some(block) = self.block(entry) else { return Ok(Payload::in_memory(Vec::new())) };
        let (file, content) =
            (self.file(entry), self.blocks.decoded(block, self.block_sizes[block]));
        let checksum = file.has_crc.then(|| decoded::crc32(file.crc as u32));
        Ok(Payload::new(content, self.entries[entry].1, file.size, checksum))
    }

    fn index_size(&self) -> u64 {
        let Blocks { source, archive } = &self.blocks.streams;
        source.size().saturating_sub(limits::total(archive.pack_sizes().iter().copied()))
    }
}

impl Streams for Blocks {
    fn source(&self) -> &Source {
        &self.source
    }

    /// The library decodes a block in one call, so that gets a thread, which ends with its reader.
    fn start(&self, block: usize) -> Result<Decoder> {
        let ((sender, pieces), blocks) = (sync_channel(PIECES_AHEAD), self.clone());
        std::thread::Builder::new().name("7z".into()).spawn(move || {
            let mut output = io::BufWriter::with_capacity(PIECE, Sending(&sender));
            let outcome = blocks.decode(block, &mut output);
            _ = output.flush().map(|()| outcome.map_err(|error| sender.send(Err(error))));
        })?;
        Ok(Box::new(Receiving { pieces, piece: io::Cursor::default() }))
    }
}

impl Blocks {
    fn decode(&self, block: usize, output: &mut impl Write) -> Result<()> {
        let (mut input, password) = (input(&self.source), Password::empty());
        let decoder = BlockDecoder::new_with_memory_limit(
            1,
            MEMORY_LIMIT_KIB,
            block,
            &self.archive,
            &password,
            &mut input,
        );
        let mut copy =
            |_: &ArchiveEntry, content: &mut dyn Read| Ok(io::copy(content, output).map(|_| true)?);
        decoder.for_each_entries(&mut copy).map(drop).map_err(failure)
    }
}

struct Sending<'a>(&'a SyncSender<Result<Vec<u8>>>);

impl Write for Sending<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0
            .send(Ok(piece.into()))
            .map(|()| piece.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Receiving {
    pieces: Receiver<Result<Vec<u8>>>,
    piece: io::Cursor<Vec<u8>>,
}

impl Read for Receiving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let Ok(next) = self.pieces.recv() else { return Ok(0) };
            self.piece = io::Cursor::new(next?);
        }
        self.piece.read(buffer)
    }
}
