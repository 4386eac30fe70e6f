//! The report of `info --html` and `diff --html`: one page, with its data as JSON within it.
//!
//! Each part of the data has a budget of bytes, and the page says what did not fit.

mod pictures;
mod texts;

use std::cmp::Reverse;
use std::path::Path;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use super::diff::Diff;
use super::growth::{Change, FileChange, Growth};
use super::info::{Duplicates, Info, find_duplicates};
use crate::disk;
use crate::error::{At, Error, Result};
use crate::path::{self, Escaped};
use crate::tree::Stack;
use pictures::{Pictures, as_image};
use texts::Lines;

/// Together they stay under 20 MB.
const BYTES_FOR_FILES: usize = 7_000_000;
const BYTES_FOR_IMAGES: usize = 8_000_000;
const BYTES_FOR_TEXTS: usize = 2_500_000;
const BYTES_FOR_DUPLICATES: usize = 1_000_000;
const BYTES_FOR_NOTES: usize = 100_000;
const NO_ROOM: &str = "the page has no room for it";
const MOST_COPIES: usize = 50;
/// How many files are read at once for their images or texts.
const BATCH: usize = 4;

/// A file: its folder's number, its name, type, old and new size, change, where it was before, and its source.
type Row = (usize, String, String, u64, u64, Change, Option<String>, Option<String>);

/// What `report.js` shows.
#[derive(Default, Serialize)]
pub struct Page {
    /// The names of the sources: one for `info`, and two for `diff`.
    sources: Vec<String>,
    sizes: [u64; 2],
    file_count: usize,
    /// How many are changed, added, removed and moved.
    tallies: [usize; 4],
    folders: Vec<String>,
    files: Vec<Row>,
    duplicate_size: u64,
    /// The size of each, how many there are, and the first paths.
    duplicates: Vec<(u64, usize, Vec<String>)>,
    /// These two are by path.
    images: Vec<(String, Pictures)>,
    texts: Vec<(String, Lines)>,
    /// What was left out, or could not be compared.
    notes: Vec<String>,
}

/// Safe within a `<script>` element.
fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it holds only strings and numbers").replace('<', r"\u003c")
}

/// The bytes that are left for one part of the page.
struct Budget(usize);

impl Budget {
    fn admits(&mut self, value: &impl Serialize) -> bool {
        self.0.checked_sub(to_json(value).len() + 1).map(|left| self.0 = left).is_some()
    }
}

/// Escapes whatever in a name would reorder or hide the text around it.
fn shown(name: &(impl AsRef<[u8]> + ?Sized)) -> String {
    Escaped(name.as_ref()).to_string()
}

/// Names a side by its layers.
fn title(layers: Vec<String>) -> String {
    match &layers[..] {
        [first, rest @ ..] if rest.len() > 3 => format!("{first} + {} more layers", rest.len()),
        _ => layers.join(" + "),
    }
}

/// A file, as it is handed to the page.
struct Listed<'a> {
    path: &'a [u8],
    kind: &'a str,
    sizes: [u64; 2],
    change: Change,
    from: Option<&'a String>,
    source: Option<&'a String>,
}

impl Page {
    pub fn of_info(info: &Info) -> Self {
        let sources = vec![if info.layers.is_empty() {
            shown(&info.path)
        } else {
            title(info.layers.iter().map(shown).collect())
        }];
        let mut page = Self { sources, sizes: [info.size; 2], ..Self::default() };
        let mut files: Vec<_> = info.files.iter().collect();
        files.sort_by_key(|file| Reverse(file.size));
        page.add_files(files.iter().map(|file| Listed {
            path: &file.path,
            kind: &file.kind,
            sizes: [file.size; 2],
            change: Change::Same,
            from: None,
            source: file.source.as_ref(),
        }));
        page.add_duplicates(&info.duplicates);
        page
    }

    pub fn of_diff(stacks: [&Stack; 2], diff: &Diff, growth: &Growth) -> Self {
        let sources = stacks
            .map(|stack| {
                title(stack.layers().iter().map(|layer| shown(path::bytes(layer.path()))).collect())
            })
            .into();
        let mut page =
            Self { sources, sizes: [growth.old_size, growth.new_size], ..Self::default() };
        let tally = |change| growth.files.iter().filter(|file| file.change == change).count();
        page.tallies = [Change::Changed, Change::Added, Change::Removed, Change::Moved].map(tally);
        let spellings =
            diff.case.iter().map(|pair| format!("{} is now spelled {}", pair.a, pair.b));
        let notes = diff.errors.iter().cloned().chain(spellings).map(|note| shown(&note));
        let mut budget = Budget(BYTES_FOR_NOTES);
        page.notes = notes.filter(|note| budget.admits(note)).collect();
        page.note_left_out(
            diff.errors.len() + diff.case.len() - page.notes.len(),
            "errors and spellings",
        );

        let mut same: Vec<_> = growth.same.iter().collect();
        same.sort_by_key(|file| Reverse(file.new_size));
        let all: Vec<_> = growth.files.iter().chain(same).collect();
        page.add_files(all.iter().map(|file| Listed {
            path: file.path.as_bytes(),
            kind: file.kind(),
            sizes: [file.old_size, file.new_size],
            change: file.change,
            from: file.from.as_ref(),
            source: file.source.as_ref(),
        }));
        page.add_duplicates(&find_duplicates(all.iter().filter_map(|file| file.new.as_ref())));

        let mut changes: Vec<_> =
            growth.files.iter().filter(|file| file.change != Change::Moved).collect();
        changes.sort_by_key(|file| file.change != Change::Changed);
        let is_an_image = |file: &&FileChange| {
            let mut sides = stacks.iter().zip([&file.old, &file.new]);
            sides.any(|(stack, side)| {
                side.as_ref().is_some_and(|side| as_image(stack, side).is_some())
            })
        };
        let (images, others): (Vec<_>, Vec<_>) = changes.into_par_iter().partition(is_an_image);
        page.add_images(stacks, &images);
        page.add_texts(&others);
        page
    }

