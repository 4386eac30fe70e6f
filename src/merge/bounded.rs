//! Compares two lists in a time that grows no faster than their length.
//!
//! Myers's algorithm takes the length times the number of changes on a list that repeats itself. So a long
//! list is first cut at the items that occur only once, and what is still long is compared a window at a
//! time. The result always turns the old list into the new one, but it need not be the shortest that does.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, Interner, Token};

/// The most items of each list that are compared at once.
const WINDOW: usize = 1024;

/// A range of the old list, and the range of the new one that took its place.
#[derive(Clone)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The differences between two lists whose tokens are all below `token_count`, in order.
pub fn bounded_diff(old: &[Token], new: &[Token], token_count: u32) -> Vec<Hunk> {
    let mut anchors = Vec::new();
    if old.len().max(new.len()) > WINDOW {
        anchors = longest_rising(&unique_pairs(old, new, token_count));
    }
    anchors.push((old.len(), new.len()));
    let mut hunks = Vec::new();
    let mut rest = Hunk { old: 0..0, new: 0..0 };
    for (old_anchor, new_anchor) in anchors {
        rest.old.end = old_anchor;
        rest.new.end = new_anchor;
        let differs = old[rest.old.clone()] != new[rest.new.clone()];
        while differs && rest.old.len() + rest.new.len() > 0 {
            compare_window(old, new, &mut rest, &mut hunks);
        }
        rest.old.start = old_anchor + 1;
        rest.new.start = new_anchor + 1;
    }
    hunks
}

/// The places of each item that occurs once in each list, in the order of the old one.
fn unique_pairs(old: &[Token], new: &[Token], token_count: u32) -> Vec<(usize, usize)> {
    let mut old_counts = vec![0_u8; token_count as usize];
    let mut new_counts = vec![0_u8; token_count as usize];
    let mut new_places = vec![0; token_count as usize];
    for token in old {
        let token = token.0 as usize;
        old_counts[token] = old_counts[token].saturating_add(1);
    }
    for (place, token) in new.iter().enumerate() {
        let token = token.0 as usize;
        new_counts[token] = new_counts[token].saturating_add(1);
        new_places[token] = place;
    }
    let mut pairs = Vec::new();
    for (place, token) in old.iter().enumerate() {
        let token = token.0 as usize;
        if old_counts[token] == 1 && new_counts[token] == 1 {
            pairs.push((place, new_places[token]));
        }
    }
    pairs
}

/// The most pairs that are in order in the new list too.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    // For each length, this has the pair that ends a run of that length at the lowest place.
    let mut ends = Vec::<usize>::new();
    let mut predecessors = Vec::new();
    for (number, &(_, place)) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end].1 < place);
        predecessors.push(ends[..length].last().copied());
        match ends.get_mut(length) {
            Some(end) => *end = number,
            None => ends.push(number),
        }
    }
    let backwards = std::iter::successors(ends.last().copied(), |&number| predecessors[number]);
    let mut run: Vec<_> = backwards.map(|number| pairs[number]).collect();
    run.reverse();
    run
}

/// Adds the differences at the start of `rest` to `hunks`, and takes that start off `rest`.
fn compare_window(old: &[Token], new: &[Token], rest: &mut Hunk, hunks: &mut Vec<Hunk>) {
    let mut old_taken = rest.old.len().min(WINDOW);
    let mut new_taken = rest.new.len().min(WINDOW);
    let is_last = old_taken == rest.old.len() && new_taken == rest.new.len();
    let mut input =
        InternedInput { before: Vec::new(), after: Vec::new(), interner: Interner::new(0) };
    input.update_before(old[rest.old.start..][..old_taken].iter().map(|token| token.0));
    input.update_after(new[rest.new.start..][..new_taken].iter().map(|token| token.0));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);

    for found in diff.hunks() {
        let in_old = found.before.start as usize..found.before.end as usize;
        let in_new = found.after.start as usize..found.after.end as usize;
        // What lies late in a window may differ only because the window ends there.
        let is_late = !is_last && in_old.end.max(in_new.end) > WINDOW / 2;
        if is_late && in_old.start.max(in_new.start) > WINDOW / 8 {
            old_taken = in_old.start;
            new_taken = in_new.start;
            break;
        }
        let hunk = Hunk {
            old: rest.old.start + in_old.start..rest.old.start + in_old.end,
            new: rest.new.start + in_new.start..rest.new.start + in_new.end,
        };
        match hunks.last_mut() {
            Some(last) if last.old.end == hunk.old.start => {
                last.old.end = hunk.old.end;
                last.new.end = hunk.new.end;
            }
            _ => hunks.push(hunk),
        }
    }
    rest.old.start += old_taken;
    rest.new.start += new_taken;
}
