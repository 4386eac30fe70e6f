//! A stack of layers, and the tree that they make.
//!
//! The tree is an immutable snapshot, which `rebuild` makes in these steps after every change to a layer:
//!
//! 1. If the game's folder is scanned only in part, the other layers' paths are added (`partial_game`).
//! 2. Each archive is laid out as folders (`archive_trees`).
//! 3. The layers are merged folder by folder (`union`).
//! 4. With `--merge`, text files that several layers change are merged (`combine`).
//! 5. Each `Deriver` adds its computed files, such as converted assets and virtual archives.
//! 6. The part of the tree that a writable mount serves from the snapshot is picked out (`lower`).
//!
//! Every step reuses what has not changed. So a small edit is cheap, and an unchanged folder keeps its address,
//! by which a mount later tells what it must invalidate.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;

use super::archive_trees::{ArchiveTree, ArchiveTrees};
use super::combine::{Combining, Layers};
use super::lower::{LowerTree, WholeTree};
use super::opening::{self, Prepared};
use super::partial_game::{Included, partial_game};
use super::roles::Roles;
use super::union::Union;
use super::{
    Candidate, Derived, EngineRules, FileEdit, Folder, LayerFolder, LoadOrder, Options, Outcome,
    Rules, Shown, Unused, lists,
};
use crate::disk::Disk;
use crate::disk::changes::DiskChanges;
use crate::error::{Error, Result};
use crate::format::hashed::EntryNames;
use crate::layer::{ArchiveLayer, Context, File, Layer, LayerId, Warning};
use crate::path::{self, Escaped};

/// Computes files from the other files of a tree. The stack calls it after every change. It must
/// return the same `File` again for as long as that file's inputs are the same, so that the kernel
/// can keep its cached pages.
pub trait Deriver: Send + Sync {
    /// Returns the tree of `stack`, with the files that this deriver adds, replaces or hides.
    fn derive(&self, stack: &Stack) -> Derived;

    /// Whether this deriver would add a preview at `path`, if no file were there. A preview is an
    /// ordinary file, such as a PNG, that shows an engine's asset.
    fn has_preview_for(&self, _stack: &Stack, _path: &[u8]) -> bool {
        false
    }
}

/// A list of edits is a deriver whose files have been computed already.
impl Deriver for Vec<FileEdit> {
    fn derive(&self, stack: &Stack) -> Derived {
        Derived::by_edits(stack.root(), self.clone())
    }
}

/// A list of layers, and the tree that they make. A stack has no lock of its own. Cloning it copies
/// no files, so a slow change can be prepared on a clone while the original is in use.
#[derive(Clone)]
pub struct Stack {
    context: Arc<Context>,
    engines: &'static dyn EngineRules,
    converts_mod_files: bool,
    /// The layers, from the bottom up.
    layers: Vec<Layer>,
    archive_trees: ArchiveTrees,
    rules: Rules,
    subdir: Vec<u8>,
    /// The real paths of loose files that the caller wants left out of the tree.
    hidden: Vec<PathBuf>,
    roles: Roles,
    /// Which layers' paths the partial scan of the game's folder covers.
    included: Included,
    pub(super) lists: Vec<LoadOrder>,
    derivers: Vec<Arc<dyn Deriver>>,
    pub(super) combining: Combining,
    /// The union of the layers. `root` is the same tree with the merged and derived files.
    of_layers: Arc<Folder>,
    root: Arc<Folder>,
    lower: LowerTree,
    /// The files that a deriver could not convert.
    unused: Vec<Unused>,
}

impl Stack {
    /// Opens the layers and merges them. Commands go through `engine::open`, which adds what the
    /// engines derive.
    pub fn open(options: &Options, disk: Disk, engines: &'static dyn EngineRules) -> Result<Self> {
        let Prepared { context, layers, roles, lists, rules } =
            opening::prepare(options, disk, engines)?;
        let mut stack = Self {
            engines,
            converts_mod_files: options.converts_mod_files(),
            lists,
            included: Included::default(),
            derivers: Vec::new(),
            combining: Combining::new(options.merges, options.copy_origins),
            unused: Vec::new(),
            of_layers: Arc::new(Folder::empty()),
            lower: LowerTree::empty(),
            archive_trees: ArchiveTrees::default(),
            subdir: path::normalise(&options.subdir),
            hidden: options.hidden.clone(),
            root: Arc::new(Folder::empty()),
            context,
            layers,
            rules,
            roles,
        };
        stack.rebuild()?;
        if stack.layer_roots().is_empty() && !options.may_lack_subdir {
            let cause = format!("--subdir {}: the tree has no such folder", Escaped(&stack.subdir));
            return Err(Error::refused(cause));
        }
        Ok(stack)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn engines(&self) -> &'static dyn EngineRules {
        self.engines
    }

