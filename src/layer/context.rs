//! What all layers of one stack share.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::loose::descriptors::Descriptors;
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::format::OpenOptions;
use crate::format::hashed::NameSource;
use crate::glob::Globs;
use crate::pak::Pepper;
use crate::path::{self, Case};

/// What the user said about how to read the sources.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The constants with which scrambled files are decoded.
    pub pepper: Pepper,
    /// If set, scrambled loose files are left as they are.
    pub raw: bool,
    /// Which volume to take from a folder that holds several.
    pub volume: Option<String>,
    /// The sources of names for archives that store only hashes.
    pub names: Vec<PathBuf>,
    /// The label of the encoding of names that are not UTF-8.
    pub encoding: Option<String>,
    /// If set, a link that leads out of its layer is skipped.
    pub confine: bool,
    /// If set, the entries of a virtual archive are served without being checked.
    pub skips_checks: bool,
}

/// Why a stack is opened. Each purpose implies a few rules for reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// One command reads it once.
    #[default]
    Inspect,
    /// It is one of several sources, or goes into an output, so `--pepper` and `--volume` may be meant
    /// for another.
    Combine,
    /// It is read for a long time, while its files may change on disk.
    Serve,
    /// It is served to a running game, in place of the game's folder.
    Play,
}

/// The options, the access to the disk and the open files that all layers of one stack share.
#[derive(Default)]
pub struct Context {
    pub disk: Disk,
    pub purpose: Purpose,
    pub options: ReadOptions,
    /// This is set once the case rule is known, before any loose folder is scanned.
    pub exclusions: OnceLock<Exclusions>,
    pub name_sources: Vec<NameSource>,
    pub descriptors: Descriptors,
    /// The warnings that have not been reported yet.
    warnings: Mutex<Vec<Warning>>,
}

impl Context {
    pub fn new(disk: Disk, purpose: Purpose, mut options: ReadOptions) -> Result<Self> {
        // A game unscrambles its loose files itself.
        options.raw |= purpose == Purpose::Play;
        let name_sources =
            options.names.iter().map(|path| NameSource::new(path)).collect::<Result<_>>()?;
        Ok(Self { disk, purpose, options, name_sources, ..Self::default() })
    }

    /// Whether loose files are hashed as they are read, so that a reader can go on after they change.
    pub fn hashes_loose_files(&self) -> bool {
        matches!(self.purpose, Purpose::Serve | Purpose::Play)
    }

    pub fn warn(&self, warning: impl Into<Warning>) {
        self.warnings.lock().push(warning.into());
    }

    /// Removes and returns the warnings that have not been reported yet.
    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// The tree's case rule. Until that is known, case is ignored.
    pub fn case(&self) -> Case {
        self.exclusions.get().map_or(Case::Insensitive, |exclusions| exclusions.case)
    }

    /// The options to give to a format.
    pub fn open_options(&self) -> OpenOptions {
        let mut peppers = vec![self.options.pepper];
        if self.purpose == Purpose::Combine {
            peppers.push(Pepper::default());
        }
        OpenOptions {
            peppers: peppers.into_iter().map(|Pepper(first, second)| [first, second]).collect(),
            encoding: self.options.encoding.clone(),
            volume: self.options.volume.clone(),
        }
    }
}

/// The folders that `--exclude` hides, so that they need not be scanned or watched.
pub struct Exclusions {
    pub globs: Arc<Globs>,
    /// The folder of `--subdir`, to which the patterns are relative.
    pub subdir: Vec<u8>,
    pub case: Case,
}

impl Exclusions {
    /// Whether a folder is excluded. `names` lead from the layer's root to the folder.
    pub(super) fn cover(&self, names: &[&[u8]]) -> bool {
        let depth = path::parts(&self.subdir).count();
        let subdir = path::parts(&self.subdir);
        !self.globs.is_empty()
            && names.len() > depth
            && subdir.zip(names).all(|(a, b)| self.case.same(a, b))
            && self.globs.matches(&names[depth..].join(&b'/'))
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
