//! Finds how one list of lines, rows or items became another.

use std::hash::Hash;
use std::ops::Range;

use imara_diff::{InternedInput, Interner};

use super::bounded::{Hunk, bounded_diff};

/// One thing that happened to a list whose items have parts.
pub enum Step {
    /// The old item at the first index was edited, and became the new one at the second.
    Edit(usize, usize),
    Replace(Hunk),
}

/// The differences between two lists, in order.
pub fn hunks<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let pairs_from_end = old[start..].iter().rev().zip(new[start..].iter().rev());
    // The equal lines at the end are not all cut off, so that a change can still slide down into them.
    let end = pairs_from_end.take_while(|(a, b)| a == b).count().saturating_sub(256);
    let mut input =
        InternedInput { before: Vec::new(), after: Vec::new(), interner: Interner::new(0) };
    input.update_before(old[start..old.len() - end].iter());
    input.update_after(new[start..new.len() - end].iter());
    let shifted = |range: Range<usize>| start + range.start..start + range.end;
    let mut found = Vec::new();
    for hunk in bounded_diff(&input.before, &input.after, input.interner.num_tokens()) {
        found.push(Hunk { old: shifted(hunk.old), new: shifted(hunk.new) });
    }

    // Among equal items, a change in place can look like an insertion here and a deletion there.
    if old.len() == new.len() {
        let cost = |hunks: &[Hunk]| hunks.iter().map(|hunk| hunk.old.len()).sum::<usize>();
        let in_place = in_place(old, new);
        if cost(&in_place) <= cost(&found) {
            return in_place;
        }
    }
    found
}

/// The differences between two lists of one length, if no item has moved.
pub fn in_place<T: Eq>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let mut hunks = Vec::<Hunk>::new();
    for at in (0..old.len()).filter(|&at| old[at] != new[at]) {
        match hunks.last_mut() {
            Some(last) if last.old.end == at => {
                last.old.end += 1;
                last.new.end += 1;
            }
            _ => hunks.push(Hunk { old: at..at + 1, new: at..at + 1 }),
        }
    }
    hunks
}

/// Tells the items of a hunk that were edited from those that were replaced. An item keeps its *key*
/// when it is edited, and `is_alike` says whether an old and a new item may be the same one.
pub fn steps(
    hunk: Hunk,
    old_key: impl Fn(usize) -> u64,
    new_key: impl Fn(usize) -> u64,
    is_alike: impl Fn(usize, usize) -> bool,
) -> Vec<Step> {
    let old_keys: Vec<_> = hunk.old.clone().map(old_key).collect();
    let new_keys: Vec<_> = hunk.new.clone().map(new_key).collect();
    let mut steps = Vec::new();
    let mut add = |part: Hunk| {
        if part.old.len() != part.new.len() {
            return steps.push(Step::Replace(part));
        }
        for (old, new) in part.old.zip(part.new) {
            let whole = Hunk { old: old..old + 1, new: new..new + 1 };
            steps.push(if is_alike(old, new) {
                Step::Edit(old, new)
            } else {
                Step::Replace(whole)
            });
        }
    };
    let mut old_done = hunk.old.start;
    let mut new_done = hunk.new.start;
    for inner in hunks(&old_keys, &new_keys) {
        let old = hunk.old.start + inner.old.start..hunk.old.start + inner.old.end;
        let new = hunk.new.start + inner.new.start..hunk.new.start + inner.new.end;
        add(Hunk { old: old_done..old.start, new: new_done..new.start });
        old_done = old.end;
        new_done = new.end;
        add(Hunk { old, new });
    }
    add(Hunk { old: old_done..hunk.old.end, new: new_done..hunk.new.end });
    steps
}
