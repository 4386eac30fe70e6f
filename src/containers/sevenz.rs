//! 7z archives, read with `sevenz-rust2`. A block is one compressed stream. In a solid archive it
//! holds many files, back to back.

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sevenz_rust2::{
    Archive, ArchiveEntry, BlockDecoder, EncoderMethod as Method, NtTime, Password,
};

use super::links::{self, Link};
use super::piped;
use super::sevenz_index::{self, HEADER_SIZE, MAGIC, MEMORY_LIMIT_KIB};
use super::zstd::Frames;
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, Result, ensure};
use crate::format::decoded::{self, Cached, Cursor, Decoder, Streams};
use crate::format::{Format, Payload, Reader};
use crate::{limits, path};

/// The methods and filters that the library decodes.
const METHODS: [&[u8]; 16] = [
    Method::ID_COPY,
    Method::ID_DELTA,
    Method::ID_LZMA,
    Method::ID_LZMA2,
    Method::ID_PPMD,
    Method::ID_BZIP2,
    Method::ID_DEFLATE,
    Method::ID_BCJ_X86,
    Method::ID_BCJ2,
    Method::ID_BCJ_PPC,
    Method::ID_BCJ_IA64,
    Method::ID_BCJ_ARM,
    Method::ID_BCJ_ARM64,
    Method::ID_BCJ_ARM_THUMB,
    Method::ID_BCJ_SPARC,
    Method::ID_BCJ_RISCV,
];
/// The methods that we decode ourselves, where no filter goes with them.
const OWN_METHODS: [&[u8]; 2] = [Method::ID_DEFLATE64, Method::ID_ZSTD];

pub static FORMAT: Format = Format::general("7z", MAGIC, |disk_file, _| SevenZ::open(disk_file));

/// An open 7z.
struct SevenZ {
    blocks: Arc<Cached<Blocks>>,
    /// For each entry: its offset in its block, and its path.
    entries: Vec<(u64, Vec<u8>)>,
    /// The total size of the files in each block.
    block_sizes: Vec<u64>,
}

/// The archive's compressed streams.
#[derive(Clone)]
struct Blocks {
    disk_file: Arc<DiskFile>,
    /// Where the archive starts in its file.
    start: u64,
    archive: Arc<Archive>,
}

fn failure(error: sevenz_rust2::Error) -> Error {
    use sevenz_rust2::Error::*;
    match error {
        Io(error, _) | MaybeBadPassword(error) => decoded::failure(error),
        PasswordRequired => decoded::encrypted(),
        UnsupportedCompressionMethod(method) if method.contains("AES") => decoded::encrypted(),
        UnsupportedCompressionMethod(method) => decoded::unknown_method(method),
        MaxMemLimited { .. } => decoded::too_much_memory(),
        other => Error::corrupt(format!("a damaged 7z: {other}")),
    }
}

/// The Unix mode that p7zip keeps in the upper half of the attributes, else 0.
fn unix_mode(file: &ArchiveEntry) -> u32 {
    if file.windows_attributes & 0x8000 == 0 { 0 } else { file.windows_attributes >> 16 }
}

fn is_link(file: &ArchiveEntry) -> bool {
    unix_mode(file) & 0o170_000 == 0o120_000
}

impl SevenZ {
    fn open(disk_file: DiskFile) -> Result<Box<dyn Reader>> {
        let start = sevenz_index::find_start(&disk_file).unwrap_or(0);
        let disk_file = Arc::new(disk_file);
        let archive = Arc::new(sevenz_index::read(&disk_file, start)?.map_err(failure)?);
        limits::check_entries(archive.files.len() as u64)?;

        let mut entries = Vec::new();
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
                offset = *size;
                *size = size.saturating_add(file.size);
                ensure!(*size < 1 << 62, corrupt, "a damaged 7z: its sizes are beyond belief");
            }
            // An anti-item deletes a file of an earlier archive, as a whiteout does.
            let mut name = file.name.clone().into_bytes();
            if file.is_anti_item {
                let tidy = path::normalise(&name);
                let (folder, last) = path::split(&tidy);
                name = path::join(folder, &[path::WHITEOUT, last].concat());
            }
            entries.push((offset, name));
        }
        let blocks = Cached::new(Blocks { disk_file, start, archive });
        let opened = Self { blocks, entries, block_sizes };
        let link_entries = (0..opened.len()).filter(|&entry| is_link(opened.file(entry)));
        let links =
            link_entries.map(|entry| Link::stored_in(&opened, entry)).collect::<Result<_>>()?;
        Ok(links::follow(Box::new(opened), links))
    }

    fn file(&self, entry: usize) -> &ArchiveEntry {
        &self.blocks.streams.archive.files[entry]
    }

    fn block(&self, entry: usize) -> Option<usize> {
        let blocks = &self.blocks.streams.archive.stream_map.file_block_index;
        blocks[entry].filter(|_| self.size(entry) != 0)
    }
}

