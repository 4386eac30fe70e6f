//! A layer that is a folder of loose files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loose_folder::name_folders_above;
use super::scan::Scan;
use super::{Changes, Context, LayerId, LooseFolder};
use crate::disk::VisitedPaths;
use crate::error::{At, Error, Result};
use crate::path;

/// A loose folder as a layer: the way to it, and the latest snapshot of it.
#[derive(Clone)]
pub struct LooseLayer {
    path: PathBuf,
    id: LayerId,
    visited: VisitedPaths,
    root: Arc<LooseFolder>,
    /// Counts the refreshes that added, removed or renamed something, at any depth.
    renamings: u64,
    /// Why the layer is empty for now.
    trouble: Option<String>,
}

impl LooseLayer {
    /// An empty layer, which [`Self::load`] fills.
    pub fn new(path: &Path) -> Self {
        let (id, root) = (LayerId::unused(), Arc::new(LooseFolder::empty()));
        Self { path: path.into(), id, visited: vec![], root, renamings: 0, trouble: None }
    }

    pub fn load(&mut self, context: &Arc<Context>) -> Result<()> {
        self.root = self.scan(context, &Changes::default()).at(&self.path)?;
        Ok(())
    }

    /// Takes in the changes, and returns whether there were any. A layer that is gone or cannot be
    /// read is empty until it is back.
    pub fn refresh(&mut self, context: &Arc<Context>, changes: &Changes) -> bool {
        let root = if self.visited.iter().any(|real| changes.touch(real)) {
            let scanned = self.scan(context, changes);
            let trouble = scanned.as_ref().err().map(|error| error.cause().to_owned());
            if let Some(cause) = trouble.as_ref().filter(|_| trouble != self.trouble) {
                log::warn!("{}: {cause}; the layer is empty for now", path::escaped(&self.path));
            }
            self.renamings += u64::from(trouble != self.trouble);
            self.trouble = trouble;
            scanned.unwrap_or_else(|_| Arc::new(LooseFolder::empty()))
        } else if self.trouble.is_none() {
            let mut scan = Scan::new(context, self.id, &self.root.real, changes);
            let root = scan.update(&self.root);
            self.renamings += u64::from(scan.has_new_names);
            root
        } else {
            return false;
        };
        !Arc::ptr_eq(&std::mem::replace(&mut self.root, root), &self.root)
    }

    fn scan(&mut self, context: &Arc<Context>, changes: &Changes) -> Result<Arc<LooseFolder>> {
        self.visited.clear();
        let (real, metadata) = context.disk.resolve(&self.path, &mut self.visited)?;
        if !metadata.is_dir() {
            return Err(Error::unsupported("not a folder"));
        }
        let mut scan = Scan::new(context, self.id, &real, changes);
        let root = scan.folder(real.clone(), &metadata, Some(&self.root)).map_err(Error::from);
        self.renamings += u64::from(scan.has_new_names);
        root.inspect_err(|error| scan.retry_after(error, &real))
    }

    pub fn id(&self) -> LayerId {
        self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> &Arc<LooseFolder> {
        &self.root
    }

    pub fn renamings(&self) -> u64 {
        self.renamings
    }

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    /// Names the folders that must be watched to notice any change to the layer.
    pub fn folders(&self, name: &mut dyn FnMut(&Path)) {
        name_folders_above(&self.visited, name);
        self.root.folders(name);
    }
}
