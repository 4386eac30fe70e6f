//! What is asked of `pack`, and what it answers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use serde::Serialize;

use crate::disk::real_path;
use crate::engine::godot::stubs::first_pack;
use crate::error::{Error, Result, ensure};
use crate::format::Format;
use crate::godot::{self, Pack, layout::Dialect};
use crate::inspect::packable::{Choice, SkipKind};
use crate::layer::{Layer, Spec};
use crate::tree::{Options, Stack};
use crate::volume::segments;
use crate::volume::writer::Sizes;
use crate::{archive, pak, path};

/// The kind of output.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// One .cecal file
    Cecal,
    /// One Polyphase Content.pak
    Pak,
    /// One zip file, for a mod or a patch
    Zip,
    /// One Godot pack
    Pck,
    /// A folder with the segments of an NWBLot volume
    Volume,
    /// A folder with Polyphase's files scrambled one by one
    Static,
    /// A folder of NWBLot .nwba files with an assets.list
    Artifacts,
}

impl Target {
    /// The format of a target that is one file. That format also chooses which files go into it.
    pub fn single_file(self) -> Option<&'static Format> {
        match self {
            Self::Cecal => Some(&archive::FORMAT),
            Self::Pak => Some(&pak::FORMAT),
            Self::Zip => Some(&crate::containers::zip::FORMAT),
            Self::Pck => Some(&godot::FORMAT),
            _ => None,
        }
    }

    pub fn of_output(output: &Path) -> Result<Self> {
        let name =
            output.file_name().map(path::bytes).filter(|_| !output.is_dir()).unwrap_or_default();
        let known = [
            ("cecal", Self::Cecal),
            ("pak", Self::Pak),
            ("pck", Self::Pck),
            ("zip", Self::Zip),
            ("love", Self::Zip),
        ];
        let found = known.into_iter().find(|(extension, _)| path::has_extension(name, extension));
        if ["vpk", "bsa", "ba2"].iter().any(|extension| path::has_extension(name, extension)) {
            return Err(
                Error::refused("arcfs reads VPK, BSA and BA2, but does not write them").at(output)
            );
        }
        let cause =
            "a folder, or not named .cecal, .pak, .pck or .zip, so --format must say what to write";
        found.map(|(_, target)| target).ok_or_else(|| Error::refused(cause).at(output))
    }
}

/// What the user asked `pack` to do.
pub struct Request {
    pub source: Options,
    /// What this has already is left out.
    pub base: Option<Spec>,
    pub output: PathBuf,
    pub target: Target,
    pub choice: Choice,
    pub force: bool,
    pub prune: bool,
    /// An archive may be replaced by one that lacks some of its entries.
    pub allows_removals: bool,
    pub is_dry_run: bool,
    /// The summary is to have the path of each packed file.
    pub lists_files: bool,
    pub strict: bool,
    pub sizes: Sizes,
    pub writes_names: bool,
    /// What `--godot` says.
    pub godot: Option<Dialect>,
}

/// What `pack` did.
#[derive(Serialize)]
pub struct Summary {
    pub output: String,
    pub format: Target,
    pub up_to_date: bool,
    pub files: usize,
    /// The total size of the files' content.
    pub size: u64,
    pub skipped: u64,
    /// A file with no extension counts under the empty string.
    pub skipped_extensions: BTreeMap<String, u64>,
    pub pruned: usize,
    pub dry_run: bool,
    pub packed_files: Vec<String>,
    /// In a dry run, also those that `--exclude` or `.arcfsignore` hides.
    pub skipped_files: Vec<Skip>,
    /// The paths that a patch has whiteouts for.
    pub deletions: Vec<String>,
}

/// A file that was left out, and why.
#[derive(Serialize)]
pub struct Skip {
    pub path: String,
    pub rule: Cow<'static, str>,
    /// This is `None` for a file that the user has excluded.
    #[serde(skip)]
    pub kind: Option<SkipKind>,
}

