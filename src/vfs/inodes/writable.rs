//! What a writable tree needs of the inodes: folders that the snapshot lacks, renames, and copies.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::table::{FolderInode, Inodes};
use crate::path;
use crate::tree::Folder;
use crate::vfs::Ino;

impl Inodes {
    /// A folder's path as it was asked for, unless the folder has been removed.
    pub fn folder_path(&self, ino: Ino) -> Option<Arc<[u8]>> {
        self.folders.get(&ino).filter(|inode| !inode.is_removed).map(|inode| inode.path.clone())
    }

    pub fn is_removed(&self, ino: Ino) -> bool {
        self.folders.get(&ino).is_some_and(|inode| inode.is_removed)
    }

    /// The numbers that a listing shows for `.` and `..`.
    pub fn own_and_parent_numbers(&self, ino: Ino) -> Option<[Ino; 2]> {
        let inode = self.folders.get(&ino)?;
        let parent = self.folders.get(&inode.parent).map_or(inode.parent, |above| above.stat_ino);
        Some([inode.stat_ino, parent])
    }

    /// The folder and the name under which a version was last found.
    pub fn name_of_file(&self, ino: Ino) -> Option<(Ino, Box<[u8]>)> {
        self.files.get(&ino).map(|inode| (inode.parent, path::split(&inode.path).1.into()))
    }

    /// Counts one more reference to a folder that is listed at `listed`. Returns its inode, and the
    /// number that all its spellings show.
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

    /// Takes a folder's inode out of its parent.
    pub fn detach_folder(&mut self, parent: Ino, name: &[u8]) -> Option<Ino> {
        self.folder(parent)?.subfolders.remove(name)
    }

    /// Marks a folder as removed or replaced. The client never finds its inode by name again.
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
            // A folder that is made at its former path must not show its number.
            inode.identity = xxh3_64(&path);
            inode.path = path.into();
            inode.folder = snapshot;
            inode.parent = parent;
            inode.name = name;
        }
    }

    /// Gives up a version's inode, which is to stand for a real copy of it. Returns how many
    /// references the client has. The number stays taken until it is released.
    pub fn surrender(&mut self, ino: Ino) -> Option<u64> {
        let lookups = self.remove_file(ino)?.lookups;
        self.surrendered.insert(ino);
        Some(lookups)
    }

    pub fn release_number(&mut self, ino: Ino) {
        self.surrendered.remove(&ino);
    }
}

/// What the snapshot has for a subfolder. It is empty for one that is only real.
fn snapshot_of(parent: &FolderInode, name: &[u8]) -> Arc<Folder> {
    let found = parent.folder.find_with_backslashes(name).and_then(|(_, node)| node.folder());
    found.cloned().unwrap_or_else(Folder::shared_empty)
}
