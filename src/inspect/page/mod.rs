//! Builds the report of `info --html` and `diff --html`, which is one self-contained page with its
//! data embedded as JSON.
//!
//! Each section of the data has a budget of bytes, so that the page stays small enough to send and
//! to open. The page says what did not fit.

mod budget;
mod files;
mod pictures;
mod texts;

use std::cmp::Reverse;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;

use super::diff::Diff;
use super::growth::{Change, FileChange, Growth};
use super::info::{Duplicates, Info, SizedFile, find_duplicates};
use super::project_view::Assets;
use crate::disk;
use crate::engine::Comparison;
use crate::error::{At, Error, Result};
use crate::path;
use crate::tree::Stack;
use budget::{Budget, shown, to_json};
use files::FileList;
use pictures::{Pictures, as_image};
use texts::Lines;

/// The budgets of the sections. Together with the 7 MB for the list of files, they keep the page
/// under 20 MB.
const BYTES_FOR_IMAGES: usize = 8_000_000;
const BYTES_FOR_TEXTS: usize = 2_500_000;
const BYTES_FOR_DUPLICATES: usize = 1_000_000;
const BYTES_FOR_NOTES: usize = 100_000;
const NO_ROOM: &str = "the page has no room for it";
/// How many images are decoded at once, which bounds the memory that is used.
const BATCH: usize = 4;

/// The data that `report.js` shows.
#[derive(Default, Serialize)]
pub struct Page {
    /// The names of the sources: one for `info`, and two for `diff`.
    sources: Vec<String>,
    sizes: [u64; 2],
    /// The numbers of changed, added, removed, moved and re-exported files.
    tallies: [usize; 5],
    #[serde(flatten)]
    files: FileList,
    duplicate_size: u64,
    /// Each group of duplicates, as the size of one copy, the number of copies, and as many of
    /// their paths as fit.
    duplicates: Vec<(u64, usize, Vec<String>)>,
    /// The changed images and texts, each with its path.
    images: Vec<(String, Pictures)>,
    texts: Vec<(String, Lines)>,
    /// What was left out, or could not be compared.
    notes: Vec<String>,
}

/// The title of one side of the report, made from the paths of its layers.
fn title(layers: Vec<String>) -> String {
    match &layers[..] {
        [first, rest @ ..] if rest.len() > 3 => format!("{first} + {} more layers", rest.len()),
        _ => layers.join(" + "),
    }
}

impl Page {
    /// The page for one source. It is drawn like a diff in which every file is the same.
    pub fn of_info(stack: &Stack, info: &Info) -> Self {
        let sources = vec![if info.layers.is_empty() {
            shown(&info.path)
        } else {
            title(info.layers.iter().map(shown).collect())
        }];
        let mut page = Self { sources, sizes: [info.size; 2], ..Self::default() };
        let mut files = Assets::of(&[stack])
            .map_or_else(|| info.files.clone(), |assets| assets.gather(&info.files));
        files.sort_by_key(|file| Reverse(file.size));
        let files: Vec<_> = files
            .into_iter()
            .map(|file| FileChange::new(Change::Same, Some(file.clone()), Some(file)))
            .collect();
        page.add_files(&Vec::from_iter(&files));
        page.add_duplicates(&info.duplicates);
        page
    }

    /// The page for the changes from the first stack to the second.
    pub fn of_diff(stacks: [&Stack; 2], diff: &Diff, growth: &Growth) -> Self {
        let sources = stacks
            .map(|stack| {
                title(stack.layers().iter().map(|layer| shown(path::bytes(layer.path()))).collect())
            })
            .into();
        let mut page =
            Self { sources, sizes: [growth.old_size, growth.new_size], ..Self::default() };
        let tally = |change| growth.files.iter().filter(|file| file.change == change).count();
        page.tallies =
            [Change::Changed, Change::Added, Change::Removed, Change::Moved, Change::Reexported]
                .map(tally);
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
        page.add_files(&all);
        let new_files = all.iter().filter_map(|file| file.new.as_ref()).map(SizedFile::main_file);
        page.add_duplicates(&find_duplicates(new_files));

        let mut changes: Vec<_> = growth
            .files
            .iter()
            .filter(|file| !matches!(file.change, Change::Moved | Change::Reexported))
            .collect();
        changes.sort_by_key(|file| file.change != Change::Changed);
        let is_an_image = |file: &&FileChange| {
            let mut sides = stacks.iter().zip([&file.old, &file.new]);
            sides.any(|(stack, side)| {
                side.as_ref().is_some_and(|side| as_image(stack, side).is_some())
            })
        };
        let (images, others): (Vec<_>, Vec<_>) = changes.into_par_iter().partition(is_an_image);
        page.add_images(stacks, &images);
        page.add_texts(stacks, &others);
        page
    }

