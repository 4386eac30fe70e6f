//! Finds how one list of lines, rows or items became another.

use std::hash::Hash;
use std::ops::Range;

use imara_diff::{InternedInput, Interner};

use super::bounded::{Hunk, bounded_diff};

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
fn in_place<T: Eq>(old: &[T], new: &[T]) -> Vec<Hunk> {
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
