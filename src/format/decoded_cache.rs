//! The chunks that were decoded last: in memory, and then in a temporary file that has no name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use lru::LruCache;

pub const CHUNK: u64 = 256 << 10;
const MEMORY_BYTES: usize = 64 << 20;
const MOST_SPARE: usize = 8;
/// The file also takes at most half of its disk's free space.
const FILE_BYTES: u64 = 4 << 30;

/// An archive, a stream in it, and a chunk of that.
pub type Key = (u64, usize, u64);

/// A cache of chunks with a bounded size. It has no lock of its own.
pub struct ChunkCache {
    memory: LruCache<Key, Vec<u8>>,
    bytes: usize,
    most_bytes: usize,
    /// The memory of a chunk that has left. An allocator keeps freed memory apart for each thread, so
    /// without reuse each worker would come to hold as much as the whole cache.
    spare: Vec<Vec<u8>>,
    /// The slot in the file and the length of each chunk there.
    spilled: LruCache<Key, (u64, usize)>,
    free_slots: Vec<u64>,
    /// With the number of its slots. It is made when it is first needed.
    file: Option<(File, u64)>,
}

impl Default for ChunkCache {
    fn default() -> Self {
        let memory = LruCache::unbounded();
        let spilled = LruCache::unbounded();
        Self {
            memory,
            bytes: 0,
            most_bytes: MEMORY_BYTES,
            spare: vec![],
            spilled,
            free_slots: vec![],
            file: None,
        }
    }
}

fn make_file() -> io::Result<(File, u64)> {
    let file = tempfile::tempfile()?;
    #[cfg(unix)]
    let free =
        rustix::fs::fstatvfs(&file).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))?;
    #[cfg(not(unix))]
    let free = u64::MAX;
    Ok((file, FILE_BYTES.min(free / 2) / CHUNK))
}

impl ChunkCache {
    pub fn has(&self, key: &Key) -> bool {
        self.memory.contains(key) || self.spilled.contains(key)
    }

    /// Fills `buffer` from `start` in the chunk, if the cache has all of that.
    pub fn read(&mut self, key: &Key, start: usize, buffer: &mut [u8]) -> Option<()> {
        if let Some(chunk) = self.memory.get(key) {
            buffer.copy_from_slice(chunk.get(start..start + buffer.len())?);
            return Some(());
        }
        let (slot, _) =
            self.spilled.get(key).filter(|&&(_, length)| start + buffer.len() <= length)?;
        let (file, _) = self.file.as_mut()?;
        file.seek(SeekFrom::Start(slot * CHUNK + start as u64)).ok()?;
        file.read_exact(buffer).ok()
    }

    /// Returns an empty buffer for a chunk of this length.
    pub fn buffer_for(&mut self, length: u64) -> Vec<u8> {
        let mut buffer = self.spare.pop_if(|_| length == CHUNK).unwrap_or_default();
        buffer.clear();
        buffer.reserve_exact(length as usize);
        buffer
    }

    pub fn insert(&mut self, key: Key, chunk: Vec<u8>) {
        self.bytes += chunk.capacity();
        self.bytes -= self.memory.put(key, chunk).map_or(0, |old| old.capacity());
        while self.bytes > self.most_bytes
            && let Some((key, chunk)) = self.memory.pop_lru()
        {
            self.bytes -= chunk.capacity();
            // Without the file, a chunk is just decoded again.
            _ = self.spill(key, &chunk).inspect_err(|error| log::debug!("cache file: {error}"));
            if chunk.capacity() == CHUNK as usize && self.spare.len() < MOST_SPARE {
                self.spare.push(chunk);
            }
        }
    }

    fn spill(&mut self, key: Key, chunk: &[u8]) -> io::Result<()> {
        self.free_slots.extend(self.spilled.pop(&key).map(|(slot, _)| slot));
        let (file, slots) = match &mut self.file {
            Some(made) => made,
            none => none.insert(make_file()?),
        };
        let unused = Some(self.spilled.len() as u64).filter(|next| next < slots);
        let slot = self.free_slots.pop().or(unused).or_else(|| Some(self.spilled.pop_lru()?.1.0));
        let slot = slot.ok_or(io::ErrorKind::StorageFull)?;
        let written = file.seek(SeekFrom::Start(slot * CHUNK)).and_then(|_| file.write_all(chunk));
        match written {
            Ok(()) => _ = self.spilled.put(key, (slot, chunk.len())),
            Err(_) => self.free_slots.push(slot),
        }
        written
    }

    pub fn forget(&mut self, archive: u64) {
        let keys =
            self.memory.iter().map(|(key, _)| *key).chain(self.spilled.iter().map(|(key, _)| *key));
        for key in keys.filter(|key| key.0 == archive).collect::<Vec<_>>() {
            self.bytes -= self.memory.pop(&key).map_or(0, |chunk| chunk.capacity());
            self.free_slots.extend(self.spilled.pop(&key).map(|(slot, _)| slot));
        }
        if self.spilled.is_empty() {
            self.file = None;
            self.free_slots = Vec::new();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_bounds_and_never_gives_another_chunk() {
        let file = Some((tempfile::tempfile().unwrap(), 5));
        let mut cache = ChunkCache { most_bytes: 30, file, ..ChunkCache::default() };
        let mut random = fastrand::Rng::with_seed(1);
        let mut hits = 0;
        for _ in 0..2000 {
            let number = random.u8(..12);
            let mut piece = [0; 4];
            match cache.read(&(0, 0, number.into()), 6, &mut piece) {
                Some(()) => hits += u32::from(piece == [number; 4]),
                None => cache.insert((0, 0, number.into()), vec![number; 10]),
            }
            assert!(piece == [number; 4] || piece == [0; 4]);
            assert!(cache.memory.len() <= 3 && cache.spilled.len() <= 5);
        }
        assert!(hits > 1000, "{hits}");
        cache.forget(0);
        assert!(cache.bytes == 0 && cache.file.is_none());
    }
}
