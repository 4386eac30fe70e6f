//! Chooses how to merge the rows of a table or the elements of an array.

use super::checks::check_names;
use super::item::Item;
use super::keys::find_keys;
use super::sides::{Conflict, Sides, Slot};
use super::{keyed, positional};

/// Decides which records the merged list has: by their key if they have one, and otherwise by position.
pub fn merge_records(items: &Sides<Vec<Item>>) -> Result<Vec<Slot>, Conflict> {
    let slots = match find_keys(items) {
        Some(keys) => {
            let hashes = items.as_ref().map(|list| list.iter().map(|item| item.hash).collect());
            keyed::merge(&keys, &hashes)?
        }
        None => positional::merge(items)?,
    };
    check_names(items, &slots)?;
    Ok(slots)
}
