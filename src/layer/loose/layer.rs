//! Defines [`LooseLayer`], which scans a folder of loose files and keeps its snapshot up to date.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folder::name_folders_above;
use super::scan::Scan;
use super::scope::{Extent, Scope};
use crate::disk::VisitedPaths;
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::text::read_text;
use crate::error::{At, Error, Result};
use crate::layer::{Context, Filter, IGNORE_FILE, INCLUDE_FILE, LayerId, LooseFolder, Place};
use crate::path::{self, Case, Escaped};

/// A loose folder as a layer: the folder's path, and the latest snapshot of its content.
#[derive(Clone)]
pub struct LooseLayer {
    path: PathBuf,
    id: LayerId,
    visited: VisitedPaths,
    place: Place,
    filter: Arc<Filter>,
    /// The snapshot of the whole folder as it is on disk. `root` is this snapshot with the layer's
    /// [`Place`] applied.
    scanned: Arc<LooseFolder>,
    root: Arc<LooseFolder>,
    /// Counts the refreshes that added, removed or renamed something, at any depth.
    renamings: u64,
    /// If the folder is missing or unreadable, this is the cause. The layer is empty until that is
    /// mended.
    last_error: Option<String>,
    /// Whether a writable mount serves this folder straight from the disk. The snapshot is then
    /// used only for placement, derived files and reports.
    is_branch: bool,
    /// If this is set, the snapshot is partial: it has only the top folder and these paths.
    scope: Option<Arc<Scope>>,
}

impl LooseLayer {
    /// Makes an empty layer, which [`Self::load`] fills.
    pub fn new(path: &Path) -> Self {
        let root = Arc::new(LooseFolder::empty());
        let id = LayerId::unused();
        let scanned = root.clone();
        Self {
            path: path.into(),
            id,
            visited: Default::default(),
            place: Default::default(),
            filter: Default::default(),
            scanned,
            root,
            renamings: 0,
            last_error: None,
            is_branch: false,
            scope: None,
        }
    }

    /// Marks the layer as a mod, whose junk is hidden. This must come before [`Self::load`].
    pub fn make_mod(&mut self) {
        self.filter = Arc::new(Filter::new(true));
    }

    /// Marks the layer as one that a writable mount serves straight from the disk. This must come
    /// before [`Self::load`].
    pub fn mark_as_branch(&mut self) {
        self.is_branch = true;
    }

    /// Makes the snapshot partial, so that only the top folder is scanned until [`Self::include`]
    /// asks for more. This must come before [`Self::load`].
    pub fn make_partial(&mut self) {
        self.scope = Some(Arc::default());
    }

    pub fn is_partial(&self) -> bool {
        self.scope.is_some()
    }

    /// Adds these paths to a partial snapshot. They are scanned now, and are kept up to date from
    /// then on.
    pub fn include(&mut self, context: &Arc<Context>, paths: &[Vec<u8>]) {
        let Some(scope) = &mut self.scope else { return };
        let mut changes = DiskChanges::default();
        for path in paths {
            if matches!(scope.extent(path::components(path)), Extent::Whole) {
                continue;
            }
            // The deepest folder above the path that the snapshot has already is marked as changed,
            // so that the refresh below scans it with the wider scope.
            let mut folder = &self.scanned;
            let mut extent = Extent::Part(scope);
            for name in path::components(path) {
                let Some(inner) = folder.folder(Case::Insensitive, name) else { break };
                folder = inner;
                extent = extent.of_child(name);
                if matches!(extent, Extent::Nothing) {
                    break;
                }
            }
            if !Arc::ptr_eq(folder, &self.scanned) {
                changes.add(&folder.real, Change::Unknown);
            }
            Arc::make_mut(scope).add(path);
        }
        self.refresh(context, &changes);
    }

    /// Reads all that a partial snapshot has left out.
    pub fn include_all(&mut self, context: &Arc<Context>) {
        if self.scope.take().is_some() {
            log::debug!("{}: all of it is needed, so it is scanned", path::escaped(&self.path));
            self.rescan(context);
        }
    }

    pub fn is_mod(&self) -> bool {
        self.filter.hides_junk
    }

    /// Scans the folder for the first time.
    pub fn load(&mut self, context: &Arc<Context>) -> Result<()> {
        self.scanned = self.scan(context, &DiskChanges::default()).at(&self.path)?;
        self.root = self.placed().at(&self.path)?;
        Ok(())
    }

    pub fn set_place(&mut self, context: &Arc<Context>, place: Place) -> Result<()> {
        let has_moved = (&self.place.from, &self.place.to) != (&place.from, &place.to);
        self.place = place;
        if !has_moved {
            return Ok(());
        }
        self.root = Arc::new(LooseFolder::empty());
        if self.scanned.real.as_os_str().is_empty() { Ok(()) } else { self.load(context) }
    }

    /// Scans the whole layer again, to pick up changes whose events it has missed.
    pub fn rescan(&mut self, context: &Arc<Context>) {
        let mut changes = DiskChanges::default();
        for real in &self.visited {
            changes.add(real, Change::Unknown);
        }
        self.refresh(context, &changes);
    }

