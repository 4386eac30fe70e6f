//! Merges the versions of a file one after another, and records the clashes.

use super::json_parser::Document;
use super::sides::Sides;
use super::text::Text;
use super::{json, lines, table};
use crate::path;

/// What has come of merging some versions. A version is known by its index, counted from the lowest.
#[derive(Default)]
pub struct Outcome {
    /// The merged file, saved in the original's style.
    pub content: Vec<u8>,
    /// The versions whose changes are in the content.
    pub contributors: Vec<usize>,
    pub clashes: Vec<Clash>,
}

/// A version that contradicts those before it, and so has won whole.
pub struct Clash {
    pub winner: usize,
    /// The earlier versions whose changes were dropped for it.
    pub losers: Vec<usize>,
    /// What the winner and one of the losers both change, in words for the user.
    pub place: String,
}

/// Merges `versions`, which are given from the bottom up. `path` tells only whether the file is a table.
pub fn merge(path: &[u8], original: &Text, versions: &[Text]) -> Outcome {
    let is_table = ["csv", "tsv"].iter().any(|extension| path::has_extension(path, extension));
    let original_json = Document::parse(&original.bytes).filter(|_| !is_table);
    let apply = |ours: &Text, theirs: &Text| {
        let texts = Sides { base: original, ours, theirs };
        let merged = if is_table {
            table::merge(texts)
        } else if let Some(base) = &original_json
            && let Some(ours) = &Document::parse(&ours.bytes)
            && let Some(theirs) = &Document::parse(&theirs.bytes)
        {
            json::merge(Sides { base, ours, theirs }, original.line_end())
        } else {
            lines::merge(texts)
        };
        merged.map(|bytes| original.with_bytes(bytes))
    };
    let alone = |version: &Text| {
        apply(original, version).unwrap_or_else(|_| original.with_bytes(version.bytes.clone()))
    };

    let mut outcome = Outcome::default();
    let mut merged = original.clone();
    for (index, version) in versions.iter().enumerate() {
        let attempt = if outcome.contributors.is_empty() {
            Ok(alone(version))
        } else {
            apply(&merged, version)
        };
        match attempt {
            Ok(same) if same.bytes == merged.bytes && alone(version).bytes == original.bytes => {
                continue;
            }
            Ok(both) => merged = both,
            Err(place) => {
                let losers = std::mem::take(&mut outcome.contributors);
                outcome.clashes.push(Clash { winner: index, losers, place });
                merged = alone(version);
            }
        }
        outcome.contributors.push(index);
    }
    outcome.content = merged.into_saved();
    outcome
}

/// Carries the changes that `changed` makes to `original` onto `updated`, and keeps the style of that.
/// It fails with the place at which both make different changes.
pub fn rebase(
    path: &[u8],
    original: &Text,
    updated: &Text,
    changed: Text,
) -> Result<Vec<u8>, String> {
    let mut both = merge(path, original, &[updated.clone(), changed]);
    if let Some(clash) = both.clashes.pop() {
        return Err(clash.place);
    }
    let carried = Text::new(both.content).ok_or("its encoding")?;
    Ok(merge(path, updated, &[carried]).content)
}
