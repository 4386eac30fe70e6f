//! Merges a CSV or TSV by row, and within a row by cell. A cell keeps its spelling, quotes and all.

use csv_core::{ReadFieldResult, ReaderBuilder};
use xxhash_rust::xxh3::Xxh3Default;

use super::item::{Field, Item, combine, id_rank};
use super::lists::merge_records;
use super::sides::{Conflict, Sides};
use super::text::{LineWriter, Text, without_line_end};

/// A comma comes last, because it is the likeliest to be part of a value, as in `1,5`.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
const ROWS_TO_FIND_DELIMITER: usize = 1000;

struct Row<'a> {
    /// The row as it is written, with its line end.
    text: &'a [u8],
    cells: Vec<Cell<'a>>,
}

struct Cell<'a> {
    text: &'a [u8],
    /// The hash of what the cell says, whether or not it is in quotes. It is `None` for an empty cell.
    value: Option<u64>,
}

impl Row<'_> {
    fn is_blank_or_comment(&self) -> bool {
        self.cells.iter().all(|cell| cell.value.is_none())
            || self.text.starts_with(b"#")
            || self.text.starts_with(b"//")
    }

    fn values(&self) -> Vec<Option<u64>> {
        self.cells.iter().map(|cell| cell.value).collect()
    }

    /// `id_ranks` has the `id_rank` of each column's title.
    fn to_item(&self, id_ranks: &[Option<usize>]) -> Item {
        let hash = self.cells.iter().fold(0, |hash, cell| combine(hash, cell.value.unwrap_or(0)));
        if self.is_blank_or_comment() {
            return Item { hash, is_filler: true, ..Item::default() };
        }
        let mut parts = Vec::new();
        for (column, cell) in self.cells.iter().enumerate() {
            let id_rank = id_ranks.get(column).copied().flatten();
            parts.extend(cell.value.map(|value| Field { name: column as u64, value, id_rank }));
        }
        Item::record(hash, parts)
    }
}

/// Merges three tables. It fails with the place of a clash, in words for the user.
pub fn merge(texts: Sides<&Text>) -> Result<Vec<u8>, String> {
    let delimiter = find_delimiter(&texts.base.bytes);
    let tables = texts.map(|text| Vec::from_iter(rows(&text.bytes, delimiter)));
    let titles = first_record(&tables.base).map_or(&[][..], |row| &row.cells);
    let id_ranks: Vec<_> = titles.iter().map(|title| id_rank(unquoted(title.text))).collect();
    let items =
        tables.as_ref().map(|rows| Vec::from_iter(rows.iter().map(|row| row.to_item(&id_ranks))));
    let place = |Conflict(slot)| {
        let located = tables.as_ref().zip(slot);
        let before =
            located.iter().find_map(|&(rows, index)| rows.get(..index?)).unwrap_or_default();
        let line_ends = before.iter().map(|row| memchr::memchr_iter(b'\n', row.text).count());
        format!("line {}", line_ends.sum::<usize>() + 1)
    };

    let mut writer = LineWriter::new(texts.base);
    for slot in merge_records(&items).map_err(place)? {
        let versions = tables.at(slot);
        let hashes = items.at(slot).map(|item| Some(item?.hash));
        let same_width = versions
            .complete()
            .filter(|all| all.iter().all(|row| row.cells.len() == all.base.cells.len()));
        match (hashes.merged(), same_width, versions.ours, versions.theirs) {
            (Some(hash), _, Some(ours), _) if hash == hashes.ours => writer.keep(ours.text),
            (_, Some(all), _, _) => {
                let cells = merge_cells(all).ok_or_else(|| place(Conflict(slot)))?;
                writer.add(&cells.join(&delimiter));
            }
            (Some(_), _, _, Some(theirs)) => writer.add(theirs.text),
            _ => return Err(place(Conflict(slot))),
        }
    }
    let merged = writer.finish();

    let has_two_changes = items
        .as_ref()
        .map(|list| Vec::from_iter(list.iter().map(|item| item.hash)))
        .merged()
        .is_none();
    let has_become_ragged = tables.iter().all(|rows| is_even(rows))
        && !is_even(&Vec::from_iter(rows(&merged, delimiter)));
    if has_become_ragged || (has_two_changes && has_reordered_columns(&tables)) {
        return Err("its columns".into());
    }
    Ok(merged)
}

