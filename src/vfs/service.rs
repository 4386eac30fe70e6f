//! The live tree as a front end holds it: opening it, and starting its threads.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::ahead::prefetch::{Prefetch, SendGate};
use super::cache::leases::Leases;
use super::follow::live::LiveTree;
use super::verify::damage::DamageLog;
use super::verify::running_checks::RunningChecks;
use super::{Client, Ino, Settings, spawn};
use crate::disk::watcher::Watcher;
use crate::disk::{self, CoveredFolder, Disk};
use crate::engine::{self, Game, Opened};
use crate::error::{Error, Result};
use crate::layer::loose::descriptors;
use crate::layer::{File, LooseFolder};
use crate::path::Case;
use crate::trace::Trace;
use crate::tree::{Options, Stack, Totals};

/// Past this many, further warnings about writes are not logged.
const MOST_WARNINGS: usize = 1000;

/// A live tree, with all that serving it takes. Any number of threads may call it at once. Each
/// part has its own lock.
pub struct Vfs {
    pub settings: Settings,
    pub case: Case,
    pub(super) live: Arc<LiveTree>,
    pub(super) leases: Leases,
    pub(super) prefetch: Option<Prefetch>,
    pub(super) checks: RunningChecks,
    pub(super) damage: DamageLog,
    pub(super) sending: SendGate,
    /// The folder of `--write`, as it was when the tree was opened.
    pub(super) write_folder_at_start: Option<Arc<LooseFolder>>,
    /// Whether the game's own files and those of the write folder match in any letter case.
    pub ignores_real_case: bool,
    /// The game, if the tree stands in for a game's folder.
    pub game: Option<Arc<Game>>,
    pub(super) adds_previews: bool,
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
        // In a loose layer, the trace would otherwise record its own growth.
        options.hidden.extend(settings.trace.as_deref().map(disk::real_path).transpose()?);
        let disk = Disk { cover: cover.map(Arc::new), observer: Some(watcher.clone()) };
        let Opened { stack, game } = engine::open(&options, disk)?;
        stack.report_warnings(settings.strict)?;
        let roles = stack.roles();
        let loose = |id: Option<_>| stack.layer(id?)?.loose();
        let ignores_real_case = stack.ignores_real_case(options.case);

        let case = stack.rules().case;
        let write_folder_at_start = loose(roles.write_folder).map(|layer| layer.root().clone());
        let prefetches = settings.caches() && !settings.without_prefetch;
        let trace = settings.trace.as_deref().map(Trace::create).transpose()?;
        let live = LiveTree::new(stack, watcher, trace, !settings.caches());
        Ok(Self {
            // The rest are for archives, the latest reads, and scanning.
            leases: Leases::new((descriptors::limit() * 3 / 4).saturating_sub(64)),
            prefetch: prefetches.then(Prefetch::default),
            live: Arc::new(live),
            checks: RunningChecks::default(),
            damage: DamageLog::default(),
            sending: SendGate::default(),
            warnings: Mutex::default(),
            adds_previews: options.previews,
            case,
            write_folder_at_start,
            ignores_real_case,
            game,
            settings,
        })
    }

    /// Starts the threads that follow the disk and keep `client` up to date. They never end.
    pub fn start(self: &Arc<Self>, client: Arc<dyn Client>) -> io::Result<()> {
        let start = |name, work: fn(&Self, &dyn Client)| {
            let vfs = self.clone();
            let client = client.clone();
            spawn(name, move || work(&vfs, &*client))
        };
        start("watch", |vfs, _| vfs.live.run())?;
        start("invalidate", |vfs, client| vfs.live.run_invalidator(client))?;
        start("leases", |vfs, client| vfs.leases.run(&vfs.live.context, client))?;
        start("check", |vfs, _| vfs.checks.run(&vfs.damage))?;
        start("prefetch", |vfs, client| {
            if let Some(prefetch) = &vfs.prefetch {
                vfs.run_prefetch(prefetch, client);
            }
        })
    }

    /// A copy of the stack as it is now.
    pub fn stack(&self) -> Stack {
        self.live.state().stack.clone()
    }

    /// Whether the client must tell of each open.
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

    /// The version that `ino` stands for, unless it is a folder or a real file.
    pub(super) fn file(&self, ino: Ino) -> Option<File> {
        self.live.inodes().file(ino).map(|inode| inode.file.clone())
    }

    /// The path of an inode, in the spelling by which it was last asked for.
    pub(super) fn path(&self, ino: Ino) -> Option<Vec<u8>> {
        self.live.inodes().path(ino)
    }

    /// The path of an inode, as `ls` prints it.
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

    /// Logs why a file could not be read, and gives the error for the client.
    pub(super) fn log_failure(&self, error: Error) -> io::Error {
        self.warn_once(error.to_string());
        io::ErrorKind::Other.into()
    }
}
