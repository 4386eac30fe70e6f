//! Remembers the order in which a program read files by path, so that the next mount of the same
//! archive can store those files in the page cache before they are asked for.
//!
//! The difficulty is keeping that order up to date. A preloaded file is read from the page cache,
//! so the server never learns whether the program still wants it. One file in every [`SAMPLE`] is
//! therefore not preloaded. If the program asks for such a sample, the files around the sample are
//! taken to be wanted too, and stay in the order. A file that is new to the order is put after the
//! last known file that was asked for.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

/// One in this many files of the order is left for the program to ask for.
const SAMPLE: usize = 32;
const MOST_PATHS: usize = 20_000;
/// A mount that sees fewer reads than this leaves the saved order as it is.
const FEWEST_READS: usize = 8;

pub type Paths = Vec<Box<[u8]>>;

/// The read order of the previous mount, and the files that have been asked for in this one. Its
/// mutex may be taken while the inode table's lock is held.
#[derive(Default)]
pub struct ReadOrder {
    last: Paths,
    asked: Mutex<Paths>,
    /// The position in `last` of the next file to preload.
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

    /// The paths that have yet to be preloaded, without the samples. Several threads may iterate at
    /// once, and each path goes to only one of them.
    pub fn to_fetch(&self) -> impl Iterator<Item = &[u8]> {
        let places = std::iter::repeat_with(|| self.cursor.fetch_add(1, Relaxed));
        places.filter(|at| at % SAMPLE != 0).map_while(|at| Some(&**self.last.get(at)?))
    }

    /// Skips the next `count` files of the order, so that the program asks for those itself. `None`
    /// skips all the remaining files.
    pub fn pass_over(&self, count: Option<usize>) {
        self.cursor.fetch_add(count.unwrap_or(MOST_PATHS), Relaxed);
    }

    pub fn is_being_fetched(&self) -> bool {
        self.cursor.load(Relaxed) < self.last.len()
    }

    /// Works out the order to save for the next mount: the files that were asked for, plus the
    /// preloaded files that lie next to one of those in the old order. The result is `None` if too
    /// few files were asked for.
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
