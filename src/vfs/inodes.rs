//! What the client knows: the inodes that it holds, and the names that it may have cached.
//!
//! A file's inode stands for one version of its bytes, and keeps that version alive until the
//! client forgets it. But a file of the write layer has one inode, which follows its changes and
//! renames. A folder's inode follows its path from one tree to the next. Each spelling of
//! a folder has an inode of its own, since the kernel lets a folder have only one name at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::offsets::ListingOffsets;
use super::seeks::Seeks;
use super::upper::UpperFile;
use super::{Ino, ROOT};
use crate::layer::File;
use crate::path::{self, Case};
use crate::tree::{Folder, Node};

/// The empty file `.ciopfs`.
pub const MARKER: Ino = 2;
const FILES: Range<Ino> = 3..1 << 30;
const FOLDERS: Range<Ino> = 1 << 30..(1 << 31) - 1;
/// Past this many, further misses and odd spellings are answered but not cached.
const MOST_SPELLINGS: usize = 1 << 16;
/// A reload must expire each name that is cached for good, so their number bounds how long it takes.
pub const MOST_LASTING_NAMES: usize = 131_072;
/// An answer older than this has surely reached the client's cache.
const IN_FLIGHT: Duration = Duration::from_secs(2);

/// One version of a file that the client holds.
pub struct FileInode {
    pub file: File,
    /// The folder through which it was last found, and its path there.
    pub parent: Ino,
    pub path: Box<[u8]>,
    /// Its content has been asked for, or sent ahead.
    pub is_fetched: bool,
    /// Only a large file has these.
    pub seeks: Option<Box<Seeks>>,
    /// Its name may be cached for good.
    pub is_lasting: bool,
    lookups: u64,
}

/// A file of the write layer that the client holds.
struct UpperInode {
    file: Arc<UpperFile>,
    /// `None` once it has no name.
    path: Option<Vec<u8>>,
    lookups: u64,
}

/// How far one folder has been prefetched.
#[derive(Default)]
pub struct PrefetchState {
    pub is_listed: bool,
    pub was_read: bool,
    pub is_queued: bool,
    /// Of the latest job.
    pub budget: u64,
}

/// One spelling of a folder's path that the client holds.
pub struct FolderInode {
    pub folder: Arc<Folder>,
    /// As it was asked for.
    pub path: Arc<[u8]>,
    /// The tree has no folder at that path now.
    pub is_gone: bool,
    /// By which its parent knows it. With backslashes in it, that is more than the last part.
    name: Box<[u8]>,
    /// What `stat` reports: the same for all its spellings.
    pub stat_ino: Ino,
    pub parent: Ino,
    /// Present once it has been listed.
    pub offsets: Option<ListingOffsets>,
    pub prefetch: PrefetchState,
    subfolders: HashMap<Box<[u8]>, Ino>,
    /// The cached names that are not in its listing: misses, and other spellings.
    spellings: HashSet<Box<[u8]>>,
    answered: Option<Instant>,
    has_lasting_names: bool,
    lookups: u64,
}

impl FolderInode {
    fn new(folder: Arc<Folder>, path: Arc<[u8]>, name: &[u8], stat_ino: Ino, parent: Ino) -> Self {
        let (subfolders, spellings, prefetch) = Default::default();
        Self {
            folder,
            path,
            stat_ino,
            parent,
            is_gone: false,
            name: name.into(),
            offsets: None,
            prefetch,
            subfolders,
            spellings,
            answered: None,
            has_lasting_names: false,
            lookups: 1,
        }
    }
}

/// A folder that the client holds, and that has been given a new snapshot.
pub struct ChangedFolder {
    pub ino: Ino,
    pub old: Arc<Folder>,
    pub new: Arc<Folder>,
    /// The stale names among its misses, other spellings and subfolders. Its files may be many, so
    /// they are compared later, with no lock held.
    pub names: Vec<Box<[u8]>>,
    /// An answer from the old snapshot may still be on its way.
    pub is_racy: bool,
    /// The name of some file in it may be cached for good.
    pub has_lasting_names: bool,
}

/// The table of inodes. One mutex in `LiveTree` guards it, and nothing touches the disk while that
/// is held.
pub struct Inodes {
    case: Case,
    /// A name may be a whole path, with `\` between its parts.
    pub takes_backslashes: bool,
    files: HashMap<Ino, FileInode>,
    folders: HashMap<Ino, FolderInode>,
    uppers: HashMap<Ino, UpperInode>,
    /// By the case rule's key of their paths.
    named_uppers: BTreeMap<Vec<u8>, Ino>,
    /// By serial, the files whose own number was taken.
    displaced: HashMap<u64, Ino>,
    spelling_count: usize,
    lasting_count: usize,
}

