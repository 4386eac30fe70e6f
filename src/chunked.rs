//! A vector whose copies share what they have in common.

use std::ops::Index;
use std::sync::Arc;

const CHUNK: usize = 256;

/// A vector in chunks. Cloning it and replacing one item copies only that item's chunk, and two
/// such vectors are compared by their chunks' addresses. So one edit in a folder of 100,000 files
/// costs hundreds of steps.
#[derive(Clone)]
pub struct ChunkedVec<T> {
    /// Every chunk but the last is full.
    chunks: Box<[Arc<[T]>]>,
    len: usize,
}

impl<T> ChunkedVec<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    /// How many of the leading items satisfy `is_before`.
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let whole = self.chunks.partition_point(|chunk| chunk.last().is_some_and(&is_before));
        self.chunks
            .get(whole)
            .map_or(self.len, |chunk| whole * CHUNK + chunk.partition_point(is_before))
    }

    /// The positions at which this may differ from `other`, which is as long.
    pub fn unshared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> + 'a {
        let pairs = self.chunks.iter().zip(&other.chunks).enumerate();
        let differing = pairs.filter(|(_, (ours, theirs))| !Arc::ptr_eq(ours, theirs));
        differing.flat_map(|(number, (chunk, _))| number * CHUNK..number * CHUNK + chunk.len())
    }
}

impl<T: Clone> ChunkedVec<T> {
    pub fn set(&mut self, at: usize, item: T) {
        Arc::make_mut(&mut self.chunks[at / CHUNK])[at % CHUNK] = item;
    }
}

impl<T> From<Vec<T>> for ChunkedVec<T> {
    fn from(items: Vec<T>) -> Self {
        let len = items.len();
        let mut items = items.into_iter();
        Self {
            chunks: (0..len.div_ceil(CHUNK))
                .map(|_| items.by_ref().take(CHUNK).collect())
                .collect(),
            len,
        }
    }
}

impl<T> Index<usize> for ChunkedVec<T> {
    type Output = T;

    fn index(&self, at: usize) -> &T {
        &self.chunks[at / CHUNK][at % CHUNK]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_copy_shares_all_but_one_chunk() {
        let old = ChunkedVec::from(Vec::from_iter(0..700));
        assert!((0..=701).all(|limit| old.partition_point(|&item| item < limit) == limit.min(700)));
        let mut new = old.clone();
        new.set(600, 0);
        assert_eq!((old[600], new[600], new.iter().count()), (600, 0, 700));
        assert!(new.unshared(&old).eq(512..700));
    }
}
