//! Merges text by blocks of lines, and within a block that both sides have edited, by its inner blocks.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::blocks::{Block, is_filler};
use super::checks::{check_names, find_moved_twice, has_balanced_brackets, has_balanced_tags};
use super::json_parser::Document;
use super::positional;
use super::sides::{Conflict, Sides};
use super::text::{LineWriter, Text};
use crate::path::Escaped;

/// Two edits to one block that lies deeper than this are a clash.
const DEEPEST: usize = 100;
/// How many bytes of a line a message quotes.
const LONGEST_QUOTE: usize = 60;

/// Merges three texts. It fails with the place of a clash, in words for the user.
pub fn merge(texts: Sides<&Text>) -> Result<Vec<u8>, String> {
    let lines = texts.map(|text| split(&text.bytes));
    let blocks = lines.as_ref().map(|lines| Block { lines, line_number: 1 }.split());
    let mut writer = LineWriter::new(texts.base);
    merge_blocks(&blocks, 0, &mut writer)?;
    let merged = writer.finish();

    let is_json = |text: &[u8]| Document::parse(text).is_some();
    let breaks =
        |holds: fn(&[u8]) -> bool| texts.iter().all(|text| holds(&text.bytes)) && !holds(&merged);
    if breaks(has_balanced_brackets) || breaks(has_balanced_tags) {
        return Err("lines whose brackets or tags together do not match".into());
    }
    // A version that is not JSON must not silently break the changes of one that is.
    let has_two_changes = texts.map(|text| &text.bytes).merged().is_none();
    if has_two_changes && is_json(&texts.base.bytes) && !is_json(&merged) {
        return Err("lines that together are not valid JSON".into());
    }
    let merged_lines = split(&merged);
    if find_moved_twice(lines.as_ref().map(|lines| significant(lines)), significant(&merged_lines))
        .is_some()
    {
        return Err("the place of a line that one of them has moved".into());
    }
    Ok(merged)
}

fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// The hash of each line that is not filler, whatever its indentation.
fn significant<'a>(lines: &'a [&'a [u8]]) -> impl Iterator<Item = u64> {
    lines.iter().map(|line| line.trim_ascii()).filter(|text| !is_filler(text)).map(xxh3_64)
}

/// Writes the merge of three lists of blocks. It fails with the place at which they clash.
fn merge_blocks(
    blocks: &Sides<Vec<Block>>,
    depth: usize,
    writer: &mut LineWriter,
) -> Result<(), String> {
    let place = |Conflict(slot)| {
        let in_base = slot.base.and_then(|index| blocks.base.get(index).or(blocks.base.last()));
        let added = blocks.at(Sides { base: None, ..slot }).iter().find_map(|block| block.copied());
        match (in_base, added) {
            (Some(block), _) => format!("line {}", block.line_number),
            (None, Some(block)) => format!(
                "what the new line `{}` sets",
                Escaped(&block.head()[..block.head().len().min(LONGEST_QUOTE)])
            ),
            (None, None) => "line 1".into(),
        }
    };
    let repeated_heads = repeated_heads(blocks);
    let items = blocks
        .as_ref()
        .map(|list| Vec::from_iter(list.iter().map(|block| block.to_item(&repeated_heads))));
    let slots = positional::merge(&items).map_err(place)?;
    check_names(&items, &slots).map_err(place)?;

    let mut written = Vec::new();
    for slot in slots {
        let versions = blocks.at(slot);
        let hashes = items.at(slot).map(|item| Some(item?.hash));
        match (hashes.merged(), versions.ours, versions.theirs) {
            (Some(hash), Some(ours), _) if hash == hashes.ours => {
                for line in ours.lines {
                    writer.keep(line);
                }
                written.push(*ours);
            }
            (Some(_), _, Some(theirs)) => {
                for line in theirs.lines {
                    writer.add(line);
                }
                written.push(*theirs);
            }
            _ => {
                let can_be_split = |all: &Sides<&Block>| {
                    depth < DEEPEST && all.iter().all(|block| block.lines.len() > 1)
                };
                let all = versions
                    .complete()
                    .filter(can_be_split)
                    .ok_or_else(|| place(Conflict(slot)))?;
                merge_blocks(&all.map(|block| block.children()), depth + 1, writer)?;
                let has_comma = all.map(|block| block.ends_with_comma()).merged();
                written.push(if has_comma == Some(all.ours.ends_with_comma()) {
                    *all.ours
                } else {
                    *all.theirs
                });
            }
        }
    }
    // In a list with no comma after its last item, two appended items would lack the comma between them.
    if blocks.iter().all(|list| first_without_comma(list, depth).is_none())
        && blocks.iter().flatten().any(|block| block.ends_with_comma())
        && let Some(block) = first_without_comma(&written, depth)
    {
        return Err(format!("line {}", block.line_number));
    }
    Ok(())
}

/// The first lines that more than one block of some version starts with.
fn repeated_heads<'a>(blocks: &Sides<Vec<Block<'a>>>) -> HashSet<&'a [u8]> {
    let mut repeated = HashSet::default();
    for list in blocks.iter() {
        let mut seen = HashSet::default();
        let heads = list.iter().filter(|block| block.lines.len() > 1).map(|block| block.head());
        repeated.extend(heads.filter(|head| !seen.insert(*head)));
    }
    repeated
}

/// The first block that another follows with no comma between. Below the top, the list's first line is
/// that of its parent, and does not count.
fn first_without_comma<'a>(blocks: &[Block<'a>], depth: usize) -> Option<Block<'a>> {
    let entries = blocks.iter().skip(depth.min(1));
    let mut entries: Vec<_> =
        entries.filter(|block| block.lines.len() > 1 || !is_filler(block.head())).collect();
    entries.pop();
    entries.into_iter().find(|block| !block.ends_with_comma()).copied()
}
