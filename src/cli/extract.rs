use std::ffi::OsString;
use std::path::Path;

use super::sources::{SourceArgs, Stacking};
use super::{logging, print};
use crate::error::{Error, Result};
use crate::inspect::extract::extract;
use crate::path::escaped;

/// Copy files out to a folder
///
/// With no GLOB, all files. In a GLOB, * also matches /, a bare name matches at any depth, and a
/// folder stands for all below it.
#[derive(clap::Args)]
#[command(
    override_usage = "arcfs extract [OPTIONS] SOURCE FOLDER [GLOB]...\n       arcfs extract [OPTIONS] --game FOLDER FOLDER [GLOB]..."
)]
pub struct Args {
    /// The archive or folder, the folder to write to, then patterns
    #[arg(value_name = "SOURCE FOLDER GLOB", required = true)]
    operands: Vec<OsString>,

    /// Overwrite files that exist
    #[arg(short, long)]
    force: bool,

    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: SourceArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (layers, rest) = self.stacking.split(&self.operands)?;
        let (folder, patterns) = rest
            .split_first()
            .ok_or_else(|| Error::refused("give a folder to extract to; see --help"))?;
        if Path::new(folder).is_file() {
            let first = escaped(&layers[0].path);
            let second = escaped(folder.as_ref());
            let hint = format!(
                "to extract several archives as one tree, type `arcfs extract {first} FOLDER --overlay {second}`"
            );
            return Err(Error::refused("a file, not a folder to extract to")
                .hint(hint)
                .at(folder.as_ref()));
        }
        let patterns: Vec<String> =
            patterns.iter().map(|pattern| pattern.to_string_lossy().into()).collect();
        let folder = Path::new(folder);
        let mut options = self.reading.options(layers);
        let mut errors = Vec::new();
        options.hidden.push(crate::disk::real_path(folder)?);
        let stack = self.reading.open_whole(&options, &mut errors)?;

        let report = super::interrupt::deferring_signals(|is_interrupted| {
            extract(
                &stack,
                folder,
                &patterns,
                self.force,
                &print::progress("extracting"),
                is_interrupted,
            )
        })?;
        for pattern in &report.unmatched {
            logging::error(
                Error::refused(format!("no file matches '{pattern}'")).at(stack.layers()[0].path()),
            );
        }
        if let Some(layer) = stack.sole_archive() {
            let archive = layer.archive();
            let deletions = (0..archive.len()).filter(|&entry| archive.is_whiteout(entry)).count();
            if deletions != 0 {
                let deletions = print::count(deletions, "deletion", "deletions");
                log::info!(
                    "note: {}: it also has {deletions}, which no extracted file shows",
                    escaped(layer.path())
                );
            }
        }
        errors.extend(report.errors);
        let status = super::exit::conclude(&errors, report.unmatched.is_empty());
        let files = print::count(report.files, "file", "files");
        let size = print::size(report.bytes);
        log::info!("extracted {files} ({size}) to {}", escaped(folder));
        Ok(status)
    }
}
