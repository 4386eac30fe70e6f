//! Fetches the files that the last run asked for by path, ahead of this run's reader.
//!
//! A file that is sent ahead is never asked for, so nothing would show whether it is still wanted. One
//! in every [`SAMPLE`] is therefore left to the reader. Those that it asks for vouch for their
//! neighbours, and tell where in the order its other files belong.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

const SAMPLE: usize = 32;
const MOST_PATHS: usize = 20_000;
/// A run that asks for fewer files leaves the order as it is.
const FEWEST_READS: usize = 8;

pub type Paths = Vec<Box<[u8]>>;

/// The order of the last run, and the files that this one has asked for. Its mutex may be taken while
/// that of the inodes is held.
#[derive(Default)]
pub struct ReadOrder {
    last: Paths,
    asked: Mutex<Paths>,
    /// The place in `last` up to which files have been fetched or passed over.
    cursor: AtomicUsize,
}

impl ReadOrder {
    pub fn after(mut last: Paths) -> Self {
        last.truncate(MOST_PATHS);
        Self { last, ..Self::default() }
    }

    pub fn note_read(&self, path: &[u8]) {
        let mut asked = self.asked.lock();
        if asked.len() < MOST_PATHS {
            asked.push(path.into());
        }
    }

    /// The paths that are yet to be fetched, less the samples. Several threads may share them.
    pub fn to_fetch(&self) -> impl Iterator<Item = &[u8]> {
        let places = std::iter::repeat_with(|| self.cursor.fetch_add(1, Relaxed));
        places.filter(|at| at % SAMPLE != 0).map_while(|at| Some(&**self.last.get(at)?))
    }

    /// Skips the next `count` files of the order, so that the reader asks for them itself. `None` skips
    /// all the rest.
    pub fn pass_over(&self, count: Option<usize>) {
        self.cursor.fetch_add(count.unwrap_or(MOST_PATHS), Relaxed);
    }

    pub fn is_being_fetched(&self) -> bool {
        self.cursor.load(Relaxed) < self.last.len()
    }

    /// Works out the order for the next run. That is what this run asked for, plus the prefetched files
    /// in each group of which it asked for some. It is `None` if this run asked for too few.
    pub fn next(&self) -> Option<Paths> {
        let asked = self.asked.lock();
        let places: HashMap<_, _> = self.last.iter().zip(0..).collect();
        let mut place = 0;
        let mut groups = HashSet::default();
        let mut order: Vec<_> = Vec::new();
        for path in asked.iter() {
            if let Some(&known) = places.get(path) {
                place = known;
                groups.extend([(known / SAMPLE).saturating_sub(1), known / SAMPLE]);
            }
            order.push((place, path));
        }
        let fetched = (0..).zip(&self.last).filter(|(at, _)| at % SAMPLE != 0);
        order.extend(fetched.filter(|(at, _)| groups.contains(&(at / SAMPLE))));
        order.sort_by_key(|&(place, _)| place);
        let mut seen = HashSet::default();
        let paths = order.into_iter().map(|(_, path)| path).filter(|path| seen.insert(*path));
        (asked.len() >= FEWEST_READS).then(|| paths.take(MOST_PATHS).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(numbers: impl Iterator<Item = usize>) -> Paths {
        numbers.map(|number| number.to_string().as_bytes().into()).collect()
    }

    /// The next order, after a run that wants these files and finds all that were fetched.
    fn run(last: Paths, wanted: &Paths) -> Option<Paths> {
        let order = ReadOrder::after(last);
        let fetched: HashSet<_> = order.to_fetch().collect();
        for path in wanted.iter().filter(|path| !fetched.contains(&path[..])) {
            order.note_read(path);
        }
        order.next()
    }

    #[test]
    fn the_order_follows_the_reader_though_most_reads_are_never_seen() {
        let first = paths(0..1000);
        let other = paths(2000..3000);
        assert_eq!(run(Paths::new(), &first), Some(first.clone()));
        assert_eq!(run(first.clone(), &first), Some(first.clone()));
        assert_eq!(run(first.clone(), &other), Some(other));
        assert_eq!(run(first.clone(), &paths(0..3)), None);

        let longer = paths((0..513).chain(5000..5010).chain(513..1000));
        assert_eq!(run(first.clone(), &longer), Some(longer));
        assert_eq!(run(first, &paths(0..512)), Some(paths(0..512)));
    }
}
