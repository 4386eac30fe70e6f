//! Merges a list that has no keys, by the positions of the changes, as diff3 does.
//!
//! Each side's differences from the base are cut into the smallest changes that can be told apart. A change
//! claims the items that it replaces, and also the neighbours that it may have meant instead. Two changes
//! conflict if one touches what the other claims, unless they are the same, or are edits of one item.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::bounded::Hunk;
use super::hunks::hunks;
use super::item::Item;
use super::sides::{Conflict, Sides, Slot};

/// Among equal items, an insertion or a deletion claims at most this many on each side.
const LONGEST_SLIDE: usize = 64;
/// A hunk is searched for edited items only if that takes at most this many comparisons.
const MOST_COMPARISONS: usize = 4096;

/// A range of the base, and the range of one side that has taken its place.
struct Change {
    old: Range<usize>,
    new: Range<usize>,
    /// Both ranges hold one item, and it is plainly the same item, edited.
    is_edit: bool,
}

/// Decides which items the merged list has.
pub fn merge(items: &Sides<Vec<Item>>) -> Result<Vec<Slot>, Conflict> {
    let ours = Comparison::new(&items.base, &items.ours);
    let theirs = Comparison::new(&items.base, &items.theirs);
    ours.check_claims(&theirs)?;
    theirs.check_claims(&ours)?;

    let mut slots = Vec::new();
    let mut our_changes = ours.changes.iter().peekable();
    let mut their_changes = theirs.changes.iter().peekable();
    let mut at = Sides { base: 0, ours: 0, theirs: 0 };
    loop {
        let is_insertion_here = |change: &&Change| change.old == (at.base..at.base);
        let mut our_change = our_changes.next_if(is_insertion_here);
        let mut their_change = their_changes.next_if(is_insertion_here);
        if our_change.is_none() && their_change.is_none() {
            if at.base == items.base.len() {
                break;
            }
            our_change = our_changes.next_if(|change| change.old.start == at.base);
            their_change = their_changes.next_if(|change| change.old.start == at.base);
        }
        let changes = [our_change, their_change];
        if changes.iter().flatten().all(|change| change.is_edit) {
            slots.push(at.map(Some));
        } else {
            let [our_new, their_new] =
                changes.map(|change| change.map_or(0..0, |hunk| hunk.new.clone()));
            slots.extend(new_items(items, our_new, their_new));
        }
        let replaced = our_change.or(their_change).map_or(1, |change| change.old.len());
        at.base += replaced;
        at.ours += our_change.map_or(replaced, |change| change.new.len());
        at.theirs += their_change.map_or(replaced, |change| change.new.len());
    }
    check_neighbouring_additions(items, &slots)?;
    Ok(slots)
}

/// The slots for what the two sides have put at one place. A mod that was built on another repeats that
/// one's items, which are then taken once.
fn new_items(items: &Sides<Vec<Item>>, ours: Range<usize>, theirs: Range<usize>) -> Vec<Slot> {
    let our_items = &items.ours[ours.clone()];
    let their_items = &items.theirs[theirs.clone()];
    let our_slots = ours.map(|index| Slot { ours: Some(index), ..Slot::default() });
    let their_slots = theirs.map(|index| Slot { theirs: Some(index), ..Slot::default() });
    if is_subsequence(their_items, our_items) {
        our_slots.collect()
    } else if is_subsequence(our_items, their_items) {
        their_slots.collect()
    } else {
        our_slots.chain(their_slots).collect()
    }
}

fn is_subsequence(shorter: &[Item], longer: &[Item]) -> bool {
    let mut rest = longer.iter();
    shorter.iter().all(|item| rest.any(|other| other.hash == item.hash))
}

