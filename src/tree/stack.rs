//! A stack of layers, and the tree that they make.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::combine::{self, Combined, CopyOrigins, Layers, Memory};
use super::layout::{self, LaidOut};
use super::merge::Merge;
use super::options::{EngineRules, Opened, Options, has_case_twins};
use super::partial_game::{self, Included, partial_game};
use super::precedence::LooseFirst;
use super::roles::Roles;
use super::{
    Candidate, Derived, FileEdit, Folder, LoadOrder, Outcome, Part, Rules, Unused, derived,
    placement,
};
use crate::disk::Disk;
use crate::disk::changes::DiskChanges;
use crate::error::{At, Error, Result};
use crate::format::hashed::{EntryNames, Offer};
use crate::glob::Globs;
use crate::layer::{Archive, ArchiveLayer, Context, Exclusions, File, Layer, LayerId, Warning};
use crate::path::{self, Case, Escaped};

/// An archive laid out as folders.
#[derive(Clone)]
pub(super) struct View {
    pub archive: Arc<Archive>,
    pub laid_out: Arc<LaidOut>,
    /// For an archive that stores hashes in place of paths: the `paths_version` that each layer had
    /// when its paths were last tried as names.
    name_source_versions: Vec<(LayerId, u64)>,
    /// For an archive that stores hashes in place of paths: the names that have been found for its
    /// entries.
    naming: Option<Arc<dyn EntryNames>>,
}

/// Computes files from the other files of a tree. It is asked after every change, and gives the
/// same `File` again for as long as its inputs are the same.
pub trait Deriver: Send + Sync {
    /// The tree of `stack`, with the files that this adds, replaces or hides.
    fn derive(&self, stack: &Stack) -> Derived;

    /// Whether this would add a preview at `path`, if nothing else were there. A preview is an ordinary
    /// file, such as a PNG, that shows an engine's asset.
    fn has_preview_for(&self, _stack: &Stack, _path: &[u8]) -> bool {
        false
    }

    /// Whether this shows the game an altered version of the game's own file at `path`.
    fn alters(&self, _path: &[u8]) -> bool {
        false
    }

    /// Undoes that alteration in `content`, which the game has written to the file.
    fn unaltered(&self, _path: &[u8], content: &[u8]) -> Vec<u8> {
        content.into()
    }
}

/// Files that have been computed already.
impl Deriver for Vec<FileEdit> {
    fn derive(&self, stack: &Stack) -> Derived {
        Derived::by_edits(stack.root(), self.clone())
    }
}

/// The state of merging files and of checking patches.
#[derive(Clone, Default)]
pub(super) struct Combining {
    pub merges: bool,
    pub copy_origins: Option<CopyOrigins>,
    /// If set, `found` stays as it is, whatever becomes of the layers.
    pub is_frozen: bool,
    pub found: Arc<Combined>,
    /// The stack's clones share this. The lock is held for one pass.
    memory: Arc<Mutex<Memory>>,
    /// The warnings that the user has had, and that still hold.
    warned: HashSet<String>,
}

/// A list of layers, and the tree that they make. It has no lock of its own. Cloning it copies no
/// files, so a slow change can be prepared on a clone while the original is in use.
#[derive(Clone)]
pub struct Stack {
    context: Arc<Context>,
    engines: &'static dyn EngineRules,
    imports: bool,
    /// The layers, from the bottom up.
    layers: Vec<Layer>,
    /// There is one view for each archive layer.
    views: HashMap<LayerId, View>,
    rules: Rules,
    subdir: Vec<u8>,
    hidden: Vec<PathBuf>,
    roles: Roles,
    included: Included,
    pub(super) lists: Vec<LoadOrder>,
    derivers: Vec<Arc<dyn Deriver>>,
    pub(super) combining: Combining,
    /// The tree that the layers make. `root` is the same with the derived files.
    merged: Arc<Folder>,
    root: Arc<Folder>,
    /// These are `merged` and `root` without the folders that a mount shows as they are on disk.
    lower_merged: Arc<Folder>,
    lower_root: Arc<Folder>,
    /// The files that a deriver could not convert.
    unused: Vec<Unused>,
}

