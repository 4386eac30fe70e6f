//! Compares two trees of any formats.

use std::collections::VecDeque;
use std::hash::Hash;

use foldhash::HashMap;
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

use crate::format::Format;
use crate::layer::File;
use crate::limits::total;
use crate::path::{self, Case};
use crate::tree::Stack;
use crate::volume::hashed;

/// The report of `diff`.
#[derive(Default, Serialize)]
pub struct Diff {
    /// Only in B.
    pub added: Vec<String>,
    /// Only in A.
    pub removed: Vec<String>,
    pub changed: Vec<String>,
    /// Paths that differ only in case. If the content differs too, it is also `changed`.
    pub case: Vec<Spellings>,
    /// Files that could not be compared.
    pub errors: Vec<String>,
}

/// One path, as each side spells it.
#[derive(Serialize)]
pub struct Spellings {
    pub a: String,
    pub b: String,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty()
            && self.removed.is_empty()
            && self.changed.is_empty()
            && self.case.is_empty()
    }
}

type Entry = (Vec<u8>, File);

/// `packable` leaves out the loose files that this format's packer would skip and the other side
/// lacks. `ignores_case` leaves out differences of case.
pub fn compare(
    a: &Stack,
    b: &Stack,
    packable: Option<&Format>,
    ignores_case: bool,
    progress: &ProgressBar,
) -> Diff {
    let (mut only_a, mut only_b) = (a.files_as_stored(), b.files_as_stored());
    let mut pairs = take_pairs(&mut only_a, &mut only_b, |path| path::without_self(path).to_vec());
    if [a, b].iter().any(|stack| stack.naming(&stack.layers()[0]).is_some()) {
        pairs.extend(take_pairs(&mut only_a, &mut only_b, |path| hashed::identify(path).hash));
    }
    let folded = |path: &[u8]| Case::Insensitive.key(path::without_self(path)).into_owned();
    pairs.extend(take_pairs(&mut only_a, &mut only_b, folded));
    pairs.sort_by(|x, y| x.0.0.cmp(&y.0.0));

    let unmatched = |entries: Vec<Entry>| {
        let matters = |(path, file): &Entry| {
            file.loose().is_none()
                || packable.is_none_or(|format| (format.packs)(path::without_self(path)))
        };
        entries.into_iter().filter(matters).map(|(path, _)| path::text(&path)).collect()
    };
    let mut diff = Diff { removed: unmatched(only_a), added: unmatched(only_b), ..Diff::default() };

    progress.set_length(total(pairs.iter().map(|((_, file), _)| file.rough_size())));
    let compare = |((path, ours), (_, theirs)): &(Entry, Entry)| {
        progress.inc(ours.rough_size());
        ours.same_content(path, theirs)
    };
    let outcomes: Vec<_> = pairs.par_iter().map(compare).collect();
    for (((a, _), (b, _)), outcome) in pairs.iter().zip(outcomes) {
        match outcome {
            Ok(true) => {}
            Ok(false) => {
                diff.changed.push(path::text(if hashed::identify(a).is_made_up { b } else { a }))
            }
            Err(error) => diff.errors.push(error.to_string()),
        }
        let (a, b) = (path::without_self(a), path::without_self(b));
        if !ignores_case && a != b && Case::Insensitive.same(a, b) {
            diff.case.push(Spellings { a: path::text(a), b: path::text(b) });
        }
    }
    diff.changed.sort();
    diff
}

/// Takes out the entries whose paths have the same key on both sides.
fn take_pairs<K: Hash + Eq>(
    a: &mut Vec<Entry>,
    b: &mut Vec<Entry>,
    key: impl Fn(&[u8]) -> K,
) -> Vec<(Entry, Entry)> {
    let mut waiting: HashMap<K, VecDeque<Entry>> = HashMap::default();
    b.drain(..).for_each(|entry| waiting.entry(key(&entry.0)).or_default().push_back(entry));
    let mut pairs = Vec::new();
    for entry in std::mem::take(a) {
        match waiting.get_mut(&key(&entry.0)).and_then(VecDeque::pop_front) {
            Some(partner) => pairs.push((entry, partner)),
            None => a.push(entry),
        }
    }
    b.extend(waiting.into_values().flatten());
    b.sort_by(|x, y| x.0.cmp(&y.0));
    pairs
}
