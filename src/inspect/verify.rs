//! The work of `arcfs verify`: checks every checksum of a source, and every rule that its engine's
//! loader relies on.

use std::path::Path;

use foldhash::HashMap;
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

use super::missing::Lacking;
use super::packable::LFS_PROBLEM;
use crate::engine::references::Missing;
use crate::engine::{self, SourceNames, reporting};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Fault;
use crate::layer::{File, LooseFile};
use crate::limits::total;
use crate::path;
use crate::tree::Stack;

/// What checking one source has shown.
#[derive(Serialize)]
pub struct Report {
    pub path: String,
    pub format: &'static str,
    pub entries: usize,
    /// Whether the source is a folder that holds no archive and no file with a checksum, so that
    /// passing proves nothing.
    pub nothing_to_check: bool,
    pub problems: Vec<Problem>,
    /// With `--references`, the files that assets refer to but that the source lacks. Each is also
    /// listed in `problems`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Missing>,
    /// Remarks on what could not be checked, or is odd but harmless.
    pub notes: Vec<String>,
    /// Files that could not be read, so that nothing is known of them.
    pub errors: Vec<String>,
}

/// Damage, or a broken rule of the engine's loader.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// The path of the damaged file, or `None` if the problem concerns the source as a whole.
    pub path: Option<String>,
    pub problem: String,
}

impl Report {
    fn new(source: &Path, format: &'static str, entries: usize) -> Self {
        Self {
            path: path::text(path::bytes(source)),
            format,
            entries,
            nothing_to_check: false,
            problems: Default::default(),
            missing: Vec::new(),
            notes: Default::default(),
            errors: Default::default(),
        }
    }

    fn problem(&mut self, entry: Option<&[u8]>, problem: &str) {
        self.problems.push(Problem { path: entry.map(path::text), problem: problem.into() });
    }

    pub fn add_missing(&mut self, Lacking { missing, lfs_pointers }: Lacking) {
        self.nothing_to_check = false;
        for path in lfs_pointers {
            self.problem(Some(&path), LFS_PROBLEM);
        }
        for file in &missing {
            self.problems
                .push(Problem { path: Some(file.asset.clone()), problem: file.describe() });
        }
        self.missing = missing;
    }

    /// Adds the outcome of checking the archive at `path` to this report, which is that of the
    /// folder holding the archive.
    pub fn include(&mut self, path: &[u8], archive: Result<&Self, Error>) {
        self.nothing_to_check = false;
        let must_open = engine::is_named_as_archive(path::split(path).1);
        let path = Some(path).filter(|path| !path.is_empty());
        match archive {
            Ok(report) if report.problems.is_empty() => {}
            Ok(_) => self.problem(path, "the archive fails its checks"),
            // An encrypted download, or a kind of archive that arcfs does not read, is not damaged.
            Err(error) if error.kind() == ErrorKind::Unsupported && !must_open => {
                self.notes.push(format!("not checked: {error}"));
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.problem(path, error.cause());
            }
            Err(error) => self.failure(path, error),
        }
    }

    fn failure(&mut self, entry: Option<&[u8]>, error: Error) {
        match error.kind() {
            ErrorKind::Corrupt => self.problem(entry, error.cause()),
            _ => self.errors.push(error.about(entry.unwrap_or_default()).to_string()),
        }
    }
}

/// Checks the file at `path` if it is one of an engine's build artifacts, which has a checksum but
/// is not an archive. Otherwise the result is `None`.
pub fn lone_artifact(path: &Path) -> Option<Report> {
    let outcome = reporting::check_artifact(path, true).filter(|_| path.is_file())?;
    let mut report = Report::new(path, "artifact", 1);
    outcome.unwrap_or_else(|error| report.failure(None, error));
    Some(report)
}

/// Checks a stack of one layer.
pub fn source(stack: &Stack, progress: &ProgressBar) -> Report {
    let layer = &stack.layers()[0];
    let mut files = stack.root().files(b"");
    let mut report = Report::new(layer.path(), layer.kind(), files.len());
    progress.set_length(total(files.iter().map(|(_, file)| file.rough_size())));

    let findings = reporting::check_build(stack);
    report.notes = findings.notes;
    for (path, error) in findings.failures {
        report.failure(path.as_deref(), error);
    }
    let failures = match layer.archive().map(|layer| layer.archive()) {
        Some(archive) => {
            add_faults(
                archive.faults().into_iter().chain(findings.faults).collect(),
                &files,
                &mut report,
            );
            files.retain(|_| archive.hashed().is_none());
            files.sort_by_key(|(_, file)| file.entry().map(|entry| archive.span(entry)));
            check_entries(&files, progress)
        }
        None => check_loose(&files, progress, &mut report),
    };
    let names = (!failures.is_empty()).then(|| SourceNames::of(stack));
    for (path, mut error) in failures {
        if let Some(source) = names.as_ref().and_then(|names| names.get(path)) {
            error = error.hint(format!("it is the game's {source}"));
        }
        report.failure(Some(path), error);
    }
    report.problems.sort();
    report
}

fn check_entries<'a>(
    files: &'a [(Vec<u8>, File)],
    progress: &ProgressBar,
) -> Vec<(&'a [u8], Error)> {
    let advance = |piece: &mut [u8]| {
        progress.inc(piece.len() as u64);
        Ok(())
    };
    let failure = |(path, file): &'a (Vec<u8>, File)| {
        Some((&path[..], file.open().and_then(|payload| payload.stream(advance)).err()?))
    };
    files.par_iter().filter_map(failure).collect()
}

/// Reports each fault under the path of the file that it concerns.
fn add_faults(faults: Vec<Fault>, files: &[(Vec<u8>, File)], report: &mut Report) {
    if !faults.is_empty() {
        let paths: HashMap<_, _> = files.iter().map(|(path, file)| (file.entry(), path)).collect();
        for Fault { entry, cause } in faults {
            match paths.get(&entry) {
                Some(path) => report.problem(Some(path), cause),
                None if entry.is_none() => report.problem(None, cause),
                // The faulty entry is not in the tree, because of `--subdir` or `--exclude`.
                None => {}
            }
        }
    }
}

/// Verifies those loose files that carry a checksum of their own, and returns the failures.
fn check_loose<'a>(
    files: &'a [(Vec<u8>, File)],
    progress: &ProgressBar,
    report: &mut Report,
) -> Vec<(&'a [u8], Error)> {
    // This closure verifies a file, and returns whether the file has a checksum at all.
    let check = |file: &LooseFile| {
        progress.inc(file.stamp.size);
        if let Some(outcome) = reporting::check_artifact(&file.real, false) {
            return outcome.map(|()| true);
        }
        let payload = file.open()?;
        payload.verify().map(|()| payload.has_checksum())
    };
    let loose = files.par_iter().filter_map(|(path, file)| Some((&path[..], file.loose()?)));
    let outcomes: Vec<(&[u8], Result<bool>)> =
        loose.map(|(path, file)| (path, check(file))).collect();
    let plain = outcomes.iter().filter(|(_, outcome)| matches!(outcome, Ok(false))).count();
    report.nothing_to_check = plain == files.len() && report.problems.is_empty();
    if plain != 0 {
        report.notes.push(format!("files that have no checksum of their own: {plain}"));
    }
    outcomes.into_iter().filter_map(|(path, outcome)| Some((path, outcome.err()?))).collect()
}
