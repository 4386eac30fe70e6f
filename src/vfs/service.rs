//! Defines [`Vfs`], opens its layers, and starts its background threads.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::ahead::prefetch::{Prefetch, SendGate};
use super::cache::leases::Leases;
use super::follow::live::LiveTree;
use super::verify::damage::DamageLog;
use super::verify::running_checks::RunningChecks;
use super::{Ino, Notifier, Settings, spawn};
use crate::disk::watcher::Watcher;
use crate::disk::{self, CoveredFolder, Disk};
use crate::engine::{self, Game, Opened};
use crate::error::{Error, Result};
use crate::layer::loose::descriptors;
use crate::layer::{File, LooseFolder};
use crate::path::Case;
use crate::trace::{Event, Trace};
use crate::tree::{Options, Roles, Stack, Totals};

/// The most distinct messages that `warn_once` and `inform_once` log, which bounds the memory that
/// they use.
const MOST_WARNINGS: usize = 1000;

/// The file system that a front end serves: a live tree, with the caches and checks that serving it
/// needs. Any number of threads may call it at once, since each field has its own lock.
pub struct Vfs {
    pub settings: Settings,
    pub case: Case,
    pub(super) roles: Roles,
    pub(super) live: Arc<LiveTree>,
    pub(super) leases: Leases,
    pub(super) prefetch: Option<Prefetch>,
    pub(super) checks: RunningChecks,
    pub(super) damage: DamageLog,
    pub(super) sending: SendGate,
    /// The folder of `--write` as it was at mounting, from which `status` works out what has been
    /// written since.
    pub(super) write_folder_at_start: Option<Arc<LooseFolder>>,
    /// Whether the game's own files and those of the write folder match in any letter case.
    pub ignores_real_case: bool,
    /// What is known of the game, if this tree is mounted over a game's folder by `play`.
    pub game: Option<Arc<Game>>,
    pub(super) adds_previews: bool,
    /// Whether the trace names the entries that a game reads from its virtual archive. Prefetching
    /// is then off, since a prefetch would be recorded as a read by the game.
    pub traces_entries: bool,
    warnings: Mutex<HashSet<String>>,
}

impl Vfs {
    /// Opens the layers. `cover` is the folder that the tree will be mounted on, if any.
    pub fn open(
        mut options: Options,
        settings: Settings,
        watcher: Arc<dyn Watcher>,
        cover: Option<CoveredFolder>,
    ) -> Result<Self> {
        // The trace file is hidden. If it lay in a loose layer, each line written to it would be a
        // change that adds another line.
        options.hidden.extend(settings.trace.as_deref().map(disk::real_path).transpose()?);
        options.reading.traces = settings.trace.is_some();
        let disk = Disk { cover: cover.map(Arc::new), observer: Some(watcher.clone()) };
        let Opened { stack, game } = engine::open(&options, disk)?;
        stack.report_warnings(settings.strict)?;
        let roles = stack.roles();
        let loose = |id: Option<_>| stack.layer(id?)?.loose();
        let ignores_real_case = stack.ignores_real_case(options.case);

        let case = stack.rules().case;
        let write_folder_at_start = loose(roles.write_folder).map(|layer| layer.root().clone());
        let trace = settings.trace.as_deref().map(Trace::create).transpose()?.map(Arc::new);
        if let Some(trace) = trace.clone() {
            let record = move |path: &[u8]| trace.record(Event::Open, path);
            _ = stack.context().on_entry_read.set(Box::new(record));
        }
        let traces_entries = trace.is_some() && roles.plays && roles.game_archive.is_some();
        let prefetches = settings.caches() && !settings.without_prefetch && !traces_entries;
        let live = LiveTree::new(stack, watcher, trace, !settings.caches());
        Ok(Self {
            // Leases may use three quarters of the process's descriptors. The rest are left for
            // archives, recently read files and scans.
            leases: Leases::new((descriptors::limit() * 3 / 4).saturating_sub(64)),
            prefetch: prefetches.then(Prefetch::default),
            live: Arc::new(live),
            checks: RunningChecks::default(),
            damage: DamageLog::default(),
            sending: SendGate::default(),
            warnings: Mutex::default(),
            adds_previews: options.previews,
            traces_entries,
            case,
            roles,
            write_folder_at_start,
            ignores_real_case,
            game,
            settings,
        })
    }

    /// Starts the background threads, which watch the disk and send invalidations to `notifier`.
    /// The threads run until the process ends.
    pub fn start(self: &Arc<Self>, notifier: Arc<dyn Notifier>) -> io::Result<()> {
        let start = |name, work: fn(&Self, &dyn Notifier)| {
            let vfs = self.clone();
            let notifier = notifier.clone();
            spawn(name, move || work(&vfs, &*notifier))
        };
        start("watch", |vfs, _| vfs.live.run())?;
        start("invalidate", |vfs, notifier| vfs.live.run_invalidator(notifier))?;
        start("leases", |vfs, notifier| vfs.leases.run(&vfs.live.context, notifier))?;
        start("check", |vfs, _| vfs.checks.run(&vfs.damage))?;
        start("prefetch", |vfs, notifier| {
            if let Some(prefetch) = &vfs.prefetch {
                vfs.run_prefetch(prefetch, notifier);
            }
        })
    }

    /// A copy of the stack as it is now.
    pub fn stack(&self) -> Stack {
        self.live.state().stack.clone()
    }

    /// Whether the mount needs an OPEN request for each open. Otherwise the kernel is told to skip
    /// those requests, which saves a round trip for each file.
    pub fn needs_opens(&self) -> bool {
        !self.settings.caches() || self.live.trace.is_some()
    }

    pub fn is_a_game(&self) -> bool {
        self.game.is_some()
    }

    pub fn is_prefetching(&self) -> bool {
        self.prefetch.as_ref().is_some_and(Prefetch::is_busy)
    }

    pub fn totals(&self) -> Totals {
        self.live.inodes().root().totals
    }

    /// The snapshot's file that `ino` stands for. The result is `None` for a folder, and for a real
    /// file of a writable tree.
    pub(super) fn file(&self, ino: Ino) -> Option<File> {
        self.live.inodes().file(ino).map(|inode| inode.file.clone())
    }

    /// The path of an inode, in the spelling by which it was last asked for.
    pub(super) fn path(&self, ino: Ino) -> Option<Vec<u8>> {
        self.live.inodes().path(ino)
    }

    /// The path of an inode in the letter case that a listing shows.
    pub(super) fn listed_path(&self, ino: Ino) -> Option<Vec<u8>> {
        let asked = self.path(ino)?;
        let root = self.live.inodes().root().clone();
        let listed = root.find_path(&asked).map(|(listed, _)| listed);
        Some(listed.unwrap_or(asked))
    }

    pub(super) fn warn_once(&self, warning: String) {
        self.log_once(log::Level::Warn, warning);
    }

    pub(super) fn inform_once(&self, message: String) {
        self.log_once(log::Level::Info, message);
    }

    fn log_once(&self, level: log::Level, message: String) {
        let mut logged = self.warnings.lock();
        if logged.len() < MOST_WARNINGS && logged.insert(message.clone()) {
            log::log!(level, "{message}");
        }
    }

    /// Logs why a file could not be read, and gives the error for the kernel.
    pub(super) fn log_failure(&self, error: Error) -> io::Error {
        self.warn_once(error.to_string());
        io::ErrorKind::Other.into()
    }
}
