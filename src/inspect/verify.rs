//! Checks every checksum of a source, and every rule that its engine's loader relies on.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

use super::references::Missing;
use crate::disk::source::Source;
use crate::disk::text::read_text;
use crate::disk::{self, Disk, VisitedPaths};
use crate::engine::{self, SourceNames, polyphase::registry};
use crate::error::{Error, ErrorKind, Result};
use crate::format::{Fault, Reader};
use crate::layer::{Archive, File, LooseFile};
use crate::limits::total;
use crate::path;
use crate::tree::Stack;
use crate::volume::segments::SegmentFolder;
use crate::volume::{Volume, artifact, as_volume, shaders};

/// What checking one source has shown.
#[derive(Serialize)]
pub struct Report {
    pub path: String,
    pub format: &'static str,
    pub entries: usize,
    /// It is a folder with no archive in it, and no file that has a checksum.
    pub nothing_to_check: bool,
    pub problems: Vec<Problem>,
    /// With `--references`: the files that assets name and the source lacks. Each is a problem too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Missing>,
    /// What the check could not show, or what is odd but harmless.
    pub notes: Vec<String>,
    /// Files that could not be read, so that nothing is known of them.
    pub errors: Vec<String>,
}

/// Damage, or a broken rule of the engine's loader.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// This is `None` if it concerns the source as a whole.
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

    pub fn add_missing(&mut self, missing: Vec<Missing>) {
        self.nothing_to_check = false;
        for file in &missing {
            self.problems
                .push(Problem { path: Some(file.asset.clone()), problem: file.describe() });
        }
        self.missing = missing;
    }

    /// Records how an archive within this folder has fared.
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

/// Checks `path` if it is a lone build artifact.
pub fn lone_artifact(path: &Path) -> Option<Report> {
    let source = disk::open(path).ok()?;
    if !artifact::has_magic(&source.head(4).ok()?) && !is_named_like_an_artifact(path::bytes(path))
    {
        return None;
    }
    let mut report = Report::new(path, "artifact", 1);
    check_artifact(source).unwrap_or_else(|error| report.failure(None, error));
    Some(report)
}

fn is_named_like_an_artifact(path: &[u8]) -> bool {
    path::has_extension(path, "nwba") || path::has_extension(path, "nwbobj")
}

fn check_artifact(source: Source) -> Result<()> {
    let artifact = artifact::read(&source)?;
    let source = Arc::new(source);
    let mut spans = artifact.entries.iter().map(|entry| entry.payload).chain(artifact.body);
    spans.try_for_each(|span| span.payload(source.clone()).verify())
}

/// Checks a stack of one layer.
pub fn source(stack: &Stack, progress: &ProgressBar) -> Report {
    let layer = &stack.layers()[0];
    let mut files = stack.root().files(b"");
    let mut report = Report::new(layer.path(), layer.kind(), files.len());
    progress.set_length(total(files.iter().map(|(_, file)| file.rough_size())));

    let failures = match layer.archive().map(|layer| layer.archive()) {
        Some(archive) => {
            report.notes.extend(other_volumes(stack));
            check_rules(archive, &files, &mut report);
            files.retain(|_| archive.hashed().is_none());
            files.sort_by_key(|(_, file)| file.entry().map(|entry| archive.span(entry)));
            check_entries(&files, progress)
        }
        None => {
            check_list(stack, &mut report);
            check_loose(&files, progress, &mut report)
        }
    };
    let names = (!failures.is_empty()).then(|| SourceNames::of(stack));
    for (path, mut error) in failures {
        if let Some(source) = names.as_ref().and_then(|names| names.get(path)) {
            error = error.hint(format!("it is the game's {source}"));
        }
        report.failure(Some(path), error);
    }
    report.notes.extend(unlisted_assets(stack));
    report.problems.sort();
    report
}

/// A note, if a Polyphase registry lacks some of the assets beside it.
fn unlisted_assets(stack: &Stack) -> Option<String> {
    let registry = registry::find(stack)?;
    let unlisted =
        registry::unlisted(stack, &registry).ok().filter(|unlisted| !unlisted.is_empty())?;
    let examples: Vec<_> =
        unlisted.iter().take(5).map(|(path, _)| path::Escaped(path).to_string()).collect();
    Some(format!(
        "{} lacks {} of the assets, so the game will not find them: {}{}",
        path::Escaped(&registry.0),
        unlisted.len(),
        examples.join(", "),
        if unlisted.len() > examples.len() { ", ..." } else { "" }
    ))
}

