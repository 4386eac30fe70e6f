//! Merges a CSV or TSV by row, and within a row by cell.

use std::borrow::Cow;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::hunks::{Step, hunks, steps};
use super::lines::{join, without_ends};
use super::sequence::{Collision, Edits, Merger, Owner, Piece, Refusal};
use super::text::{Text, without_line_end};

pub struct Table<'a> {
    original: &'a Text,
    delimiter: u8,
    /// The original's rows, with their line ends.
    rows: Vec<&'a [u8]>,
    row_edits: Edits<&'a [u8]>,
    /// By the index of a row, and then of a cell.
    cell_edits: HashMap<usize, HashMap<usize, (&'a [u8], Owner)>>,
}

/// Splits text after each `separator` that is not within a quoted cell. The parts keep their separators.
fn split(text: &[u8], separator: u8, delimiter: u8) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut is_quoted = false;
    // A quote opens a cell only at its start. Straight after a closing quote, it stands for itself.
    let mut may_open = true;
    for (at, &byte) in text.iter().enumerate() {
        if byte == b'"' && (is_quoted || may_open) {
            is_quoted = !is_quoted;
            may_open = true;
            continue;
        }
        may_open = byte == delimiter || byte == b'\n';
        if byte == separator && !is_quoted {
            parts.push(&text[start..=at]);
            start = at + 1;
        }
    }
    parts.push(&text[start..]);
    parts
}

/// What a cell says, whether or not it is in quotes.
fn value(cell: &[u8]) -> Cow<'_, [u8]> {
    match cell {
        [b'"', inner @ .., b'"'] if inner.contains(&b'\r') => {
            inner.iter().copied().filter(|&byte| byte != b'\r').collect()
        }
        [b'"', inner @ .., b'"'] => inner.into(),
        _ => cell.into(),
    }
}

impl<'a> Table<'a> {
    pub fn new(original: &'a Text) -> Self {
        let first_line = original.bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let count = |&delimiter: &u8| split(first_line, delimiter, delimiter).len();
        let delimiter = [b'|', b';', b'\t', b','].into_iter().max_by_key(count).unwrap_or(b',');
        let mut table = Self {
            original,
            delimiter,
            rows: Vec::new(),
            row_edits: Edits::default(),
            cell_edits: HashMap::default(),
        };
        table.rows = table.rows_of(&original.bytes);
        table
    }

    fn rows_of<'t>(&self, text: &'t [u8]) -> Vec<&'t [u8]> {
        let mut rows = split(text, b'\n', self.delimiter);
        rows.pop_if(|last| last.is_empty());
        rows
    }

    fn cells<'t>(&self, row: &'t [u8]) -> Vec<&'t [u8]> {
        let mut cells = split(without_line_end(row), self.delimiter, self.delimiter);
        let last = cells.len() - 1;
        for cell in &mut cells[..last] {
            *cell = &cell[..cell.len() - 1];
        }
        cells
    }

    /// Whether all rows that are not blank have the same number of cells.
    pub fn is_even(&self, text: &[u8]) -> bool {
        let rows = self.rows_of(text).into_iter().filter(|row| !row.trim_ascii().is_empty());
        let mut widths = rows.map(|row| self.cells(row).len());
        let first = widths.next();
        widths.all(|width| Some(width) == first)
    }

    /// Whether one row may be the other, edited.
    fn is_alike(&self, old: &[u8], new: &[u8]) -> bool {
        let old = self.cells(old);
        let new = self.cells(new);
        let same = old.iter().zip(&new).filter(|(a, b)| value(a) == value(b)).count();
        old.len() == new.len() && (value(old[0]) == value(new[0]) || 2 * same >= old.len())
    }

    fn contradiction(&self, Collision { index, earlier }: Collision) -> Refusal {
        let before = self.rows[..index].iter().map(|row| memchr::memchr_iter(b'\n', row).count());
        Refusal::Contradiction { place: format!("line {}", before.sum::<usize>() + 1), earlier }
    }

    /// Takes in the cells in which `new` differs from the row at `index`. Returns whether any does.
    fn edit_row(&mut self, index: usize, new: &'a [u8], owner: Owner) -> Result<bool, Collision> {
        let mut has_changes = false;
        let pairs = self.cells(self.rows[index]).into_iter().zip(self.cells(new));
        for (column, (_, cell)) in
            pairs.enumerate().filter(|(_, (old, new))| value(old) != value(new))
        {
            has_changes = true;
            self.row_edits.edit(index, owner)?;
            let edits = self.cell_edits.entry(index).or_default();
            let &mut (first, earlier) = edits.entry(column).or_insert((cell, owner));
            if value(first) != value(cell) {
                return Err(Collision { index, earlier });
            }
        }
        Ok(has_changes)
    }
}

impl<'a> Merger<'a> for Table<'a> {
    fn add(&mut self, version: &'a Text, owner: Owner) -> Result<bool, Refusal> {
        let old = without_ends(&self.rows);
        let new = without_ends(&self.rows_of(&version.bytes));
        let mut has_changes = false;
        for hunk in hunks(&old, &new) {
            let key = |row: &[u8]| xxh3_64(&value(self.cells(row)[0]));
            let is_alike = |from: usize, to: usize| self.is_alike(old[from], new[to]);
            for step in steps(hunk, |at| key(old[at]), |at| key(new[at]), is_alike) {
                let outcome = match step {
                    Step::Edit(from, to) => self.edit_row(from, new[to], owner),
                    Step::Replace(hunk) => {
                        self.row_edits.replace(hunk.old, new[hunk.new].into(), owner).map(|()| true)
                    }
                };
                has_changes |= outcome.map_err(|collision| self.contradiction(collision))?;
            }
        }
        Ok(has_changes)
    }

    fn clear(&mut self) {
        self.row_edits = Edits::default();
        self.cell_edits.clear();
    }

    fn render(&self) -> Vec<u8> {
        let row = |piece| -> Cow<[u8]> {
            let index = match piece {
                Piece::New(&row) => return Cow::Borrowed(row),
                Piece::Kept(index) => index,
            };
            let Some(edits) = self.cell_edits.get(&index) else { return self.rows[index].into() };
            let mut cells = self.cells(self.rows[index]);
            for (&column, &(cell, _)) in edits {
                cells[column] = cell;
            }
            cells.join(&self.delimiter).into()
        };
        join(self.original, self.row_edits.pieces(self.rows.len()).into_iter().map(row))
    }
}