    /// Whether a layer's ordinary files, such as images, are converted and replace the game's
    /// assets.
    pub fn converts_mod_files(&self) -> bool {
        self.converts_mod_files
    }

    /// Sets what `converts_mod_files` returns, without adding a deriver. `pack` converts the files itself, and
    /// uses this so that its notes do not claim that those files have no effect.
    pub fn set_converts_mod_files(&mut self, converts_mod_files: bool) {
        self.converts_mod_files = converts_mod_files;
    }

    /// Whether a preview would appear at `path`, if nothing else were there.
    pub fn has_preview_for(&self, path: &[u8]) -> bool {
        self.derivers.iter().any(|deriver| deriver.has_preview_for(self, path))
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Returns `None` if the layer has left the stack, as a mod does when it is taken off its list.
    pub fn layer(&self, id: LayerId) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.id() == id)
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn root(&self) -> &Arc<Folder> {
        &self.root
    }

    /// The tree that a writable mount serves beneath the folders that take writes. The module
    /// `lower` explains it.
    pub fn lower_root(&self) -> &Arc<Folder> {
        &self.lower.root
    }

    /// Whether the tree has any file that arcfs has computed, by merging or through a deriver.
    pub fn has_derived_files(&self) -> bool {
        !Arc::ptr_eq(&self.of_layers, &self.root)
    }

    /// The files that a deriver could not convert.
    pub fn unused(&self) -> &[Unused] {
        &self.unused
    }

    /// The lists of mods, from `--mods`, that some of the layers come from.
    pub fn lists(&self) -> &[LoadOrder] {
        &self.lists
    }

    pub fn roles(&self) -> Roles {
        self.roles
    }

    /// Returns the union of only those layers for which `is_wanted` holds, with no merged or
    /// derived files.
    pub fn tree_of(&self, is_wanted: impl Fn(LayerId) -> bool) -> Arc<Folder> {
        let layer_folders = self
            .layer_roots()
            .into_iter()
            .filter(|layer_folder| is_wanted(layer_folder.layer()))
            .collect();
        self.union().folder(layer_folders, b"", Some(&self.of_layers))
    }

