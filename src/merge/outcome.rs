//! Chooses the way to merge a file, and settles the clashes.

use super::json::Json;
use super::json_parser::Document;
use super::lines::Lines;
use super::sequence::{Merger, Owner, Refusal};
use super::table::Table;
use super::text::Text;
use crate::path;

/// What has come of merging some versions.
#[derive(Default)]
pub struct Outcome {
    /// The merged file, saved in the original's style.
    pub content: Vec<u8>,
    /// The numbers of the versions whose changes are in it.
    pub went_in: Vec<Owner>,
    pub clashes: Vec<Clash>,
}

/// Two versions that change one thing in different ways. All before the later one are dropped.
pub struct Clash {
    pub earlier: Owner,
    pub later: Owner,
    /// What both change, in words for the user.
    pub place: String,
}

/// Merges `versions`, which are given from the bottom up. `path` tells only whether the file is a table.
pub fn merge(path: &[u8], original: &Text, versions: &[Text]) -> Outcome {
    let document = Document::parse(&original.bytes);
    let strict = document.as_ref().filter(|document| !document.is_lenient);
    let by_key = strict.and_then(|document| run(&mut Json::new(original, document), versions));
    let is_table = ["csv", "tsv"].iter().any(|extension| path::has_extension(path, extension));
    let mut outcome = match by_key {
        Some(outcome) => outcome,
        None if is_table => {
            let mut table = Table::new(original);
            let mut outcome = run(&mut table, versions).unwrap_or_default();
            let were_even = versions.iter().all(|version| table.is_even(&version.bytes));
            if were_even && !table.is_even(&outcome.content) {
                outcome.keep_only_last(versions, "its columns");
            }
            outcome
        }
        None => {
            let mut outcome = run(&mut Lines::new(original), versions).unwrap_or_default();
            if document.is_some() && Document::parse(&outcome.content).is_none() {
                outcome.keep_only_last(versions, "lines that together are not valid JSON");
            }
            outcome
        }
    };
    outcome.content = original.save_alike(outcome.content);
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

/// It returns `None` if a version is not of the merger's kind.
fn run<'a>(merger: &mut impl Merger<'a>, versions: &'a [Text]) -> Option<Outcome> {
    let mut outcome = Outcome::default();
    for (later, version) in versions.iter().enumerate() {
        match merger.add(version, later) {
            Ok(false) => continue,
            Ok(true) => {}
            Err(Refusal::OtherKind) => return None,
            Err(Refusal::Contradiction { place, earlier }) => {
                outcome.clashes.push(Clash { earlier, later, place });
                outcome.went_in.clear();
                merger.clear();
                merger.add(version, later).ok()?;
            }
        }
        outcome.went_in.push(later);
    }
    outcome.content = merger.render();
    Some(outcome)
}

impl Outcome {
    /// Takes back a merge whose result is broken, though no two edits have met.
    fn keep_only_last(&mut self, versions: &[Text], place: &str) {
        let Some(&last) = self.went_in.last() else { return };
        // If the last has changed nothing itself, a broken version beneath it must still lose to it.
        let later = if self.went_in.len() == 1 { versions.len() - 1 } else { last };
        if let Some(&earlier) = self.went_in.iter().rfind(|&&earlier| earlier != later) {
            self.clashes.push(Clash { earlier, later, place: place.into() });
        }
        self.went_in = vec![later];
        self.content.clone_from(&versions[later].bytes);
    }
}
