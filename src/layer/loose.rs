//! A folder of loose files, as an immutable snapshot.
//!
//! A refresh shares every folder and file that has not changed with the snapshot before, so a
//! reader can tell what changed by comparing pointers.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Changes, Context, File, LayerId, LooseFile};
use crate::disk::{self, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::source::Stamp;
use crate::{limits, path};

#[derive(Clone)]
pub struct LooseLayer {
    path: PathBuf,
    id: LayerId,
    visited: VisitedPaths,
    root: Arc<LooseFolder>,
    /// Why the layer is empty for now.
    trouble: Option<String>,
}

pub struct LooseFolder {
    pub real: PathBuf,
    pub modified: SystemTime,
    pub mode: u16,
    /// In bytewise order.
    pub entries: Vec<Entry>,
    /// At any depth. What a link leads to can change with no event in this folder.
    has_links: bool,
}

#[derive(Clone)]
pub struct Entry {
    pub name: Arc<[u8]>,
    pub item: Item,
    /// Only a link has one.
    visited: Option<Arc<VisitedPaths>>,
}

#[derive(Clone)]
pub enum Item {
    File(File),
    Folder(Arc<LooseFolder>),
    Skipped(Arc<Skipped>),
}

pub struct Skipped {
    pub path: PathBuf,
    pub cause: String,
    /// It may hold files, which could not be read.
    pub is_unread: bool,
    pub was_reported: AtomicBool,
}

impl LooseLayer {
    pub fn open(context: &Arc<Context>, path: &Path) -> Result<Self> {
        let root = Arc::new(LooseFolder::empty());
        let mut layer =
            Self { path: path.into(), id: LayerId::unused(), visited: vec![], root, trouble: None };
        layer.root = layer.scan(context, &Changes::default()).at(path)?;
        Ok(layer)
    }

    /// Takes in the changes, and returns whether there were any. A layer that is gone or cannot be
    /// read is empty until it is back.
    pub fn refresh(&mut self, context: &Arc<Context>, changes: &Changes) -> bool {
        let root = if self.visited.iter().any(|real| changes.touch(real)) {
            let scanned = self.scan(context, changes);
            let trouble = scanned.as_ref().err().map(|error| error.cause().to_owned());
            if let Some(cause) = trouble.as_ref().filter(|_| trouble != self.trouble) {
                log::warn!("{}: {cause}; the layer is empty for now", path::escaped(&self.path));
            }
            self.trouble = trouble;
            scanned.unwrap_or_else(|_| Arc::new(LooseFolder::empty()))
        } else if self.trouble.is_none() {
            Scan::new(context, self.id, &self.root.real, changes).update(&self.root)
        } else {
            return false;
        };
        !Arc::ptr_eq(&std::mem::replace(&mut self.root, root), &self.root)
    }

    fn scan(&mut self, context: &Arc<Context>, changes: &Changes) -> Result<Arc<LooseFolder>> {
        self.visited.clear();
        let (real, metadata) = context.disk.resolve(&self.path, &mut self.visited)?;
        if !metadata.is_dir() {
            return Err(Error::unsupported("not a folder"));
        }
        let mut scan = Scan::new(context, self.id, &real, changes);
        let root = scan.folder(real.clone(), &metadata, Some(&self.root));
        Ok(root.inspect_err(|error| scan.retry_after(error, &real))?)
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

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    /// Names the folders that must be watched to notice any change to the layer.
    pub fn folders(&self, name: &mut dyn FnMut(&Path)) {
        name_folders_above(&self.visited, name);
        self.root.folders(name);
    }
}

fn name_folders_above(visited: &VisitedPaths, name: &mut dyn FnMut(&Path)) {
    visited.iter().flat_map(|real| real.ancestors().skip(1)).for_each(name);
}

impl LooseFolder {
    fn empty() -> Self {
        let real = PathBuf::new();
        Self { real, modified: UNIX_EPOCH, mode: 0o755, entries: vec![], has_links: false }
    }

    fn find(&self, name: &[u8]) -> Option<&Entry> {
        let at = self.entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok()?;
        Some(&self.entries[at])
    }

    /// Every file at any depth, with its path below `prefix`.
    pub fn visit(&self, prefix: &[u8], visitor: &mut dyn FnMut(&[u8], &File)) {
        for entry in &self.entries {
            match &entry.item {
                Item::File(file) => visitor(&path::join(prefix, &entry.name), file),
                Item::Folder(folder) => folder.visit(&path::join(prefix, &entry.name), visitor),
                Item::Skipped(_) => {}
            }
        }
    }

    fn folders(&self, name: &mut dyn FnMut(&Path)) {
        name(&self.real);
        for entry in &self.entries {
            entry.visited.iter().for_each(|visited| name_folders_above(visited, name));
            if let Item::Folder(folder) = &entry.item {
                folder.folders(name);
            }
        }
    }
}

impl Entry {
    fn is_same(&self, other: &Self) -> bool {
        let same_item = match (&self.item, &other.item) {
            (Item::File(a), Item::File(b)) => a.serial() == b.serial(),
            (Item::Folder(a), Item::Folder(b)) => Arc::ptr_eq(a, b),
            (Item::Skipped(a), Item::Skipped(b)) => Arc::ptr_eq(a, b),
            _ => false,
        };
        same_item && self.name == other.name && self.visited == other.visited
    }

    fn has_links(&self) -> bool {
        self.visited.is_some() || matches!(&self.item, Item::Folder(folder) if folder.has_links)
    }
}

/// One pass over one layer.
struct Scan<'a> {
    context: &'a Arc<Context>,
    layer: LayerId,
    root: &'a Path,
    changes: &'a Changes,
    /// The real paths of the folders from the root down to the one being read.
    above: Vec<PathBuf>,
    folders_read: usize,
}

impl<'a> Scan<'a> {
    fn new(
        context: &'a Arc<Context>,
        layer: LayerId,
        root: &'a Path,
        changes: &'a Changes,
    ) -> Self {
        Self { context, layer, root, changes, above: Vec::new(), folders_read: 0 }
    }

    /// Reads a folder and all below it.
    fn folder(
        &mut self,
        real: PathBuf,
        metadata: &Metadata,
        old: Option<&Arc<LooseFolder>>,
    ) -> io::Result<Arc<LooseFolder>> {
        self.folders_read += 1;
        if self.above.len() >= limits::DEPTH || self.folders_read > limits::FOLDERS {
            return Err(io::Error::other("over the limit on the depth or the number of folders"));
        }
        // The listing is closed before the descent, so that depth costs no descriptors.
        let disk = &self.context.disk;
        let mut found = Vec::new();
        for entry in disk.list(&real)? {
            let entry = entry?;
            let name = entry.file_name();
            let path = real.join(&name);
            let metadata =
                if disk.is_cover(&path) { disk.metadata(&path) } else { entry.metadata() };
            found.push((name, path, metadata));
        }
        found.sort_unstable_by(|a, b| path::bytes(&a.0).cmp(path::bytes(&b.0)));

        self.above.push(real.clone());
        let examine = |(name, path, metadata): (std::ffi::OsString, _, _)| {
            self.entry(&name, path, metadata, old.and_then(|old| old.find(path::bytes(&name))))
        };
        let entries = found.into_iter().filter_map(examine).collect();
        self.above.pop();
        Ok(Self::finish(real, Some(metadata), entries, old))
    }

    /// Reads only what the changes point at.
    fn update(&mut self, old: &Arc<LooseFolder>) -> Arc<LooseFolder> {
        let (changes, disk) = (self.changes, &self.context.disk);
        let here = changes.at(&old.real);
        if here.is_none() && !old.has_links {
            return old.clone();
        }
        let mut marked: Vec<&[u8]> =
            here.iter().flat_map(|at| at.marked()).map(path::bytes).collect();
        marked.sort_unstable();

        self.above.push(old.real.clone());
        let (mut entries, mut stale) = (Vec::with_capacity(old.entries.len()), marked.clone());
        for entry in old.entries.iter().filter(|entry| marked.binary_search(&&*entry.name).is_err())
        {
            if entry.visited.iter().any(|visited| visited.iter().any(|real| changes.touch(real))) {
                stale.push(&entry.name);
            } else if let Item::Folder(folder) = &entry.item {
                entries.push(Entry { item: Item::Folder(self.update(folder)), ..entry.clone() });
            } else {
                entries.push(entry.clone());
            }
        }
        for name in stale {
            let path = old.real.join(path::to_os(name));
            let metadata = disk.metadata(&path);
            entries.extend(self.entry(&path::to_os(name), path, metadata, old.find(name)));
        }
        self.above.pop();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let metadata = (!marked.is_empty()).then(|| disk.metadata(&old.real).ok()).flatten();
        Self::finish(old.real.clone(), metadata.as_ref(), entries, Some(old))
    }

    /// With no `metadata`, the folder keeps the time and mode of `old`.
    fn finish(
        real: PathBuf,
        metadata: Option<&Metadata>,
        entries: Vec<Entry>,
        old: Option<&Arc<LooseFolder>>,
    ) -> Arc<LooseFolder> {
        let now = metadata.map(|metadata| (Stamp::of(metadata).modified, disk::mode(metadata)));
        let (modified, mode) =
            now.or(old.map(|old| (old.modified, old.mode))).unwrap_or((UNIX_EPOCH, 0o755));
        let unchanged = old.filter(|old| {
            (&old.real, old.modified, old.mode) == (&real, modified, mode)
                && old.entries.len() == entries.len()
                && old.entries.iter().zip(&entries).all(|(a, b)| a.is_same(b))
        });
        unchanged.cloned().unwrap_or_else(|| {
            let has_links = entries.iter().any(Entry::has_links);
            Arc::new(LooseFolder { real, modified, mode, entries, has_links })
        })
    }

    /// `None` if nothing is there any more.
    fn entry(
        &mut self,
        name: &OsStr,
        path: PathBuf,
        metadata: io::Result<Metadata>,
        old: Option<&Entry>,
    ) -> Option<Entry> {
        let (old, mut visited) = (old.map(|old| &old.item), None);
        let item = match metadata {
            Ok(link) if link.is_symlink() => {
                match self.follow(&path, visited.insert(VisitedPaths::new())) {
                    Ok((real, metadata)) => self.item(real, &metadata, old),
                    Err(cause) => Some(skip(path, cause, false, old)),
                }
            }
            Ok(metadata) => self.item(path, &metadata, old),
            Err(error) => self.unreadable(path, error, old),
        };
        Some(Entry { name: path::bytes(name).into(), item: item?, visited: visited.map(Arc::new) })
    }

    /// Where a link leads, or why it is not followed.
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
        } else if self.context.confine && !real.starts_with(self.root) {
            Err("a link that leaves its layer, which allow_other forbids".into())
        } else {
            Ok((real, metadata))
        }
    }

    fn item(&mut self, real: PathBuf, metadata: &Metadata, old: Option<&Item>) -> Option<Item> {
        if metadata.is_file() {
            return Some(Item::File(self.file(real, metadata, old)));
        }
        if !metadata.is_dir() {
            return Some(skip(real, "a device, a pipe or a socket".into(), false, old));
        }
        if self.context.disk.is_another_mount(&real, metadata) {
            return Some(skip(real, "another arcfs mount".into(), false, old));
        }
        let old_folder = if let Some(Item::Folder(folder)) = old { Some(folder) } else { None };
        match self.folder(real.clone(), metadata, old_folder) {
            Ok(folder) => Some(Item::Folder(folder)),
            Err(error) => self.unreadable(real, error, old),
        }
    }

    fn file(&self, real: PathBuf, metadata: &Metadata, old: Option<&Item>) -> File {
        if let Some(Item::File(file @ File::Loose(old))) = old {
            // A write sets the times before it copies the bytes, so equal stamps prove nothing.
            let (now, written) = (Stamp::of(metadata), self.changes.write(&real).is_some());
            if old.stamp == now && old.real == real && !written {
                return file.clone();
            }
            if old.stamp != now && old.stamp.same_file(&now) && written {
                old.retire();
            }
        }
        File::Loose(Arc::new(LooseFile::new(self.context, self.layer, real, metadata)))
    }

    fn unreadable(&self, real: PathBuf, error: io::Error, old: Option<&Item>) -> Option<Item> {
        self.retry_after(&error, &real);
        let is_there = !disk::is_absence(&error);
        is_there.then(|| skip(real, Error::from(error).cause().into(), true, old))
    }

    fn retry_after(&self, error: &io::Error, real: &Path) {
        if let Some(observer) =
            self.context.disk.observer.as_ref().filter(|_| disk::is_shortage(error))
        {
            self.context.descriptors.release();
            observer.retry(real);
        }
    }
}

/// Keeps the old item if the cause is the same, so that it is reported once.
fn skip(path: PathBuf, cause: String, is_unread: bool, old: Option<&Item>) -> Item {
    match old {
        Some(item @ Item::Skipped(old)) if old.cause == cause => item.clone(),
        _ => {
            Item::Skipped(Arc::new(Skipped { path, cause, is_unread, was_reported: false.into() }))
        }
    }
}
