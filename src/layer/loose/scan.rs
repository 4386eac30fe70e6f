//! Reads a loose folder from the disk into a snapshot, either whole or only at the paths that
//! events have named.
//!
//! An event is only a hint of where to look: what goes into the snapshot always comes from the
//! disk. Each folder is watched before it is listed, so no change can fall between the two.
//! Whatever has not changed is shared with the previous snapshot, so the cost of an update depends
//! on the size of the change.

use std::collections::BTreeMap;
use std::fs::{DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::folder::{Entry, Item, LooseFolder, Skipped};
use super::overlayfs;
use super::scope::{Extent, Scope};
use crate::chunked::ChunkedVec;
use crate::disk::changes::DiskChanges;
use crate::disk::stamp::Stamp;
use crate::disk::{self, Interest, VisitedPaths};
use crate::error::Error;
use crate::layer::{Context, File, Filter, LayerId, LooseFile};
use crate::limits;
use crate::path::{self, Case};

/// The state of one scan of one layer.
pub struct Scan<'a> {
    context: &'a Arc<Context>,
    layer: LayerId,
    root: &'a Path,
    changes: &'a DiskChanges,
    filter: &'a Filter,
    /// Whether the whole layer appears at the tree's root, so that its paths are those that
    /// `--exclude` matches.
    is_plain: bool,
    /// The real paths of the folders from the root down to the one being read.
    above: Vec<PathBuf>,
    /// The names that lead from the root to the entry being read.
    names: Vec<Arc<[u8]>>,
    folders_read: usize,
    /// Whether the scan has found an entry added, removed or renamed.
    pub has_new_names: bool,
    /// Whether a writable mount serves this folder straight from the disk. What the scan skips is
    /// then still visible, and needs no warning.
    pub is_branch: bool,
    /// If this is set, only the top folder and these paths are read.
    pub scope: Option<&'a Scope>,
}

/// The names in a folder, each with its metadata if that is known already.
type Listing = Vec<(Arc<[u8]>, Option<io::Result<Metadata>>)>;

/// The new entry for each name of a folder that has changed. `None` removes the name.
type Updates = BTreeMap<Arc<[u8]>, Option<Entry>>;

