//! Copies a tree out to a folder. A file gets its name only once it is whole and checked.

use std::io::Write;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use indicatif::ProgressBar;
use rayon::prelude::*;

use crate::error::{At, Error, Result};
use crate::glob::Globs;
use crate::layer::File;
use crate::limits::total;
use crate::output::OutputFolder;
use crate::path;
use crate::tree::{Node, Stack};
use crate::unnamed::UnnamedFile;

/// What `extract` did.
#[derive(Default)]
pub struct Extracted {
    pub files: usize,
    pub bytes: u64,
    /// The patterns that matched no file.
    pub unmatched: Vec<String>,
    /// One file's failure does not stop the others.
    pub errors: Vec<String>,
}

/// It stops soon after `is_interrupted` holds, and leaves only whole files.
pub fn extract(
    stack: &Stack,
    folder: &Path,
    patterns: &[String],
    force: bool,
    progress: &ProgressBar,
    is_interrupted: &(dyn Fn() -> bool + Sync),
) -> Result<Extracted> {
    let (mut files, mut report) = (stack.root().files(b""), Extracted::default());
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
    let (mut output, mut errors) = (OutputFolder::new(folder), Vec::new());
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
    for outcome in jobs.par_iter().filter(|_| !is_interrupted()).map(copy).collect::<Vec<_>>() {
        match outcome {
            Ok(size) => (report.files, report.bytes) = (report.files + 1, report.bytes + size),
            Err(error) => errors.push(error),
        }
    }
    // One folder in the way fails all the files below it.
    let mut seen = HashSet::default();
    report.errors =
        errors.iter().map(Error::to_string).filter(|text| seen.insert(text.clone())).collect();
    Ok(report)
}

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
