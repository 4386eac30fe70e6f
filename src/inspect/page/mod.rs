//! The report of `info --html` and `diff --html`: one page, with its data as JSON within it.
//!
//! Each part of the data has a budget of bytes, and the page says what did not fit.

mod pictures;

use std::cmp::Reverse;
use std::path::Path;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use super::diff::Diff;
use super::growth::{Change, FileChange, Growth};
use super::info::{Duplicates, Info, find_duplicates};
use super::unified;
use crate::disk;
use crate::error::{At, Error, Result};
use crate::path::{self, Escaped};
use crate::tree::Stack;
use pictures::Picture;

/// Together they stay under 20 MB.
const BYTES_FOR_FILES: usize = 9_000_000;
const BYTES_FOR_IMAGES: usize = 6_000_000;
const BYTES_FOR_TEXTS: usize = 2_500_000;
const BYTES_FOR_DUPLICATES: usize = 1_000_000;
const BYTES_FOR_NOTES: usize = 100_000;
const MOST_LINES: usize = 1000;
const LONGEST_LINE: usize = 500;
const MOST_COPIES: usize = 50;
/// How many files are read at once for their images or texts.
const BATCH: usize = 16;

/// A file: its folder's number, its name, type, old and new size, change, and where it was before.
type Row = (usize, String, String, u64, u64, Change, Option<String>);

/// What `page.js` shows.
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
    images: Vec<(String, Change, [Option<Picture>; 2])>,
    /// For each text: its path, its change, the lines that are shown, and how many more there are.
    texts: Vec<(String, Change, Vec<String>, usize)>,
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

impl Page {
    pub fn of_info(info: &Info) -> Self {
        let sources = vec![shown(&info.path)];
        let mut page = Self { sources, sizes: [info.size; 2], ..Self::default() };
        let mut files: Vec<_> = info.files.iter().collect();
        files.sort_by_key(|file| Reverse(file.size));
        page.add_files(
            files
                .iter()
                .map(|file| (&file.path[..], &*file.kind, [file.size; 2], Change::Same, None)),
        );
        page.add_duplicates(&info.duplicates);
        page
    }

    pub fn of_diff(stacks: [&Stack; 2], diff: &Diff, growth: &Growth) -> Self {
        let sources = stacks.map(|stack| shown(path::bytes(stack.base().path()))).into();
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
        page.add_files(all.iter().map(|file| {
            (
                file.path.as_bytes(),
                file.kind(),
                [file.old_size, file.new_size],
                file.change,
                file.from.as_deref(),
            )
        }));
        page.add_duplicates(&find_duplicates(all.iter().filter_map(|file| file.new.as_ref())));

        let mut changes: Vec<_> =
            growth.files.iter().filter(|file| file.change != Change::Moved).collect();
        changes.sort_by_key(|file| file.change != Change::Changed);
        let is_an_image = |file: &&FileChange| {
            let mut sides = stacks.iter().zip([&file.old, &file.new]);
            sides.any(|(stack, side)| {
                side.as_ref().is_some_and(|side| pictures::is_an_image(stack, side))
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
    fn add_files<'a>(
        &mut self,
        files: impl ExactSizeIterator<Item = (&'a [u8], &'a str, [u64; 2], Change, Option<&'a str>)>,
    ) {
        self.file_count = files.len();
        let mut budget = Budget(BYTES_FOR_FILES);
        let mut numbers = HashMap::default();
        for (path, kind, [old, new], change, from) in files {
            let (folder, name) = path::split(path);
            let number = *numbers.entry(folder).or_insert(self.folders.len());
            let fresh = (number == self.folders.len()).then(|| shown(folder));
            let row = (number, shown(name), shown(kind), old, new, change, from.map(shown));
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
        let sides = |file: &&FileChange| {
            let sides = [(a, &file.old), (b, &file.new)]
                .map(|(stack, side)| Picture::of(stack, side.as_ref()?));
            sides.iter().any(Option::is_some).then(|| (shown(&file.title()), file.change, sides))
        };
        let mut budget = Budget(BYTES_FOR_IMAGES);
        let made = files
            .chunks(BATCH)
            .flat_map(|batch| batch.par_iter().filter_map(sides).collect::<Vec<_>>());
        self.images = made.take_while(|image| budget.admits(image)).collect();
        self.note_left_out(
            files.len() - self.images.len(),
            "images, which are broken or did not fit",
        );
    }

    fn add_texts(&mut self, files: &[&FileChange]) {
        let line = |line: &Vec<u8>| {
            let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            let pieces = line[..line.len().min(LONGEST_LINE)].split(|&byte| byte == b'\t');
            let more = if line.len() > LONGEST_LINE { " …" } else { "" };
            Vec::from_iter(pieces.map(shown)).join("\t") + more
        };
        let text = |file: &&FileChange| {
            let lines = unified::hunks(file).ok()?.filter(|hunks| !hunks.is_empty())?;
            let first = lines.iter().take(MOST_LINES).map(line).collect();
            Some((shown(&file.path), file.change, first, lines.len().saturating_sub(MOST_LINES)))
        };
        let mut budget = Budget(BYTES_FOR_TEXTS);
        let mut left_out = 0;
        for text in files
            .chunks(BATCH)
            .flat_map(|batch| batch.par_iter().filter_map(text).collect::<Vec<_>>())
        {
            if budget.admits(&text) { self.texts.push(text) } else { left_out += 1 }
        }
        self.note_left_out(left_out, "changed texts; `arcfs diff -u` shows them all");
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
        // The data goes in last, so that nothing in it is taken for a placeholder.
        let page = include_str!("page.html")
            .replace("/* page.css */", include_str!("page.css"))
            .replace("/* page.js */", include_str!("page.js"))
            .replace(r#""the data""#, &to_json(self));
        std::fs::write(file, page).at(file)
    }
}
