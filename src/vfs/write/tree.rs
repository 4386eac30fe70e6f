//! The writable tree's state, and which of its real folders takes which change.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::cache::answers::Answers;
use super::cache::site_table::Sites;
use super::cache::tasks::Tasks;
use super::handles::{Listings, Locks};
use super::home::{Home, stale};
use super::nodes::Nodes;
use super::real::{Directory, FileId, Root, Spellings, descriptor_path};
use super::store::Shelf;
use crate::layer::LayerId;
use crate::tree::Roles;
use crate::vfs::{Client, Vfs};

/// A folder of the user's that is part of the tree as it is on disk.
pub(super) struct RealFolder {
    pub(super) layer: LayerId,
    pub(super) root: Root,
    pub(super) shelf: Arc<Shelf>,
}

/// A live tree with the real folders that lie over and under it. Any number of threads may call it.
pub struct WritableTree {
    pub(super) vfs: Arc<Vfs>,
    pub(super) roles: Roles,
    pub(super) write: Option<RealFolder>,
    /// Set under `play`. It takes the writes unless there is a folder of `--write`.
    pub(super) game: Option<RealFolder>,
    guarded: Guarded,
    pub(super) spellings: Spellings,
    pub(super) listings: Listings,
    pub(super) locks: Locks,
    pub(super) tasks: Arc<Tasks>,
    pub(super) client: OnceLock<Arc<dyn Client>>,
    /// Whether the client can be told, without waiting, that any name may be stale.
    pub(super) can_expire_all: OnceLock<bool>,
}

/// The state that is behind locks. `docs/architecture.md` gives the order in which they are taken.
#[derive(Default)]
struct Guarded {
    names: RwLock<()>,
    nodes: Mutex<Nodes>,
    answers: Mutex<Answers>,
    sites: Mutex<Sites>,
    send_buffer: Mutex<Vec<u8>>,
    mod_shelves: Mutex<HashMap<LayerId, Arc<Shelf>>>,
    made_folders: Mutex<HashSet<FileId>>,
}

impl WritableTree {
    pub(super) fn new(
        vfs: Arc<Vfs>,
        roles: Roles,
        write: Option<RealFolder>,
        game: Option<RealFolder>,
    ) -> Self {
        Self {
            vfs,
            roles,
            write,
            game,
            guarded: Guarded::default(),
            spellings: Spellings::default(),
            listings: Listings::default(),
            locks: Locks::default(),
            tasks: Arc::default(),
            client: OnceLock::new(),
            can_expire_all: OnceLock::new(),
        }
    }

    /// Keeps all other threads from resolving or changing a name. It is never held while a file is copied.
    pub(super) fn lock_names_to_change(&self) -> RwLockWriteGuard<'_, ()> {
        let names_locked = self.guarded.names.write();
        let closed = self.sites().clear();
        drop(closed);
        names_locked
    }

    /// Keeps other threads from changing a name while the caller resolves one.
    pub(super) fn lock_names_to_resolve(&self) -> RwLockReadGuard<'_, ()> {
        self.guarded.names.read()
    }

    /// Locks the table of the real files that the client holds.
    pub(super) fn nodes(&self) -> MutexGuard<'_, Nodes> {
        self.guarded.nodes.lock()
    }

    /// Locks the record of what the client has been told about each name.
    pub(super) fn answers(&self) -> MutexGuard<'_, Answers> {
        self.guarded.answers.lock()
    }

    /// Locks the folders that were resolved lately.
    pub(super) fn sites(&self) -> MutexGuard<'_, Sites> {
        self.guarded.sites.lock()
    }

    /// It returns `None` if another worker is sending a file's content.
    pub(super) fn try_lock_send_buffer(&self) -> Option<MutexGuard<'_, Vec<u8>>> {
        self.guarded.send_buffer.try_lock()
    }

    /// Locks the set of folders that arcfs made in the game's folder because a lower layer has them.
    pub(super) fn made_folders(&self) -> MutexGuard<'_, HashSet<FileId>> {
        self.guarded.made_folders.lock()
    }

    /// The real path of the folder that takes the writes, and a descriptor of it.
    pub fn written_folder(&self) -> io::Result<(&Path, std::fs::File)> {
        let folder = std::fs::File::open(descriptor_path(self.top_directory()?))?;
        Ok((self.top_folder().root.real(), folder))
    }

    /// The folder that takes new files.
    pub(super) fn top_folder(&self) -> &RealFolder {
        self.write
            .as_ref()
            .or(self.game.as_ref())
            .expect("`open` makes no tree without a real folder")
    }

    /// The home of new files.
    pub(super) fn top_home(&self) -> Home {
        if self.write.is_some() { Home::Write } else { Home::Game }
    }

    pub(super) fn top_directory(&self) -> io::Result<Directory> {
        self.top_folder().root.make(0o755)
    }

    /// Whether the files in `home` are changed where they lie.
    pub(super) fn changes_in_place(&self, home: Home) -> bool {
        self.write.is_none() || home == Home::Write
    }

    /// The shelf that keeps the changes to a lower layer's files. The game's archive shares the game's.
    pub(super) fn shelf_of(&self, layer: LayerId) -> Option<Arc<Shelf>> {
        let game = self.game.as_ref()?;
        if self.roles.is_the_games(layer) {
            return Some(game.shelf.clone());
        }
        if let Some(known) = self.guarded.mod_shelves.lock().get(&layer) {
            return Some(known.clone());
        }
        let published = self.vfs.live.published();
        let owner: &Path = published.layer_path(layer).filter(|_| !self.roles.is_real(layer))?;
        let disk = &self.vfs.live.context.disk;
        let shelf = Shelf::open(disk, &game.shelf.mods_folder(), owner, self.vfs.case);
        Some(self.guarded.mod_shelves.lock().entry(layer).or_insert(Arc::new(shelf)).clone())
    }

    /// The shelf that has the notes about the files in `home`.
    pub(super) fn shelf_for(&self, home: Home) -> io::Result<Arc<Shelf>> {
        let shelf = match home {
            Home::Write => self.write.as_ref().map(|folder| folder.shelf.clone()),
            Home::Game => self.game.as_ref().map(|folder| folder.shelf.clone()),
            Home::Kept(layer) => self.shelf_of(layer),
        };
        shelf.ok_or_else(stale)
    }
}
