//! The HTML report's list of files. If a build has too many files for the page, the smallest get no
//! row but are summed by folder, so that each folder still shows its true size.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::budget::{Budget, shown, to_json};
use crate::inspect::growth::{Change, FileChange};
use crate::path;

const BYTES_FOR_FILES: usize = 6_000_000;
const BYTES_FOR_SUMS: usize = 1_000_000;

/// One file's row: the index of its folder in `folders`, its name, its type, its old and new size,
/// its change, its former path if it has moved, and the files that it is stored in.
type Row = (usize, String, String, u64, u64, Change, Option<String>, Vec<StoredFile>);

/// The path of one of the files in which an asset is stored, and its old and new size.
type StoredFile = (String, u64, u64);

/// The totals of those files in one folder that have no row. `report.js` explains the fields.
#[derive(Default, Serialize)]
struct Sums {
    before: u64,
    after: u64,
    area: u64,
    churn: u64,
    count: u64,
    changed: u64,
}

/// The files of the report, in the compact form that `report.js` reads.
#[derive(Default, Serialize)]
pub struct FileList {
    file_count: usize,
    folders: Vec<String>,
    files: Vec<Row>,
    unlisted: BTreeMap<String, Sums>,
}

impl FileList {
    /// Gives files a row until the budget is spent, so the caller must put the most interesting
    /// files first.
    pub fn of(files: &[&FileChange]) -> Self {
        let mut list = Self { file_count: files.len(), ..Self::default() };
        let mut budget = Budget(BYTES_FOR_FILES);
        let mut numbers = HashMap::default();
        for file in files {
            let (folder, name) = path::split(file.path.as_bytes());
            let number = *numbers.entry(folder).or_insert(list.folders.len());
            let new_folder = (number == list.folders.len()).then(|| shown(folder));
            let row = (
                number,
                shown(name),
                shown(file.kind()),
                file.old_size,
                file.new_size,
                file.change,
                file.from.as_ref().map(shown),
                stored_files(file),
            );
            if !budget.admits(&row)
                || new_folder.as_ref().is_some_and(|folder| !budget.admits(folder))
            {
                break;
            }
            list.folders.extend(new_folder);
            list.files.push(row);
        }
        // If the totals by folder are too large as well, they are summed at a smaller depth until
        // they fit.
        for depth in [usize::MAX, 6, 4, 3, 2, 1, 0] {
            list.unlisted = sum_by_folder(&files[list.files.len()..], depth);
            if to_json(&list.unlisted).len() <= BYTES_FOR_SUMS {
                break;
            }
        }
        list
    }

    pub fn left_out(&self) -> usize {
        self.file_count - self.files.len()
    }
}

fn stored_files(file: &FileChange) -> Vec<StoredFile> {
    let mut sizes = BTreeMap::<_, [u64; 2]>::new();
    for (index, side) in [&file.old, &file.new].into_iter().enumerate() {
        for part in
            side.iter().flat_map(|side| &side.stored_files).filter(|part| !part.file.is_preview())
        {
            sizes.entry(shown(&part.path)).or_default()[index] = part.size;
        }
    }
    sizes.into_iter().map(|(path, [old, new])| (path, old, new)).collect()
}

/// Totals the files by folder. A folder deeper than `depth` counts towards its ancestor at that
/// depth.
fn sum_by_folder(files: &[&FileChange], depth: usize) -> BTreeMap<String, Sums> {
    let mut folders = BTreeMap::<String, Sums>::new();
    let mut add = |path: &str, before: u64, after: u64, change: Change| {
        let names: Vec<_> = path::components(path::split(path.as_bytes()).0).take(depth).collect();
        let sums = folders.entry(shown(&names.join(&b'/'))).or_default();
        sums.before = sums.before.saturating_add(before);
        sums.after = sums.after.saturating_add(after);
        sums.area = sums.area.saturating_add(before.max(after));
        sums.churn = sums.churn.saturating_add(before.abs_diff(after));
        sums.count += 1;
        sums.changed += u64::from(change != Change::Same);
    };
    for file in files {
        match &file.from {
            Some(from) => {
                add(from, file.old_size, 0, file.change);
                add(&file.path, 0, file.new_size, file.change);
            }
            None => add(&file.path, file.old_size, file.new_size, file.change),
        }
    }
    folders
}