    /// Applies the changes to the snapshot, and returns whether the snapshot differs now. A layer
    /// whose folder is gone or unreadable becomes empty until the folder is back.
    pub fn refresh(&mut self, context: &Arc<Context>, changes: &DiskChanges) -> bool {
        let scanned = if self.visited.iter().any(|real| changes.touch(real)) {
            self.scan(context, changes)
        } else if self.scanned.real.as_os_str().is_empty() {
            return false;
        } else {
            let real = &self.scanned.real;
            let is_plain = self.place.is_whole_layer_at_root();
            let mut scan = Scan::new(context, self.id, real, changes, &self.filter, is_plain);
            scan.is_branch = self.is_branch;
            scan.scope = self.scope.as_deref();
            let scanned = scan.update(&self.scanned);
            self.renamings += u64::from(scan.has_new_names);
            Ok(scanned)
        };
        if scanned.as_ref().is_ok_and(|new| Arc::ptr_eq(new, &self.scanned)) {
            return false;
        }
        let empty = || Arc::new(LooseFolder::empty());
        self.scanned = scanned.as_ref().map_or_else(|_| empty(), Arc::clone);
        let root = scanned.and_then(|_| self.placed());
        let last_error = root.as_ref().err().map(|error| error.cause().to_owned());
        if let Some(cause) = last_error.as_ref().filter(|_| last_error != self.last_error) {
            log::warn!("{}: {cause}; the layer is empty for now", path::escaped(&self.path));
        }
        self.renamings += u64::from(last_error != self.last_error);
        self.last_error = last_error;
        self.root = root.unwrap_or_else(|_| empty());
        true
    }

    /// Resolves the layer's path, reads its `.arcfsignore` files, and scans all of it.
    fn scan(&mut self, context: &Arc<Context>, changes: &DiskChanges) -> Result<Arc<LooseFolder>> {
        self.visited.clear();
        let (real, metadata) = context.disk.resolve(&self.path, &mut self.visited)?;
        if !metadata.is_dir() {
            return Err(Error::unsupported("not a folder"));
        }
        let mut filter = Filter::new(self.is_mod());
        for top in Filter::tops(&self.place) {
            // Resolving these two files adds them to `visited`, even if they are missing. So
            // creating or changing either one causes the whole layer to be scanned again.
            let [ignore_file, include_file] = [IGNORE_FILE, INCLUDE_FILE]
                .map(|name| real.join(path::to_os(&path::join(top, name))));
            let mut exists = |file: &Path| {
                context
                    .disk
                    .resolve(file, &mut self.visited)
                    .is_ok_and(|(_, metadata)| metadata.is_file())
            };
            if exists(&ignore_file) {
                filter.add(context, top, &ignore_file, &read_text(&context.disk, &ignore_file)?);
            } else if exists(&include_file) {
                // An empty set of rules is added because every set also hides the two files
                // themselves.
                filter.add(context, top, &ignore_file, "");
            }
        }
        self.filter = Arc::new(filter);
        let mut scan = Scan::new(
            context,
            self.id,
            &real,
            changes,
            &self.filter,
            self.place.is_whole_layer_at_root(),
        );
        scan.is_branch = self.is_branch;
        scan.scope = self.scope.as_deref();
        let root = scan.folder(real.clone(), &metadata, Some(&self.scanned)).map_err(Error::from);
        self.renamings += u64::from(scan.has_new_names);
        root.inspect_err(|error| scan.retry_after(error, &real))
    }

    /// Scans the whole folder into a separate snapshot, including the files that the filter hides.
    pub fn unfiltered(&self, context: &Arc<Context>) -> Result<Arc<LooseFolder>> {
        let real = self.real();
        let changes = DiskChanges::default();
        let filter = Filter::default();
        let metadata = context.disk.metadata(real).at(&self.path)?;
        let mut scan = Scan::new(
            context,
            self.id,
            real,
            &changes,
            &filter,
            self.place.is_whole_layer_at_root(),
        );
        scan.folder(real.into(), &metadata, None).at(&self.path)
    }

    /// Applies the layer's place to the snapshot. The result holds only the folder `from`, at the
    /// path `to`.
    fn placed(&self) -> Result<Arc<LooseFolder>> {
        fn wrap(
            to: &[&[u8]],
            inner: Arc<LooseFolder>,
            old: Option<&Arc<LooseFolder>>,
        ) -> Arc<LooseFolder> {
            let Some((name, rest)) = to.split_first() else { return inner };
            let old_inner = old.and_then(|old| old.folder(Case::Sensitive, name));
            Arc::new(LooseFolder::around(name, wrap(rest, inner, old_inner), old_inner.and(old)))
        }
        let Place { from, to, .. } = &self.place;
        let inner = path::components(from)
            .try_fold(&self.scanned, |folder, name| folder.folder(Case::Insensitive, name));
        let inner =
            inner.ok_or_else(|| Error::refused(format!("it has no folder {}", Escaped(from))))?;
        Ok(wrap(&path::components(to).collect::<Vec<_>>(), inner.clone(), Some(&self.root)))
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn filter(&self) -> &Arc<Filter> {
        &self.filter
    }

    /// The folder's real path. It is empty while the folder is missing.
    pub fn real(&self) -> &Path {
        &self.scanned.real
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

    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Calls `name` with each folder that must be watched to notice any change to the layer.
    pub fn folders(&self, name: &mut dyn FnMut(&Path)) {
        name_folders_above(&self.visited, name);
        self.scanned.folders(name);
    }
}
