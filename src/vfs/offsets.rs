//! The offsets (often called cookies) by which the kernel resumes a folder's listing.
//!
//! The mount keeps no handle for an open folder, so an offset alone must say where to go on, even
//! if the folder has changed in between. A plain position would skip or repeat names when others
//! are added or removed. So each name gets a number that it keeps. A listing resumes at the first
//! name that sorts after the numbered one, whether or not the numbered one still exists.

use std::sync::Arc;

use foldhash::HashMap;

use crate::tree::Names;

/// The offset of the first real name. The offsets 1 and 2 belong to `.` and `..`.
pub const FIRST: u32 = 3;
/// A numbering never forgets a name, so it grows in a folder whose files come and go. Once it has
/// this many more names than the folder, a fresh numbering is started.
const SPARE: usize = 1 << 16;

/// The offsets that have been given out for one folder. The previous numbering is kept for the
/// listings that were under way when the current one began. The inode table's lock guards this.
pub struct ListingOffsets {
    current: Numbering,
    previous: Option<Numbering>,
}

/// Gives each name of a folder a lasting number. `base` holds the names that the folder had when
/// the numbering began, and those are numbered by position. Names that appear later get the
/// following numbers, in the order in which they are first listed.
struct Numbering {
    first: u32,
    base: Arc<Names>,
    later: Vec<Arc<[u8]>>,
    later_by_name: HashMap<Arc<[u8]>, usize>,
}

impl Numbering {
    fn new(first: u32, base: &Arc<Names>) -> Self {
        Self { first, base: base.clone(), later: Vec::new(), later_by_name: HashMap::default() }
    }

    fn name(&self, offset: u64) -> Option<&[u8]> {
        let number = usize::try_from(offset.checked_sub(self.first.into())?).ok()?;
        match number.checked_sub(self.base.len()) {
            None => Some(self.base.get(number)),
            Some(later) => self.later.get(later).map(|name| &**name),
        }
    }
}

impl ListingOffsets {
    pub fn new(names: &Arc<Names>) -> Self {
        Self { current: Numbering::new(FIRST, names), previous: None }
    }

    /// The offset that resumes a listing after the name at position `at` in `names`. The offset is
    /// below 2^31, for 32-bit programs.
    pub fn after(&mut self, names: &Arc<Names>, at: usize) -> u32 {
        if self.current.later.len() > SPARE + names.len() {
            let numbering = &self.current;
            let end = numbering.first + (numbering.base.len() + numbering.later.len()) as u32;
            let next = Numbering::new(if end < 1 << 30 { end } else { FIRST }, names);
            self.previous = Some(std::mem::replace(&mut self.current, next));
        }
        let numbering = &mut self.current;
        let name = names.get(at);
        if Arc::ptr_eq(&numbering.base, names) {
            return numbering.first + at as u32;
        }
        let number = numbering
            .base
            .find(name)
            .filter(|&at| numbering.base.get(at) == name)
            .unwrap_or_else(|| {
                let later = numbering.later_by_name.entry(name.into()).or_insert_with_key(|name| {
                    numbering.later.push(name.clone());
                    numbering.later.len() - 1
                });
                numbering.base.len() + *later
            });
        numbering.first + number as u32
    }

    /// The position in `names` at which a listing resumes from `offset`. An unknown offset ends the
    /// listing.
    pub fn resume(&self, names: &Names, offset: u64) -> usize {
        let name = self.current.name(offset).or_else(|| self.previous.as_ref()?.name(offset));
        name.map_or(names.len(), |name| names.after(name))
    }
}