/// Refuses additions of the two sides that follow each other and share an item, which would be there twice.
fn check_neighbouring_additions(items: &Sides<Vec<Item>>, slots: &[Slot]) -> Result<(), Conflict> {
    for run in slots.split(|slot| slot.base.is_some()).filter(|run| run.len() > 1) {
        let ours: HashSet<u64> =
            run.iter().filter_map(|slot| Some(items.ours[slot.ours?].hash)).collect();
        for &slot in run {
            if items
                .at(slot)
                .theirs
                .is_some_and(|item| !item.is_filler && ours.contains(&item.hash))
            {
                return Err(Conflict(slot));
            }
        }
    }
    Ok(())
}

/// How one side differs from the base.
struct Comparison<'a> {
    base: &'a [Item],
    side: &'a [Item],
    /// They are in order, and do not overlap.
    changes: Vec<Change>,
    /// The hashes of the items that this side has removed at one place and added at another.
    moved: HashSet<u64>,
    /// How many items of the base have each part.
    part_counts: HashMap<u64, usize>,
}

impl<'a> Comparison<'a> {
    fn new(base: &'a [Item], side: &'a [Item]) -> Self {
        let hashes = |items: &[Item]| Vec::from_iter(items.iter().map(|item| item.hash));
        let found = hunks(&hashes(base), &hashes(side));
        let removed: HashSet<u64> =
            found.iter().flat_map(|hunk| &base[hunk.old.clone()]).map(|item| item.hash).collect();
        let added = found.iter().flat_map(|hunk| &side[hunk.new.clone()]);
        let moved = added.filter(|item| !item.is_filler && removed.contains(&item.hash));
        let mut comparison = Self {
            base,
            side,
            changes: Vec::new(),
            moved: moved.map(|item| item.hash).collect(),
            part_counts: count(base.iter().flat_map(Item::part_hashes)),
        };
        let base_keys = count(base.iter().filter_map(|item| item.key));
        let side_keys = count(side.iter().filter_map(|item| item.key));
        let is_unique =
            |key: &u64| base_keys.get(key) == Some(&1) && side_keys.get(key) == Some(&1);
        for hunk in found {
            comparison.add_by_key(hunk, |item| item.key.filter(is_unique));
        }
        comparison
    }

    /// Cuts a hunk at the items that have kept their unique key.
    fn add_by_key(&mut self, hunk: Hunk, key_of: impl Fn(&Item) -> Option<u64>) {
        let new_indexes: HashMap<u64, usize> = hunk
            .new
            .clone()
            .filter_map(|index| Some((key_of(&self.side[index])?, index)))
            .collect();
        let mut rest = hunk.clone();
        for old in hunk.old {
            let new = key_of(&self.base[old]).and_then(|key| new_indexes.get(&key));
            let Some(&new) = new.filter(|&&new| new >= rest.new.start) else { continue };
            self.add_by_similarity(Hunk { old: rest.old.start..old, new: rest.new.start..new });
            self.changes.push(Change { old: old..old + 1, new: new..new + 1, is_edit: true });
            rest.old.start = old + 1;
            rest.new.start = new + 1;
        }
        self.add_by_similarity(rest);
    }

    /// Cuts a hunk into single replacements and insertions, if each old item has a similar new one.
    fn add_by_similarity(&mut self, hunk: Hunk) {
        let Some(start) = self.find_similar_run(&hunk) else {
            return self.add_replacement(hunk.old, hunk.new);
        };
        let has_same_length = hunk.old.len() == hunk.new.len();
        self.add_replacement(hunk.old.start..hunk.old.start, hunk.new.start..start);
        for (old, new) in hunk.old.clone().zip(start..) {
            let is_edit = has_same_length && self.is_same_item(&self.base[old], &self.side[new]);
            self.changes.push(Change { old: old..old + 1, new: new..new + 1, is_edit });
        }
        self.add_replacement(hunk.old.end..hunk.old.end, start + hunk.old.len()..hunk.new.end);
    }

    fn add_replacement(&mut self, old: Range<usize>, new: Range<usize>) {
        if !old.is_empty() || !new.is_empty() {
            self.changes.push(Change { old, new, is_edit: false });
        }
    }

