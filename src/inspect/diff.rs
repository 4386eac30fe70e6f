//! Compares two trees, A and B, for `arcfs diff`. Each may be of any format.
//!
//! The files of the two sides are first paired by path: exactly, then by the hash of the path if
//! one side stores only hashes, and last ignoring letter case. Each pair is then compared by
//! content. `growth` turns the result into sizes and moves.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

use super::packable::PackRules;
use crate::engine::SourceNames;
use crate::engine::reporting;
use crate::glob::Selection;
use crate::layer::File;
use crate::limits::total;
use crate::path::{self, Case};
use crate::tree::Stack;

/// The report of `diff`.
#[derive(Default, Serialize)]
pub struct Diff {
    /// The paths that only B has.
    pub added: Vec<String>,
    /// The paths that only A has.
    pub removed: Vec<String>,
    pub changed: Vec<String>,
    /// The paths that differ only in letter case. If the content differs too, the path is also in
    /// `changed`.
    pub case: Vec<Spellings>,
    /// An engine's export converts a source asset to a file under a made-up path. For each such
    /// path in this report, this gives the source's path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, String>,
    /// Files that could not be compared.
    pub errors: Vec<String>,
    #[serde(skip)]
    pub matching: Matching,
}

/// The files that a [`Diff`] was made from. Each list is sorted by path.
#[derive(Default)]
pub struct Matching {
    pub only_a: Vec<Entry>,
    pub only_b: Vec<Entry>,
    /// The files that both sides have: A's, B's, and whether they are known to differ.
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

/// Compares the files of `a` and `b` that the `selection` includes.
///
/// `rules` is given for `--packable`: a loose file that `pack` would skip is then no difference. If
/// `ignores_case` is set, paths that differ only in letter case are not reported.
pub fn compare(
    a: &Stack,
    b: &Stack,
    selection: &Selection,
    rules: Option<&PackRules>,
    ignores_case: bool,
    progress: &ProgressBar,
) -> Diff {
    let counts = |(path, file): &Entry| {
        file.loose().is_none()
            || rules.is_none_or(|rules| rules.why_skipped(path, Some(file)).is_none())
    };
    let mut only_a = a.files_as_stored();
    let mut only_b = b.files_as_stored();
    // If the project has an `.arcfsinclude`, a skipped file is left out before pairing, so an
    // archive that has the file shows as out of date. Without one, the archive may have been packed
    // with `--include`, and such a file is compared as usual.
    if rules.is_some_and(PackRules::has_include_file) {
        only_a.retain(counts);
        only_b.retain(counts);
    }
    let mut pairs =
        take_pairs(&mut only_a, &mut only_b, |(path, _)| Some(path::without_self(path).to_vec()));
    if [a, b].iter().any(|stack| stack.entry_names(stack.base()).is_some()) {
        pairs.extend(take_pairs(&mut only_a, &mut only_b, |(path, _)| {
            Some(reporting::name_hash(path))
        }));
    }
    let folded =
        |(path, _): &Entry| Some(Case::Insensitive.key(path::without_self(path)).into_owned());
    pairs.extend(take_pairs(&mut only_a, &mut only_b, folded));
    let names = [b, a].map(SourceNames::of);
    let is_selected = |path: &[u8]| names.iter().any(|names| names.is_selected(selection, path));
    pairs.retain(|((a, _), (b, _))| is_selected(a) || is_selected(b));
    pairs.sort_by(|x, y| x.0.0.cmp(&y.0.0));

    let mut unmatched = [&mut only_a, &mut only_b].map(|entries| {
        entries.retain(|entry| is_selected(&entry.0) && counts(entry));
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
                diff.changed.push(path::text(if reporting::is_made_up(a) { b } else { a }));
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

/// Removes from `a` and `b` the items that have the same key, and returns them in pairs. Items with
/// equal keys are paired in order, an item without a key is never paired, and the remaining items
/// keep their order.
pub fn take_pairs<T, K: Hash + Eq>(
    a: &mut Vec<T>,
    b: &mut Vec<T>,
    key: impl Fn(&T) -> Option<K>,
) -> Vec<(T, T)> {
    // The items of `b` that share a key form a linked list. `first` maps the key to the first
    // position, and `next` maps each position to the following one.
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
