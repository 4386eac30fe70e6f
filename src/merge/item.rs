//! What the list merges know of one row, one element of an array, or one block of lines.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

/// The names of fields that identify a record, with the strongest first.
const ID_FIELDS: [&str; 6] = ["id", "uuid", "guid", "defname", "key", "name"];

/// One field, cell, line or word of an item. Its name and its value are hashes.
#[derive(Clone, Copy)]
pub struct Field {
    pub name: u64,
    pub value: u64,
    /// The result of `id_rank` for the part's name.
    pub id_rank: Option<usize>,
}

/// One item of a list. All its numbers are hashes.
#[derive(Default)]
pub struct Item {
    /// Two items with the same hash mean the same.
    pub hash: u64,
    /// The value of a field such as `id`. An item with another id is another item.
    pub id: Option<u64>,
    /// What the item most likely keeps when it is edited, such as the name that a line assigns to.
    pub key: Option<u64>,
    /// What a list should not come to have twice, if none of its versions had it twice.
    pub names: Vec<u64>,
    pub parts: Vec<Field>,
    /// The item is a blank line, a comment or a lone closer, which any number of places may have.
    pub is_filler: bool,
}

impl Field {
    /// A part that has no name.
    pub fn unnamed(value: u64) -> Self {
        Self { name: 0, value, id_rank: None }
    }

    pub fn hash(&self) -> u64 {
        combine(self.name, self.value)
    }
}

impl Item {
    /// Describes a row or an object by its fields. Where no field is named as an id, the first one
    /// is still taken to name the record.
    pub fn record(hash: u64, parts: Vec<Field>) -> Self {
        let mut ids: Vec<_> = parts.iter().filter(|part| part.id_rank.is_some()).collect();
        ids.sort_by_key(|part| part.id_rank);
        let id = ids.first().map(|part| part.hash());
        if ids.is_empty() {
            ids.extend(parts.first());
        }
        let names = ids.into_iter().map(Field::hash).collect();
        Self { hash, id, key: id, names, parts, is_filler: false }
    }

    pub fn part_hashes(&self) -> HashSet<u64> {
        self.parts.iter().map(Field::hash).collect()
    }

    /// The share of the larger item's parts that both items have, from 0 to 1.
    pub fn similarity(&self, other: &Self) -> f64 {
        let own = self.part_hashes();
        let others = other.part_hashes();
        own.intersection(&others).count() as f64 / own.len().max(others.len()).max(1) as f64
    }
}

/// How strongly a field of this name identifies its record. A lower number is stronger.
pub fn id_rank(field_name: &[u8]) -> Option<usize> {
    ID_FIELDS.iter().position(|id| field_name.eq_ignore_ascii_case(id.as_bytes()))
}

/// Makes one hash of two, in which their order counts.
pub fn combine(first: u64, second: u64) -> u64 {
    xxh3_64([first, second].map(u64::to_le_bytes).as_flattened())
}
