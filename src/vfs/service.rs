//! The live tree as a front end holds it: opening it, and starting its threads.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::damage::DamageLog;
use super::leases::Leases;
use super::live::LiveTree;
use super::prefetch::Prefetch;
use super::streaming::StreamingChecks;
use super::upper::{Handle, UpperFile};
use super::write_layer::WriteLayer;
use super::{Client, Ino, Settings, Watcher, spawn};
use crate::derive::game::Engine;
use crate::derive::previews::Previews;
use crate::disk::{self, CoveredFolder, Disk};
use crate::error::{Error, Result};
use crate::inspect::trace::Trace;
use crate::inspect::{info, misses, mods};
use crate::layer::{File, Layer, descriptors};
use crate::path::{Case, Escaped, escaped};
use crate::tree::{Folder, Options, Stack, Totals};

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
    pub(super) streaming: StreamingChecks,
    pub(super) damage: DamageLog,
    pub(super) write_layer: Option<WriteLayer>,
    /// Set if the tree stands in for a game's folder.
    pub(super) engine: Option<Arc<Engine>>,
    #[cfg(unix)]
    pub(super) adds_previews: bool,
    client: OnceLock<Arc<dyn Client>>,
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
        options.is_long_lived = true;
        let mut stack = Stack::open(
            &options,
            Disk { cover: cover.map(Arc::new), observer: Some(watcher.clone()) },
        )?;
        stack.check_volume_name()?;
        if stack.context().imports {
            Previews::add_to(&mut stack, options.previews)?;
        }
        let engine = options.plays.then(|| Engine::adapt(&mut stack)).transpose()?;
        stack.report_warnings(settings.strict)?;
        match &engine {
            Some(engine) => introduce(engine, &stack),
            None => info::log_naming(&stack),
        }
        misses::report(&stack);

        let (case, roles) = (stack.rules().case, stack.roles());
        let id = roles.write_folder.or(roles.game_folder.filter(|_| options.plays));
        let write_layer = id.and_then(|id| stack.layer(id)?.loose()).map(|layer| {
            WriteLayer::new(layer.id(), roles.write_folder.is_none(), layer.root().clone(), case)
        });
        // Content that is sent ahead could overwrite what a program has written since.
        let prefetches =
            settings.caches() && !settings.without_prefetch && roles.write_folder.is_none();
        let trace = settings.trace.as_deref().map(Trace::create).transpose()?;
        let live = LiveTree::new(stack, watcher, trace, !settings.caches(), id);
        live.inodes.lock().takes_backslashes =
            engine.as_ref().is_some_and(|it| it.takes_backslashes());
        Ok(Self {
            // The rest are for archives, the latest reads, and scanning.
            leases: Leases::new((descriptors::limit() * 3 / 4).saturating_sub(64)),
            prefetch: prefetches.then(Prefetch::default),
            live: Arc::new(live),
            streaming: StreamingChecks::default(),
            damage: DamageLog::default(),
            client: OnceLock::new(),
            warnings: Mutex::default(),
            #[cfg(unix)]
            adds_previews: options.previews,
            case,
            write_layer,
            engine,
            settings,
        })
    }

    /// Starts the threads that follow the disk and keep `client` up to date. They never end.
    pub fn start(self: &Arc<Self>, client: Arc<dyn Client>) -> io::Result<()> {
        let start = |name, work: fn(&Self, &dyn Client)| {
            let (vfs, client) = (self.clone(), client.clone());
            spawn(name, move || work(&vfs, &*client))
        };
        self.client.get_or_init(|| client.clone());
        start("watch", |vfs, _| {
            vfs.live.run(|| vfs.write_layer.iter().for_each(|it| it.flush_in_batches(&vfs.live)))
        })?;
        start("invalidate", |vfs, client| vfs.live.invalidator.run(&vfs.live.inodes, client))?;
        start("leases", |vfs, client| vfs.leases.run(&vfs.live.context, client))?;
        start("check", |vfs, _| vfs.streaming.run(&vfs.damage))?;
        start("prefetch", |vfs, client| {
            if let Some(prefetch) = &vfs.prefetch {
                vfs.run_prefetch(prefetch, client);
            }
        })
    }

    /// Whether the client must tell of each open.
    pub fn needs_opens(&self) -> bool {
        !self.settings.caches() || self.live.trace.is_some()
    }

    pub fn is_writable(&self) -> bool {
        self.write_layer.is_some()
    }

    pub fn is_a_game(&self) -> bool {
        self.engine.is_some()
    }

    pub fn is_prefetching(&self) -> bool {
        self.prefetch.as_ref().is_some_and(Prefetch::is_busy)
    }

    pub fn totals(&self) -> Totals {
        self.live.inodes.lock().root().totals
    }

    /// The version that `ino` stands for, unless it is a folder or a file of the write layer.
    pub(super) fn file(&self, ino: Ino) -> Option<File> {
        self.live.inodes.lock().file(ino).map(|inode| inode.file.clone())
    }

    pub(super) fn upper(&self, ino: Ino) -> Option<Arc<UpperFile>> {
        self.write_layer.as_ref().and_then(|_| self.live.inodes.lock().upper(ino).cloned())
    }

    pub(super) fn is_upper(&self, file: &File) -> bool {
        file.loose().is_some() && self.live.write_layer == Some(file.layer())
    }

    /// In the spelling by which it was last asked for.
    pub(super) fn path(&self, ino: Ino) -> Option<Vec<u8>> {
        self.live.inodes.lock().path(ino)
    }

    /// As `ls` prints it.
    pub(super) fn listed_path(&self, ino: Ino) -> Option<Vec<u8>> {
        let (asked, root) = (self.path(ino)?, self.live.inodes.lock().root().clone());
        let listed = root.descend(asked.split(|&byte| byte == b'/')).map(|(listed, _)| listed);
        Some(listed.unwrap_or(asked))
    }

    /// The way to the write layer's own part of a folder, if it has one.
    pub(super) fn own_folder_reach(&self, folder: &Folder) -> Option<PathBuf> {
        Some(
            self.live
                .context
                .disk
                .reach(&folder.loose_part(self.live.write_layer?)?.real)
                .into_owned(),
        )
    }

    pub(super) fn open_upper(
        &self,
        ino: Ino,
        file: &UpperFile,
        for_writing: bool,
    ) -> io::Result<Arc<Handle>> {
        let _unmoved = self.write_layer.as_ref().map(|layer| layer.paths.read());
        file.open(for_writing).inspect(|handle| self.hold(ino, file, handle))
    }

    /// Keeps a file of the write layer open while it is in use.
    pub(super) fn hold(&self, ino: Ino, file: &UpperFile, handle: &Arc<Handle>) {
        let cannot_be_reopened =
            || handle.file.metadata().is_ok_and(|it| disk::mode(&it) & 0o600 != 0o600);
        if !self.leases.grant(ino, None, handle, Instant::now()) && cannot_be_reopened() {
            file.pin();
        }
    }

    /// Brings the tree up to date with the client's own changes.
    pub(super) fn flush_writes(&self) {
        if let Some(layer) = self.write_layer.as_ref().filter(|layer| layer.has_pending()) {
            layer.flush(&self.live, &layer.namespace.lock());
        }
    }

    /// The client knows that it took a folder away only under the one spelling that it used.
    pub(super) fn expire_spellings(&self, spellings: Vec<Ino>) {
        let Some(client) = self.client.get().filter(|_| spellings.len() > 1) else { return };
        client.expire_all_names();
        let folders = self.live.inodes.lock().with_subfolders(spellings);
        folders.into_iter().for_each(|ino| client.expire_attributes(ino));
    }

    pub(super) fn warn_once(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MOST_WARNINGS && warnings.insert(warning.clone()) {
            log::warn!("{warning}");
        }
    }

    /// Logs why a file could not be read, and gives the error for the client.
    pub(super) fn log_failure(&self, error: Error) -> io::Error {
        self.warn_once(error.to_string());
        io::ErrorKind::Other.into()
    }
}

/// Says which engine was found, and what each mod changes.
fn introduce(engine: &Engine, stack: &Stack) {
    let path = |id: Option<_>| id.and_then(|id| stack.layer(id)).map(Layer::path).map(escaped);
    let roles = stack.roles();
    let case = if stack.rules().case == Case::Sensitive { "; letter case matters" } else { "" };
    path(roles.game_folder).inspect(|folder| log::info!("{folder}: {}{case}", engine.name()));
    if let (Engine::Other, Some(stray)) = (engine, mods::stray_archive(stack)) {
        let cause = "is not where its engine would look, and is not opened";
        log::info!(
            "note: {} {cause}; is GAME the folder that has the game's program?",
            Escaped(&stray)
        );
    }
    mods::describe(stack).iter().for_each(|line| log::info!("{line}"));
    path(roles.write_folder).inspect(|folder| {
        log::info!("{folder}: takes every write, so the game's saves go there too")
    });
}