/// The numbers of `range` in turn, from the one that `seed` picks. So a file or folder gets the
/// same number again after the client has forgotten it.
fn numbers_from(range: Range<Ino>, seed: u64) -> impl Iterator<Item = Ino> {
    let first = range.start + (seed % u64::from(range.end - range.start)) as Ino;
    (first..range.end).chain(range.start..first)
}

impl Inodes {
    pub fn new(root: Arc<Folder>, case: Case) -> Self {
        let folders =
            [(ROOT, FolderInode::new(root, [].into(), b"", ROOT, ROOT))].into_iter().collect();
        let (files, uppers, named_uppers, displaced) = Default::default();
        Self {
            case,
            takes_backslashes: false,
            files,
            folders,
            uppers,
            named_uppers,
            displaced,
            spelling_count: 0,
            lasting_count: 0,
        }
    }

    pub fn file(&mut self, ino: Ino) -> Option<&mut FileInode> {
        self.files.get_mut(&ino)
    }

    pub fn folder(&mut self, ino: Ino) -> Option<&mut FolderInode> {
        self.folders.get_mut(&ino)
    }

    pub fn root(&self) -> &Arc<Folder> {
        &self.folders[&ROOT].folder
    }

    /// The inode of the file version with this serial, if the client holds it.
    pub fn held(&self, serial: u64) -> Option<Ino> {
        let own = numbers_from(FILES, serial).next()?;
        let is_it = self.files.get(&own).is_some_and(|inode| inode.file.serial() == serial);
        if is_it { Some(own) } else { self.displaced.get(&serial).copied() }
    }

    /// Whether the folder `ino` still shows `snapshot`.
    pub fn shows(&self, ino: Ino, snapshot: &Arc<Folder>) -> bool {
        self.folders.get(&ino).is_some_and(|inode| Arc::ptr_eq(&inode.folder, snapshot))
    }

    /// Records that an answer about this folder is on its way to the client.
    pub fn note_answer(&mut self, ino: Ino) {
        self.folder(ino).into_iter().for_each(|inode| inode.answered = Some(Instant::now()));
    }

    /// Records a name that is not in the folder's listing. Returns whether it may be cached.
    pub fn remember_spelling(&mut self, parent: Ino, name: &[u8]) -> bool {
        let Some(inode) = self.folders.get_mut(&parent) else { return false };
        if self.spelling_count < MOST_SPELLINGS {
            self.spelling_count += usize::from(inode.spellings.insert(name.into()));
        }
        inode.spellings.contains(name)
    }

    /// Lets a file's name be cached for good, if there is room. Returns whether it may.
    pub fn make_lasting(&mut self, ino: Ino) -> bool {
        let Some(inode) = self.files.get_mut(&ino) else { return false };
        if !inode.is_lasting && self.lasting_count < MOST_LASTING_NAMES {
            (inode.is_lasting, self.lasting_count) = (true, self.lasting_count + 1);
        }
        if let Some(parent) = self.folders.get_mut(&inode.parent) {
            parent.has_lasting_names |= inode.is_lasting;
        }
        inode.is_lasting
    }

    /// The path of the child `name`, in the spelling by which its folder was asked for.
    pub fn child_path(&self, parent: Ino, name: &[u8]) -> Option<Vec<u8>> {
        let inode = self.folders.get(&parent)?;
        let leads_to_a_folder = || {
            let above = inode.folder.descend(path::parts(path::split(&path::normalise(name)).0));
            path::parts(name).next().is_some()
                && path::parts(name).all(path::is_safe)
                && above.is_some_and(|it| it.1.folder().is_some())
        };
        let is_a_path = self.takes_backslashes
            && name.contains(&b'\\')
            && inode.folder.get(name).is_none()
            && leads_to_a_folder();
        Some(if is_a_path {
            path::join(&inode.path, &path::normalise(name))
        } else {
            path::join(&inode.path, name)
        })
    }

    /// Counts one more reference by the client to the child `name`, and returns its inode.
    pub fn acquire(&mut self, parent: Ino, name: &[u8], node: &Node) -> Ino {
        let path = self.child_path(parent, name).unwrap_or_default();
        match node {
            Node::File(file) => self.acquire_file(parent, path.into(), file),
            Node::Folder(folder) => self.acquire_folder(parent, path.into(), name, folder),
        }
    }

    /// The first free number for a file, and whether that is its own.
    fn free_number(&self, seed: u64) -> (Ino, bool) {
        let is_free = |(_, ino): &(usize, Ino)| {
            !self.files.contains_key(ino) && !self.uppers.contains_key(ino)
        };
        let (tries, ino) =
            numbers_from(FILES, seed).enumerate().find(is_free).expect("memory ends first");
        (ino, tries == 0)
    }