    fn note_left_out(&mut self, count: usize, what: &str) {
        if count != 0 {
            self.notes.push(format!("Left out: {count} {what}."));
        }
    }

    /// Adds files until the page's budget is spent. The most interesting must come first.
    fn add_files<'a>(&mut self, files: impl ExactSizeIterator<Item = Listed<'a>>) {
        self.file_count = files.len();
        let mut budget = Budget(BYTES_FOR_FILES);
        let mut numbers = HashMap::default();
        for Listed { path, kind, sizes: [old, new], change, from, source } in files {
            let (folder, name) = path::split(path);
            let number = *numbers.entry(folder).or_insert(self.folders.len());
            let fresh = (number == self.folders.len()).then(|| shown(folder));
            let row = (
                number,
                shown(name),
                shown(kind),
                old,
                new,
                change,
                from.map(shown),
                source.map(shown),
            );
            if !budget.admits(&row) || fresh.as_ref().is_some_and(|added| !budget.admits(added)) {
                break;
            }
            self.folders.extend(fresh);
            self.files.push(row);
        }
        let what = "of the smallest files, which count only in the totals; --json has all changes";
        self.note_left_out(self.file_count - self.files.len(), what);
    }

    fn add_duplicates(&mut self, groups: &[Duplicates]) {
        self.duplicate_size = crate::limits::total(groups.iter().map(Duplicates::waste));
        let describe = |group: &Duplicates| {
            (
                group.size,
                group.paths.len(),
                group.paths.iter().take(MOST_COPIES).map(shown).collect(),
            )
        };
        let mut budget = Budget(BYTES_FOR_DUPLICATES);
        self.duplicates =
            groups.iter().map(describe).take_while(|row| budget.admits(row)).collect();
        self.note_left_out(
            groups.len() - self.duplicates.len(),
            "of the smallest groups of duplicates",
        );
    }

    fn add_images(&mut self, [a, b]: [&Stack; 2], files: &[&FileChange]) {
        // The fewer there are, the larger each can be.
        let longest_side = match files.len() {
            ..=12 => 1024,
            13..=50 => 512,
            51..=250 => 256,
            _ => 128,
        };
        let mut budget = Budget(BYTES_FOR_IMAGES);
        let mut left_out = 0;
        for batch in files.chunks(BATCH) {
            if left_out >= BATCH * BATCH {
                left_out += batch.len();
                continue;
            }
            let pictures_of = |file: &&FileChange| {
                let sides = || {
                    [(a, &file.old), (b, &file.new)]
                        .map(|(stack, side)| as_image(stack, side.as_ref()?))
                };
                // Noise with transparency can take megabytes, which would leave no room for the others.
                let mut sizes = [longest_side, longest_side / 2, longest_side / 4]
                    .into_iter()
                    .map(|side| Pictures::of(sides(), side));
                let share = (2 * BYTES_FOR_IMAGES / files.len()).min(BYTES_FOR_IMAGES / 2);
                let fitting = sizes.find(|pictures| to_json(pictures).len() <= share.max(40_000));
                (shown(&file.path), fitting.unwrap_or_else(|| Pictures::with_trouble(NO_ROOM)))
            };
            for image in batch.par_iter().map(pictures_of).collect::<Vec<_>>() {
                if budget.admits(&image) {
                    self.images.push(image);
                } else {
                    left_out += 1;
                    self.images.push((image.0, Pictures::with_trouble(NO_ROOM)));
                }
            }
        }
        self.note_left_out(
            left_out,
            "of the pictures; the table has all changed images, and `arcfs serve` shows them",
        );
    }

    fn add_texts(&mut self, files: &[&FileChange]) {
        let mut budget = Budget(BYTES_FOR_TEXTS);
        let mut left_out = 0;
        for batch in files.chunks(BATCH * BATCH) {
            let lines_of = |file: &&FileChange| Some((shown(&file.path), Lines::of(file)?));
            for text in batch.par_iter().filter_map(lines_of).collect::<Vec<_>>() {
                if budget.admits(&text) {
                    self.texts.push(text);
                    continue;
                }
                left_out += 1;
                let stand_in =
                    (text.0, Lines::with_note("Not shown: the page has no room for it."));
                if budget.admits(&stand_in) {
                    self.texts.push(stand_in);
                }
            }
        }
        self.note_left_out(left_out, "of the changed texts; `arcfs diff -u` shows them all");
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        let old = disk::open(file).and_then(|old| old.head(64));
        let is_named_so = ["html", "htm"]
            .iter()
            .any(|extension| path::has_extension(path::bytes(file), extension));
        let may_be_a_page = |head: &[u8]| {
            !head.contains(&0)
                && (is_named_so || head.is_empty() || head.starts_with(b"<!DOCTYPE html"))
        };
        if old.is_ok_and(|head| !may_be_a_page(&head)) {
            return Err(
                Error::refused("not an HTML file, so --html will not overwrite it").at(file)
            );
        }
        std::fs::write(file, crate::web::REPORT.with_data(&to_json(self))).at(file)
    }
}