fn merge_cells<'a>(rows: Sides<&Row<'a>>) -> Option<Vec<&'a [u8]>> {
    let mut merged = Vec::new();
    for column in 0..rows.base.cells.len() {
        let cells = rows.map(|row| &row.cells[column]);
        let value = cells.map(|cell| cell.value).merged()?;
        merged.push(if value == cells.ours.value { cells.ours.text } else { cells.theirs.text });
    }
    Some(merged)
}

/// Reads the rows of a table. A blank line is a row too.
fn rows(text: &[u8], delimiter: u8) -> impl Iterator<Item = Row<'_>> {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    let mut rest = text;
    let mut buffer = [0; 256];
    std::iter::from_fn(move || {
        let mut cells = Vec::new();
        let mut length = 0;
        let mut is_complete = matches!(rest.first()?, b'\r' | b'\n');
        if is_complete {
            length = 1;
        }
        while !is_complete {
            let start = length;
            let mut value = Xxh3Default::new();
            let mut is_empty = true;
            let has_terminator = loop {
                let (result, read, written) = reader.read_field(&rest[length..], &mut buffer);
                length += read;
                // A line end within a cell means the same with or without a CR.
                for piece in buffer[..written].split(|&byte| byte == b'\r') {
                    value.update(piece);
                }
                is_empty &= written == 0;
                match result {
                    ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => continue,
                    ReadFieldResult::Field { record_end } => is_complete = record_end,
                    ReadFieldResult::End => is_complete = true,
                }
                break read > 0;
            };
            let text = &rest[start..length - usize::from(has_terminator)];
            cells.push(Cell { text, value: (!is_empty).then(|| value.digest()) });
        }
        if rest[..length].ends_with(b"\r") && rest[length..].starts_with(b"\n") {
            length += 1;
        }
        let text;
        (text, rest) = rest.split_at(length);
        Some(Row { text, cells })
    })
}

/// The delimiter that splits the most rows.
fn find_delimiter(text: &[u8]) -> u8 {
    let rows_split_by = |delimiter: &u8| {
        let first_rows = rows(text, *delimiter).take(ROWS_TO_FIND_DELIMITER);
        first_rows.filter(|row| !row.is_blank_or_comment() && row.cells.len() > 1).count()
    };
    DELIMITERS.into_iter().rev().max_by_key(rows_split_by).unwrap_or(b',')
}

fn unquoted(cell: &[u8]) -> &[u8] {
    match without_line_end(cell).trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        bare => bare,
    }
}

/// The first row that is no comment. It has the titles of the columns, if the table has any.
fn first_record<'a, 'b>(rows: &'a [Row<'b>]) -> Option<&'a Row<'b>> {
    rows.iter().find(|row| !row.is_blank_or_comment())
}

/// Whether all rows but the blank ones and the comments have the same number of cells.
fn is_even(rows: &[Row]) -> bool {
    let width = first_record(rows).map(|row| row.cells.len());
    rows.iter().all(|row| row.is_blank_or_comment() || Some(row.cells.len()) == width)
}

/// Whether the two sides have the same titles in different orders, so that their cells do not line up.
fn has_reordered_columns(tables: &Sides<Vec<Row>>) -> bool {
    let mut titles = tables.as_ref().map(|rows| first_record(rows).map_or(Vec::new(), Row::values));
    let differ = titles.ours != titles.theirs;
    titles.ours.sort_unstable();
    titles.theirs.sort_unstable();
    differ && titles.ours == titles.theirs
}
