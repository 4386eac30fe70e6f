//! A layer of either kind.

use std::path::Path;
use std::sync::Arc;

use super::{ArchiveLayer, Context, LayerId, LooseLayer};
use crate::disk::VisitedPaths;
use crate::error::{At, Result};
use crate::format::Format;
use crate::volume::segments::SegmentFolder;

/// One source of files in a stack, as it was when it was last read. Cloning it copies no files.
#[derive(Clone)]
pub enum Layer {
    Archive(ArchiveLayer),
    Loose(LooseLayer),
}

impl Layer {
    /// Opens `path` as whatever its content shows it to be. A loose folder is yet to be loaded.
    pub fn open(context: &Arc<Context>, path: &Path) -> Result<Self> {
        let (_, metadata) = context.disk.resolve(path, &mut VisitedPaths::new()).at(path)?;
        if metadata.is_dir()
            && !SegmentFolder::read(&context.disk, path, &mut VisitedPaths::new())?.has_volume()
        {
            return Ok(Self::Loose(LooseLayer::new(path)));
        }
        ArchiveLayer::open(context, path).map(Self::Archive)
    }

    pub fn id(&self) -> LayerId {
        match self {
            Self::Archive(layer) => layer.archive().layer,
            Self::Loose(layer) => layer.id(),
        }
    }

    /// Changes whenever the paths in the layer may have.
    pub fn paths_version(&self) -> (LayerId, u64) {
        match self {
            Self::Archive(layer) => (self.id(), layer.version()),
            Self::Loose(layer) => (self.id(), layer.renamings()),
        }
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
    pub fn format(&self) -> Option<&'static Format> {
        self.archive().map(|layer| layer.archive().format())
    }

    pub fn kind(&self) -> &'static str {
        self.format().map_or("loose", |format| format.name)
    }
}
