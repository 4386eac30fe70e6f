//! What writing does to the inodes: copy-ups, renames and deletions.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::table::{FileInode, Inodes, UpperInode};
use crate::path;
use crate::tree::Folder;
use crate::vfs::upper::UpperFile;
use crate::vfs::{Ino, ROOT};

impl Inodes {
    pub fn upper(&self, ino: Ino) -> Option<&Arc<UpperFile>> {
        self.uppers.get(&ino).map(|inode| &inode.file)
    }

    /// In the spelling by which it was last asked for.
    pub fn path(&self, ino: Ino) -> Option<Vec<u8>> {
        let file = self.files.get(&ino).map(|inode| inode.path.to_vec());
        let upper = || self.uppers.get(&ino)?.path.clone();
        file.or_else(upper).or_else(|| self.folders.get(&ino).map(|inode| inode.path.to_vec()))
    }

    pub fn upper_at(&self, path: &[u8]) -> Option<(Ino, &Arc<UpperFile>)> {
        let ino = *self.named_uppers.get(&*self.case.key(path))?;
        Some((ino, self.upper(ino)?))
    }

    /// The files of the write layer at or below `path`.
    pub fn uppers_below(&self, path: &[u8]) -> Vec<(Ino, Arc<UpperFile>)> {
        let key = self.case.key(path).into_owned();
        let prefix = path::join(&key, b"");
        let below =
            self.named_uppers.range(prefix.clone()..).take_while(|(it, _)| it.starts_with(&prefix));
        let inos = below.map(|it| it.1).chain(self.named_uppers.get(&key));
        inos.filter_map(|&ino| Some((ino, self.upper(ino)?.clone()))).collect()
    }

    /// Counts one more reference to `file`, which takes the place of any other at `path`.
    pub fn acquire_upper(&mut self, path: &[u8], file: &Arc<UpperFile>) -> Ino {
        let held = self.upper_at(path).filter(|(_, held)| Arc::ptr_eq(held, file)).map(|it| it.0);
        let ino = held.unwrap_or_else(|| self.free_number(xxh3_64(&self.case.key(path))).0);
        self.uppers
            .entry(ino)
            .or_insert_with(|| UpperInode { file: file.clone(), path: None, lookups: 0 })
            .lookups += 1;
        self.name_upper(ino, Some(path));
        ino
    }

    /// Makes the inode of a version stand for its copy in the write layer.
    pub fn copied_up(&mut self, ino: Ino, path: Option<&[u8]>, file: &Arc<UpperFile>) {
        if let Some(FileInode { lookups, .. }) = self.remove_file(ino) {
            self.uppers.insert(ino, UpperInode { file: file.clone(), path: None, lookups });
            self.name_upper(ino, path);
        }
    }

    /// Gives a file of the write layer another path, or none. Whatever had that path loses it.
    pub fn name_upper(&mut self, ino: Ino, path: Option<&[u8]>) {
        let Some(inode) = self.uppers.get_mut(&ino) else { return };
        if let Some(old) = std::mem::replace(&mut inode.path, path.map(Into::into)) {
            self.named_uppers.remove(&*self.case.key(&old));
        }
        let replaced =
            path.and_then(|path| self.named_uppers.insert(self.case.key(path).into(), ino));
        replaced
            .and_then(|other| self.uppers.get_mut(&other))
            .into_iter()
            .for_each(|other| other.path = None);
    }

    /// The inodes of every spelling of this folder.
    pub fn spellings(&self, path: &[u8]) -> Vec<Ino> {
        path.split(|&byte| byte == b'/').fold(vec![ROOT], |parents, name| {
            let children = parents
                .iter()
                .filter_map(|ino| self.folders.get(ino))
                .flat_map(|it| &it.subfolders);
            children.filter(|(it, _)| self.case.same(it, name)).map(|it| *it.1).collect()
        })
    }

    /// These folders, and all below them.
    pub fn with_subfolders(&self, mut found: Vec<Ino>) -> Vec<Ino> {
        let children = |ino: &Ino| self.folders.get(ino).into_iter().flat_map(|it| &it.subfolders);
        let mut done = 0;
        while let Some(ino) = found.get(done).copied() {
            found.extend(children(&ino).map(|it| *it.1));
            done += 1;
        }
        found
    }

    /// For a folder that is removed or replaced. The kernel never uses its inode again.
    pub fn unlink_folder(&mut self, parent: Ino, name: &[u8]) {
        let ino = self.folder(parent).and_then(|parent| parent.subfolders.remove(name));
        if let Some(inode) = ino.and_then(|ino| self.folder(ino)) {
            (inode.folder, inode.is_gone) = (Arc::new(Folder::empty()), true);
        }
    }

    /// Moves a folder's inode, and with it the paths of all that the client holds below it.
    pub fn move_folder(
        &mut self,
        (parent, name): (Ino, &[u8]),
        (new_parent, new_name): (Ino, &[u8]),
    ) -> Option<()> {
        let (from, to) = (self.child_path(parent, name)?, self.child_path(new_parent, new_name)?);
        let (depth, case) = (from.split(|&byte| byte == b'/').count(), self.case);
        let moved = |path: &[u8]| {
            let mut parts = path.splitn(depth + 1, |&byte| byte == b'/');
            let is_below = from
                .split(|&byte| byte == b'/')
                .all(|it| parts.next().is_some_and(|part| case.same(it, part)));
            is_below.then(|| parts.next().map_or(to.clone(), |rest| path::join(&to, rest)))
        };
        for (ino, _) in self.uppers_below(&from) {
            self.name_upper(ino, self.path(ino).as_deref().and_then(moved).as_deref());
        }
        let ino = self.folder(parent)?.subfolders.remove(name)?;
        self.unlink_folder(new_parent, new_name);
        self.folder(new_parent)?.subfolders.insert(new_name.into(), ino);
        let inode = self.folder(ino)?;
        (inode.parent, inode.name) = (new_parent, new_name.into());
        let mut queue = vec![ino];
        while let Some(inode) = queue.pop().and_then(|ino| self.folders.get_mut(&ino)) {
            inode.path = moved(&inode.path).map_or(inode.path.clone(), Into::into);
            queue.extend(inode.subfolders.values());
        }
        Some(())
    }
}
