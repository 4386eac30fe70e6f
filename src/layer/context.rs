//! The state that all layers of one stack share: the user's options, access to the disk, and
//! pending warnings.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::loose::descriptors::Descriptors;
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::format::OpenOptions;
use crate::format::hashed::NameSource;
use crate::glob::Globs;
use crate::pak::{Pepper, Peppers};
use crate::path::{self, Case};
use crate::volume::VolumeName;

/// The command-line options that decide how layers are read.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The constants of Polyphase's scrambling, from `--pepper`.
    pub pepper: Pepper,
    /// If set, scrambled loose files are left as they are.
    pub raw: bool,
    /// Which NWBLot volume to open, in a folder that holds several.
    pub volume: Option<String>,
    /// The files and folders that supply paths for archives which store only hashes of their paths.
    pub names: Vec<PathBuf>,
    /// The encoding, such as `shift_jis`, of names in an archive that are not UTF-8.
    pub encoding: Option<String>,
    /// If set, a link that leads out of its layer is skipped.
    pub confine: bool,
    /// If set, the entries of a virtual archive are served without being checked.
    pub skips_checks: bool,
    /// If set, a virtual archive is laid out so that a trace can tell which entries a game reads.
    pub traces: bool,
}

/// What a stack is opened for. Each purpose implies a few rules for reading its layers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// One command reads the stack once, as `ls` does.
    #[default]
    Inspect,
    /// The stack is one of several, as in `diff`, or is being packed into an output. `--pepper` and
    /// `--volume` may then be meant for another source, so the defaults are tried too.
    Combine,
    /// The stack is mounted or served for a long time, during which its files may change on disk.
    Serve,
    /// The stack is mounted over a game's folder by `play`.
    Play,
}

type EntryObserver = Box<dyn Fn(&[u8]) + Send + Sync>;

/// The options, the access to the disk and the open files that all layers of one stack share.
#[derive(Default)]
pub struct Context {
    pub disk: Disk,
    pub purpose: Purpose,
    pub options: ReadOptions,
    /// The folders that `--exclude` hides. This is set once the case rule is known, which is before
    /// any loose folder is scanned.
    pub exclusions: OnceLock<Exclusions>,
    pub name_sources: Vec<NameSource>,
    pub descriptors: Descriptors,
    /// Under `--trace`, this is called with the path of each entry that a game reads from a virtual
    /// archive.
    pub on_entry_read: OnceLock<EntryObserver>,
    /// The warnings that have not been reported yet.
    warnings: Mutex<Vec<Warning>>,
}

impl Context {
    pub fn new(disk: Disk, purpose: Purpose, mut options: ReadOptions) -> Result<Self> {
        // A game unscrambles its loose files itself, so it must be shown them as they are on disk.
        options.raw |= purpose == Purpose::Play;
        let name_sources =
            options.names.iter().map(|path| NameSource::new(path)).collect::<Result<_>>()?;
        Ok(Self { disk, purpose, options, name_sources, ..Self::default() })
    }

    /// Whether loose files are hashed as they are read. With the hashes, a program can go on
    /// reading the unchanged parts of a file that is written to while it has the file open.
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
            encoding: self.options.encoding.clone(),
            of_formats: vec![
                Box::new(Peppers(peppers)),
                Box::new(VolumeName(self.options.volume.clone())),
            ],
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
    /// Whether a folder is excluded. `names` are the components of the folder's path in its layer.
    pub(super) fn cover(&self, names: &[&[u8]]) -> bool {
        let depth = path::components(&self.subdir).count();
        let subdir = path::components(&self.subdir);
        !self.globs.is_empty()
            && names.len() > depth
            && subdir.zip(names).all(|(a, b)| self.case.same(a, b))
            && self.globs.matches(&names[depth..].join(&b'/'))
    }
}

/// A problem that arcfs can carry on after. Under `--strict` it is an error instead.
pub struct Warning {
    pub error: Error,
    /// If the problem is a loose folder that could not be read, this is that folder's path in the
    /// tree.
    pub unread: Option<Vec<u8>>,
    /// Whether the problem is a loose file or folder that has been left out of the tree.
    pub is_skip: bool,
}

impl From<Error> for Warning {
    fn from(error: Error) -> Self {
        Self { error, unread: None, is_skip: false }
    }
}

impl Warning {
    /// Logs the warning, or returns it as an error if `strict` is set.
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
