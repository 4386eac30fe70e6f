//! Reading at any position in data that can only be decoded from its start.

use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use super::checksum::{Checksum, Digest};
use super::decoded_cache::{CHUNK, ChunkCache};
use super::payload::Payload;
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;

/// How many streams can be in mid-decoding at once.
const DECODERS: NonZeroUsize = NonZeroUsize::new(8).unwrap();
/// A decoder that had to start over goes on to twice the wanted position, but at most this much more.
const MOST_AHEAD: u64 = 256 << 20;

/// Each lock is held only for a lookup or a copy. A stream's `Progress` is locked while it is decoded.
static CHUNKS: LazyLock<Mutex<ChunkCache>> = LazyLock::new(Mutex::default);
static RUNNING: LazyLock<Mutex<Running>> = LazyLock::new(|| Mutex::new(LruCache::new(DECODERS)));
type Running = LruCache<(u64, usize), Arc<Mutex<Progress>>>;

pub type Decoder = Box<dyn Read + Send>;

/// The compressed streams of one archive, by number: a zip's entries, or a 7z's blocks.
pub trait Streams: Send + Sync + 'static {
    /// What the streams are decoded from.
    fn disk_file(&self) -> &dyn ReadAt;

    fn start(&self, stream: usize) -> Result<Decoder>;
}

/// An archive's streams, and its place in the cache, which is freed when this is dropped.
pub struct Cached<S> {
    id: u64,
    pub streams: S,
}

impl<S: Streams> Cached<S> {
    pub fn new(streams: S) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: NEXT.fetch_add(1, Ordering::Relaxed), streams })
    }

    /// The content of a stream, which is damaged unless it has just this `size`.
    pub fn decoded(self: &Arc<Self>, stream: usize, size: u64) -> Arc<dyn ReadAt> {
        Arc::new(Decoded { archive: self.clone(), stream, size })
    }
}

impl<S> Drop for Cached<S> {
    fn drop(&mut self) {
        CHUNKS.lock().forget(self.id);
        let mut running = RUNNING.lock();
        let ours: Vec<_> = running
            .iter()
            .map(|(key, _)| *key)
            .filter(|&(archive, _)| archive == self.id)
            .collect();
        for key in &ours {
            _ = running.pop(key);
        }
    }
}

#[derive(Default)]
struct Progress {
    decoder: Option<Decoder>,
    position: u64,
    /// Where the stream turned out to be damaged, and how.
    damage: Option<(u64, String)>,
}

struct Decoded<S> {
    archive: Arc<Cached<S>>,
    stream: usize,
    size: u64,
}

/// What a decoder's failure means. It passes on the errors of its source, and adds its own.
pub fn failure(error: io::Error) -> Error {
    error.downcast::<Error>().unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::OutOfMemory => too_much_memory(),
        _ => Error::corrupt(format!("damaged: it cannot be decoded ({error})")),
    })
}

pub fn too_much_memory() -> Error {
    let limit = limits::DECODER_BYTES >> 20;
    Error::unsupported(format!("decoding it would take over the limit of {limit} MiB of memory"))
        .hint("unpack it, and give the folder")
}

fn ensure_ended(decoder: &mut Decoder) -> Result<()> {
    match decoder.read(&mut [0]).map_err(failure)? {
        0 => Ok(()),
        _ => Err(Error::corrupt("damaged: it expands past its stated size")),
    }
}