impl Stack {
    /// Opens the layers and merges them. Commands go through `engine::open`, which adds what the
    /// engines derive.
    pub fn open(options: &Options, disk: Disk, engines: &'static dyn EngineRules) -> Result<Self> {
        let context = Arc::new(Context::new(disk, options.purpose, options.reading.clone())?);
        let Opened { mut layers, roles, lists, targets } =
            options.open_layers(&context, engines)?;
        let has_mods = options.plays() || !lists.is_empty() || layers.iter().any(Layer::is_mod);

        let any_format_ignores_case =
            layers.iter().filter_map(Layer::format).any(|format| format.case == Case::Insensitive);
        let usual_case =
            if any_format_ignores_case || has_mods { Case::Insensitive } else { Case::Sensitive };
        let case = options.case.unwrap_or(usual_case);
        let mut archives = layers.iter().filter_map(Layer::archive);
        let rules = Rules {
            case,
            keeps_file_and_folder: archives.any(|layer| layer.archive().hashed().is_some()),
            exclude: Arc::new(Globs::new(&options.exclude, case)?),
            hidden: HashSet::default(),
            with_whiteouts: HashSet::default(),
            loose_first: loose_first(&layers, roles, engines),
        };
        log::debug!("the tree's rule for letter case is {case:?}");
        let subdir = path::normalise(&options.subdir);
        context.exclusions.get_or_init(|| Exclusions {
            globs: rules.exclude.clone(),
            subdir: subdir.clone(),
            case,
        });
        partial_game::prepare(&mut layers, roles);
        for layer in &mut layers {
            layer.load(&context).map_err(|error| add_list_line(&lists, layer.id(), error))?;
        }
        // Ignoring case must not make two of the game's own files one. A real folder is exempt, since a
        // mount keeps its names apart under either rule.
        let may_need_case = |layer: &&Layer| {
            !layer.is_mod()
                && !roles.is_real(layer.id())
                && (!options.plays() || roles.is_the_games(layer.id()))
        };
        if has_mods
            && options.case.is_none()
            && !any_format_ignores_case
            && layers.iter().filter(may_need_case).any(has_case_twins)
        {
            log::debug!("letter case matters, since two of the game's files differ only by case");
            let options = Options { case: Some(Case::Sensitive), ..options.clone() };
            return Self::open(&options, context.disk.clone(), engines);
        }
        let failures =
            placement::place(&context, engines, &mut layers, &targets, roles.write_folder);
        Error::all(
            failures.into_iter().map(|(id, error)| add_list_line(&lists, id, error)).collect(),
        )?;
        let mut stack = Self {
            engines,
            imports: options.imports(),
            lists,
            included: Included::default(),
            derivers: Vec::new(),
            combining: Combining {
                merges: options.merges,
                copy_origins: options.copy_origins,
                ..Combining::default()
            },
            unused: Vec::new(),
            merged: Arc::new(Folder::empty()),
            lower_merged: Folder::shared_empty(),
            lower_root: Folder::shared_empty(),
            views: HashMap::default(),
            subdir,
            hidden: options.hidden.clone(),
            root: Arc::new(Folder::empty()),
            context,
            layers,
            rules,
            roles,
        };
        stack.rebuild()?;
        if stack.root_parts().is_empty() {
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

    /// Whether ordinary files, such as images, replace the assets that they stand for.
    pub fn imports(&self) -> bool {
        self.imports
    }

    /// Sets what `imports` returns, and adds no deriver. `pack` converts the files itself, and its
    /// reports must know that.
    pub fn set_imports(&mut self, imports: bool) {
        self.imports = imports;
    }

    /// Whether a preview would appear at `path`, if nothing else were there.
    pub fn has_preview_for(&self, path: &[u8]) -> bool {
        self.derivers.iter().any(|deriver| deriver.has_preview_for(self, path))
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// It returns `None` once the layer has left the stack.
    pub fn layer(&self, id: LayerId) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.id() == id)
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn root(&self) -> &Arc<Folder> {
        &self.root
    }

    /// The tree without the folders that a mount shows as they are on disk. It has every derived file.
    pub fn lower_root(&self) -> &Arc<Folder> {
        &self.lower_root
    }

    pub fn has_derived_files(&self) -> bool {
        !Arc::ptr_eq(&self.merged, &self.root)
    }

    /// The files that a deriver could not convert.
    pub fn unused(&self) -> &[Unused] {
        &self.unused
    }

    pub fn lists(&self) -> &[LoadOrder] {
        &self.lists
    }

    pub fn roles(&self) -> Roles {
        self.roles
    }

    /// The tree that just these layers would make, with no derived files.
    pub fn tree_of(&self, is_wanted: impl Fn(LayerId) -> bool) -> Arc<Folder> {
        let parts = self.root_parts().into_iter().filter(|part| is_wanted(part.layer())).collect();
        self.merge().folder(parts, b"", Some(&self.merged))
    }

    fn merge(&self) -> Merge<'_> {
        Merge { rules: &self.rules, context: &self.context, starts_at_root: !self.has_subdir() }
    }

    /// Adds derived files to this tree and to all that follow it, and hides more loose files.
    pub fn derive_with(
        &mut self,
        derivers: Vec<Arc<dyn Deriver>>,
        hidden: Vec<PathBuf>,
    ) -> Result<()> {
        self.derivers.extend(derivers);
        self.hidden.extend(hidden);
        self.rebuild()
    }

    pub(super) fn view_of(&self, layer: &Layer) -> Option<&View> {
        self.views.get(&layer.id())
    }

    /// An archive's own folders, as if it were the only layer.
    pub fn archive_tree(&self, layer: &Layer) -> Option<&Arc<Folder>> {
        Some(&self.view_of(layer)?.laid_out.root)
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
            .filter(|layer| self.layers.len() == 1 && layer.place().is_plain())?
            .archive()
    }

    /// The names that have been found for a layer that stores hashes in place of paths.
    pub fn naming(&self, layer: &Layer) -> Option<&dyn EntryNames> {
        self.views.get(&layer.id())?.naming.as_deref()
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        self.context.take_warnings()
    }

    /// Logs the warnings, or if `strict`, refuses the first.
    pub fn report_warnings(&self, strict: bool) -> Result<()> {
        self.take_warnings().into_iter().try_for_each(|warning| warning.report(strict))
    }

    /// Whether the tree lacks those of the game's own files that no other layer has to do with.
    pub fn has_partial_game(&self) -> bool {
        self.layers.iter().filter_map(Layer::loose).any(|layer| layer.is_partial())
    }

    /// Scans whatever has been left out of the game's folder.
    pub fn include_whole_game(&mut self) -> Result<()> {
        let Some(game) = partial_game(&mut self.layers) else { return Ok(()) };
        game.include_all(&self.context);
        self.rebuild()
    }

    /// Takes in the changes to those loose layers for which `is_due` holds.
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

    /// Gives the stack a new list of layers. What was worked out for those that it has already is
    /// kept, wherever they now stand. If that fails, the stack stays as it is.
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

    /// Takes over the new version of the layer `id` from `prepared`, which is a clone of this stack in
    /// which that layer was replaced. The merging that was done for the clone is kept, and only what
    /// has changed here since is merged again. It returns the old stack.
    pub fn adopt(&mut self, mut prepared: Self, id: LayerId) -> Result<Self> {
        let choose = |ours: &Layer| match prepared.layer(id) {
            Some(new) if ours.id() == id => new.clone(),
            _ => ours.clone(),
        };
        let layers = self.layers.iter().map(choose).collect();
        prepared.lists = self.lists.clone();
        // Other archives may have been reloaded since the clone was made. Our views of those are kept.
        for (other, view) in self.views.iter().filter(|(other, _)| **other != id) {
            let theirs = prepared.views.get(other);
            let has_same_archive =
                theirs.is_some_and(|theirs| Arc::ptr_eq(&theirs.archive, &view.archive));
            if !has_same_archive {
                prepared.views.insert(*other, view.clone());
            }
        }
        prepared.set_layers(layers)?;
        Ok(std::mem::replace(self, prepared))
    }

    /// Lays out the archives that have changed, merges the layers, and runs the derivers. The unchanged
    /// folders of the tree before are reused.
    fn rebuild(&mut self) -> Result<()> {
        self.included.update(&self.context, self.engines, &mut self.layers);
        let mut views = HashMap::default();
        for layer in self.layers.iter().filter_map(Layer::archive) {
            let id = layer.archive().layer;
            let view = self.build_or_reuse_view(layer).at(layer.path());
            views.insert(id, view.map_err(|error| add_list_line(&self.lists, id, error))?);
        }
        self.views = views;
        // An archive that lies in a loose layer is no file of the tree, and neither is the mount point.
        let archives = self.layers.iter().filter_map(Layer::archive);
        let archives = archives.flat_map(|layer| layer.stamps().real_paths());
        let mount_point = self.context.disk.cover.iter().map(|cover| &*cover.real);
        let hidden: HashSet<OsString> = archives
            .chain(mount_point)
            .chain(self.hidden.iter().map(PathBuf::as_path))
            .map(Into::into)
            .collect();

        let can_reuse = !self.merged.parts().is_empty() && hidden == self.rules.hidden;
        let old = can_reuse.then_some(&self.merged);
        self.rules.hidden = hidden;
        let with_whiteouts = self.views.iter().filter(|(_, view)| view.laid_out.has_whiteouts);
        self.rules.with_whiteouts = with_whiteouts.map(|(id, _)| *id).collect();
        self.merged = self.merge().folder(self.root_parts(), b"", old);
        let combined = self.combine_files();
        self.root = combined.clone();
        let already_warned = std::mem::take(&mut self.unused);
        let mut only_served = None;
        for deriver in self.derivers.clone() {
            let Derived { root, unused, served } = deriver.derive(self);
            self.root = root;
            self.unused.extend(unused);
            only_served = served.or(only_served);
        }
        match only_served {
            Some(files) => {
                self.lower_root = Folder::scaffold(self.rules.case, false).with_files(files);
            }
            None => self.rebuild_lower(&combined, can_reuse),
        }
        let already_warned: HashSet<_> =
            already_warned.iter().map(|unused| &unused.cause).collect();
        let new = self.unused.iter().filter(|unused| !already_warned.contains(&unused.cause));
        for unused in new {
            self.context.warn(Error::refused(&unused.cause));
        }
        let warnings =
            self.combining.found.warnings(self.combining.merges, &self.root, &self.layers);
        for warning in warnings.iter().filter(|warning| {
            !self.combining.warned.contains(*warning) && !self.combining.is_frozen
        }) {
            self.context.warn(Error::refused(warning));
        }
        self.combining.warned = warnings.into_iter().collect();
        Ok(())
    }

    /// Checks the patches and merges the shared files. Returns the tree with the merged files in it.
    fn combine_files(&mut self) -> Arc<Folder> {
        if self.layers.len() > 1 && !self.combining.is_frozen {
            let found = self.combine(self.combining.merges, &mut self.combining.memory.lock());
            self.combining.found = Arc::new(found);
        }
        // The write folder's own files are never merged, and its deletions hold.
        let mut edits = self.combining.found.edits.clone();
        if let Some(written) = self.roles.write_folder {
            edits.retain(|(path, _)| {
                self.merged.file_at(path).is_some_and(|file| file.layer() != written)
            });
        }
        self.merged.with_files(edits)
    }

    pub(super) fn combine(&self, merges: bool, memory: &mut Memory) -> Combined {
        let record_in = |layer: &Layer| {
            let view = self.view_of(layer)?;
            Some(File::Packed(view.archive.clone(), view.laid_out.record?))
        };
        let layers = Layers {
            all: &self.layers,
            roles: self.roles,
            context: &self.context,
            file_in: &|layer, path| self.file_in(layer, path),
            record_in: &record_in,
        };
        let tree = match self.roles.write_folder {
            Some(written) if merges => self.tree_of(|layer| layer != written),
            _ => self.merged.clone(),
        };
        combine::combine(
            &layers,
            (&tree, &self.subdir),
            merges,
            self.combining.copy_origins,
            memory,
        )
    }

    /// Builds the tree that leaves out the real folders. It gets the derived files that the whole
    /// tree has gained since it was `combined`.
    fn rebuild_lower(&mut self, combined: &Arc<Folder>, can_reuse: bool) {
        if self.roles.written_folder().is_none() {
            self.lower_root = self.root.clone();
            return;
        }
        let mut parts = self.root_parts();
        parts.retain(|part| !self.roles.is_real(part.layer()));
        self.lower_merged = if parts.is_empty() {
            Folder::shared_empty()
        } else {
            self.merge().folder(parts, b"", can_reuse.then_some(&self.lower_merged))
        };
        let lower = self.lower_merged.with_files(self.combining.found.edits.clone());
        self.lower_root = derived::carry_over(combined, &self.root, Some(&lower), self.rules.case)
            .unwrap_or_else(Folder::shared_empty);
    }

    /// Lays the archive out as folders. The present view is kept, unless the archive or its names have
    /// changed.
    fn build_or_reuse_view(&self, layer: &ArchiveLayer) -> Result<View> {
        let archive = layer.archive();
        let mut name_source_versions = Vec::new();
        if layer.naming().is_some() {
            name_source_versions.extend(self.layers.iter().map(Layer::paths_version));
        }
        let old = self.views.get(&archive.layer).filter(|view| Arc::ptr_eq(&view.archive, archive));
        if let Some(view) = old.filter(|view| view.name_source_versions == name_source_versions) {
            return Ok(view.clone());
        }
        let naming = self.borrow_names(layer);
        if let Some(view) =
            old.filter(|view| have_same_names(view.naming.as_deref(), naming.as_deref()))
        {
            return Ok(View { name_source_versions, ..view.clone() });
        }
        let laid_out = layout::lay_out(
            archive,
            naming.as_deref(),
            self.rules.case,
            &layer.filter(&self.context)?,
        )?;
        let laid_out = laid_out.placed(layer.place(), self.rules.case)?;
        layer.report_flaws(&self.context)?;
        if naming.is_none() && !laid_out.odd.is_empty() {
            self.context.warn(layout::describe_renamed(archive, &laid_out.odd).at(layer.path()));
        }
        Ok(View {
            archive: archive.clone(),
            laid_out: Arc::new(laid_out),
            name_source_versions,
            naming,
        })
    }

    /// For an archive that stores hashes: its own names, plus those that the other layers' paths reveal.
    fn borrow_names(&self, layer: &ArchiveLayer) -> Option<Arc<dyn EntryNames>> {
        let archive = layer.archive();
        let own = layer.naming()?;
        if self.layers.len() == 1 || own.count() == archive.len() {
            return Some(own.clone());
        }
        let offer_all_paths = |offer: Offer| {
            for other in self.layers.iter().filter(|other| other.id() != archive.layer) {
                other.visit_paths(offer);
                if let Some(names) = other.archive().and_then(ArchiveLayer::naming) {
                    names.offer_other_names(offer);
                }
            }
        };
        archive.hashed()?.learn_names(&**own, &offer_all_paths).or_else(|| Some(own.clone()))
    }

    /// What each layer brings to the root of the tree. It is empty if the folder of `--subdir` does not
    /// exist.
    pub fn root_parts(&self) -> Vec<Part> {
        let part = |layer: &Layer| match layer {
            Layer::Loose(loose) => Part::Loose(layer.id(), loose.root().clone()),
            Layer::Archive(_) => {
                Part::Packed(layer.id(), self.views[&layer.id()].laid_out.root.clone())
            }
        };
        let mut parts: Vec<_> = self.layers.iter().map(part).collect();
        for name in path::parts(&self.subdir) {
            // `--subdir` may pass through the mount point, so hidden entries count here.
            let has_this_name = |candidate: &Candidate| self.rules.case.same(candidate.name, name);
            parts = match self.rules.resolve(&mut self.rules.candidates_where(
                &parts,
                false,
                has_this_name,
            )) {
                Outcome::Folder(_, parts) => parts,
                _ => Vec::new(),
            };
        }
        parts
    }
}

/// If a list names the layer `id`, makes an error about that layer say on which line.
fn add_list_line(lists: &[LoadOrder], id: LayerId, mut error: Error) -> Error {
    for list in lists {
        error = list.locate(id, error);
    }
    error
}

fn have_same_names(old: Option<&dyn EntryNames>, new: Option<&dyn EntryNames>) -> bool {
    match (old, new) {
        (Some(old), Some(new)) => std::ptr::addr_eq(old, new) || old.is_same(new),
        _ => old.is_none() && new.is_none(),
    }
}

/// The rule for the one file, if any, that the game reads from its folder though its archive has it.
fn loose_first(layers: &[Layer], roles: Roles, engines: &dyn EngineRules) -> Option<LooseFirst> {
    let folder = roles.game_folder?;
    let archive = layers.iter().find(|layer| Some(layer.id()) == roles.game_archive)?;
    Some(LooseFirst {
        name: engines.loose_first(archive.format()?)?,
        folder,
        above: archive.id(),
        // Under `play`, only the game's folder and the write folder may supply this name.
        hidden_in_all_but: if roles.plays { roles.written_folder() } else { None },
    })
}
