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
/// How many new names an era takes, beyond the size of the folder, before the next begins.
const SPARE: usize = 1 << 16;

pub struct Cookies {
    current: Era,
    previous: Option<Era>,
}

/// Numbers the names of one version of a folder by position, and later ones as they are met.
struct Era {
    first: u32,
    base: Arc<Names>,
    later: Vec<Arc<[u8]>>,
    later_by_name: HashMap<Arc<[u8]>, usize>,
}

impl Era {
    fn new(first: u32, base: &Arc<Names>) -> Self {
        Self { first, base: base.clone(), later: Vec::new(), later_by_name: HashMap::default() }
    }

    fn name(&self, cookie: u64) -> Option<&[u8]> {
        let number = usize::try_from(cookie.checked_sub(self.first.into())?).ok()?;
        match number.checked_sub(self.base.len()) {
            None => Some(self.base.get(number)),
            Some(later) => self.later.get(later).map(|name| &**name),
        }
    }
}

impl Cookies {
    pub fn new(names: &Arc<Names>) -> Self {
        Self { current: Era::new(FIRST, names), previous: None }
    }

    /// The offset that follows the name at position `at`. It is below 2^31.
    pub fn after(&mut self, names: &Arc<Names>, at: usize) -> u32 {
        if self.current.later.len() > SPARE + names.len() {
            let era = &self.current;
            let end = era.first + (era.base.len() + era.later.len()) as u32;
            let next = Era::new(if end < 1 << 30 { end } else { FIRST }, names);
            self.previous = Some(std::mem::replace(&mut self.current, next));
        }
        let (era, name) = (&mut self.current, names.get(at));
        if Arc::ptr_eq(&era.base, names) {
            return era.first + at as u32;
        }
        let number =
            era.base.find(name).filter(|&at| era.base.get(at) == name).unwrap_or_else(|| {
                let later = era.later_by_name.entry(name.into()).or_insert_with_key(|name| {
                    era.later.push(name.clone());
                    era.later.len() - 1
                });
                era.base.len() + *later
            });
        era.first + number as u32
    }

    /// The position in `names` at which a listing goes on. An unknown offset is its end.
    pub fn resume(&self, names: &Names, cookie: u64) -> usize {
        let name = self.current.name(cookie).or_else(|| self.previous.as_ref()?.name(cookie));
        name.map_or(names.len(), |name| names.after(name))
    }
}