/// What each format's writer works with.
pub struct Job<'a> {
    pub request: &'a Request,
    pub stack: &'a Stack,
    pub base: Option<&'a Stack>,
    /// The real path of the output.
    pub output: &'a Path,
    /// The output, or the folder that it is in.
    pub folder: &'a Path,
    pub progress: &'a ProgressBar,
}

impl Job<'_> {
    /// The Godot pack that the output is modelled on: the base, or else the lowest among the sources.
    pub fn source_pack(&self) -> Option<(&Layer, &Pack)> {
        self.base.and_then(first_pack).or_else(|| first_pack(self.stack))
    }

    pub fn dialect(&self) -> Result<Dialect> {
        self.request.dialect(self.source_pack().map(|(_, pack)| pack))
    }

    /// Whether the output can hide a file of what it is put on top of.
    pub fn holds_deletions(&self) -> bool {
        match self.request.target {
            Target::Pck => self.dialect().is_ok_and(Dialect::has_removals),
            target => target == Target::Zip,
        }
    }
}

/// What a writer did.
#[derive(Default)]
pub struct Done {
    pub up_to_date: bool,
    pub size: u64,
    pub pruned: usize,
    /// How many the output holds, if that is more than were chosen.
    pub files: Option<usize>,
}

impl Skip {
    /// Whether the file may be an asset that the user would want packed.
    pub fn may_be_asset(&self) -> bool {
        self.kind == Some(SkipKind::OtherType)
    }
}

impl Request {
    /// A request with no options.
    pub fn new(source: Options, output: PathBuf, target: Target) -> Self {
        Self {
            source,
            base: None,
            output,
            target,
            choice: Choice::default(),
            force: false,
            prune: false,
            allows_removals: false,
            is_dry_run: false,
            lists_files: false,
            strict: false,
            sizes: Sizes::default(),
            writes_names: true,
            godot: None,
        }
    }

    pub fn volume_name(&self) -> String {
        self.source.reading.volume.as_deref().unwrap_or(segments::DEFAULT_NAME).to_ascii_lowercase()
    }

    /// The kind of Godot pack to write, given the one among the sources.
    pub fn dialect(&self, source: Option<&Pack>) -> Result<Dialect> {
        self.godot.or(source.map(|pack| pack.dialect)).ok_or_else(|| {
            Error::refused(
                "no source is a Godot pack, so --godot must say which version will load it",
            )
            .hint("for example, --godot 4.3")
            .at(&self.output)
        })
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.godot.is_none() || self.target == Target::Pck,
            refused,
            "--godot is only for a .pck"
        );
        self.output
            .file_name()
            .map(path::bytes)
            .map_or(Ok(()), crate::disk::output::ensure_nameable)?;
        let has_sizes = self.sizes.segment.or(self.sizes.metadata).is_some();
        ensure!(
            !has_sizes || self.target == Target::Volume,
            refused,
            "only a volume has segments and metadata"
        );
        ensure!(!self.prune || self.target == Target::Pak, refused, "--prune is only for a pak");
        ensure!(
            !self.prune || self.base.is_none(),
            refused,
            "--prune and --base exclude each other"
        );
        ensure!(
            !self.prune || !self.allows_removals,
            refused,
            "--prune and --allow-removals exclude each other: a pruned pak is the only copy of its files"
        );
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
    pub fn label(&self, output: &Path) -> Vec<u8> {
        match self.target {
            Target::Cecal | Target::Pak | Target::Pck | Target::Zip => {
                output.file_name().map(path::bytes).unwrap_or_default().into()
            }
            Target::Volume => self.volume_name().into(),
            Target::Static | Target::Artifacts => b"files".into(),
        }
    }
}

/// Whether `path` is another way to name `real`.
pub fn leads_to(path: &Path, real: &Path) -> bool {
    real_path(path).is_ok_and(|found| found == real)
}