impl<'a> Scan<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        layer: LayerId,
        root: &'a Path,
        changes: &'a DiskChanges,
        filter: &'a Filter,
        is_plain: bool,
    ) -> Self {
        Self {
            context,
            layer,
            root,
            changes,
            filter,
            is_plain,
            above: Default::default(),
            names: Default::default(),
            folders_read: 0,
            has_new_names: false,
            is_branch: false,
            scope: None,
        }
    }

    /// Scans a folder and everything below it. Unchanged entries are taken from the previous
    /// snapshot `old`.
    pub fn folder(
        &mut self,
        real: PathBuf,
        metadata: &Metadata,
        old: Option<&Arc<LooseFolder>>,
    ) -> io::Result<Arc<LooseFolder>> {
        self.folders_read += 1;
        if self.above.len() >= limits::DEPTH || self.folders_read > limits::FOLDERS {
            return Err(io::Error::other("over the limit on the depth or the number of folders"));
        }
        let mut found = match self.extent() {
            Extent::Nothing => Vec::new(),
            Extent::Part(scope) if !self.names.is_empty() => self.list_part(&real, scope)?,
            _ => self.list(&real)?,
        };
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));

        self.above.push(real.clone());
        let examine = |(name, metadata): (Arc<[u8]>, _)| {
            let old = old.and_then(|old| old.find(&name));
            self.entry(&real, name, metadata, old)
        };
        let entries: Vec<_> = found.into_iter().filter_map(examine).collect();
        self.above.pop();
        Ok(self.assemble(real, Some(metadata), entries.into(), old))
    }

    /// How much of the folder being read lies within the scope.
    fn extent(&self) -> Extent<'a> {
        self.scope.map_or(Extent::Whole, |scope| scope.extent(&self.names))
    }

    /// Reads a whole listing into memory. The folder is thus closed before its subfolders are
    /// scanned, so a deep tree uses no more descriptors than a flat one.
    fn list(&self, real: &Path) -> io::Result<Listing> {
        let mut found = Vec::new();
        for entry in self.context.disk.list(real)? {
            let entry = entry?;
            // Only files are examined here. A subfolder could be another arcfs mount, on which a
            // plain `stat` might hang, so `entry` checks for that first.
            let is_plain = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| !kind.is_dir());
            let name: Arc<[u8]> = path::bytes(&entry.file_name()).into();
            found.push((name, is_plain(&entry).then(|| entry.metadata())));
        }
        Ok(found)
    }

    /// Examines only the names that the scope wants, without listing the folder. If one of them is
    /// missing, the folder is listed after all, since it may have that name in another letter case
    /// or with a small difference that a warning should point out.
    fn list_part(&self, real: &Path, scope: &Scope) -> io::Result<Listing> {
        let disk = &self.context.disk;
        disk.watch(real, Interest::Contents);
        let mut found = Vec::new();
        for name in scope.names() {
            if !path::is_safe(name) {
                continue;
            }
            match disk.metadata(&real.join(path::to_os(name))) {
                Ok(metadata) => found.push((name.into(), Some(Ok(metadata)))),
                Err(_) => return self.list(real),
            }
        }
        Ok(found)
    }

    /// Returns the next snapshot of the folder `old`. It reads only the paths that have changed.
    pub fn update(&mut self, old: &Arc<LooseFolder>) -> Arc<LooseFolder> {
        let here = self.changes.at(&old.real);
        if here.is_none() && !old.has_links {
            return old.clone();
        }
        self.above.push(old.real.clone());
        let updates = self.find_updates(old, here);
        self.above.pop();
        let is_marked = here.is_some_and(|here| here.names().any(|(_, is_marked)| is_marked));
        let metadata = is_marked.then(|| self.context.disk.metadata(&old.real).ok()).flatten();
        self.assemble(old.real.clone(), metadata.as_ref(), apply(old, updates), Some(old))
    }

    /// Examines the entries of `old` that an event concerns, and those whose links lead to something
    /// that changed.
    fn find_updates(&mut self, old: &LooseFolder, here: Option<&DiskChanges>) -> Updates {
        let changes = self.changes;
        let mut concerned: BTreeMap<Arc<[u8]>, bool> = here
            .into_iter()
            .flat_map(DiskChanges::names)
            .map(|(name, marked)| (name.into(), marked))
            .collect();
        let extent = self.extent();
        concerned.retain(|name, _| {
            let is_wanted = !matches!(extent.of_child(name), Extent::Nothing);
            is_wanted || self.names.is_empty() || old.find(name).is_some()
        });
        let on_disk = here.and_then(|here| self.add_other_spellings(old, here, &mut concerned));
        if old.has_links {
            for entry in old.entries.iter().filter(|entry| entry.has_links()) {
                let mut visited = entry.visited.iter().flat_map(|visited| visited.iter());
                *concerned.entry(entry.name.clone()).or_default() |=
                    visited.any(|real| changes.touch(real));
            }
        }

        let mut updates = Updates::new();
        for (name, is_marked) in concerned {
            let entry = match old.find(&name) {
                _ if on_disk.as_ref().is_some_and(|names| !names.contains(&*name)) => None,
                entry if is_marked => self.entry(&old.real, name.clone(), None, entry),
                Some(entry @ Entry { item: Item::Folder(folder), .. }) => {
                    self.names.push(name.clone());
                    let item = Item::Folder(self.update(folder));
                    self.names.pop();
                    Some(Entry { item, ..entry.clone() })
                }
                _ => continue,
            };
            updates.insert(name, entry);
        }
        updates
    }

    /// Handles a disk that ignores case, such as exFAT. There an event can spell a name differently
    /// from the listing, and `stat` finds the file by either spelling, so one file would get two
    /// entries.
    ///
    /// If that may be the case, this adds the listing's spellings to `concerned`, and returns the
    /// names that the folder really has. Otherwise it returns `None`.
    fn add_other_spellings(
        &self,
        old: &LooseFolder,
        here: &DiskChanges,
        concerned: &mut BTreeMap<Arc<[u8]>, bool>,
    ) -> Option<HashSet<Vec<u8>>> {
        let is_known = |name: &[u8]| old.find(name).is_some();
        let disk = &self.context.disk;
        let ignores_case = |name: &[u8]| {
            let swap = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
            let other: Vec<u8> = name.iter().map(swap).collect();
            let exists = |name: &[u8]| disk.metadata(&old.real.join(path::to_os(name))).is_ok();
            if exists(name) {
                !name.is_ascii() || (other != name && exists(&other))
            } else {
                old.entries.iter().any(|entry| {
                    entry.name.len() == name.len() && Case::Insensitive.same(&entry.name, name)
                })
            }
        };
        // With more than a few new names, listing the folder once is cheaper than testing each
        // name.
        let mut unknown = concerned.iter().filter(|(name, marked)| **marked && !is_known(name));
        let is_in_doubt = unknown.by_ref().take(32).any(|(name, _)| ignores_case(name))
            || unknown.next().is_some();
        if !is_in_doubt {
            return None;
        }
        let listing =
            disk.list(&old.real).ok()?.map(|entry| Ok(path::bytes(&entry?.file_name()).to_vec()));
        let on_disk: HashSet<Vec<u8>> = listing.collect::<io::Result<_>>().ok()?;
        let names =
            old.entries.iter().map(|entry| &*entry.name).chain(on_disk.iter().map(Vec::as_slice));
        for name in names.filter(|name| here.marks(name)) {
            if concerned.insert(name.into(), true).is_none() {
                disk.revalidate(&old.real.join(path::to_os(name)));
            }
        }
        Some(on_disk)
    }

    /// Makes a folder's snapshot from its entries, or returns `old` itself if nothing differs.
    /// Without `metadata`, the folder keeps the time and mode of `old`.
    fn assemble(
        &mut self,
        real: PathBuf,
        metadata: Option<&Metadata>,
        entries: ChunkedVec<Entry>,
        old: Option<&Arc<LooseFolder>>,
    ) -> Arc<LooseFolder> {
        let now = metadata.map(|metadata| (Stamp::of(metadata).modified, disk::mode(metadata)));
        let (modified, mode) = now
            .or(old.map(|old| (old.modified, old.mode)))
            .unwrap_or((std::time::UNIX_EPOCH, 0o755));
        let is_opaque = match old.filter(|_| metadata.is_none()) {
            Some(old) => old.is_opaque,
            None => {
                let at = entries.partition_point(|entry| *entry.name < *path::OPAQUE);
                (at < entries.len() && *entries[at].name == *path::OPAQUE)
                    || overlayfs::is_opaque(&self.context.disk.direct_path(&real))
            }
        };
        let all = |old: &LooseFolder, holds: fn(&Entry, &Entry) -> bool| {
            entries.unshared(&old.entries).all(|at| holds(&entries[at], &old.entries[at]))
        };
        let alike = old.filter(|old| {
            (&old.real, old.is_opaque) == (&real, is_opaque)
                && old.entries.len() == entries.len()
                && all(old, Entry::is_a_version_of)
        });
        let (listing_id, has_links) = match alike {
            Some(old)
                if (old.modified, old.mode) == (modified, mode) && all(old, Entry::is_same) =>
            {
                return old.clone();
            }
            Some(old) => (old.listing_id, old.has_links || !all(old, |new, _| !new.has_links())),
            None => {
                self.has_new_names = true;
                (crate::layer::ids::reserve_version_ids(1), entries.iter().any(Entry::has_links))
            }
        };
        Arc::new(LooseFolder { real, modified, mode, entries, listing_id, is_opaque, has_links })
    }

    /// Examines one name in a folder. It returns `None` if nothing is there any more, or if the name is
    /// hidden or is one of arcfs's own files.
    fn entry(
        &mut self,
        folder: &Path,
        name: Arc<[u8]>,
        metadata: Option<io::Result<Metadata>>,
        old: Option<&Entry>,
    ) -> Option<Entry> {
        let disk = &self.context.disk;
        let path = folder.join(path::to_os(&name));
        if name.starts_with(crate::disk::unnamed::HIDDEN_PREFIX.as_bytes())
            || *name == *crate::layer::loose::written::FILE_NAME.as_bytes()
            || *name == *path::PATCH_RECORD
            || *name == *path::STATE_DIRECTORY
        {
            return None;
        }
        let old = old.map(|old| &old.item);
        let mut visited = None;
        if metadata.is_none() && disk.is_another_mount(&path) {
            return Some(Entry {
                name,
                item: self.skip(path, ANOTHER_MOUNT.into(), false, old),
                visited: None,
            });
        }
        self.names.push(name.clone());
        let item = match metadata.unwrap_or_else(|| disk.metadata(&path)) {
            Ok(metadata)
                if !self.filter.is_empty()
                    && self.filter.hides(&self.names.join(&b'/'), metadata.is_dir()) =>
            {
                None
            }
            Ok(metadata) if overlayfs::is_whiteout(&metadata) => Some(Item::Whiteout),
            Ok(link) if link.is_symlink() => {
                match self.follow(&path, visited.insert(VisitedPaths::new())) {
                    Ok((real, metadata)) => self.item(real, &metadata, old),
                    Err(cause) => Some(self.skip(path, cause, false, old)),
                }
            }
            Ok(metadata) => self.item(path, &metadata, old),
            Err(error) => self.unreadable(path, error, old),
        };
        self.names.pop();
        Some(Entry { name, item: item?, visited: visited.map(Arc::new) })
    }

    /// Resolves a symbolic link to a real path and its metadata. The error is the reason for not
    /// following the link.
    fn follow(
        &self,
        link: &Path,
        visited: &mut VisitedPaths,
    ) -> Result<(PathBuf, Metadata), String> {
        let disk = &self.context.disk;
        let resolved = disk.resolve(link, visited);
        if visited.last().is_some_and(|end| disk.is_covered(end)) && !disk.is_covered(link) {
            return Err("a link into the mount".into());
        }
        let (real, metadata) = resolved.map_err(|error| match error {
            error if disk::is_absence(&error) => "a dangling link".to_owned(),
            error => Error::from(error).cause().to_owned(),
        })?;
        if metadata.is_dir() && self.above.iter().any(|folder| folder.starts_with(&real)) {
            Err("a link that loops back to a folder above it".into())
        } else if self.context.options.confine && !real.starts_with(self.root) {
            Err("a link that leaves its layer, which allow_other and serve forbid".into())
        } else if self.is_branch && metadata.is_dir() && self.names.len() > 1 {
            // Following such links could scan a great deal: a Wine prefix, for one, links to the
            // user's whole home folder. The mount shows the link itself, so nothing is lost.
            Err("a link to a folder, which programs follow by themselves".into())
        } else if disk.is_another_mount(&real) {
            Err(ANOTHER_MOUNT.into())
        } else {
            Ok((real, metadata))
        }
    }

    /// Makes the item for a path that is not a symbolic link. A folder is scanned.
    fn item(&mut self, real: PathBuf, metadata: &Metadata, old: Option<&Item>) -> Option<Item> {
        if metadata.is_file() {
            return Some(Item::File(self.file(real, metadata, old)));
        }
        if !metadata.is_dir() {
            return Some(self.skip(real, "a device, a pipe or a socket".into(), false, old));
        }
        let names: Vec<&[u8]> = self.names.iter().map(|name| &**name).collect();
        if self.is_plain
            && self.context.exclusions.get().is_some_and(|exclusions| exclusions.cover(&names))
        {
            return None;
        }
        let old_folder = if let Some(Item::Folder(folder)) = old { Some(folder) } else { None };
        match self.folder(real.clone(), metadata, old_folder) {
            Ok(folder) => Some(Item::Folder(folder)),
            Err(error) => self.unreadable(real, error, old),
        }
    }

    fn file(&self, real: PathBuf, metadata: &Metadata, old: Option<&Item>) -> File {
        // The old version is kept only if no write was reported. A write sets the file's times
        // before it copies the bytes, so the previous scan may have seen the final stamp with
        // unfinished content.
        if let Some(Item::File(file @ File::Loose(old))) = old
            && (old.stamp, &old.real) == (Stamp::of_path(&real, metadata), &real)
            && self.changes.write(&real).is_none()
        {
            return file.clone();
        }
        File::Loose(Arc::new(LooseFile::new(self.context, self.layer, real, metadata)))
    }

    fn unreadable(&self, real: PathBuf, error: io::Error, old: Option<&Item>) -> Option<Item> {
        let error = Error::from(error);
        self.retry_after(&error, &real);
        (!error.is_absence()).then(|| self.skip(real, error.cause().into(), true, old))
    }

    /// Makes the item for an entry that is left out. If `old` was left out for the same cause,
    /// `old` is kept, so that the warning is not repeated.
    fn skip(&self, path: PathBuf, cause: String, is_unread: bool, old: Option<&Item>) -> Item {
        match old {
            Some(item @ Item::Skipped(old)) if old.cause == cause => item.clone(),
            _ => {
                let was_reported = self.is_branch.into();
                Item::Skipped(Arc::new(Skipped { path, cause, is_unread, was_reported }))
            }
        }
    }

    /// Asks the watcher to have `real` scanned again later, if the error was a passing shortage of
    /// descriptors or memory.
    pub fn retry_after(&self, error: &Error, real: &Path) {
        if let Some(observer) = self.context.disk.observer.as_ref().filter(|_| error.is_shortage())
        {
            self.context.descriptors.close_all();
            observer.retry(real);
        }
    }
}

const ANOTHER_MOUNT: &str = "another arcfs mount";

/// Returns the entries of `old` with the updates applied. If no name is added or removed, the
/// result shares most of its chunks with `old`.
fn apply(old: &LooseFolder, mut updates: Updates) -> ChunkedVec<Entry> {
    updates.retain(|name, entry| entry.is_some() || old.find(name).is_some());
    let replaced =
        |(name, entry): (&Arc<[u8]>, &Option<Entry>)| Some((old.position(name)?, entry.clone()?));
    if let Some(replacements) = updates.iter().map(replaced).collect::<Option<Vec<_>>>() {
        let mut entries = old.entries.clone();
        for (at, entry) in replacements {
            entries.set(at, entry);
        }
        return entries;
    }
    let kept = old.entries.iter().filter(|entry| !updates.contains_key(&entry.name));
    let mut entries: Vec<_> = kept.cloned().collect();
    entries.extend(updates.into_values().flatten());
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries.into()
}
