//! A live tree over a scratch folder, with a fake kernel and a fake watcher. The test itself takes
//! each step that a thread would, at a time of its choosing.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;

use super::{Found, Ino, Notifier, ROOT, Settings, Vfs, WorkerBuffers};
use crate::disk::changes::{Change, DiskChanges};
use crate::disk::history::History;
use crate::disk::watcher::Watcher;
use crate::disk::{Interest, Observer};
use crate::layer::{Kind, Spec};
use crate::path;
use crate::tree::Options;

/// Reports the changes that a test gives it.
#[derive(Default)]
pub struct FakeWatcher {
    changes: Mutex<DiskChanges>,
    pub panics: AtomicBool,
}

impl Observer for FakeWatcher {
    fn watch(&self, _: &Path, _: &Path, _: Interest) {}

    fn retry(&self, _: &Path) {}

    fn is_another_mount(&self, _: &Path) -> bool {
        false
    }

    fn history(self: Arc<Self>, _: &Path) -> Option<History> {
        None
    }
}

impl Watcher for FakeWatcher {
    fn wait(&self, _: Option<Duration>) {}

    fn wake(&self) {}

    fn take_changes(&self) -> DiskChanges {
        assert!(!self.panics.load(Ordering::SeqCst), "the test asked for this panic");
        std::mem::take(&mut self.changes.lock())
    }

    fn needs_polling(&self) -> bool {
        false
    }

    fn poll(&self, _: &mut DiskChanges) {}

    fn has_many_new_watches(&self) -> bool {
        false
    }

    fn folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn stop_watching(&self, _: &HashSet<PathBuf>) {}
}

/// Writes down what it is told, as `drop NAME`, `expire NAME`, `refresh` or `forget`.
#[derive(Default)]
pub struct FakeKernel(pub Mutex<Vec<String>>);

impl Notifier for FakeKernel {
    fn drop_name(&self, _: Ino, name: &[u8]) {
        self.0.lock().push(format!("drop {}", path::text(name)));
    }

    fn expire_name(&self, _: Ino, name: &[u8]) {
        self.0.lock().push(format!("expire {}", path::text(name)));
    }

    fn refresh(&self, _: Ino) {
        self.0.lock().push("refresh".into());
    }

    fn forget_unused(&self, files: &[Ino]) -> bool {
        self.0.lock().extend(files.iter().map(|_| "forget".into()));
        true
    }

    fn store(&self, _: Ino, _: u64, _: &[u8]) {}
}

pub struct Scene {
    pub vfs: Arc<Vfs>,
    pub watcher: Arc<FakeWatcher>,
    pub notifier: FakeKernel,
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scene {
    pub fn with(files: &[(&str, impl AsRef<[u8]>)], layers: &[&str], settings: Settings) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let watcher = Arc::new(FakeWatcher::default());
        let root = folder.path().canonicalize().unwrap();
        for (path, content) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), content).unwrap();
        }
        let layers = layers.iter().map(|layer| Spec::new(Kind::Source, root.join(layer))).collect();
        let vfs = Vfs::open(
            Options { layers, purpose: crate::layer::Purpose::Serve, ..Options::default() },
            settings,
            watcher.clone(),
            None,
        );
        Self {
            vfs: Arc::new(vfs.unwrap()),
            watcher,
            notifier: FakeKernel::default(),
            root,
            _folder: folder,
        }
    }

    /// Saves by rename, or with `None` deletes, and has the watcher report it.
    pub fn save(&self, path: &str, content: Option<&[u8]>) {
        let new = self.root.join("new");
        let target = self.root.join(path);
        match content {
            Some(content) => fs::write(&new, content).and_then(|()| fs::rename(new, target)),
            None => fs::remove_file(target),
        }
        .unwrap();
        self.report(path, Change::Unknown);
    }

    pub fn report(&self, path: &str, change: Change) {
        self.watcher.changes.lock().add(&self.root.join(path), change);
    }

    pub fn report_arrival(&self, path: &str) {
        self.watcher.changes.lock().add_arrival(&self.root.join(path), Change::Unknown);
    }

    /// Does what the watch thread would at this time. Returns how many reloads it tried.
    pub fn advance(&self, now: Instant) -> usize {
        let live = &self.vfs.live;
        live.take_in_changes(&mut live.state(), now);
        let attempts = live.state().start_reloads(now);
        let count = attempts.len();
        for attempt in attempts {
            live.reload(attempt);
        }
        count
    }

    /// Sends the invalidations that are due at this time, and returns them.
    pub fn told(&self, now: Instant) -> Vec<String> {
        while self.vfs.live.step_invalidator(now, &self.notifier) {}
        std::mem::take(&mut self.notifier.0.lock())
    }

    pub fn lookup(&self, path: &str) -> Found {
        let (folder, name) =
            path.rsplit_once('/').map_or((ROOT, path), |(folder, name)| (self.ino(folder), name));
        self.vfs.lookup(folder, name.as_bytes()).unwrap()
    }

    pub fn ino(&self, path: &str) -> Ino {
        self.lookup(path).attributes.unwrap().ino
    }

    pub fn read(&self, ino: Ino, offset: u64, length: u32) -> Option<Vec<u8>> {
        self.vfs.read(ino, offset, length, 0, &mut WorkerBuffers::default()).ok().map(Vec::from)
    }

    /// Up to `count` names of the root from `offset` on, and the offset after them.
    pub fn list(&self, mut offset: u64, count: usize) -> (Vec<String>, u64) {
        let mut names = Vec::new();
        let listed = self.vfs.list(ROOT, offset, (count, |_| 1), true, |line| {
            names.push(path::text(line.name));
            offset = line.next_offset;
        });
        listed.map(|()| (names, offset)).unwrap()
    }
}

pub fn cecal<'a>(entries: impl IntoIterator<Item = (impl AsRef<str>, &'a [u8])>) -> Vec<u8> {
    let mut toc = crate::archive::writer::Toc::default();
    let mut data = Vec::new();
    for (path, content) in entries {
        toc.push(
            path.as_ref().as_bytes(),
            content.len() as u64,
            xxhash_rust::xxh3::xxh3_128(content),
        );
        data.extend(content);
    }
    let (header, toc) = toc.finish();
    [header, data, toc].concat()
}
