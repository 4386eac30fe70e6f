//! Puts the parts of a writable tree together, and starts its threads.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::branches::Branches;
use super::cache::{Invalidator, KernelCache};
use super::changes::{AttributeChanges, Creation, Removal, Renaming};
use super::copy_up::{CopyOrigins, CopyUp};
use super::entry::Branch;
use super::files::Files;
use super::inodes::RealInodes;
use super::listing::Listings;
use super::locks::Locks;
use super::lookup::Lookups;
use super::real::descriptor_path;
use super::report::Reports;
use super::resolve::Resolver;
use super::writer::BranchWriter;
use crate::error::{At, Error, Result};
use crate::layer::loose::written;
use crate::vfs::{Notifier, Vfs, spawn};
use crate::{path, state};

/// A live tree with the branches, which are the folders on disk that lie over and under it. Each public field answers one group of
/// requests, and any number of threads may call them.
pub struct WritableTree {
    pub lookups: Arc<Lookups>,
    pub listings: Listings,
    pub files: Arc<Files>,
    pub locks: Locks,
    pub creation: Creation,
    pub removal: Arc<Removal>,
    pub renaming: Renaming,
    pub attributes: AttributeChanges,
    pub reports: Reports,
    origins: Arc<CopyOrigins>,
}

impl WritableTree {
    /// It returns `None` if the live tree is read-only. Otherwise `claim` is called with the real path and a
    /// descriptor of the folder that takes the writes, before anything in that folder is changed.
    pub fn open(
        vfs: &Arc<Vfs>,
        claim: impl FnOnce(PathBuf, File) -> Result<()>,
    ) -> Result<Option<Arc<Self>>> {
        let stack = vfs.stack();
        let Some(branches) = Branches::open(vfs, &stack) else { return Ok(None) };
        let written_folder =
            branches.get(branches.default_branch()).map(|top| top.root.real().to_owned());
        let written_folder = written_folder.unwrap_or_default();
        let top = branches.make_root(branches.default_branch()).at(&written_folder)?;
        if let Ok(folder) = File::open(descriptor_path(&top)) {
            claim(written_folder, folder)?;
        }
        if let Some(layer) = vfs.roles.write_folder.and_then(|id| stack.layer(id)?.loose())
            && let Err(error) = written::mark(&stack.context().disk.direct_path(layer.real()))
        {
            log::debug!(
                "{}: it cannot be marked as a write folder: {error}",
                path::escaped(layer.path())
            );
        }
        if let (Some(game), Some(state)) =
            (branches.get(Branch::Game), branches.state_directory(Branch::Game))
        {
            let published = vfs.live.published();
            let mods: Vec<_> = published.mods.iter().map(|(_, source)| &**source).collect();
            state::migrate(&state, game.root.real(), &mods)?;
            let mut placed = Vec::new();
            for (id, source) in published.mods.iter() {
                placed.extend(stack.layer(*id).map(|layer| state::PlacedMod::new(source, layer)));
            }
            for warning in state::follow_new_versions(&state, game.root.real(), &placed, vfs.case)?
            {
                vfs.warn_once(warning);
            }
        }

        let tree = Self::assemble(vfs, Arc::new(branches));
        for warning in tree.origins.review() {
            if vfs.settings.strict {
                return Err(Error::refused(warning).hint("--strict refuses this"));
            }
            vfs.warn_once(warning);
        }
        tree.reports.introduce_uppers();
        Ok(Some(Arc::new(tree)))
    }

    /// Builds the parts in the order in which they depend on each other.
    fn assemble(vfs: &Arc<Vfs>, branches: Arc<Branches>) -> Self {
        let resolver = Arc::new(Resolver::new(vfs, &branches));
        let inodes = Arc::new(RealInodes::new(vfs));
        let cache = Arc::new(KernelCache::new(vfs, &resolver, &inodes));
        let lookups = Arc::new(Lookups { vfs: vfs.clone(), branches, resolver, inodes, cache });
        let writer = Arc::new(BranchWriter::new(&lookups));
        let origins = Arc::new(CopyOrigins { lookups: lookups.clone() });
        let copy_up =
            Arc::new(CopyUp { lookups: lookups.clone(), writer, origins: origins.clone() });
        let files = Arc::new(Files::new(&copy_up));
        let removal = Arc::new(Removal { copy_up: copy_up.clone() });
        Self {
            listings: Listings::new(&lookups),
            locks: Locks::new(&lookups),
            creation: Creation { copy_up: copy_up.clone() },
            renaming: Renaming { copy_up: copy_up.clone(), removal: removal.clone() },
            attributes: AttributeChanges { copy_up, files: files.clone() },
            reports: Reports { lookups: lookups.clone() },
            lookups,
            files,
            removal,
            origins,
        }
    }

    /// Starts the threads that keep the kernel's cache in step with the branches. They never end.
    pub fn start(self: &Arc<Self>, kernel: Arc<dyn Notifier>) -> io::Result<()> {
        let Lookups { vfs, branches, resolver, cache, .. } = &*self.lookups;
        cache.connect(kernel.clone());
        let invalidator =
            Arc::new(Invalidator { cache: cache.clone(), branches: branches.clone() });
        vfs.live.set_observer(invalidator.clone());

        let resolver = resolver.clone();
        spawn("close-dirs", move || resolver.dir_cache.run_expiry())?;
        let tree = self.clone();
        let introduced_mods = parking_lot::Mutex::new(vfs.live.published().mods.clone());
        let review = move || {
            let vfs = &tree.lookups.vfs;
            for warning in tree.origins.review() {
                vfs.warn_once(warning);
            }
            let mods = vfs.live.published().mods.clone();
            if !Arc::ptr_eq(&std::mem::replace(&mut *introduced_mods.lock(), mods.clone()), &mods) {
                tree.reports.introduce_uppers();
            }
        };
        spawn("revalidate", move || invalidator.run(&*kernel, review))
    }
}
