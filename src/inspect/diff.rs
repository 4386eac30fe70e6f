//! Compares two trees of any formats.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

use crate::engine::SourceNames;
use crate::layer::File;
use crate::limits::total;
use crate::path::{self, Case};
use crate::tree::Stack;
use crate::volume::hashed;

/// The report of `diff`.
#[derive(Default, Serialize)]
pub struct Diff {
    /// The paths that only B has.
    pub added: Vec<String>,
    /// The paths that only A has.
    pub removed: Vec<String>,
    pub changed: Vec<String>,
    /// Paths that differ only in case. If the content differs too, it is also `changed`.
    pub case: Vec<Spellings>,
    /// For each of these paths that an engine has converted a file to, the path of that file.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, String>,
    /// Files that could not be compared.
    pub errors: Vec<String>,
    #[serde(skip)]
    pub matching: Matching,
}

/// The files behind a [`Diff`], each list in order of path.
#[derive(Default)]
pub struct Matching {
    pub only_a: Vec<Entry>,
    pub only_b: Vec<Entry>,
    /// A's, B's, and whether they are known to differ.
    pub pairs: Vec<(Entry, Entry, bool)>,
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

pub type Entry = (Vec<u8>, File);

/// A loose file that the other side lacks is left out unless `counts` holds for its path.
/// `ignores_case` leaves out differences of case.
pub fn compare(
    a: &Stack,
    b: &Stack,
    counts: impl Fn(&[u8]) -> bool,
    ignores_case: bool,
    progress: &ProgressBar,
) -> Diff {
    let mut only_a = a.files_as_stored();
    let mut only_b = b.files_as_stored();
    let mut pairs =
        take_pairs(&mut only_a, &mut only_b, |(path, _)| Some(path::without_self(path).to_vec()));
    if [a, b].iter().any(|stack| stack.naming(&stack.layers()[0]).is_some()) {
        pairs.extend(take_pairs(&mut only_a, &mut only_b, |(path, _)| {
            Some(hashed::identify(path).hash)
        }));
    }
    let folded =
        |(path, _): &Entry| Some(Case::Insensitive.key(path::without_self(path)).into_owned());
    pairs.extend(take_pairs(&mut only_a, &mut only_b, folded));
    pairs.sort_by(|x, y| x.0.0.cmp(&y.0.0));

    let mut unmatched = [&mut only_a, &mut only_b].map(|entries| {
        entries.retain(|(path, file)| file.loose().is_none() || counts(path::without_self(path)));
        entries.iter().map(|(path, _)| path::text(path)).collect()
    });
    let [removed, added] = std::mem::take(&mut unmatched);
    let mut diff = Diff { removed, added, ..Diff::default() };

    progress.set_length(total(pairs.iter().map(|((_, file), _)| file.rough_size())));
    let compare = |((path, ours), (_, theirs)): &(Entry, Entry)| {
        progress.inc(ours.rough_size());
        ours.same_content(path, theirs)
    };
    let outcomes: Vec<_> = pairs.par_iter().map(compare).collect();
    for (((a, _), (b, _)), outcome) in pairs.iter().zip(&outcomes) {
        match outcome {
            Ok(true) => {}
            Ok(false) => {
                diff.changed.push(path::text(if hashed::identify(a).is_made_up { b } else { a }));
            }
            Err(error) => diff.errors.push(error.to_string()),
        }
        let a = path::without_self(a);
        let b = path::without_self(b);
        if !ignores_case && a != b && Case::Insensitive.same(a, b) {
            diff.case.push(Spellings { a: path::text(a), b: path::text(b) });
        }
    }
    diff.changed.sort();
    let names = [b, a].map(SourceNames::of);
    for path in diff.added.iter().chain(&diff.removed).chain(&diff.changed) {
        if let Some(source) = names.iter().find_map(|names| names.get(path.as_bytes())) {
            diff.sources.insert(path.clone(), source);
        }
    }
    let pairs =
        pairs.into_iter().zip(outcomes).map(|((a, b), same)| (a, b, matches!(same, Ok(false))));
    diff.matching = Matching { only_a, only_b, pairs: pairs.collect() };
    diff
}

/// Takes out the items that have the same key on both sides. The others stay in their order.
pub fn take_pairs<T, K: Hash + Eq>(
    a: &mut Vec<T>,
    b: &mut Vec<T>,
    key: impl Fn(&T) -> Option<K>,
) -> Vec<(T, T)> {
    // Each key leads to its first position in `b`, and each position to the next with that key.
    let mut first = HashMap::with_capacity(b.len());
    let mut next = vec![None; b.len()];
    for (at, item) in b.iter().enumerate().rev() {
        next[at] = key(item).and_then(|key| first.insert(key, Some(at))?);
    }
    let mut waiting: Vec<_> = b.drain(..).map(Some).collect();
    let mut pairs = Vec::new();
    for item in std::mem::take(a) {
        let partner = key(&item).and_then(|key| {
            let first = first.get_mut(&key)?;
            waiting[std::mem::replace(first, next[(*first)?])?].take()
        });
        match partner {
            Some(partner) => pairs.push((item, partner)),
            None => a.push(item),
        }
    }
    b.extend(waiting.into_iter().flatten());
    pairs
}
