//! Layers: recognising a source, and one face for the files of every kind.
//!
//! A layer knows what it holds, but nothing of the layers around it.

mod archive_layer;
mod changes;
mod file;
mod foreign;
pub mod game;
mod loose;
mod loose_file;
mod names;
mod packed;
mod payload;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

pub use archive_layer::{ArchiveLayer, ArchiveStamps};
pub use changes::{Change, Changes};
pub use file::File;
pub use loose::{Item, LooseFolder, LooseLayer};
pub use loose_file::LooseFile;
pub use names::{NameSource, read_text};
pub use packed::{Archive, Format, Reader};
pub use payload::{Checksum, Payload};

use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::pak::Pepper;
use crate::path;
use crate::volume::segments::SegmentFolder;

/// A source as the user gives it.
#[derive(Clone, Debug)]
pub enum Spec {
    /// Recognised by its content.
    Source(PathBuf),
    /// A folder that is read as loose files, whatever it holds.
    Loose(PathBuf),
    /// An installed game: its folder, and above that the archive which its engine would load.
    Game(PathBuf),
}

impl Spec {
    pub fn parse(text: &Path) -> Self {
        match path::bytes(text).strip_prefix(b"loose:") {
            Some(folder) => Self::Loose(path::to_os(folder).into_owned().into()),
            None => Self::Source(text.into()),
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::Source(path) | Self::Loose(path) | Self::Game(path)) = self;
        path
    }

    pub fn path_mut(&mut self) -> &mut PathBuf {
        let (Self::Source(path) | Self::Loose(path) | Self::Game(path)) = self;
        path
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

/// What all layers of one stack share.
#[derive(Default)]
pub struct Context {
    pub disk: Disk,
    pub pepper: Pepper,
    pub pepper_is_optional: bool,
    /// Leaves loose containers undecoded.
    pub raw: bool,
    /// Skips links that lead out of their layer.
    pub confine: bool,
    /// Which volume to take from a folder that holds several.
    pub volume: Option<String>,
    pub names: Vec<NameSource>,
    pub descriptors: loose_file::Descriptors,
    pub warnings: Mutex<Vec<Warning>>,
}

impl Context {
    pub fn warn(&self, error: Error) {
        self.warnings.lock().push(error.into());
    }
}

pub enum Layer {
    Archive(ArchiveLayer),
    Loose(LooseLayer),
}

impl Layer {
    /// Opens `path` as the layer numbered `number` from the bottom.
    pub fn open(context: &Arc<Context>, path: &Path, number: usize) -> Result<Self> {
        let (_, metadata) = context.disk.resolve(path, &mut VisitedPaths::new()).at(path)?;
        if metadata.is_dir()
            && !SegmentFolder::read(&context.disk, path, &mut VisitedPaths::new())?.has_segments()
        {
            return LooseLayer::open(context, path, number).map(Self::Loose);
        }
        ArchiveLayer::open(context, path, number).map(Self::Archive)
    }

    /// As the user gave it.
    pub fn path(&self) -> &Path {
        match self {
            Self::Archive(layer) => layer.path(),
            Self::Loose(layer) => layer.path(),
        }
    }

    pub fn archive(&self) -> Option<&ArchiveLayer> {
        match self {
            Self::Archive(layer) => Some(layer),
            Self::Loose(_) => None,
        }
    }

    pub fn loose(&self) -> Option<&LooseLayer> {
        match self {
            Self::Archive(_) => None,
            Self::Loose(layer) => Some(layer),
        }
    }

    /// `None` for a loose folder.
    pub fn format(&self) -> Option<Format> {
        self.archive().map(|layer| layer.archive().format())
    }

    pub fn kind(&self) -> &'static str {
        self.format().map_or("loose", Format::name)
    }
}

/// The first of `count` numbers that no other version of any file has in this process.
fn reserve_serials(count: usize) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(count as u64, Ordering::Relaxed)
}
