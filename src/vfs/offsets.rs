//! The offsets at which a listing resumes.
//!
//! There are no handles for open folders, so an offset must by itself say where to go on, even in a
//! folder that has changed since. Each name therefore keeps its number, and a listing resumes after
//! the name that the number stands for, whether or not that is still there.

use std::sync::Arc;

use foldhash::HashMap;

use crate::tree::Names;

/// The offsets after `.` and `..` are 1 and 2.
pub const FIRST: u32 = 3;
/// A numbering grows with each new name. Once it has this many more names than the folder, a fresh one
/// is started.
const SPARE: usize = 1 << 16;

/// The offsets that have been given out for one folder. The lock on the inodes guards them.
pub struct ListingOffsets {
    current: Numbering,
    previous: Option<Numbering>,
}

/// Gives each name of a folder a number. The names of the version `base` are numbered by position, and
/// later names in the order in which they are met.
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

    /// The offset at which a listing resumes after the name at position `at`. It is below 2^31.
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

    /// The position in `names` at which a listing goes on. An unknown offset is its end.
    pub fn resume(&self, names: &Names, offset: u64) -> usize {
        let name = self.current.name(offset).or_else(|| self.previous.as_ref()?.name(offset));
        name.map_or(names.len(), |name| names.after(name))
    }
}
