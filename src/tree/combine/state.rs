//! What a stack remembers about merged and stale files from one rebuild to the next.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::pass::{Combined, Memory, combine};
use super::stale::CopyOrigins;
use super::versions::Layers;
use crate::error::Error;
use crate::layer::{Context, Layer};
use crate::tree::Folder;

/// A stack's settings for merging, and the result of the last pass.
#[derive(Clone, Default)]
pub struct Combining {
    merges: bool,
    copy_origins: Option<CopyOrigins>,
    /// If set, `found` stays as it is, whatever becomes of the layers.
    is_frozen: bool,
    found: Arc<Combined>,
    /// The stack's clones share this cache. The lock is held for one pass.
    memory: Arc<Mutex<Memory>>,
    /// The warnings that the user has been given, and that still hold.
    warned: HashSet<String>,
}

impl Combining {
    pub fn new(merges: bool, copy_origins: Option<CopyOrigins>) -> Self {
        Self { merges, copy_origins, ..Self::default() }
    }

    /// Whether `--merge` was given.
    pub fn merges(&self) -> bool {
        self.merges
    }

    pub fn found(&self) -> &Combined {
        &self.found
    }

    /// Returns the state after another pass over the layers. `tree` is as for [`combine`].
    pub fn updated(&self, layers: &Layers, tree: (&Folder, &[u8])) -> Self {
        if self.is_frozen {
            return self.clone();
        }
        // A lone layer has nothing to be merged with, and nothing beneath it to be stale against.
        let found = if layers.all.len() < 2 {
            Combined::default()
        } else {
            combine(layers, tree, self.merges, self.copy_origins, &mut self.memory.lock())
        };
        Self { found: Arc::new(found), ..self.clone() }
    }

    /// Warns of each clash and stale file that is new since the last call. `root` is the finished tree.
    pub fn warn_of_news(&mut self, context: &Context, root: &Folder, layers: &[Layer]) {
        let warnings = self.found.warnings(self.merges, root, layers);
        for warning in &warnings {
            if !self.is_frozen && !self.warned.contains(warning) {
                context.warn(Error::refused(warning));
            }
        }
        self.warned = warnings.into_iter().collect();
    }

    /// Ends all further passes. The merged files stay as they are, or without `keeps_files` are dropped.
    pub fn freeze(&mut self, keeps_files: bool) {
        self.is_frozen = true;
        if !keeps_files {
            self.found = Arc::default();
        }
    }
}
