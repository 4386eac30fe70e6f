//! Copies a tree out to a folder, for `arcfs extract`. Each file is written with no name, and gets
//! its name only once it is complete and has passed its checksum.

use std::io::Write;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use indicatif::ProgressBar;
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use crate::disk::output::OutputFolder;
use crate::disk::unnamed::UnnamedFile;
use crate::error::{At, Error, Result};
use crate::glob::Globs;
use crate::layer::File;
use crate::limits::total;
use crate::path;
use crate::tree::{Node, Stack};

/// What `extract` did.
#[derive(Default)]
pub struct Extracted {
    pub files: usize,
    pub bytes: u64,
    /// The patterns that matched no file.
    pub unmatched: Vec<String>,
    /// The files that could not be extracted. One failure does not stop the other files.
    pub errors: Vec<String>,
}

/// Copies the files that match `patterns`, or all files if there are none. The work stops soon
/// after `is_interrupted` returns `true`, and leaves no partial file.
pub fn extract(
    stack: &Stack,
    folder: &Path,
    patterns: &[String],
    force: bool,
    progress: &ProgressBar,
    is_interrupted: &(dyn Fn() -> bool + Sync),
) -> Result<Extracted> {
    let mut files = stack.root().files(b"");
    let mut report = Extracted::default();
    if !patterns.is_empty() {
        let matches = |globs: &Globs, (path, _): &(Vec<u8>, File)| globs.covers(path);
        let all = Globs::new(patterns, stack.rules().case)?;
        files.retain(|file| matches(&all, file));
        for pattern in patterns {
            let one = Globs::new(std::slice::from_ref(pattern), stack.rules().case)?;
            report
                .unmatched
                .extend((!files.iter().any(|file| matches(&one, file))).then(|| pattern.clone()));
        }
        if files.is_empty() {
            return Ok(report);
        }
    }

    std::fs::create_dir_all(folder).at(folder)?;
    let mut output = OutputFolder::new(folder);
    let mut errors = Vec::new();
    if patterns.is_empty() {
        stack.root().walk(b"", &mut |path, node| {
            errors.extend(
                matches!(node, Node::Folder(_)).then(|| output.make_folder(path).err()).flatten(),
            );
        });
    }
    let mut jobs: Vec<(&[u8], &File, PathBuf)> = Vec::new();
    for (path, file) in &files {
        match output.place(path) {
            Ok(target) => jobs.push((path, file, target)),
            Err(error) => errors.push(error),
        }
    }

    progress.set_length(total(jobs.iter().map(|(_, file, _)| file.rough_size())));
    let copy = |(path, file, target): &(&[u8], &File, PathBuf)| {
        let advance = |bytes| {
            progress.inc(bytes);
            if is_interrupted() { Err(Error::refused("interrupted")) } else { Ok(()) }
        };
        copy(file, target, force, advance).map_err(|error| error.about(path::without_self(path)))
    };
    // A disk may treat two different names as one, for example by ignoring case. Files whose names
    // could collide are therefore written one at a time, each after checking that it will not
    // overwrite another. All other files are written in parallel.
    let keys: Vec<_> = jobs.par_iter().map(|(path, ..)| loosest_spelling(path)).collect();
    let folders: HashSet<_> =
        keys.iter().flat_map(|key| key.match_indices('/').map(|(at, _)| &key[..at])).collect();
    let mut counts = HashMap::<_, usize>::default();
    for key in keys.iter().map(String::as_str).chain(folders) {
        *counts.entry(key).or_default() += 1;
    }
    let is_in_doubt =
        |path: &[u8], key: &str| counts[key] > 1 || path.ends_with(b".") || path.ends_with(b" ");
    let (doubtful, plain): (Vec<_>, Vec<_>) =
        jobs.iter().zip(&keys).partition(|(job, key)| is_in_doubt(job.0, key));
    let careful_copy = |job @ (path, _, target): &(&[u8], &File, PathBuf)| {
        if target.symlink_metadata().is_ok() && !output.lists(path) {
            let cause = "this disk takes its name for another file's, which is spelled a little differently";
            return Err(Error::refused(cause)
                .hint("extract it by itself to another folder")
                .at(target));
        }
        let size = copy(job)?;
        if !output.lists(path) {
            log::warn!("{}: this disk has spelled its name differently", path::escaped(target));
        }
        Ok(size)
    };
    let mut outcomes: Vec<_> =
        plain.par_iter().filter(|_| !is_interrupted()).map(|(entry, _)| copy(entry)).collect();
    outcomes.extend(
        doubtful.iter().filter(|_| !is_interrupted()).map(|(entry, _)| careful_copy(entry)),
    );
    for outcome in outcomes {
        match outcome {
            Ok(size) => (report.files, report.bytes) = (report.files + 1, report.bytes + size),
            Err(error) => errors.push(error),
        }
    }
    // If a file is in the way of a folder, every file below that folder fails with the same
    // message, which is listed once.
    let mut seen = HashSet::default();
    report.errors =
        errors.iter().map(Error::to_string).filter(|text| seen.insert(text.clone())).collect();
    Ok(report)
}

/// Reduces a path to a form that all colliding spellings share, by removing letter case, Unicode
/// composition, and the dots and spaces at the ends of names.
fn loosest_spelling(path: &[u8]) -> String {
    let text = String::from_utf8_lossy(path).to_uppercase();
    let text =
        Vec::from_iter(text.split('/').map(|part| part.trim_end_matches(['.', ' ']))).join("/");
    if text.is_ascii() { text } else { text.nfd().collect() }
}

/// Writes one file to `target`, and returns its size. `advance` is told the size of each piece, and
/// may stop the copy.
fn copy(
    file: &File,
    target: &Path,
    force: bool,
    advance: impl Fn(u64) -> Result<()>,
) -> Result<u64> {
    if !force && target.symlink_metadata().is_ok() {
        return Err(Error::refused("already exists; --force overwrites it").at(target));
    }
    let payload = file.open()?;
    let copy = UnnamedFile::create(target.parent().unwrap_or(target), file.mode()).at(target)?;
    payload.stream(|piece| {
        advance(piece.len() as u64)?;
        (&copy.file).write_all(piece).at(target)
    })?;
    copy.file.set_modified(file.modified()).at(target)?;
    copy.name(target, force).at(target)?;
    Ok(payload.size())
}