impl<S: Streams> Decoded<S> {
    /// Fills `buffer`, which lies within one chunk.
    fn read_in_chunk(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let id = self.archive.id;
        let end = position + buffer.len() as u64;
        let key = (id, self.stream, position / CHUNK);
        let within = (position % CHUNK) as usize;
        if CHUNKS.lock().read(&key, within, buffer).is_some() {
            return Ok(());
        }
        let shared = RUNNING.lock().get_or_insert((id, self.stream), Arc::default).clone();
        let mut progress = shared.lock();
        if CHUNKS.lock().read(&key, within, buffer).is_some() {
            return Ok(());
        } else if let Some((_, cause)) = progress.damage.as_ref().filter(|&&(start, _)| start < end)
        {
            return Err(Error::corrupt(cause));
        }
        let mut goal = end;
        if progress.decoder.is_none() || progress.position > position {
            progress.decoder = None;
            progress.position = 0;
            progress.decoder = Some(self.archive.streams.start(self.stream)?);
            // Streams that take each other's decoders would otherwise start over for every chunk.
            if key.2 != 0 && CHUNKS.lock().has(&(id, self.stream, key.2 - 1)) {
                goal = self.size.min(end.saturating_add(end.min(MOST_AHEAD)));
            }
        }
        let mut is_filled = false;
        while progress.position < goal {
            let number = progress.position / CHUNK;
            let mut chunk = Vec::new();
            let outcome = self.decode_chunk(&mut progress, &mut chunk);
            if let Some(piece) =
                chunk.get(within..within + buffer.len()).filter(|_| number == key.2)
            {
                buffer.copy_from_slice(piece);
                is_filled = true;
            }
            CHUNKS.lock().insert((id, self.stream, number), chunk);
            if let Err(error) = outcome {
                return if is_filled { Ok(()) } else { Err(error) };
            }
        }
        Ok(())
    }

    /// After a failure, `chunk` has what came before it. That may be other files of a solid block.
    fn decode_chunk(&self, progress: &mut Progress, chunk: &mut Vec<u8>) -> Result<()> {
        let mut decoder = progress.decoder.take().expect("it is started, and not at its end");
        let length = CHUNK.min(self.size - progress.position);
        *chunk = CHUNKS.lock().buffer_for(length);
        let mut outcome = match decoder.by_ref().take(length).read_to_end(chunk) {
            Ok(count) if count as u64 == length => Ok(()),
            Ok(_) => Err(Error::corrupt("damaged: it ends before its stated size")),
            Err(error) => Err(failure(error)),
        };
        let is_last = progress.position + length == self.size;
        if is_last && outcome.is_ok() {
            outcome = ensure_ended(&mut decoder).inspect_err(|_| _ = chunk.pop());
        }
        progress.position += chunk.len() as u64;
        match &outcome {
            Ok(()) => progress.decoder = (!is_last).then_some(decoder),
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.archive.streams.disk_file().ensure_intact()?;
                progress.damage = Some((progress.position, error.cause().into()));
            }
            Err(_) => {}
        }
        outcome
    }

    fn read_uncached(&self, whole: &mut [u8]) -> Result<()> {
        let mut decoder = self.archive.streams.start(self.stream)?;
        decoder.read_exact(whole).map_err(failure)?;
        ensure_ended(&mut decoder)
    }
}

impl<S: Streams> ReadAt for Decoded<S> {
    fn read_at(&self, mut position: u64, mut buffer: &mut [u8]) -> Result<()> {
        let named = |error: Error| error.at(self.path());
        // Whoever takes a stream whole has no need to come back.
        if buffer.len() as u64 == self.size {
            return self.read_uncached(buffer).map_err(named);
        }
        while !buffer.is_empty() {
            let length = buffer.len().min((CHUNK - position % CHUNK) as usize);
            let (piece, rest) = buffer.split_at_mut(length);
            self.read_in_chunk(position, piece).map_err(named)?;
            position += length as u64;
            buffer = rest;
        }
        Ok(())
    }

    fn path(&self) -> &Path {
        self.archive.streams.disk_file().path()
    }
}

/// One file that can only be decoded whole, such as an image.
struct Whole<F> {
    stored: Payload,
    decode: F,
}

impl<F: Fn(&Payload) -> Result<Vec<u8>> + Send + Sync + 'static> Streams for Whole<F> {
    fn disk_file(&self) -> &dyn ReadAt {
        self.stored.store()
    }

    fn start(&self, _: usize) -> Result<Decoder> {
        Ok(Box::new(io::Cursor::new((self.decode)(&self.stored)?)))
    }
}

/// Returns the `size` bytes that `decode` makes of `stored`. It is called when they are read, and again
/// once they have left the cache.
pub fn on_demand(
    stored: Payload,
    size: u64,
    decode: impl Fn(&Payload) -> Result<Vec<u8>> + Send + Sync + 'static,
) -> Payload {
    Payload::new(Cached::new(Whole { stored, decode }).decoded(0, size), 0, size, None)
}

