//! What a stack remembers about merged and stale files from one rebuild to the next.
//!
//! Every rebuild makes one *pass* over the layers. A pass always looks for stale files, which were
//! made from an older version of the game's file, and with `--merge` it also merges text files. The
//! result must describe the present layers, and the user must hear of each problem only once.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::pass::{Combined, PassCache, combine};
use super::stale::CopyOrigins;
use super::versions::Layers;
use crate::error::Error;
use crate::layer::{Context, Layer};
use crate::tree::Folder;

/// A stack's settings for its passes, and the result of the last pass.
#[derive(Clone, Default)]
pub struct Combining {
    merges: bool,
    /// Reads which version each file of a write folder was copied up from. If this is `None`, only
    /// patches are checked for stale files.
    copy_origins: Option<CopyOrigins>,
    /// If set, `last_pass` stays as it is, whatever becomes of the layers.
    is_frozen: bool,
    last_pass: Arc<Combined>,
    /// The stack's clones share this cache. The lock is held for one pass.
    cache: Arc<Mutex<PassCache>>,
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

    pub fn last_pass(&self) -> &Combined {
        &self.last_pass
    }

    /// Returns the state after another pass over the layers. [`combine`] explains `tree` and `subdir`.
    pub fn updated(&self, layers: &Layers, tree: &Folder, subdir: &[u8]) -> Self {
        if self.is_frozen {
            return self.clone();
        }
        // A lone layer has nothing to be merged with, and nothing beneath it to be stale against.
        let last_pass = if layers.all.len() < 2 {
            Combined::default()
        } else {
            combine(layers, tree, subdir, self.merges, self.copy_origins, &mut self.cache.lock())
        };
        Self { last_pass: Arc::new(last_pass), ..self.clone() }
    }

    /// Warns of each clash and stale file that is new since the last call. `root` is the finished tree.
    pub fn warn_of_new_problems(&mut self, context: &Context, root: &Folder, layers: &[Layer]) {
        let warnings = self.last_pass.warnings(self.merges, root, layers);
        for warning in &warnings {
            if !self.is_frozen && !self.warned.contains(warning) {
                context.warn(Error::refused(warning));
            }
        }
        self.warned = warnings.into_iter().collect();
    }

    /// Ends all further passes. `pack --base` needs this, because it takes the game out of the stack
    /// after merging against it. If `keeps_files` is false, the merged files are dropped.
    pub fn freeze(&mut self, keeps_files: bool) {
        self.is_frozen = true;
        if !keeps_files {
            self.last_pass = Arc::default();
        }
    }
}
