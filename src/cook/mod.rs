//! Packing: choosing files, writing them in a format, and publishing the result.
//!
//! Nothing is lost. All output is written to a staging folder and synced before a rename gives it
//! its name, under a lock on the output's folder. The same input gives the same bytes.

mod artifacts;
mod copy;
mod gather;
mod manifest;
mod prune;
mod publish;
mod select;
mod single;
mod statics;
mod swap;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use serde::Serialize;

pub use manifest::path_for as manifest_path;

use crate::disk::{Disk, real_path};
use crate::error::{At, Error, Result, ensure};
use crate::layer::Format;
use crate::output::MadeFolders;
use crate::path;
use crate::tree::{Options, Stack};
use crate::volume::segments;
use crate::volume::writer::Sizes;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// One .cecal file
    Cecal,
    /// One Polyphase Content.pak
    Pak,
    /// A folder with the segments of an NWBLot volume
    Volume,
    /// A folder with Polyphase's files scrambled one by one
    Static,
    /// A folder of NWBLot .nwba files with an assets.list
    Artifacts,
}

impl Target {
    /// For a target that is one file, and whose engine chooses what goes into it.
    fn single_file(self) -> Option<Format> {
        match self {
            Self::Cecal => Some(Format::Cecal),
            Self::Pak => Some(Format::Pak),
            _ => None,
        }
    }

    pub fn of_output(output: &Path) -> Result<Self> {
        let name =
            output.file_name().map(path::bytes).filter(|_| !output.is_dir()).unwrap_or_default();
        let known = [("cecal", Self::Cecal), ("pak", Self::Pak)];
        let found = known.into_iter().find(|(extension, _)| path::has_extension(name, extension));
        let cause = "a folder, or not named .cecal or .pak, so --format must say what to write";
        found.map(|(_, target)| target).ok_or_else(|| Error::refused(cause).at(output))
    }
}

pub struct Request {
    pub source: Options,
    pub output: PathBuf,
    pub target: Target,
    pub all: bool,
    pub include: Vec<String>,
    pub force: bool,
    pub prune: bool,
    pub strict: bool,
    pub sizes: Sizes,
    pub writes_names: bool,
}

#[derive(Serialize)]
pub struct Summary {
    pub output: String,
    pub format: Target,
    pub up_to_date: bool,
    pub files: usize,
    /// Of the files' content.
    pub size: u64,
    pub skipped: u64,
    /// A file with no extension counts under the empty string.
    pub skipped_extensions: BTreeMap<String, u64>,
    pub pruned: usize,
}

/// What each format's writer works with.
struct Job<'a> {
    request: &'a Request,
    stack: &'a Stack,
    /// The real path of the output.
    output: &'a Path,
    /// The output, or the folder that it is in.
    folder: &'a Path,
    progress: &'a ProgressBar,
}

/// What a writer did.
#[derive(Default)]
struct Done {
    up_to_date: bool,
    size: u64,
    pruned: usize,
}

impl Request {
    fn volume_name(&self) -> String {
        self.source.volume.as_deref().unwrap_or(segments::DEFAULT_NAME).to_ascii_lowercase()
    }

    fn check(&self) -> Result<()> {
        let has_sizes = self.sizes.segment.or(self.sizes.metadata).is_some();
        ensure!(
            !has_sizes || self.target == Target::Volume,
            refused,
            "only a volume has segments and metadata"
        );
        ensure!(!self.prune || self.target == Target::Pak, refused, "--prune is only for a pak");
        match self.target.single_file() {
            Some(_) => ensure!(
                !self.output.exists() || self.output.is_file(),
                refused,
                "not a regular file"
            ),
            None => ensure!(!self.output.exists() || self.output.is_dir(), refused, "not a folder"),
        }
        segments::check_name(&self.volume_name())
    }

    /// What the staging folder is named after.
    fn label(&self, output: &Path) -> Vec<u8> {
        match self.target {
            Target::Cecal | Target::Pak => {
                output.file_name().map(path::bytes).unwrap_or_default().into()
            }
            Target::Volume => self.volume_name().into(),
            Target::Static | Target::Artifacts => b"files".into(),
        }
    }

    /// The source, less the output wherever that lies within it.
    fn open_source(&self, output: &Path) -> Result<Stack> {
        let mut options = Options { pepper_is_optional: true, ..self.source.clone() };
        options.hidden.push(output.into());
        match self.target {
            Target::Cecal | Target::Pak => options.hidden.push(manifest::path_for(output)),
            Target::Volume => {
                options.hidden.extend(volumes::own_files(output, &self.volume_name())?)
            }
            Target::Artifacts => ensure!(
                !options.layers.iter().any(|spec| leads_to(spec.path(), output)),
                refused,
                "artifacts need a folder of their own"
            ),
            Target::Static => {}
        }
        let stack = Stack::open(&options, Disk::default())?;
        match stack.check_volume_name() {
            Err(error) if self.target == Target::Volume => {
                let read = stack.layers().iter().find_map(|layer| layer.archive()?.volume_name());
                log::info!("{error}; packing {} under the new name", read.unwrap_or("that one"));
            }
            outcome => outcome?,
        }
        Ok(stack)
    }
}

fn leads_to(path: &Path, real: &Path) -> bool {
    real_path(path).is_ok_and(|found| found == real)
}

pub fn pack(request: &Request, progress: &ProgressBar) -> Result<Summary> {
    let given = &request.output;
    request.check().at(given)?;
    let output = real_path(given)?;
    let folder =
        output.parent().filter(|_| request.target.single_file().is_some()).unwrap_or(&output);
    let _made = MadeFolders::make(folder).at(given)?;
    let _lock = publish::lock(folder)?;
    // This comes first, since the output may be one of the sources.
    if request.target == Target::Volume {
        swap::recover(folder, &request.volume_name())?;
    }
    publish::clear_stage(folder, &request.label(&output))?;

    let read_manifest =
        || request.target.single_file().and_then(|_| manifest::Manifest::read(&output));
    let (stack, manifest) = rayon::join(|| request.open_source(&output), read_manifest);
    let stack = stack?;
    let job = Job { request, stack: &stack, output: &output, folder, progress };
    let select::Selection { items, skipped } = select::select(&job)?;
    let files = items.len();
    let done = match request.target {
        Target::Cecal | Target::Pak => single::write(&job, items, manifest),
        Target::Volume => volumes::write(&job, items),
        Target::Static => statics::write(&job, items),
        Target::Artifacts => artifacts::write(&job, items),
    };
    // Freeing a large tree takes a while, and nothing needs to wait for it.
    rayon::spawn(move || drop(stack));
    let Done { up_to_date, size, pruned } = done.at(given)?;
    Ok(Summary {
        output: path::text(path::bytes(given)),
        format: request.target,
        up_to_date,
        files,
        size,
        skipped: skipped.values().sum(),
        skipped_extensions: skipped,
        pruned,
    })
}
