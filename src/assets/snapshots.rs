//! Keeps the tree of an `Assets` up to date with the disk. It uses no thread and no watcher, and looks at
//! the disk only when it is asked to.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::disk::Disk;
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::disk_file::DiskFile;
use crate::engine;
use crate::error::Result;
use crate::layer::{Archive, File, Layer};
use crate::path;
use crate::tree::{Folder, Options, Stack};

/// The newest stack, and the tree that the caller of `refresh` was last told about.
pub struct Snapshots {
    options: Options,
    current: RwLock<Arc<Stack>>,
    /// This lock is held for the whole of an update, so that only one runs at a time.
    reported: Mutex<Arc<Folder>>,
}

fn open(options: &Options) -> Result<Stack> {
    let stack = engine::open(options, Disk::default())?.stack;
    stack.report_warnings(false)?;
    Ok(stack)
}

impl Snapshots {
    pub fn new(options: Options) -> Result<Self> {
        let stack = Arc::new(open(&options)?);
        Ok(Self {
            options,
            reported: Mutex::new(stack.root().clone()),
            current: RwLock::new(stack),
        })
    }

    pub fn current(&self) -> Arc<Stack> {
        self.current.read().clone()
    }

    /// Scans the loose folders again. The changes are still reported by the next `refresh`.
    pub fn rescan(&self) -> Result<Arc<Stack>> {
        let _updating = self.reported.lock();
        Ok(self.publish(self.with_loose_folders_rescanned()?))
    }

    /// Takes in all changes, and returns the paths whose files differ from those at the last call.
    pub fn refresh(&self) -> Result<Vec<String>> {
        let mut reported = self.reported.lock();
        let old = self.current();
        let has_new_archive = old
            .layers()
            .iter()
            .filter_map(Layer::archive)
            .any(|layer| layer.stamps_now(old.context()) != *layer.stamps());
        let has_new_list = old.lists().iter().any(|list| list.has_changed(old.context()));
        let new = if has_new_archive || has_new_list {
            open(&self.options)?
        } else {
            self.with_loose_folders_rescanned()?
        };
        let root = self.publish(new).root().clone();

        let mut changed = Vec::new();
        reported.changes(&root, b"", &mut |path| {
            let both = reported.file_at(path).zip(root.file_at(path));
            if !both.is_some_and(|(old, new)| is_same(path, old, new)) {
                changed.push(path::text(path));
            }
        });
        changed.sort();
        changed.dedup();
        *reported = root;
        Ok(changed)
    }

    fn with_loose_folders_rescanned(&self) -> Result<Stack> {
        let mut stack = Stack::clone(&self.current());
        let mut changes = DiskChanges::default();
        for layer in stack.layers().iter().filter_map(Layer::loose) {
            layer.folders(&mut |folder| changes.add(folder, Change::Unknown));
        }
        stack.refresh(&changes, |_| true)?;
        // The warnings of a scan were logged when the layers were opened, and would be repeated at each call.
        stack.take_warnings();
        Ok(stack)
    }

    fn publish(&self, stack: Stack) -> Arc<Stack> {
        let stack = Arc::new(stack);
        *self.current.write() = stack.clone();
        stack
    }
}

/// Whether a file of a layer that was opened again is still what it was.
fn is_same(path: &[u8], old: &File, new: &File) -> bool {
    match (old, new) {
        (File::Loose(old), File::Loose(new)) => old.real == new.real && old.stamp == new.stamp,
        (File::Packed(old_archive, old_entry), File::Packed(new_archive, new_entry))
            if old_entry == new_entry && has_same_files(old_archive, new_archive) =>
        {
            true
        }
        _ => old.same_content(path, new).unwrap_or(false),
    }
}

fn has_same_files(old: &Archive, new: &Archive) -> bool {
    old.disk_files().iter().map(DiskFile::stamp).eq(new.disk_files().iter().map(DiskFile::stamp))
}
