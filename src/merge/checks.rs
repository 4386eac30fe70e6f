//! Checks the result of a merge. What holds for all its inputs must hold for the result too.

use foldhash::HashMap;

use super::item::Item;
use super::sides::{Conflict, Sides, Slot};

/// How often each of the three inputs has a value.
type Counts = HashMap<u64, Sides<usize>>;

fn count_in_inputs(inputs: Sides<impl Iterator<Item = u64>>) -> Counts {
    let mut counts = Counts::default();
    for value in inputs.base {
        counts.entry(value).or_default().base += 1;
    }
    for value in inputs.ours {
        counts.entry(value).or_default().ours += 1;
    }
    for value in inputs.theirs {
        counts.entry(value).or_default().theirs += 1;
    }
    counts
}

/// Takes note that the result has `value` once more. Returns whether that is too often, which it can be
/// only for a value that no input has twice: the value is then doubled, or is back after a deletion.
fn is_one_too_many(counts: &Counts, seen: &mut HashMap<u64, usize>, value: u64) -> bool {
    let Some(inputs) = counts.get(&value).filter(|inputs| inputs.iter().all(|&count| count <= 1))
    else {
        return false;
    };
    let in_result = seen.entry(value).or_default();
    *in_result += 1;
    Some(*in_result) > inputs.merged()
}

/// Refuses a merged list in which a name that was unique is there twice, or has come back.
pub fn check_names(items: &Sides<Vec<Item>>, slots: &[Slot]) -> Result<(), Conflict> {
    let names = items.as_ref().map(|list| list.iter().flat_map(|item| item.names.iter().copied()));
    let counts = count_in_inputs(names);
    let mut seen = HashMap::default();
    for &slot in slots {
        let names = items.at(slot).map(|item| item.map_or(&[][..], |item| &item.names));
        let kept = names
            .ours
            .iter()
            .filter(|name| names.theirs.contains(name) || !names.base.contains(name));
        let gained = names
            .theirs
            .iter()
            .filter(|name| !names.ours.contains(name) && !names.base.contains(name));
        if kept.chain(gained).any(|&name| is_one_too_many(&counts, &mut seen, name)) {
            return Err(Conflict(slot));
        }
    }
    Ok(())
}

/// Finds a value that occurs once in the base, and that the result has too often. That happens if one side
/// has moved it to another list, and the other side has moved or deleted it. Returns its index in `result`.
pub fn find_moved_twice(
    inputs: Sides<impl Iterator<Item = u64>>,
    mut result: impl Iterator<Item = u64>,
) -> Option<usize> {
    let mut counts = count_in_inputs(inputs);
    counts.retain(|_, inputs| inputs.base == 1);
    let mut seen = HashMap::default();
    result.position(|value| is_one_too_many(&counts, &mut seen, value))
}

/// Whether each bracket is closed by its own kind, in order.
pub fn has_balanced_brackets(text: &[u8]) -> bool {
    let mut closers = Vec::new();
    for &byte in text {
        match byte {
            b'(' => closers.push(b')'),
            b'[' => closers.push(b']'),
            b'{' => closers.push(b'}'),
            b')' | b']' | b'}' if closers.pop() != Some(byte) => return false,
            _ => {}
        }
    }
    closers.is_empty()
}

/// Whether each XML tag is closed by a tag of the same name, in order.
pub fn has_balanced_tags(text: &[u8]) -> bool {
    let mut open = Vec::new();
    for after_bracket in text.split(|&byte| byte == b'<').skip(1) {
        let tag = after_bracket.split(|&byte| byte == b'>').next().unwrap_or_default();
        let name = tag.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        match name {
            [b'/', closed @ ..] if open.pop() != Some(closed) => return false,
            [first, ..] if first.is_ascii_alphabetic() && !tag.ends_with(b"/") => open.push(name),
            _ => {}
        }
    }
    open.is_empty()
}