/// A range of a source, for a library that reads and seeks. Positions count from the range's start.
pub struct Cursor {
    disk_file: Arc<DiskFile>,
    start: u64,
    length: u64,
    position: u64,
}

impl Cursor {
    /// The range must lie within the source.
    pub fn new(disk_file: Arc<DiskFile>, start: u64, length: u64) -> Self {
        Self { disk_file, start, length, position: 0 }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.length.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if count != 0 {
            self.disk_file.read_at(self.start + self.position, &mut buffer[..count])?;
            self.position += count as u64;
        }
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.length.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub fn crc32(expected: u32) -> Checksum {
    Checksum::new(expected.into(), || Box::new(crc32fast::Hasher::new()))
}

/// A check that any content passes, once all of it has been decoded without an error.
pub fn to_the_end() -> Checksum {
    Checksum { expected: 0, ..Checksum::failing(String::new()) }
}

impl Digest for crc32fast::Hasher {
    fn update(&mut self, piece: &[u8]) {
        self.update(piece);
    }

    fn value(&self) -> u128 {
        self.clone().finalize().into()
    }
}

pub fn encrypted() -> Error {
    Error::unsupported("encrypted, which arcfs does not read")
        .hint("unpack it with its password, and give the folder")
}

pub fn unknown_method(method: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("compressed by {method}, which arcfs does not read"))
        .hint("unpack it, and give the folder")
}

pub const SPLIT: &str = "one part of a split archive, which arcfs does not read; unpack it with 7-Zip, and give the folder";

/// The error for an archive whose index cannot be found.
pub fn cut_off(disk_file: &DiskFile, format: &str) -> Error {
    if is_named_like_a_part(disk_file.path()) {
        Error::unsupported(SPLIT)
    } else {
        Error::cut_off(format!(
            "cut off: a {format} with no index; if it is a download, fetch it again"
        ))
    }
}

/// Such as `mod.7z.002` or `mod.z01`.
pub fn is_named_like_a_part(file: &Path) -> bool {
    let extension = crate::path::extension(crate::path::bytes(file)).unwrap_or_default();
    matches!(extension, [b'0'..=b'9' | b'z' | b'Z', b'0'..=b'9', b'0'..=b'9'])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stream has the low bytes of its positions. It counts what is decoded.
    struct Counting(DiskFile, Arc<AtomicU64>);
    struct Counter(u64, Arc<AtomicU64>);
    const SIZE: u64 = 40 * CHUNK;

    impl Read for Counter {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = buffer.len().min((SIZE - self.0) as usize);
            for (byte, at) in buffer[..count].iter_mut().zip(self.0..) {
                *byte = (at % 251) as u8;
            }
            self.0 += count as u64;
            self.1.fetch_add(count as u64, Ordering::Relaxed);
            Ok(count)
        }
    }

    impl Streams for Counting {
        fn disk_file(&self) -> &dyn ReadAt {
            &self.0
        }

        fn start(&self, _: usize) -> Result<Decoder> {
            Ok(Box::new(Counter(0, self.1.clone())))
        }
    }

    #[test]
    fn no_order_of_reads_decodes_the_same_bytes_again_and_again() {
        let count = Arc::<AtomicU64>::default();
        let mut random = fastrand::Rng::with_seed(1);
        let archive =
            Cached::new(Counting(crate::disk::open("Cargo.toml".as_ref()).unwrap(), count.clone()));
        let read = |stream, at: u64| {
            let mut piece = [0; 2];
            archive.decoded(stream, SIZE).read_at(at, &mut piece).unwrap();
            assert_eq!(piece, [at, at + 1].map(|at| (at % 251) as u8));
        };
        for _ in 0..1000 {
            read(0, random.u64(..SIZE - 1));
        }
        assert_eq!(count.swap(0, Ordering::Relaxed), SIZE);

        // More streams in turn than there are decoders.
        for chunk in 1..40 {
            for stream in 1..=10 {
                read(stream, chunk * CHUNK - 1);
            }
        }
        assert!(count.load(Ordering::Relaxed) < 3 * 10 * SIZE);
    }
}
