use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::print::{self, Style, count, name};
use super::sources::{SourceArgs, expand};
use crate::disk::Disk;
use crate::disk::disk_file::ReadAt;
use crate::engine::found_archives::{self, Found};
use crate::engine::{self, nwblot};
use crate::error::Result;
use crate::inspect::missing;
use crate::inspect::verify::{self, Report};
use crate::layer::{Context, Kind, Purpose, Spec, formats};
use crate::path;
use crate::tree::{Options, Stack};

/// Check every checksum, and every rule that the engine's loader relies on
///
/// Of a folder, it checks every archive in it, and every loose file that has a checksum. Exits with 1
/// if it finds damage, and with 2 if a source cannot be opened at all. Volumes have no checksums, so
/// only their structure can be checked.
#[derive(clap::Args)]
pub struct Args {
    /// Archives, .nwba or .nwbobj files, and folders
    #[arg(value_name = "SOURCE", required_unless_present = "game")]
    sources: Vec<PathBuf>,

    /// Check an installed game: the archive that its engine loads, and its loose files
    #[arg(long, value_name = "FOLDER")]
    game: Option<PathBuf>,

    /// Also fail if an asset names a file that the build lacks, or is a Git LFS pointer
    #[arg(long)]
    references: bool,

    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    reading: SourceArgs,
}