    /// Where the run of new items starts that is most like the hunk's old items, one by one.
    fn find_similar_run(&self, hunk: &Hunk) -> Option<usize> {
        let spare = hunk.new.len().checked_sub(hunk.old.len())?;
        if hunk.old.is_empty() || spare * hunk.old.len() > MOST_COMPARISONS {
            return None;
        }
        let mut best = None;
        let mut best_score = 0.0;
        for start in hunk.new.start..=hunk.new.start + spare {
            let pairs = self.base[hunk.old.clone()].iter().zip(&self.side[start..]);
            let similarities: Vec<f64> = pairs.map(|(old, new)| old.similarity(new)).collect();
            let score: f64 = similarities.iter().sum();
            if similarities.iter().all(|&similarity| similarity >= 1.0 / 3.0) && score > best_score
            {
                best = Some(start);
                best_score = score;
            }
        }
        best
    }

    /// Whether `new` is `old` after an edit, and not a look-alike in its place. It must have kept most of
    /// the parts that set `old` apart from the other items.
    fn is_same_item(&self, old: &Item, new: &Item) -> bool {
        let mut distinctive = old.part_hashes();
        distinctive.retain(|part| self.part_counts[part] == 1);
        let kept = distinctive.intersection(&new.part_hashes()).count();
        old.id == new.id
            && old.similarity(new) >= 0.5
            && !self.moved.contains(&old.hash)
            && !self.moved.contains(&new.hash)
            && (distinctive.is_empty() || 2 * kept > distinctive.len())
    }

    /// The items of the base that a change may have meant. A move claims its two neighbours as well.
    fn claim(&self, change: &Change) -> Range<usize> {
        let (list, range) = match (change.old.is_empty(), change.new.is_empty()) {
            (true, _) => (self.side, &change.new),
            (_, true) => (self.base, &change.old),
            _ => (self.base, &(0..0)),
        };
        let (mut up, mut down) = slide(list, range);
        let mut involved =
            self.base[change.old.clone()].iter().chain(&self.side[change.new.clone()]);
        if involved.any(|item| self.moved.contains(&item.hash)) {
            up = up.max(1);
            down = down.max(1);
        }
        change.old.start.saturating_sub(up)..change.old.end + down
    }

    fn check_claims(&self, other: &Self) -> Result<(), Conflict> {
        for change in &self.changes {
            let claim = self.claim(change);
            let first = other.changes.partition_point(|theirs| theirs.old.end <= claim.start);
            let within =
                other.changes[first..].iter().take_while(|theirs| theirs.old.start < claim.end);
            for theirs in within {
                let own_items = self.side[change.new.clone()].iter().map(|item| item.hash);
                let their_items = other.side[theirs.new.clone()].iter().map(|item| item.hash);
                let are_insertions = change.old.is_empty() && theirs.old.is_empty();
                let do_agree = change.old == theirs.old
                    && ((change.is_edit && theirs.is_edit) || own_items.eq(their_items));
                if !are_insertions && !do_agree {
                    return Err(Conflict::in_base(change.old.start.max(theirs.old.start)));
                }
            }
        }
        Ok(())
    }
}

/// How far up and how far down an inserted or deleted range could lie, with the same result. It does not
/// matter which of several blank lines was meant, so sliding over filler alone does not count.
fn slide(list: &[Item], range: &Range<usize>) -> (usize, usize) {
    if range.is_empty() {
        return (0, 0);
    }
    let distance = |pairs: &mut dyn Iterator<Item = (&Item, &Item)>| {
        let equal: Vec<_> =
            pairs.take(LONGEST_SLIDE).take_while(|(a, b)| a.hash == b.hash).collect();
        if equal.iter().all(|(item, _)| item.is_filler) { 0 } else { equal.len() }
    };
    let up = distance(&mut list[..range.start].iter().rev().zip(list[..range.end].iter().rev()));
    let down = distance(&mut list[range.start..].iter().zip(&list[range.end..]));
    (up, down)
}

fn count(values: impl Iterator<Item = u64>) -> HashMap<u64, usize> {
    let mut counts = HashMap::default();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts
}
