//! Finds the field or column by which the records of a list can be matched.

use foldhash::{HashMap, HashSet};

use super::item::{Item, combine};
use super::sides::Sides;

/// In a list of one record, every field is unique.
const FEWEST_RECORDS_TO_GUESS: usize = 2;
const MOST_FIELDS_TRIED: usize = 32;

/// The key of each item in each version of a list. No version has a key twice.
pub struct Keys {
    pub values: Sides<Vec<u64>>,
    pub source: KeySource,
}

/// Where the keys of a list come from, which says how far they can be trusted.
#[derive(Clone, Copy, PartialEq)]
pub enum KeySource {
    /// They are the names of a JSON object's members, whose order means nothing.
    MemberName,
    /// They are the values of a field such as `id`.
    IdField,
    /// They are the values of the first field that happens to be unique.
    Guess,
}

/// Chooses a field whose values are unique in all three versions. A field that is named as an id comes
/// first. Any other is taken only if no second unique field would match the records differently.
pub fn find_keys(items: &Sides<Vec<Item>>) -> Option<Keys> {
    let sample = items.iter().flatten().find(|item| !item.is_filler)?;
    let mut fields = sample.parts.clone();
    fields.sort_by_key(|field| field.id_rank.unwrap_or(usize::MAX));
    fields.truncate(MOST_FIELDS_TRIED);
    let mut unique = fields.iter().filter_map(|field| Some((field, keys_by(items, field.name)?)));

    let (field, values) = unique.next()?;
    if field.id_rank.is_some() {
        return Some(Keys { values, source: KeySource::IdField });
    }
    if items.base.len() < FEWEST_RECORDS_TO_GUESS
        || unique.any(|(_, other)| match_differently(&values, &other))
    {
        return None;
    }
    Some(Keys { values, source: KeySource::Guess })
}

/// The keys that one field gives, unless they repeat or half of the records lack the field.
fn keys_by(items: &Sides<Vec<Item>>, field: u64) -> Option<Sides<Vec<u64>>> {
    let value_of = |item: &Item| {
        let part = item.parts.iter().find(|part| part.name == field && !item.is_filler)?;
        Some(part.value)
    };
    let in_base: HashSet<u64> = items.base.iter().filter_map(value_of).collect();
    let records = items.base.iter().filter(|item| !item.is_filler).count();
    if records > 0 && 2 * in_base.len() <= records {
        return None;
    }
    let keys_of = |list: &Vec<Item>| {
        let mut keys = Vec::new();
        let mut taken = HashSet::default();
        // An item without the field, such as a blank row, is known by its content and by the last
        // record of the base before it. Equal ones that follow one record are numbered.
        let mut last_record = 0;
        let mut repeats = HashMap::<u64, u64>::default();
        for item in list {
            let key = value_of(item).unwrap_or_else(|| {
                let anchored = combine(last_record, item.hash);
                let count = repeats.entry(anchored).or_default();
                *count += 1;
                combine(anchored, *count)
            });
            if in_base.contains(&key) {
                last_record = key;
            }
            if !taken.insert(key) {
                return None;
            }
            keys.push(key);
        }
        Some(keys)
    };
    items.as_ref().map(keys_of).complete()
}

/// Whether two sets of keys match some record of the base with two different records of one side.
fn match_differently(first: &Sides<Vec<u64>>, second: &Sides<Vec<u64>>) -> bool {
    for (first_side, second_side) in [(&first.ours, &second.ours), (&first.theirs, &second.theirs)]
    {
        let by_first = indexes_by_key(first_side);
        let by_second = indexes_by_key(second_side);
        for (first_key, second_key) in first.base.iter().zip(&second.base) {
            if let (Some(one), Some(other)) = (by_first.get(first_key), by_second.get(second_key))
                && one != other
            {
                return true;
            }
        }
    }
    false
}

pub fn indexes_by_key(keys: &[u64]) -> HashMap<u64, usize> {
    keys.iter().copied().zip(0..).collect()
}
