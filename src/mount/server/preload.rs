//! Saves the order in which a mount's files were read in the user's cache folder, and has the next
//! mount of the same archive preload them.
//!
//! The saved file is only a hint. It is a list of paths, each ended by a NUL, and a path that the
//! tree lacks is skipped. So no content of the file can do harm, and a failure to read or write it
//! costs only speed.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, statat};

use crate::linux::mounts::Mounted;
use crate::linux::namespace;
use crate::mount::fuse::Kernel;
use crate::vfs::{Vfs, spawn};
use crate::{disk, path};

const LARGEST_HINT: usize = 2 << 20;
/// The most hint files that are kept. The oldest are removed first.
const MOST_HINTS: usize = 32;
/// How often the preload checks that the mount still exists. The server cannot end until the
/// preload has noticed an unmount.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

/// The hint file of one live tree.
pub struct Hint {
    vfs: Arc<Vfs>,
    file: PathBuf,
}

impl Hint {
    /// Reads the saved order and gives it to the tree. The file is named after the tree's main
    /// source alone, so that the order survives a change of mods.
    pub fn read(vfs: &Arc<Vfs>) -> Option<Self> {
        let given = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute());
        let cache = given.or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
        let name = xxhash_rust::xxh3::xxh3_64(path::bytes(&vfs.main_source()));
        let file = cache.join(format!("arcfs/order/{name:016x}"));
        let bytes =
            disk::open(&file).and_then(|source| source.head(LARGEST_HINT)).unwrap_or_default();
        let paths = bytes.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        vfs.follow_order(paths.map(Into::into).collect()).then(|| Self { vfs: vfs.clone(), file })
    }

    /// Starts the preload thread. The kernel accepts content only for inodes that it has, so the
    /// thread looks each file up through the mount first.
    pub fn start_fetching(&self, kernel: Arc<Kernel>, mounted: Mounted) -> io::Result<()> {
        let vfs = self.vfs.clone();
        spawn("preload", move || {
            let root = OnceLock::new();
            let looked = Mutex::new(Instant::now());
            vfs.preload(&*kernel, |path| {
                let root = root.get_or_init(|| {
                    namespace::open_detached(&mounted.point)
                        .inspect_err(|error| log::debug!("no preloading: {error}"))
                });
                let Ok(root) = root else { return false };
                kernel.send(|_| {
                    Ok(statat(root, &*path::to_os(path), AtFlags::SYMLINK_NOFOLLOW).map(drop)?)
                });
                let Some(mut looked) =
                    looked.try_lock().filter(|time| time.elapsed() > LOOK_INTERVAL)
                else {
                    return true;
                };
                *looked = Instant::now();
                matches!(mounted.find_again(), Ok(Some(_)))
            });
        })
    }

    pub fn write(self) -> io::Result<()> {
        let Some(paths) = self.vfs.next_order() else { return Ok(()) };
        let mut bytes = paths.join(&0);
        bytes.truncate(LARGEST_HINT);
        let folder = self.file.parent().unwrap_or(Path::new(""));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(&bytes)?;
        new.persist(&self.file)?;

        let mut all: Vec<_> = fs::read_dir(folder)?.flatten().collect();
        all.sort_by_cached_key(|entry| {
            std::cmp::Reverse(entry.metadata().and_then(|metadata| metadata.modified()).ok())
        });
        all.iter().skip(MOST_HINTS).try_for_each(|old| fs::remove_file(old.path()))
    }
}