#[derive(Serialize)]
struct Outcome {
    ok: bool,
    sources: Vec<Report>,
    /// About the sources that could not be opened.
    errors: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut sources = Vec::new();
        let mut errors = Vec::new();
        let game = self.game.iter().map(|folder| self.check_game(folder));
        for outcome in game.chain(expand(&self.sources).iter().map(|source| self.check(source))) {
            match outcome {
                Ok(reports) => sources.extend(reports),
                Err(error) => errors.push(error.to_string()),
            }
        }
        let all_errors: Vec<_> = errors
            .iter()
            .chain(sources.iter().flat_map(|report| &report.errors))
            .cloned()
            .collect();
        let is_sound = sources.iter().all(|report| report.problems.is_empty());
        let outcome = Outcome { ok: is_sound && all_errors.is_empty(), sources, errors };
        self.style.report(&outcome, |out, outcome| {
            outcome.sources.iter().try_for_each(|report| write(out, report))
        })?;
        Ok(super::exit::conclude(&all_errors, is_sound))
    }

    /// The source's own report, and then one for each archive in it.
    fn check(&self, source: &Path) -> Result<Vec<Report>> {
        if let Spec { kind: Kind::Game, path: folder, .. } = Spec::parse(source) {
            return self.check_game(&folder);
        }
        if let Some(report) = verify::lone_artifact(source) {
            return Ok(vec![report]);
        }
        let (stack, mut report) =
            self.check_alone(&self.reading.options(vec![Spec::parse(source)]))?;
        if !source.is_dir() {
            self.check_references(&mut report, vec![Spec::parse(source)]);
            return Ok(vec![report]);
        }
        let found = match stack.sole_archive() {
            None if stack.has_subdir() => {
                let root = source.join(path::to_os(stack.subdir()));
                found_archives::find(&stack, &root)
            }
            None => found_archives::find(&stack, source),
            Some(_) if stack.context().options.volume.is_some() => Vec::new(),
            Some(volume) => {
                let options = self.inner_options(Spec::new(Kind::Loose, source.into()));
                let mut found =
                    found_archives::find(&engine::open(&options, Disk::default())?.stack, source);
                let checked = volume.archive().disk_files()[0].path();
                found.retain(|archive| {
                    archive.source.as_deref().ok().is_none_or(|path| path != checked)
                });
                found
            }
        };
        // The archives in a folder may name each other's files, and the loose ones.
        let archives = found.iter().filter_map(|archive| archive.source.as_ref().ok());
        let archives = archives.filter(|archive| !formats::is_named_as_download(archive));
        let layers =
            [source].into_iter().chain(archives.map(PathBuf::as_path)).map(Spec::parse).collect();
        self.check_references(&mut report, layers);
        Ok(self.add_archives(report, found))
    }

    fn check_game(&self, folder: &Path) -> Result<Vec<Report>> {
        #[cfg(mounts)]
        crate::linux::mounts::ensure_not_under_play(folder)?;
        let (_, mut report) =
            self.check_alone(&self.reading.options(vec![Spec::new(Kind::Loose, folder.into())]))?;
        self.check_references(&mut report, vec![Spec::new(Kind::Game, folder.into())]);
        let options = self.inner_options(Spec::new(Kind::Game, folder.into()));
        let context = Context::new(Disk::default(), options.purpose, options.reading)?;
        let found = engine::tried_archives(&context, folder)?;
        let below = |source: PathBuf| Found {
            path: path::bytes(source.strip_prefix(folder).unwrap_or(&source)).into(),
            source: Ok(source),
        };
        Ok(self.add_archives(report, found.into_iter().map(below).collect()))
    }

    /// With `--references`, adds the files that these layers' assets name and the layers lack.
    fn check_references(&self, report: &mut Report, layers: Vec<Spec>) {
        if !self.references {
            return;
        }
        let options =
            Options { purpose: Purpose::Combine, previews: false, ..self.reading.options(layers) };
        let mut folders = expand(&self.sources);
        folders.retain(|source| source.is_dir());
        match engine::open(&options, Disk::default())
            .and_then(|opened| missing::find(&opened.stack, &folders))
        {
            Ok(found) => report.add_missing(found),
            Err(error) => {
                report.errors.push(format!("{error}; so its references were not checked"));
            }
        }
    }

    fn add_archives(&self, mut folder: Report, found: Vec<Found>) -> Vec<Report> {
        let mut reports = Vec::new();
        for Found { path, source } in found {
            let check =
                |source| self.check_alone(&self.inner_options(Spec::new(Kind::Source, source)));
            match source.and_then(check) {
                Ok((_, report)) => {
                    folder.include(&path, Ok(&report));
                    reports.push(report);
                }
                Err(error) => folder.include(&path, Err(error)),
            }
        }
        reports.insert(0, folder);
        reports
    }

    /// The options for an archive that was found in a folder. Options that choose a part of the folder
    /// do not apply to it.
    fn inner_options(&self, layer: Spec) -> Options {
        let mut options = self.reading.options(vec![layer]);
        options.purpose = Purpose::Combine;
        options.subdir.clear();
        options.exclude.clear();
        options.previews = false;
        if self.game.is_none() {
            options.reading.volume = None;
        }
        options
    }

    fn check_alone(&self, options: &Options) -> Result<(Stack, Report)> {
        let mut unread = Vec::new();
        // A preview has no checksum but its asset's.
        let options = Options { previews: false, ..options.clone() };
        let stack = self.reading.open_whole(&options, &mut unread)?;
        nwblot::check_volume_name(&stack)?;
        let mut report = verify::source(&stack, &print::progress("verifying"));
        report.errors.extend(unread);
        Ok((stack, report))
    }
}

fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let source = name(&report.path);
    for problem in &report.problems {
        let entry =
            problem.path.as_deref().map(|path| format!("{}: ", name(path))).unwrap_or_default();
        writeln!(out, "{source}: {entry}{}", name(&problem.problem))?;
    }
    report.notes.iter().try_for_each(|note| writeln!(out, "{source}: note: {note}"))?;
    let entries = count(report.entries, "entry", "entries");
    match (report.problems.len(), report.errors.len()) {
        (0, 0) if report.nothing_to_check => {
            writeln!(out, "{source}: nothing to check: no archive, and no file with a checksum")
        }
        (0, 0) => writeln!(out, "{source}: ok, {entries}"),
        (0, unread) => writeln!(out, "{source}: {unread} of {entries} could not be checked"),
        (problems, _) => {
            writeln!(out, "{source}: {} in {entries}", count(problems, "problem", "problems"))
        }
    }
}
