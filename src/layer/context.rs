//! What all layers of one stack share.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::loose::descriptors::Descriptors;
use crate::disk::Disk;
use crate::error::{At, Error, Result};
use crate::format::OpenOptions;
use crate::glob::Globs;
use crate::limits;
use crate::pak::Pepper;
use crate::path::{self, Case};

/// The options, the way to the disk and the open files that all layers of one stack share.
#[derive(Default)]
pub struct Context {
    pub disk: Disk,
    pub pepper: Pepper,
    /// A pak that has the engine's own peppers opens too.
    pub pepper_is_optional: bool,
    /// Leaves loose containers undecoded.
    pub raw: bool,
    /// A file such as `T_Rock.oct.png` replaces the content of its asset.
    pub imports: bool,
    /// Keeps what a long-lived reader needs to go on after a loose file has changed.
    pub hashes_loose_files: bool,
    /// Set once the case rule is known, before any loose folder is scanned.
    pub exclusions: OnceLock<Exclusions>,
    /// Skips links that lead out of their layer.
    pub confine: bool,
    /// Which volume to take from a folder that holds several.
    pub volume: Option<String>,
    pub names: Vec<NameSource>,
    /// The label of the encoding of zips' names that are not UTF-8.
    pub encoding: Option<String>,
    pub descriptors: Descriptors,
    /// Those that have not been reported yet.
    pub warnings: Mutex<Vec<Warning>>,
}

impl Context {
    pub fn warn(&self, error: Error) {
        self.warnings.lock().push(error.into());
    }

    /// The tree's case rule, once that is known.
    pub fn case(&self) -> Case {
        self.exclusions.get().map_or(Case::Insensitive, |it| it.case)
    }

    pub fn open_options(&self) -> OpenOptions {
        let peppers =
            [self.pepper].into_iter().chain(self.pepper_is_optional.then(Pepper::default));
        OpenOptions {
            peppers: peppers.map(|Pepper(a, b)| [a, b]).collect(),
            encoding: self.encoding.clone(),
        }
    }
}

/// The folders that `--exclude` hides, so that they need not be scanned or watched.
pub struct Exclusions {
    pub globs: Arc<Globs>,
    /// Where the patterns start.
    pub subdir: Vec<u8>,
    pub case: Case,
}

impl Exclusions {
    /// `names` lead from the layer's root to the folder.
    pub(super) fn cover(&self, names: &[&[u8]]) -> bool {
        let (depth, subdir) = (path::parts(&self.subdir).count(), path::parts(&self.subdir));
        !self.globs.is_empty()
            && names.len() > depth
            && subdir.zip(names).all(|(a, b)| self.case.same(a, b))
            && self.globs.matches(&names[depth..].join(&b'/'))
    }
}

/// What `--names` was given. It is read anew for each version of a volume.
pub struct NameSource {
    pub(super) path: PathBuf,
    /// The content of a pipe, which can be read only once.
    pub(super) piped: Option<Vec<u8>>,
}

impl NameSource {
    pub fn new(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).at(path)?;
        let is_pipe = !metadata.is_file() && !metadata.is_dir();
        let mut piped = Vec::new();
        if is_pipe {
            let mut pipe = fs::File::open(path).at(path)?.take(limits::NAME_BYTES);
            pipe.read_to_end(&mut piped).at(path)?;
        }
        Ok(Self { path: path.into(), piped: is_pipe.then_some(piped) })
    }
}

/// Something that arcfs can go on without, and that `--strict` refuses.
pub struct Warning {
    pub error: Error,
    /// The path in the tree of a loose folder whose files are missing from it.
    pub unread: Option<Vec<u8>>,
    /// It is about something loose that the tree leaves out.
    pub is_skip: bool,
}

impl From<Error> for Warning {
    fn from(error: Error) -> Self {
        Self { error, unread: None, is_skip: false }
    }
}

impl Warning {
    /// Logs it, or if `strict`, makes it an error.
    pub fn report(self, strict: bool) -> Result<()> {
        if strict {
            return Err(self.error.hint("--strict refuses this"));
        }
        log::warn!("{self}");
        Ok(())
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.error, if self.is_skip { "; skipped" } else { "" })
    }
}