    fn acquire_file(&mut self, parent: Ino, path: Box<[u8]>, file: &File) -> Ino {
        if let Some(ino) = self.held(file.serial())
            && let Some(held) = self.files.get_mut(&ino)
        {
            (held.parent, held.path, held.lookups) = (parent, path, held.lookups + 1);
            return ino;
        }
        let (ino, is_its_own) = self.free_number(file.serial());
        if !is_its_own {
            self.displaced.insert(file.serial(), ino);
        }
        let file = file.clone();
        self.files.insert(
            ino,
            FileInode {
                file,
                parent,
                path,
                is_fetched: false,
                seeks: None,
                is_lasting: false,
                lookups: 1,
            },
        );
        ino
    }

    fn acquire_folder(
        &mut self,
        parent: Ino,
        path: Arc<[u8]>,
        name: &[u8],
        folder: &Arc<Folder>,
    ) -> Ino {
        if let Some(&ino) = self.folders[&parent].subfolders.get(name)
            && let Some(held) = self.folders.get_mut(&ino)
        {
            held.lookups += 1;
            return ino;
        }
        let numbers = || numbers_from(FOLDERS, xxh3_64(&self.case.key(&path)));
        let ino = numbers().find(|ino| !self.folders.contains_key(ino)).expect("memory ends first");
        let mut passed = numbers().map_while(|taken| self.folders.get(&taken));
        let stat_ino = passed
            .find(|other| !other.is_gone && self.case.same(&other.path, &path))
            .map_or(ino, |other| other.stat_ino);
        self.folders
            .entry(parent)
            .and_modify(|parent| _ = parent.subfolders.insert(name.into(), ino));
        self.folders.insert(ino, FolderInode::new(folder.clone(), path, name, stat_ino, parent));
        ino
    }

    /// Returns a file that is now forgotten, for the caller to drop with no lock held.
    pub fn forget(&mut self, ino: Ino, count: u64) -> Option<Forgotten> {
        let ends = |lookups: &mut u64| {
            *lookups = lookups.saturating_sub(count);
            *lookups == 0
        };
        if self.file(ino).is_some_and(|inode| ends(&mut inode.lookups)) {
            return Some(Forgotten::Version(self.remove_file(ino)?.file));
        }
        if self.uppers.get_mut(&ino).is_some_and(|inode| ends(&mut inode.lookups)) {
            let gone = self.uppers.remove(&ino)?;
            gone.path.map(|path| self.named_uppers.remove(&*self.case.key(&path)));
            return Some(Forgotten::Upper(gone.file));
        }
        if ino != ROOT && self.folder(ino).is_some_and(|inode| ends(&mut inode.lookups)) {
            let gone = self.folders.remove(&ino)?;
            self.spelling_count -= gone.spellings.len();
            let (siblings, name) = (&mut self.folder(gone.parent)?.subfolders, &gone.name);
            if siblings.get(name) == Some(&ino) {
                siblings.remove(name);
            }
        }
        None
    }

    fn remove_file(&mut self, ino: Ino) -> Option<FileInode> {
        let gone = self.files.remove(&ino)?;
        self.displaced.remove(&gone.file.serial());
        self.lasting_count -= usize::from(gone.is_lasting);
        Some(gone)
    }

    /// Points every folder's inode at the new tree. Its cost does not grow with the number of files.
    pub fn retarget(&mut self, root: &Arc<Folder>) -> Vec<ChangedFolder> {
        let empty = Arc::new(Folder::empty());
        let (mut changed, mut queue) = (Vec::new(), vec![(ROOT, Some(root.clone()))]);
        while let Some((ino, new)) = queue.pop() {
            let Some(inode) = self.folders.get_mut(&ino) else { continue };
            inode.is_gone = new.is_none();
            let new = new.unwrap_or_else(|| empty.clone());
            let old = std::mem::replace(&mut inode.folder, new.clone());
            if Arc::ptr_eq(&old, &new) {
                continue;
            }
            let is_stale = |name: &[u8]| match (old.get(name), new.get(name)) {
                (Some(old), Some(new)) => !old.stands_for(new),
                (old, new) => old.is_some() != new.is_some(),
            };
            let mut names: Vec<_> = inode.spellings.extract_if(|name| is_stale(name)).collect();
            self.spelling_count -= names.len();
            for (name, &ino) in &inode.subfolders {
                let [before, now] = [&old, &new]
                    .map(|it| it.find_with_backslashes(name).and_then(|it| it.1.folder()));
                names.extend((before.is_some() && now.is_none()).then(|| name.clone()));
                queue.push((ino, now.cloned()));
            }
            let is_racy = inode.answered.is_some_and(|at| at.elapsed() < IN_FLIGHT);
            let has_lasting_names = inode.has_lasting_names;
            changed.push(ChangedFolder { ino, old, new, names, is_racy, has_lasting_names });
        }
        changed
    }
}

/// A file that the client has let go of.
pub enum Forgotten {
    Version(File),
    Upper(#[expect(dead_code, reason = "held until it is dropped")] Arc<UpperFile>),
}

/// What writing does to the inodes.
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
