//! Merges text by line.

use super::hunks::hunks;
use super::sequence::{Collision, Edits, Merger, Owner, Piece, Refusal};
use super::text::{Text, without_line_end};

pub struct Lines<'a> {
    original: &'a Text,
    /// The original's lines, with their ends.
    lines: Vec<&'a [u8]>,
    edits: Edits<&'a [u8]>,
}

fn split(text: &Text) -> Vec<&[u8]> {
    text.bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

pub fn without_ends<'a>(lines: &[&'a [u8]]) -> Vec<&'a [u8]> {
    lines.iter().map(|line| without_line_end(line)).collect()
}

/// Joins lines in the style of `original`. A line that has its end keeps that.
pub fn join(original: &Text, lines: impl Iterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let line_end = original.line_end();
    let mut joined = Vec::new();
    for line in lines {
        joined.extend(line.as_ref());
        if !line.as_ref().ends_with(b"\n") {
            joined.extend(line_end);
        }
    }
    if original.bytes.last().is_some_and(|&last| last != b'\n') {
        joined.truncate(without_line_end(&joined).len());
    }
    joined
}

impl<'a> Lines<'a> {
    pub fn new(original: &'a Text) -> Self {
        Self { original, lines: split(original), edits: Edits::default() }
    }
}

impl<'a> Merger<'a> for Lines<'a> {
    fn add(&mut self, version: &'a Text, owner: Owner) -> Result<bool, Refusal> {
        let describe = |Collision { index, earlier }| Refusal::Contradiction {
            place: format!("line {}", index + 1),
            earlier,
        };
        let new = without_ends(&split(version));
        let hunks = hunks(&without_ends(&self.lines), &new);
        for hunk in &hunks {
            if hunk.new.is_empty() {
                self.edits.close_gaps_within(&hunk.old, owner).map_err(describe)?;
            }
            self.edits
                .replace(hunk.old.clone(), new[hunk.new.clone()].into(), owner)
                .map_err(describe)?;
        }
        Ok(!hunks.is_empty())
    }

    fn clear(&mut self) {
        self.edits = Edits::default();
    }

    fn render(&self) -> Vec<u8> {
        let line = |piece| match piece {
            Piece::Kept(index) => self.lines[index],
            Piece::New(&line) => line,
        };
        join(self.original, self.edits.pieces(self.lines.len()).into_iter().map(line))
    }
}
