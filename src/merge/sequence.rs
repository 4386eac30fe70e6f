//! The edits that several versions have made to one list of lines, rows, items or keys.

use std::collections::BTreeMap;
use std::ops::Range;

use super::text::Text;

/// The number of a version, counted from the lowest.
pub type Owner = usize;

/// An edit has contradicted one that `earlier` made at the item `index`.
pub struct Collision {
    pub index: usize,
    pub earlier: Owner,
}

/// Why a version's changes cannot be taken in.
pub enum Refusal {
    /// It contradicts an earlier version at `place`, which is a key or a line in words for the user.
    Contradiction { place: String, earlier: Owner },
    /// It is not the kind of text that the merger is for.
    OtherKind,
}

/// A way to merge the versions of one original.
pub trait Merger<'a> {
    /// Takes in a version's changes, and returns whether it has any.
    fn add(&mut self, version: &'a Text, owner: Owner) -> Result<bool, Refusal>;

    /// Forgets all changes.
    fn clear(&mut self);

    /// The original with all changes.
    fn render(&self) -> Vec<u8>;
}

/// One part of the edited list.
pub enum Piece<'a, T> {
    /// The original's item at this index.
    Kept(usize),
    New(&'a T),
}

/// What has taken the place of the items from some index up to `end`.
struct Replacement<T> {
    end: usize,
    items: Vec<T>,
    owner: Owner,
}

/// Edits that do not contradict each other. The *gap* with some index lies before that item.
pub struct Edits<T> {
    replacements: BTreeMap<usize, Replacement<T>>,
    /// For each gap, the blocks that were put there, in the order of their versions.
    insertions: BTreeMap<usize, Vec<(Owner, Vec<T>)>>,
    /// The items that were edited within.
    edited: BTreeMap<usize, Owner>,
    /// The gaps that no longer exist, since all around them is gone.
    closed_gaps: BTreeMap<usize, Owner>,
}

impl<T> Default for Edits<T> {
    fn default() -> Self {
        Self {
            replacements: BTreeMap::new(),
            insertions: BTreeMap::new(),
            edited: BTreeMap::new(),
            closed_gaps: BTreeMap::new(),
        }
    }
}

impl<T: PartialEq> Edits<T> {
    /// Puts `items` in place of the range `old`. Either may be empty.
    pub fn replace(
        &mut self,
        old: Range<usize>,
        items: Vec<T>,
        owner: Owner,
    ) -> Result<(), Collision> {
        if old.is_empty() {
            return self.insert(old.start, items, owner);
        }
        if !items.is_empty() && items.len() != old.len() {
            self.close_gaps_within(&old, owner)?;
            return self.replace_whole(old, items, owner);
        }
        // Item by item, two versions can share some of these changes and not others.
        let mut items = items.into_iter();
        for index in old {
            self.replace_whole(index..index + 1, Vec::from_iter(items.next()), owner)?;
        }
        Ok(())
    }

    /// Lets no other version insert anything between the items of `old`.
    pub fn close_gaps_within(&mut self, old: &Range<usize>, owner: Owner) -> Result<(), Collision> {
        for gap in old.start + 1..old.end {
            if let Some(blocks) = self.insertions.get(&gap) {
                return Err(Collision { index: gap, earlier: blocks[0].0 });
            }
            self.closed_gaps.insert(gap, owner);
        }
        Ok(())
    }

    /// Records that a part of the item at `index` is edited.
    pub fn edit(&mut self, index: usize, owner: Owner) -> Result<(), Collision> {
        if let Some((_, other)) = self.overlapping(&(index..index + 1)) {
            return Err(Collision { index, earlier: other.owner });
        }
        self.edited.entry(index).or_insert(owner);
        Ok(())
    }

    fn overlapping(&self, range: &Range<usize>) -> Option<(usize, &Replacement<T>)> {
        let (&start, last) = self.replacements.range(..range.end).next_back()?;
        (last.end > range.start).then_some((start, last))
    }

    fn replace_whole(
        &mut self,
        old: Range<usize>,
        items: Vec<T>,
        owner: Owner,
    ) -> Result<(), Collision> {
        if let Some((&index, &earlier)) = self.edited.range(old.clone()).next() {
            return Err(Collision { index, earlier });
        }
        match self.overlapping(&old) {
            Some((start, other)) if (start..other.end) == old && other.items == items => {}
            Some((start, other)) => {
                return Err(Collision { index: start.max(old.start), earlier: other.owner });
            }
            None => {
                _ = self.replacements.insert(old.start, Replacement { end: old.end, items, owner });
            }
        }
        Ok(())
    }

    fn insert(&mut self, gap: usize, items: Vec<T>, owner: Owner) -> Result<(), Collision> {
        if items.is_empty() {
            return Ok(());
        }
        if let Some(&earlier) = self.closed_gaps.get(&gap) {
            return Err(Collision { index: gap, earlier });
        }
        // A version that was built on another repeats that one's block, and may go on from there.
        let blocks = self.insertions.entry(gap).or_default();
        if blocks.iter().any(|(_, block)| block.starts_with(&items)) {
            return Ok(());
        }
        match blocks.iter_mut().find(|(_, block)| items.starts_with(block)) {
            Some((_, block)) => *block = items,
            None => blocks.push((owner, items)),
        }
        Ok(())
    }

    /// The edited list, for an original of `length` items.
    pub fn pieces(&self, length: usize) -> Vec<Piece<'_, T>> {
        let mut pieces = Vec::new();
        let mut index = 0;
        while index <= length {
            for (_, block) in self.insertions.get(&index).into_iter().flatten() {
                pieces.extend(block.iter().map(Piece::New));
            }
            if let Some(replacement) = self.replacements.get(&index) {
                pieces.extend(replacement.items.iter().map(Piece::New));
                index = replacement.end;
                continue;
            }
            if index < length {
                pieces.push(Piece::Kept(index));
            }
            index += 1;
        }
        pieces
    }
}