    fn note_left_out(&mut self, count: usize, what: &str) {
        if count != 0 {
            self.notes.push(format!("Left out: {count} {what}."));
        }
    }

    fn add_files(&mut self, files: &[&FileChange]) {
        self.files = FileList::of(files);
        let what = "of the smallest files, which count only in their folders' sizes; --json has all changes";
        self.note_left_out(self.files.left_out(), what);
    }

    fn add_duplicates(&mut self, groups: &[Duplicates]) {
        self.duplicate_size = crate::limits::total(groups.iter().map(Duplicates::waste));
        let mut budget = Budget(BYTES_FOR_DUPLICATES);
        for group in groups {
            if !budget.admits(&(group.size, group.paths.len(), ())) {
                break;
            }
            let paths: Vec<_> =
                group.paths.iter().map(shown).take_while(|path| budget.admits(path)).collect();
            if paths.is_empty() {
                break;
            }
            self.duplicates.push((group.size, group.paths.len(), paths));
        }
        self.note_left_out(
            groups.len() - self.duplicates.len(),
            "of the smallest groups of duplicates",
        );
    }

    /// Adds the pictures of the changed images, in order, until the budget is spent.
    fn add_images(&mut self, [a, b]: [&Stack; 2], files: &[&FileChange]) {
        // The fewer images have changed, the larger each thumbnail can be.
        let longest_side = match files.len() {
            ..=12 => 1024,
            13..=50 => 512,
            51..=250 => 256,
            _ => 128,
        };
        let mut budget = Budget(BYTES_FOR_IMAGES);
        let mut left_out = 0;
        for batch in files.chunks(BATCH) {
            // Once this many have not fitted, the budget is spent, and the rest are not even
            // decoded.
            if left_out >= BATCH * BATCH {
                left_out += batch.len();
                continue;
            }
            let pictures_of = |file: &&FileChange| {
                let sides = || {
                    [(a, &file.old), (b, &file.new)]
                        .map(|(stack, side)| as_image(stack, side.as_ref()?))
                };
                // A noisy image with transparency compresses so badly that it could use up the
                // whole budget. So smaller thumbnails are tried until the image fits its share.
                let mut sizes = [longest_side, longest_side / 2, longest_side / 4]
                    .into_iter()
                    .map(|side| Pictures::of(sides(), side));
                let share = (2 * BYTES_FOR_IMAGES / files.len()).min(BYTES_FOR_IMAGES / 2);
                let fitting = sizes.find(|pictures| to_json(pictures).len() <= share.max(40_000));
                let mut pictures = fitting.unwrap_or_else(|| Pictures::with_trouble(NO_ROOM));
                if let Some(Comparison::Differs(sentence)) = file.comparison {
                    pictures.remark = Some(sentence);
                }
                (shown(&file.path), pictures)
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

    /// Adds the diff of each changed text that fits in the budget.
    fn add_texts(&mut self, stacks: [&Stack; 2], files: &[&FileChange]) {
        let mut budget = Budget(BYTES_FOR_TEXTS);
        let mut left_out = 0;
        for batch in files.chunks(BATCH * BATCH) {
            let lines_of = |file: &&FileChange| Some((shown(&file.path), Lines::of(stacks, file)?));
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

    /// Writes the page. It refuses to overwrite a file that is not HTML, since `--html game.pak` is
    /// an easy slip.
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
