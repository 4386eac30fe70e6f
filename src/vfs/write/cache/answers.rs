//! The names that the client may have cached, and what it was told about each.

use std::collections::BTreeMap;

use crate::path::{self, Case};
use crate::vfs::Ino;
use crate::vfs::write::entry::Meaning;

/// Past this many paths, the client is made to drop all its names, and the record starts afresh.
const MOST_PATHS: usize = 1 << 19;

/// The state of the tree when an answer began to be worked out.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Generation(pub u64);

/// What the client was told about one spelling of a name.
#[derive(Clone, PartialEq)]
pub struct Answer {
    pub folder: Ino,
    pub name: Box<[u8]>,
    pub meaning: Meaning,
    /// This is `None` for a miss.
    pub ino: Option<Ino>,
}

impl Answer {
    pub fn is_about(&self, folder: Ino, name: &[u8]) -> bool {
        self.folder == folder && *self.name == *name
    }
}

/// The answers by path. All spellings of a path share one key, since a change to one of them may
/// concern the others.
#[derive(Default)]
pub struct Answers {
    by_key: BTreeMap<Box<[u8]>, Vec<Answer>>,
    /// Counts the changes to names. An answer that was worked out across one is not cached.
    pub generation: u64,
}

fn key(path: &[u8]) -> Box<[u8]> {
    Case::Insensitive.key(path).into()
}

impl Answers {
    /// Records an answer in place of any earlier one about the same spelling.
    pub fn record(&mut self, path: &[u8], answer: Answer) {
        let answers = self.by_key.entry(key(path)).or_insert_with(|| Vec::with_capacity(1));
        answers.retain(|earlier| !earlier.is_about(answer.folder, &answer.name));
        answers.push(answer);
    }

    /// Removes one answer, unless a newer one has taken its place.
    pub fn remove(&mut self, path: &[u8], answer: &Answer) {
        self.retain(path, |other| other != answer);
    }

    /// Removes what was said about one spelling, and returns it.
    pub fn take(&mut self, path: &[u8], folder: Ino, name: &[u8]) -> Option<Answer> {
        let answer = self.at(path).into_iter().find(|answer| answer.is_about(folder, name))?;
        self.remove(path, &answer);
        Some(answer)
    }

    fn retain(&mut self, path: &[u8], is_kept: impl Fn(&Answer) -> bool) {
        let key = key(path);
        if let Some(answers) = self.by_key.get_mut(&key) {
            answers.retain(is_kept);
            if answers.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }

    pub fn at(&self, path: &[u8]) -> Vec<Answer> {
        self.by_key.get(&key(path)).cloned().unwrap_or_default()
    }

    /// The answers about everything in a folder, at any depth, each with its path in upper case.
    pub fn below(&self, folder: &[u8]) -> Vec<(Box<[u8]>, Answer)> {
        let prefix: Box<[u8]> = path::join(&key(folder), b"").into();
        let mut found = Vec::new();
        for (key, answers) in self.by_key.range(prefix.clone()..) {
            if !key.starts_with(&prefix) {
                break;
            }
            found.extend(answers.iter().map(|answer| (key.clone(), answer.clone())));
        }
        found
    }

    /// Removes the answers about everything in a folder, and returns them by their paths within it.
    pub fn take_below(&mut self, folder: &[u8]) -> Vec<(Box<[u8]>, Answer)> {
        let prefix_length = key(folder).len() + 1;
        let mut taken = self.below(folder);
        for (path, _) in &mut taken {
            self.by_key.remove(path);
            *path = path[prefix_length..].into();
        }
        taken
    }

    /// Takes all the answers out, if there are too many.
    pub fn take_excess(&mut self) -> Vec<Answer> {
        if self.by_key.len() < MOST_PATHS {
            return Vec::new();
        }
        std::mem::take(&mut self.by_key).into_values().flatten().collect()
    }
}
