//! Reads and checks several small payloads together, which lets their checksums overlap.

use std::ops::Range;

use super::{Checksum, Payload};
use crate::error::Result;
use crate::pak::fnv32;

#[derive(Default)]
pub struct Batch {
    buffer: Vec<u8>,
}

impl Batch {
    /// A payload above this size is better streamed.
    pub const LARGEST: u64 = 1 << 20;

    /// Cuts `items` into runs that are each one batch, or one item too large for a batch.
    pub fn runs<T>(items: &[T], size: impl Fn(&T) -> u64) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let mut total = 0u64;
        for (at, item) in items.iter().enumerate() {
            total = total.saturating_add(size(item));
            match runs.last_mut() {
                Some(run) if total <= Self::LARGEST && run.len() < 32 => run.end += 1,
                _ => {
                    runs.push(at..at + 1);
                    total = size(item);
                }
            }
        }
        runs
    }

    /// The checked content of each payload. None is larger than `LARGEST`.
    pub fn read(&mut self, payloads: impl Iterator<Item = Result<Payload>>) -> Vec<Result<&[u8]>> {
        let mut end = 0;
        let mut fetch = |payload: Payload| {
            let range = end..end + payload.size() as usize;
            self.buffer.resize(self.buffer.len().max(range.end), 0);
            end = range.end;
            payload.read_at(0, &mut self.buffer[range.clone()])?;
            // A payload is kept only while its check is due, since it may hold a descriptor.
            match payload.checksum() {
                Checksum::Fnv32(_) => Ok((range, Some(payload))),
                _ => payload.check(&self.buffer[range.clone()]).map(|()| (range, None)),
            }
        };
        let fetched: Vec<Result<_>> = payloads.map(|payload| fetch(payload?)).collect();

        let due = fetched.iter().flatten().filter(|(_, payload)| payload.is_some());
        let contents: Vec<_> = due.map(|(range, _)| &self.buffer[range.clone()]).collect();
        let mut checksums = fnv32::hash_each(&contents).into_iter().map(Checksum::Fnv32);
        let finished = fetched.into_iter().map(|fetched| match fetched? {
            (_, Some(payload)) if checksums.next() != Some(payload.checksum()) => {
                Err(payload.damage())
            }
            (range, _) => Ok(&self.buffer[range]),
        });
        finished.collect()
    }
}