/// A note, if the volume's folder has segments that are not its own.
fn other_volumes(stack: &Stack) -> Option<String> {
    let layer = stack.sole_archive()?;
    let listing = SegmentFolder::read(
        &Disk::default(),
        as_volume(&*layer.archive().reader)?.location()?.0,
        &mut VisitedPaths::new(),
    )
    .ok()?;
    let others = listing.segment_count().saturating_sub(layer.archive().sources().len());
    let name = layer.own_name().unwrap_or("one volume");
    (others != 0).then(|| {
        format!(
            "only {name} was checked for this report; its folder has {others} other segment files"
        )
    })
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

fn check_rules(archive: &Archive, files: &[(Vec<u8>, File)], report: &mut Report) {
    let mut faults = archive.faults();
    faults.extend(
        as_volume(&*archive.reader).map(|volume| check_volume(volume, report)).unwrap_or_default(),
    );
    if !faults.is_empty() {
        let paths: HashMap<_, _> = files.iter().map(|(path, file)| (file.entry(), path)).collect();
        for Fault { entry, cause } in faults {
            match paths.get(&entry) {
                Some(path) => report.problem(Some(path), cause),
                None if entry.is_none() => report.problem(None, cause),
                // It is outside `--subdir`, or excluded.
                None => {}
            }
        }
    }
}

/// Checks what can be checked with no checksums: overlaps, and the shader index.
fn check_volume(volume: &Volume, report: &mut Report) -> Vec<Fault> {
    report
        .notes
        .push("volumes have no checksums, so damage inside a payload cannot be seen".into());
    let mut spans: Vec<_> =
        (0..volume.len()).map(|entry| volume.span(entry)).filter(|span| span.1 != 0).collect();
    spans.sort_unstable();
    if spans.windows(2).any(|pair| pair[0].0 + pair[0].1 > pair[1].0) {
        report
            .notes
            .push("entries share bytes; the engine loads that, but cannot compact it".into());
    }

    let mut faults = Vec::new();
    let index = Some(shaders::INDEX_PATH);
    let shaders =
        shaders::read(volume).map_err(|error| report.failure(index, error)).unwrap_or_default();
    if !shaders.is_sorted_by(|a, b| a.order() < b.order()) {
        report.problem(index, "its records are out of order, or repeat");
    }
    for shader in &shaders {
        let hash = shader.record.entry;
        if !shader.follows_the_formula() {
            report.problem(
                index,
                &format!("the hash {hash} is not that of its shader, variant and stage"),
            );
        }
        let Some(entry) = volume.find(&hash) else {
            report.problem(index, &format!("it lists the shader {hash}, which the volume lacks"));
            continue;
        };
        match volume.open(entry).and_then(|payload| payload.read()) {
            Ok(payload) if shader.contradicts(&payload) => {
                let cause = "its SPIR-V differs from the checksum in the shader index";
                faults.push(Fault { entry: Some(entry), cause });
            }
            Ok(_) => {}
            Err(error) => report.failure(None, error),
        }
    }
    faults
}

fn check_loose<'a>(
    files: &'a [(Vec<u8>, File)],
    progress: &ProgressBar,
    report: &mut Report,
) -> Vec<(&'a [u8], Error)> {
    // Returns whether the file has a checksum at all.
    let check = |path: &[u8], file: &LooseFile| {
        progress.inc(file.stamp.size);
        if is_named_like_an_artifact(path) {
            return check_artifact(disk::open(&file.real)?).map(|()| true);
        }
        let payload = file.open()?;
        payload.verify().map(|()| payload.has_checksum())
    };
    let loose = files.par_iter().filter_map(|(path, file)| Some((&path[..], file.loose()?)));
    let outcomes: Vec<(&[u8], Result<bool>)> =
        loose.map(|(path, file)| (path, check(path, file))).collect();
    let plain = outcomes.iter().filter(|(_, outcome)| matches!(outcome, Ok(false))).count();
    report.nothing_to_check = plain == files.len() && report.problems.is_empty();
    if plain != 0 {
        report.notes.push(format!("files that have no checksum of their own: {plain}"));
    }
    outcomes.into_iter().filter_map(|(path, outcome)| Some((path, outcome.err()?))).collect()
}

/// A build folder's list must lead to its artifacts, which may lie elsewhere.
fn check_list(stack: &Stack, report: &mut Report) {
    let name = artifact::LIST_NAME.as_bytes();
    let Some(File::Loose(list)) = stack.find_file(name) else { return };
    let disk = Disk::default();
    let lines = read_text(&disk, &list.real).and_then(|text| artifact::parse_list(&text));
    for line in lines.map_err(|error| report.failure(Some(name), error)).unwrap_or_default() {
        if stack.find_file(line.as_bytes()).is_none() {
            match disk
                .open(&stack.layers()[0].path().join(&line), &mut VisitedPaths::new())
                .and_then(check_artifact)
            {
                Err(error) if error.is_absence() => {
                    report.problem(Some(line.as_bytes()), "listed, but missing");
                }
                outcome => {
                    outcome.unwrap_or_else(|error| report.failure(Some(line.as_bytes()), error));
                }
            }
        }
    }
}
