use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::print::{self, Style, count, name};
use super::sources::Reading;
use crate::error::Result;
use crate::inspect::verify::{self, Report};
use crate::layer::Spec;

/// Check every checksum, and every rule that the engine's loader relies on
///
/// Exits with 1 if it finds damage, and with 2 if a source cannot be opened at all. Volumes have no
/// checksums, so only their structure can be checked.
#[derive(clap::Args)]
pub struct Args {
    /// Archives, .nwba or .nwbobj files, and folders of those or of PLYOBF files
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,

    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    reading: Reading,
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
        let (mut sources, mut errors) = (Vec::new(), Vec::new());
        for source in &self.sources {
            match self.check(source) {
                Ok(report) => sources.push(report),
                Err(error) => errors.push(error.to_string()),
            }
        }
        let all_errors: Vec<_> =
            errors.iter().chain(sources.iter().flat_map(|it| &it.errors)).cloned().collect();
        let is_sound = sources.iter().all(|report| report.problems.is_empty());
        let outcome = Outcome { ok: is_sound && all_errors.is_empty(), sources, errors };
        self.style.report(&outcome, |out, outcome| {
            outcome.sources.iter().try_for_each(|it| write(out, it))
        })?;
        Ok(super::conclude(&all_errors, is_sound))
    }

    fn check(&self, source: &Path) -> Result<Report> {
        if let Some(report) = verify::lone_artifact(source) {
            return Ok(report);
        }
        let mut unread = Vec::new();
        let stack = self
            .reading
            .open_whole(&self.reading.options(vec![Spec::parse(source)]), &mut unread)?;
        stack.check_volume_name()?;
        let mut report = verify::source(&stack, &print::progress("verifying"));
        report.errors.extend(unread);
        Ok(report)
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
        (0, 0) => writeln!(out, "{source}: ok, {entries}"),
        (0, unread) => writeln!(out, "{source}: {unread} of {entries} could not be checked"),
        (problems, _) => {
            writeln!(out, "{source}: {} in {entries}", count(problems, "problem", "problems"))
        }
    }
}
