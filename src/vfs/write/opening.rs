//! Opening a writable tree, and starting its thread.

use std::io;
use std::sync::Arc;

use super::real::Root;
use super::store::{self, Shelf};
use super::tree::{RealFolder, WritableTree};
use crate::error::{At, Error, Result};
use crate::layer::LayerId;
use crate::layer::loose::written;
use crate::path;
use crate::vfs::{Client, Vfs, spawn};

impl WritableTree {
    /// It returns `None` if the live tree is read-only.
    pub fn open(vfs: &Arc<Vfs>) -> Result<Option<Arc<Self>>> {
        let stack = vfs.live.state().stack.clone();
        let roles = stack.roles();
        let disk = &vfs.live.context.disk;
        let open_folder = |layer: Option<LayerId>| {
            let layer = stack.layer(layer?)?.loose()?;
            let mut real = layer.real().to_owned();
            real.extend(path::parts(stack.subdir()).map(path::to_os));
            let shelf = Arc::new(Shelf::open(disk, &store::data_folder(), &real, vfs.case));
            Some(RealFolder { layer: layer.id(), root: Root::new(disk, real), shelf })
        };
        let write = open_folder(roles.write_folder);
        let game = open_folder(roles.played_folder());
        let Some(top) = write.as_ref().or(game.as_ref()) else { return Ok(None) };
        top.root.make(0o755).at(top.root.real())?;
        if let Some(layer) = roles.write_folder.and_then(|id| stack.layer(id)?.loose())
            && let Err(error) = written::mark(&disk.direct_path(layer.real()))
        {
            log::debug!(
                "{}: it cannot be marked as a write folder: {error}",
                path::escaped(layer.path())
            );
        }
        let tree = Self::new(vfs.clone(), roles, write, game);
        tree.remember_saves(&stack);
        for warning in tree.review_copies() {
            if vfs.settings.strict {
                return Err(Error::refused(warning).hint("--strict refuses this"));
            }
            vfs.warn_once(warning);
        }
        tree.introduce_kept();
        Ok(Some(Arc::new(tree)))
    }

    /// Starts the thread that keeps `client` in step with the real folders. It never ends.
    pub fn start(self: &Arc<Self>, client: Arc<dyn Client>) -> io::Result<()> {
        self.can_expire_all.get_or_init(|| client.can_expire_all_names());
        self.client.get_or_init(|| client.clone());
        self.follow_live_tree();
        let tree = self.clone();
        spawn("follow", move || tree.run_tasks(&*client))
    }
}
