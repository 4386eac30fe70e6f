//! Merges a list whose items have unique keys, so that a change follows its item wherever that has moved.
//!
//! The items that all three versions have form the backbone of the result, in the order of the side that
//! has reordered them. Each added item then goes into the gap between its two neighbours.

use foldhash::HashMap;

use super::keys::{KeySource, Keys, indexes_by_key};
use super::sides::{Conflict, Sides, Slot};

/// An item that one side has and the base lacks.
struct Addition {
    slot: Slot,
    /// How many items of the backbone come before it.
    gap: usize,
    /// The items of the base that its own side has dropped at this place. An empty range still orders
    /// the addition among others in the same gap.
    replaced: (usize, usize),
}

impl Addition {
    fn is_shared(&self) -> bool {
        self.slot.ours.is_some() && self.slot.theirs.is_some()
    }
}

/// Decides which items the merged list has. `hashes` has the content of each item.
pub fn merge(keys: &Keys, hashes: &Sides<Vec<u64>>) -> Result<Vec<Slot>, Conflict> {
    let indexes = keys.values.as_ref().map(|values| indexes_by_key(values));
    let slots = keys.values.as_ref().map(|values| {
        let slot_of = |key| indexes.as_ref().map(|by_key| by_key.get(key).copied());
        values.iter().map(slot_of).collect::<Vec<Slot>>()
    });
    for &slot in slots.iter().flatten() {
        // One side may not delete what the other has edited, and both may not add one key differently.
        if slot.complete().is_none() && hashes.at(slot).merged().is_none() {
            return Err(Conflict(slot));
        }
    }

    let is_ordered = keys.source != KeySource::MemberName;
    let orders = slots.as_ref().map(|side| backbone_of(side));
    let backbone = match orders.as_ref().merged() {
        _ if !is_ordered => &orders.ours,
        Some(order) => order,
        None => {
            let mut pairs = orders.ours.iter().zip(&orders.theirs);
            let differing = pairs.find(|(ours, theirs)| ours != theirs);
            return Err(Conflict::in_base(differing.map_or(0, |(ours, _)| *ours)));
        }
    };
    let positions: HashMap<usize, usize> = backbone.iter().copied().zip(0..).collect();
    let ours = additions(&slots.ours, &positions, slots.base.len(), is_ordered)?;
    let theirs = additions(&slots.theirs, &positions, slots.base.len(), is_ordered)?;
    if is_ordered {
        check_replacements(&slots.base, ours.iter().chain(&theirs), keys.source)?;
    }

    let mut merged = Vec::new();
    let mut added = interleave(ours, theirs).into_iter().peekable();
    for gap in 0..=backbone.len() {
        while let Some(addition) = added.next_if(|addition| addition.gap == gap) {
            merged.push(addition.slot);
        }
        merged.extend(backbone.get(gap).map(|&index| slots.base[index]));
    }
    Ok(merged)
}

/// The indexes in the base of the items that all versions have, in one side's order.
fn backbone_of(side: &[Slot]) -> Vec<usize> {
    side.iter().filter_map(|slot| Some(slot.complete()?.base)).collect()
}

/// Finds the gap of each item that one side has added. `positions` maps the base to the backbone.
fn additions(
    side: &[Slot],
    positions: &HashMap<usize, usize>,
    base_length: usize,
    is_ordered: bool,
) -> Result<Vec<Addition>, Conflict> {
    let position_of = |slot: &Slot| positions.get(&slot.base?).copied();
    // For each item: the next item of the base, and the position of the next item of the backbone.
    let mut followers = vec![(base_length, None); side.len() + 1];
    for (index, slot) in side.iter().enumerate().rev() {
        let (next_in_base, next_position) = followers[index + 1];
        followers[index] = (slot.base.unwrap_or(next_in_base), position_of(slot).or(next_position));
    }
    let mut found = Vec::new();
    let mut after_in_base = 0;
    let mut previous_position = None;
    for (&slot, (next_in_base, next_position)) in side.iter().zip(followers) {
        if let Some(index) = slot.base {
            after_in_base = index + 1;
            previous_position = position_of(&slot).or(previous_position);
            continue;
        }
        let gap = match (previous_position, next_position) {
            (Some(previous), Some(next)) if next == previous + 1 => next,
            // The other side has moved this item's neighbours apart.
            (Some(_), Some(_)) if is_ordered => return Err(Conflict(slot)),
            (None, Some(next)) if is_ordered || next == 0 => 0,
            _ => positions.len(),
        };
        found.push(Addition { slot, gap, replaced: (after_in_base, next_in_base) });
    }
    found.sort_by_key(|addition| addition.gap);
    Ok(found)
}

/// An item whose key was edited looks as if it had been deleted, and another added. So if both sides have
/// dropped an item, neither may have put something of its own in that place. With a guessed key, an
/// addition at any place counts.
fn check_replacements<'a>(
    base: &[Slot],
    additions: impl Iterator<Item = &'a Addition>,
    source: KeySource,
) -> Result<(), Conflict> {
    let is_dropped = |slot: &&Slot| slot.ours.is_none() && slot.theirs.is_none();
    let dropped: Vec<usize> = base.iter().filter(is_dropped).filter_map(|slot| slot.base).collect();
    for addition in additions.filter(|addition| !addition.is_shared()) {
        let (start, end) =
            if source == KeySource::Guess { (0, base.len()) } else { addition.replaced };
        let first = dropped.get(dropped.partition_point(|&index| index < start));
        if let Some(&index) = first.filter(|&&index| index < end) {
            return Err(Conflict::in_base(index));
        }
    }
    Ok(())
}

/// Puts both sides' additions in one order, with each shared one once. At one place, ours come first.
fn interleave(ours: Vec<Addition>, theirs: Vec<Addition>) -> Vec<Addition> {
    let mut merged = Vec::new();
    let mut ours = ours.into_iter().peekable();
    for their in theirs.into_iter().filter(|addition| !addition.is_shared()) {
        let comes_first = |our: &Addition| {
            if our.gap == their.gap && our.is_shared() {
                our.slot.theirs < their.slot.theirs
            } else {
                (our.gap, our.replaced) <= (their.gap, their.replaced)
            }
        };
        while let Some(our) = ours.next_if(comes_first) {
            merged.push(our);
        }
        merged.push(their);
    }
    merged.extend(ours);
    merged
}