    fn union(&self) -> Union<'_> {
        Union { rules: &self.rules, context: &self.context, starts_at_root: !self.has_subdir() }
    }

    /// Adds derivers, which run at this and every later rebuild. The loose files at the real paths
    /// in `hidden` are left out of the tree from now on.
    pub fn derive_with(
        &mut self,
        derivers: Vec<Arc<dyn Deriver>>,
        hidden: Vec<PathBuf>,
    ) -> Result<()> {
        self.derivers.extend(derivers);
        self.hidden.extend(hidden);
        self.rebuild()
    }

    pub(super) fn tree_of_archive(&self, layer: &Layer) -> Option<&ArchiveTree> {
        self.archive_trees.get(layer.id())
    }

    /// An archive's own folders, as if it were the only layer.
    pub fn archive_tree(&self, layer: &Layer) -> Option<&Arc<Folder>> {
        Some(&self.tree_of_archive(layer)?.laid_out.root)
    }

    pub fn subdir(&self) -> &[u8] {
        &self.subdir
    }

    pub fn has_subdir(&self) -> bool {
        !self.subdir.is_empty()
    }

    /// The archive, if it is the only layer.
    pub fn sole_archive(&self) -> Option<&ArchiveLayer> {
        self.layers
            .first()
            .filter(|layer| self.layers.len() == 1 && layer.place().is_whole_layer_at_root())?
            .archive()
    }

    /// If a layer stores hashes in place of paths, returns the names that have been found for its
    /// entries.
    pub fn entry_names(&self, layer: &Layer) -> Option<&dyn EntryNames> {
        self.archive_trees.get(layer.id())?.naming.as_deref()
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        self.context.take_warnings()
    }

    /// Logs the warnings. With `strict`, it returns the first as an error instead.
    pub fn report_warnings(&self, strict: bool) -> Result<()> {
        self.take_warnings().into_iter().try_for_each(|warning| warning.report(strict))
    }

    /// Whether the game's folder has been scanned only in part. The module `partial_game` explains
    /// why.
    pub fn has_partial_game(&self) -> bool {
        self.layers.iter().filter_map(Layer::loose).any(|layer| layer.is_partial())
    }

    /// Scans whatever has been left out of the game's folder.
    pub fn include_whole_game(&mut self) -> Result<()> {
        let Some(game) = partial_game(&mut self.layers) else { return Ok(()) };
        game.include_all(&self.context);
        self.rebuild()
    }

    /// Applies changes on disk to the loose layers for which `is_due` holds, and rebuilds the tree
    /// if one of them has changed.
    pub fn refresh(
        &mut self,
        changes: &DiskChanges,
        is_due: impl Fn(LayerId) -> bool,
    ) -> Result<()> {
        let mut changed = false;
        for layer in &mut self.layers {
            if let Layer::Loose(layer) = layer
                && is_due(layer.id())
            {
                changed |= layer.refresh(&self.context, changes);
            }
        }
        if changed { self.rebuild() } else { Ok(()) }
    }

    /// Gives the stack a new list of layers, and rebuilds the tree. The work that was done for a
    /// layer which stays is reused. If the rebuild fails, the stack stays as it is.
    pub fn set_layers(&mut self, layers: Vec<Layer>) -> Result<()> {
        let mut next = Self { layers, ..self.clone() };
        next.rebuild()?;
        *self = next;
        Ok(())
    }

    /// Puts a new version of a layer in place of the old one.
    pub fn replace(&mut self, next: Layer) -> Result<()> {
        let choose = |old: &Layer| if old.id() == next.id() { next.clone() } else { old.clone() };
        self.set_layers(self.layers.iter().map(choose).collect())
    }

    /// Finishes the reload of the layer `id`. `prepared` is a clone of this stack, in which that
    /// layer was replaced without holding any lock. This stack takes over the clone's new layer and
    /// its finished work, and applies to that whatever else has changed here in the meantime.
    /// Returns the old stack, so that the caller can drop it outside its lock.
    pub fn take_layer_from(&mut self, mut prepared: Self, id: LayerId) -> Result<Self> {
        let choose = |ours: &Layer| match prepared.layer(id) {
            Some(new) if ours.id() == id => new.clone(),
            _ => ours.clone(),
        };
        let layers = self.layers.iter().map(choose).collect();
        prepared.lists = self.lists.clone();
        prepared.archive_trees.catch_up_with(&self.archive_trees, id);
        prepared.set_layers(layers)?;
        Ok(std::mem::replace(self, prepared))
    }

    /// Makes the tree anew, in the steps that this module's comment lists.
    fn rebuild(&mut self) -> Result<()> {
        self.included.update(&self.context, self.engines, &mut self.layers);
        let archive_trees =
            self.archive_trees.updated(&self.context, &self.layers, self.rules.case);
        self.archive_trees =
            archive_trees.map_err(|(id, error)| lists::add_line(&self.lists, id, error))?;

        let hidden = self.hidden_real_paths();
        let can_reuse = !self.of_layers.layer_folders().is_empty() && hidden == self.rules.hidden;
        self.rules.hidden = hidden;
        self.rules.with_whiteouts = self.archive_trees.layers_with_whiteouts();
        self.of_layers =
            self.union().folder(self.layer_roots(), b"", can_reuse.then_some(&self.of_layers));

        self.combining = self.combined(&self.combining);
        let before_deriving = self.with_merged_files();
        self.root = before_deriving.clone();
        let shown = self.run_derivers();

        let whole = WholeTree {
            layer_folders: self.layer_roots(),
            merged_files: &self.combining.last_pass().edits,
            before_deriving: &before_deriving,
            after_deriving: &self.root,
        };
        let union = Union {
            rules: &self.rules,
            context: &self.context,
            starts_at_root: self.subdir.is_empty(),
        };
        self.lower.rebuild(&union, self.roles, whole, shown, can_reuse);
        self.combining.warn_of_new_problems(&self.context, &self.root, &self.layers);
        Ok(())
    }

    /// The loose files that are no part of the tree, though they may lie in a loose layer: the archives that are
    /// layers themselves, the mount point, and those that the caller has named.
    fn hidden_real_paths(&self) -> HashSet<OsString> {
        let archives = self.layers.iter().filter_map(Layer::archive);
        let archives = archives.flat_map(|layer| layer.stamps().real_paths());
        let mount_point = self.context.disk.cover.iter().map(|cover| &*cover.real);
        archives
            .chain(mount_point)
            .chain(self.hidden.iter().map(PathBuf::as_path))
            .map(Into::into)
            .collect()
    }

    /// Returns `state` after one pass over this stack's layers, which finds stale files and may merge others.
    pub(super) fn combined(&self, state: &Combining) -> Combining {
        let record_in = |layer: &Layer| {
            let tree = self.tree_of_archive(layer)?;
            Some(File::Packed(tree.archive.clone(), tree.laid_out.record?))
        };
        let layers = Layers {
            all: &self.layers,
            roles: self.roles,
            context: &self.context,
            engines: self.engines,
            file_in: &|layer, path| self.file_in(layer, path),
            record_in: &record_in,
        };
        // A file in the write folder replaces the merged file, and is no input to it.
        let tree = match self.roles.write_folder {
            Some(written) if state.merges() => self.tree_of(|layer| layer != written),
            _ => self.of_layers.clone(),
        };
        state.updated(&layers, &tree, &self.subdir)
    }

    /// The layers' tree with the merged text files in it. A file that has been written to or deleted in the
    /// write folder is not replaced by a merged one.
    fn with_merged_files(&self) -> Arc<Folder> {
        let mut edits = self.combining.last_pass().edits.clone();
        if let Some(written) = self.roles.write_folder {
            edits.retain(|(path, _)| {
                self.of_layers.file_at(path).is_some_and(|file| file.layer() != written)
            });
        }
        self.of_layers.with_files(edits)
    }

    /// Lets each deriver change `root` in turn, and warns once of each file that one of them cannot use. Returns
    /// the last choice that a deriver has made of what a mount is to show.
    fn run_derivers(&mut self) -> Option<Shown> {
        let already_warned: HashSet<_> = self.unused.drain(..).map(|unused| unused.cause).collect();
        let mut shown = None;
        for deriver in self.derivers.clone() {
            let derived = deriver.derive(self);
            self.root = derived.root;
            self.unused.extend(derived.unused);
            shown = derived.shown.or(shown);
        }
        for unused in self.unused.iter().filter(|unused| !already_warned.contains(&unused.cause)) {
            self.context.warn(Error::refused(&unused.cause));
        }
        shown
    }

    /// Returns each layer's folder for the root of the tree. With `--subdir`, that is the layer's
    /// folder at that path. The list is empty if no layer has one.
    pub fn layer_roots(&self) -> Vec<LayerFolder> {
        let layer_folder = |layer: &Layer| match layer {
            Layer::Loose(loose) => LayerFolder::Loose(layer.id(), loose.root().clone()),
            Layer::Archive(_) => LayerFolder::Packed(
                layer.id(),
                self.archive_tree(layer).expect("each archive has been laid out").clone(),
            ),
        };
        let mut layer_folders: Vec<_> = self.layers.iter().map(layer_folder).collect();
        for name in path::components(&self.subdir) {
            // The path of `--subdir` may pass through the mount point, which is hidden from the
            // tree. So hidden names are matched too.
            let has_this_name = |candidate: &Candidate| self.rules.case.same(candidate.name, name);
            layer_folders = match self.rules.resolve(&mut self.rules.candidates_where(
                &layer_folders,
                false,
                has_this_name,
            )) {
                Outcome::Folder(_, layer_folders) => layer_folders,
                _ => Vec::new(),
            };
        }
        layer_folders
    }
}