impl Reader for SevenZ {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.blocks.streams.disk_file)
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    /// A stream that was compressed from a pipe has no name.
    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.entries[entry].1)
    }

    fn is_folder(&self, entry: usize) -> bool {
        self.file(entry).is_directory && !self.file(entry).is_anti_item
    }

    fn is_executable(&self, entry: usize) -> bool {
        unix_mode(self.file(entry)) & 0o100 != 0
    }

    fn modified(&self, entry: usize) -> Option<SystemTime> {
        let file = Some(self.file(entry)).filter(|file| file.has_last_modified_date)?;
        // It counts tenths of a microsecond.
        let ticks = u64::from(file.last_modified_date).checked_sub(NtTime::UNIX_EPOCH.into())?;
        UNIX_EPOCH.checked_add(Duration::new(ticks / 10_000_000, (ticks % 10_000_000) as u32 * 100))
    }

    fn undecodable(&self) -> Option<Error> {
        let blocks = &self.blocks.streams;
        (0..self.len()).find_map(|entry| {
            let methods = blocks.methods(self.block(entry)?);
            let is_ours = matches!(methods[..], [only] if OWN_METHODS.contains(&only));
            let unknown = methods.into_iter().find(|id| !METHODS.contains(id) && !is_ours)?;
            let name = Method::by_id(unknown).map_or("an unknown method", |method| method.name());
            Some(decoded::unknown_method(name).about(&self.entries[entry].1))
        })
    }

    /// All files of a block have the same span.
    fn span(&self, entry: usize) -> (u64, u64) {
        self.block(entry).and_then(|block| self.blocks.streams.span(block)).unwrap_or_default()
    }

    fn size(&self, entry: usize) -> u64 {
        Some(self.file(entry)).filter(|file| file.has_stream).map_or(0, |file| file.size)
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let Some(block) = self.block(entry) else { return Ok(Payload::in_memory(Vec::new())) };
        let file = self.file(entry);
        let content = self.blocks.decoded(block, self.block_sizes[block]);
        let checksum = file.has_crc.then(|| decoded::crc32(file.crc as u32));
        Ok(Payload::new(content, self.entries[entry].0, file.size, checksum))
    }

    fn index_size(&self) -> u64 {
        let Blocks { disk_file, archive, .. } = &self.blocks.streams;
        disk_file.size().saturating_sub(limits::total(archive.pack_sizes().iter().copied()))
    }
}

impl Streams for Blocks {
    fn disk_file(&self) -> &dyn ReadAt {
        &*self.disk_file
    }

    fn start(&self, block: usize) -> Result<Decoder> {
        let methods = self.methods(block);
        if !matches!(methods[..], [only] if OWN_METHODS.contains(&only)) {
            let blocks = self.clone();
            return piped::start("7z", move |output| blocks.decode(block, &mut output.buffered()));
        }
        let (position, length) = self
            .span(block)
            .ok_or_else(|| Error::corrupt("damaged: its data lies past the end"))?;
        let input = BufReader::new(Cursor::new(self.disk_file.clone(), position, length));
        if methods[0] == Method::ID_ZSTD {
            Ok(Box::new(Frames::new(input)))
        } else {
            Ok(Box::new(deflate64::Deflate64Decoder::with_buffer(input)))
        }
    }
}

impl Blocks {
    fn methods(&self, block: usize) -> Vec<&[u8]> {
        self.archive.blocks[block].coders.iter().map(|coder| coder.encoder_method_id()).collect()
    }

    /// The position and length of a block's stored bytes, if they lie within the file.
    fn span(&self, block: usize) -> Option<(u64, u64)> {
        let Self { disk_file, start, archive } = self;
        let firsts = archive.stream_map.block_first_pack_stream_index();
        let first = *firsts.get(block)?;
        let end = firsts.get(block + 1).copied().unwrap_or(archive.pack_sizes().len());
        let length = limits::total(archive.pack_sizes().get(first..end)?.iter().copied());
        let offset = *archive.stream_map.pack_stream_offsets().get(first)?;
        let position = limits::total([*start, HEADER_SIZE, archive.pack_pos(), offset].into_iter());
        disk_file.holds(position, length).then_some((position, length))
    }

    fn decode(&self, block: usize, output: &mut impl Write) -> Result<()> {
        let whole =
            Cursor::new(self.disk_file.clone(), self.start, self.disk_file.size() - self.start);
        let mut input = BufReader::with_capacity(64 << 10, whole);
        let password = Password::empty();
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
