//! Copies items into an output, back to back. Their sizes are known, so each has its place before
//! any is read, and all cores can work at once. No more than a run is in memory on each.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::ProgressBar;
use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};
use zerocopy::IntoBytes;

use crate::cook::select::Item;
use crate::cook::stage::Sink;
use crate::disk::disk_file::ReadAt;
use crate::error::{Error, Result};
use crate::pak::container::{self, HEADER_SIZE};
use crate::pak::{Keystream, Pepper, fnv32};

/// Items are written in runs of up to this many bytes. A larger item is streamed.
pub const RUN_SIZE: u64 = 1 << 20;
const RUN_LENGTH: usize = 32;

/// A sink that writes nothing, and fails unless the bytes are there already.
struct Comparison<'a> {
    existing: &'a dyn ReadAt,
    differs: AtomicBool,
}

impl Sink for Comparison<'_> {
    fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()> {
        let mut there = vec![0; bytes.len()];
        if self.existing.read_at(position, &mut there).is_ok() && there == bytes {
            return Ok(());
        }
        self.differs.store(true, Ordering::Relaxed);
        Err(Error::changed())
    }
}

/// Whether `existing`, which is long enough, holds what `write` would put there.
pub fn is_there(
    existing: &dyn ReadAt,
    write: impl FnOnce(&dyn Sink) -> Result<()>,
) -> Result<bool> {
    let comparison = Comparison { existing, differs: false.into() };
    match write(&comparison) {
        Err(_) if comparison.differs.into_inner() => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

pub fn runs(items: &[Item]) -> Vec<Range<usize>> {
    let mut runs = Vec::<Range<usize>>::new();
    let mut total = 0u64;
    for (at, item) in items.iter().enumerate() {
        total = total.saturating_add(item.size);
        match runs.last_mut() {
            Some(run) if total <= RUN_SIZE && run.len() < RUN_LENGTH => run.end += 1,
            _ => {
                runs.push(at..at + 1);
                total = item.size;
            }
        }
    }
    runs
}

fn salt(item: &Item, own_salt: Option<u32>, content_hash: u128) -> u32 {
    own_salt.unwrap_or_else(|| container::salt(&item.path, content_hash))
}

/// Copies the content of items to one sink.
#[derive(Clone, Copy)]
pub struct Copier<'a> {
    pub sink: &'a dyn Sink,
    /// Puts each item in a container with these peppers.
    pub wrap: Option<Pepper>,
    pub progress: &'a ProgressBar,
}

impl Copier<'_> {
    /// Returns the XXH3-128 of each item's content.
    pub fn copy(self, items: &[Item], start: u64) -> Result<Vec<u128>> {
        let wrapping = self.wrap.map_or(0, |_| HEADER_SIZE as u64);
        let mut position = start;
        let place = |run: Range<usize>| {
            let start = position;
            position += items[run.clone()].iter().map(|item| item.size + wrapping).sum::<u64>();
            (start, run)
        };
        let runs: Vec<_> = runs(items).into_iter().map(place).collect();

        // The runs are handed out in order, so that the output grows from its start.
        let copy = |buffer: &mut Vec<u8>, (start, run): (u64, Range<usize>)| {
            let hashes = match &items[run.clone()] {
                [item] if item.size > RUN_SIZE => {
                    self.stream(item, start).map(|hash| vec![hash]).map_err(|e| item.name_in(e))
                }
                items => self.together(items, start, buffer),
            };
            hashes.map(|hashes| (run.start, hashes))
        };
        let mut copied: Vec<_> =
            runs.into_iter().par_bridge().map_init(Vec::new, copy).collect::<Result<_>>()?;
        copied.sort_unstable_by_key(|&(first, _)| first);
        Ok(copied.into_iter().flat_map(|(_, hashes)| hashes).collect())
    }

    fn together(self, items: &[Item], start: u64, buffer: &mut Vec<u8>) -> Result<Vec<u128>> {
        buffer.clear();
        let append = |item: &Item| self.append(item, buffer).map_err(|error| item.name_in(error));
        let hashes = items.iter().map(append).collect::<Result<_>>()?;
        for item in items {
            Item::close(item);
        }
        self.sink.write_at(start, buffer)?;
        self.progress.inc(items.iter().map(|item| item.size).sum());
        Ok(hashes)
    }

    fn append(self, item: &Item, buffer: &mut Vec<u8>) -> Result<u128> {
        let (payload, own_salt) = item.open_with_salt()?;
        let start = buffer.len();
        let wrapping = self.wrap.map_or(0, |_| HEADER_SIZE);
        buffer.resize(start + wrapping + payload.size() as usize, 0);
        let content = &mut buffer[start + wrapping..];
        payload.read_whole(content)?;
        let hash = xxh3_128(content);
        if let Some(pepper) = self.wrap {
            container::wrap_in_place(&mut buffer[start..], salt(item, own_salt, hash), pepper);
        }
        Ok(hash)
    }

    fn stream(self, item: &Item, start: u64) -> Result<u128> {
        let (payload, own_salt) = item.open_with_salt()?;
        let mut offset = 0;
        let mut write = |start: u64, piece: &[u8]| {
            self.sink.write_at(start + offset, piece)?;
            offset += piece.len() as u64;
            self.progress.inc(piece.len() as u64);
            Ok(offset)
        };
        let Some(pepper) = self.wrap else {
            let mut hasher = Xxh3Default::new();
            payload.stream(|piece| {
                hasher.update(piece);
                write(start, piece).map(drop)
            })?;
            return Ok(hasher.digest128());
        };

        // The salt depends on all the content, so that is read twice. The first pass checks it.
        let hash = payload.content_hash()?;
        let salt = salt(item, own_salt, hash);
        let keystream = Keystream::new(salt, pepper);
        let mut checksum = fnv32::BASIS;
        let mut done = 0;
        payload.stream_unchecked(|piece| {
            checksum = fnv32::update(checksum, piece);
            keystream.apply(done, piece);
            write(start + HEADER_SIZE as u64, piece).map(|offset| done = offset)
        })?;
        self.sink
            .write_at(start, container::Header::new(item.size as u32, salt, checksum).as_bytes())?;
        Ok(hash)
    }
}
