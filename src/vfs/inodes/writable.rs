//! The operations on the inode table that only a writable tree needs: folders that exist only on
//! the real disk, renamed and removed folders, and copy-up.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::table::{FolderInode, Inodes};
use crate::path;
use crate::tree::Folder;
use crate::vfs::{Ino, ROOT};

impl Inodes {
    /// A folder's path as it was asked for, unless the folder has been removed.
    pub fn folder_path(&self, ino: Ino) -> Option<Arc<[u8]>> {
        self.folders.get(&ino).filter(|inode| !inode.is_removed).map(|inode| inode.path.clone())
    }

    pub fn is_removed(&self, ino: Ino) -> bool {
        self.folders.get(&ino).is_some_and(|inode| inode.is_removed)
    }

    /// Whether the directory `ino` is `ancestor`, or lies below it.
    pub fn is_within(&self, mut ino: Ino, ancestor: Ino) -> bool {
        while ino != ancestor {
            match self.folders.get(&ino) {
                Some(inode) if ino != ROOT => ino = inode.parent,
                _ => return false,
            }
        }
        true
    }

    /// The numbers that a listing shows for `.` and `..`.
    pub fn own_and_parent_numbers(&self, ino: Ino) -> Option<[Ino; 2]> {
        let inode = self.folders.get(&ino)?;
        let parent = self.folders.get(&inode.parent).map_or(inode.parent, |above| above.stat_ino);
        Some([inode.stat_ino, parent])
    }

    /// Counts one more reference by the kernel to a folder, whose path in the listed letter case is
    /// `listed`. Returns the folder's inode, and the number that `stat` shows for all its
    /// spellings.
    pub fn acquire_writable_folder(
        &mut self,
        parent: Ino,
        name: &[u8],
        listed: &[u8],
    ) -> Option<(Ino, Ino)> {
        let snapshot = snapshot_of(self.folders.get(&parent)?, name);
        let ino = self.acquire_folder(parent, name, &snapshot, xxh3_64(listed));
        Some((ino, self.folders[&ino].stat_ino))
    }

    /// Unlinks a folder's inode from its parent, as the first half of a rename or removal.
    pub fn detach_folder(&mut self, parent: Ino, name: &[u8]) -> Option<Ino> {
        self.folder(parent)?.subfolders.remove(name)
    }

    /// Marks a folder as removed or replaced. The kernel never finds its inode by name again.
    pub fn remove_folder(&mut self, parent: Ino, name: &[u8]) {
        if let Some(inode) = self.detach_folder(parent, name).and_then(|ino| self.folder(ino)) {
            inode.folder = Folder::shared_empty();
            inode.is_removed = true;
        }
    }

    /// Gives a detached folder a new name, and with it new paths to all the folders below it.
    pub fn attach_folder(&mut self, ino: Ino, parent: Ino, name: &[u8]) {
        let Some(above) = self.folder(parent) else { return };
        above.subfolders.insert(name.into(), ino);
        let mut moved = vec![(ino, parent, Box::<[u8]>::from(name))];
        while let Some((ino, parent, name)) = moved.pop() {
            let above = &self.folders[&parent];
            let path = path::join(&above.path, &name);
            let snapshot = snapshot_of(above, &name);
            let Some(inode) = self.folder(ino) else { continue };
            moved.extend(inode.subfolders.iter().map(|(name, &inner)| (inner, ino, name.clone())));
            // The identity follows the new path. Otherwise a new folder at the old path would be
            // taken for another spelling of this one, and show the same inode number.
            inode.identity = xxh3_64(&path);
            inode.path = path.into();
            inode.folder = snapshot;
            inode.parent = parent;
            inode.name = name;
        }
    }

    /// Removes a file's inode from this table, because the inode now stands for the file's copy in
    /// a branch. Returns the kernel's reference count. The number stays reserved until
    /// [`Self::release_number`] is called.
    pub fn release_for_copy_up(&mut self, ino: Ino) -> Option<u64> {
        let lookups = self.remove_file(ino)?.lookups;
        self.copied_up.insert(ino);
        Some(lookups)
    }

    pub fn release_number(&mut self, ino: Ino) {
        self.copied_up.remove(&ino);
    }
}

/// The snapshot's content for a subfolder. A subfolder that exists only on the real disk gets an
/// empty one.
fn snapshot_of(parent: &FolderInode, name: &[u8]) -> Arc<Folder> {
    let found = parent.folder.find_with_backslashes(name).and_then(|(_, node)| node.folder());
    found.cloned().unwrap_or_else(Folder::shared_empty)
}
