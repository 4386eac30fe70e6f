//! The live tree as a front end sees it: starting it, and looking up names.

use std::io::{self, ErrorKind as IoKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attributes::forever_if;
use super::damage::DamageLog;
use super::inodes::{Inodes, MARKER};
use super::leases::{self, Leases};
use super::live::LiveTree;
use super::prefetch::Prefetch;
use super::streaming::StreamingChecks;
use super::{Attributes, Client, FOREVER, Found, Ino, Settings, Watcher, spawn};
use crate::disk::{self, CoveredFolder, Disk};
use crate::error::{ErrorKind, Result};
use crate::inspect::trace::{Event, Trace};
use crate::layer::{File, descriptors};
use crate::path::{self, Case, NAME_MAX};
use crate::source::Source;
use crate::tree::{Folder, Node, Options, Stack, Totals};

/// Wine takes a folder with this file to ignore case, and then skips its own search for other
/// spellings of a missing name.
const MARKER_NAME: &[u8] = b".ciopfs";
/// How long the name of a packed file is cached once there is no more room for lasting ones.
pub const BRIEFLY: Duration = Duration::from_millis(500);
/// How often a lookup reads a folder anew because its file has changed again.
const MOST_RECHECKS: usize = 8;

/// A live tree, with all that serving it takes. Any number of threads may call it at once. Each
/// part has its own lock, and no request holds one while it reads the disk.
pub struct Vfs {
    pub settings: Settings,
    pub case: Case,
    pub(super) live: Arc<LiveTree>,
    pub(super) leases: Leases,
    pub(super) prefetch: Option<Prefetch>,
    pub(super) streaming: StreamingChecks,
    pub(super) damage: DamageLog,
}

/// What must be learnt from the disk before a file is handed to the client.
#[derive(Default)]
pub(super) struct Opened {
    /// `None` if it could not be opened.
    size: Option<u64>,
    descriptor: Option<Arc<Source>>,
}

impl Opened {
    pub fn of(file: &File, may_have_grown: bool) -> Result<Self> {
        let descriptor = file.loose().map(|file| file.descriptor(may_have_grown)).transpose()?;
        Ok(Self { size: Some(file.size()?), descriptor })
    }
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
        let stack = Stack::open(
            &options,
            Disk { cover: cover.map(Arc::new), observer: Some(watcher.clone()) },
        )?;
        stack.check_volume_name()?;
        stack.report_warnings(settings.strict)?;
        crate::inspect::info::log_naming(&stack);

        let trace = settings.trace.as_deref().map(Trace::create).transpose()?;
        Ok(Self {
            case: stack.rules().case,
            // The rest are for archives, the latest reads, and scanning.
            leases: Leases::new((descriptors::limit() * 3 / 4).saturating_sub(64)),
            prefetch: (settings.caches() && !settings.without_prefetch).then(Prefetch::default),
            live: Arc::new(LiveTree::new(stack, watcher, trace, !settings.caches())),
            streaming: StreamingChecks::default(),
            damage: DamageLog::default(),
            settings,
        })
    }

    /// Starts the threads that follow the disk and keep `client` up to date. They never end.
    pub fn start(self: &Arc<Self>, client: Arc<dyn Client>) -> io::Result<()> {
        let start = |name, work: fn(&Self, &dyn Client)| {
            let (vfs, client) = (self.clone(), client.clone());
            spawn(name, move || work(&vfs, &*client))
        };
        start("watch", |vfs, _| vfs.live.run())?;
        start("invalidate", |vfs, client| vfs.live.invalidator.run(&vfs.live.inodes, client))?;
        start("leases", |vfs, client| vfs.leases.run(&vfs.live.context, client))?;
        start("check", |vfs, _| vfs.streaming.run(&vfs.damage))?;
        start("prefetch", |vfs, client| {
            if let Some(prefetch) = &vfs.prefetch {
                prefetch.run(&vfs.live.inodes, client);
            }
        })
    }

    /// Whether the client must tell of each open.
    pub fn needs_opens(&self) -> bool {
        !self.settings.caches() || self.live.trace.is_some()
    }

    pub fn is_prefetching(&self) -> bool {
        self.prefetch.as_ref().is_some_and(Prefetch::is_busy)
    }

    pub fn totals(&self) -> Totals {
        self.live.inodes.lock().root().totals
    }

    /// The folder as it is now.
    pub(super) fn snapshot(&self, ino: Ino) -> io::Result<Arc<Folder>> {
        if !self.settings.caches() {
            self.live.catch_up();
        }
        let folder = self.live.inodes.lock().folder(ino).map(|inode| inode.folder.clone());
        folder.ok_or(IoKind::StaleNetworkFileHandle.into())
    }

    /// Hands the client a reference to a child. Returns its attributes, and the name's lifetime.
    pub(super) fn acquire(
        &self,
        inodes: &mut Inodes,
        parent: Ino,
        name: &[u8],
        node: &Node,
        opened: &Opened,
    ) -> (Attributes, Duration) {
        let (ino, caches) = (inodes.acquire(parent, name, node), self.settings.caches());
        match node {
            Node::File(file) => {
                let lifetime = match &opened.descriptor {
                    _ if opened.size.is_none() => Duration::ZERO,
                    Some(open) if self.leases.grant(ino, parent, open, Instant::now()) => {
                        leases::TERM
                    }
                    Some(_) => Duration::ZERO,
                    None if inodes.make_lasting(ino) => FOREVER,
                    None => BRIEFLY,
                };
                (
                    Attributes::of_file(&self.settings, ino, file, opened.size),
                    lifetime.min(forever_if(caches)),
                )
            }
            Node::Folder(folder) => {
                // This reply can carry only the spelling's own number. If it is not cached, the
                // client asks `attributes`, and learns the number that all spellings share.
                let has_own_number = inodes.folder(ino).is_some_and(|inode| inode.stat_ino == ino);
                let lifetime = forever_if(caches && has_own_number);
                (
                    Attributes { lifetime, ..Attributes::of_folder(&self.settings, ino, folder) },
                    forever_if(caches),
                )
            }
        }
    }

    pub fn lookup(&self, parent: Ino, name: &[u8]) -> io::Result<Found> {
        if name.len() > NAME_MAX {
            return Err(IoKind::InvalidFilename.into());
        }
        let mut rechecks = 0;
        loop {
            let folder = self.snapshot(parent)?;
            let child = folder.find(name);
            let file = child.and_then(|(_, node)| node.file());
            let opened = match file.map(|file| (file, Opened::of(file, rechecks == MOST_RECHECKS)))
            {
                Some((file, Err(error)))
                    if error.kind() == ErrorKind::Changed && rechecks < MOST_RECHECKS =>
                {
                    self.live.recheck(file);
                    rechecks += 1;
                    continue;
                }
                outcome => outcome.and_then(|(_, opened)| opened.ok()).unwrap_or_default(),
            };

            let mut inodes = self.live.inodes.lock();
            if !inodes.shows(parent, &folder) {
                continue;
            }
            inodes.note_answer(parent);
            let lasting = forever_if(self.settings.caches());
            let (attributes, lifetime) = match (child, &self.live.trace) {
                (Some((_, node)), _) => {
                    let (attributes, lifetime) =
                        self.acquire(&mut inodes, parent, name, node, &opened);
                    (Some(attributes), lifetime)
                }
                _ if self.case == Case::Insensitive && self.case.same(name, MARKER_NAME) => {
                    (Some(Attributes::of_empty_file(MARKER, lasting)), lasting)
                }
                (None, Some(trace)) => {
                    let asked = inodes.folder(parent).map(|inode| path::join(&inode.path, name));
                    drop(inodes);
                    trace.record(Event::Miss, &asked.unwrap_or_default());
                    return Ok(Found { attributes: None, lifetime: Duration::ZERO });
                }
                (None, None) => (None, lasting),
            };
            let is_listed = child.is_some_and(|(listed, _)| listed == name);
            let may_cache =
                !lifetime.is_zero() && (is_listed || inodes.remember_spelling(parent, name));
            return Ok(Found { attributes, lifetime: lifetime.min(forever_if(may_cache)) });
        }
    }

    /// Takes back `count` of the references that lookups and listings gave the client.
    pub fn forget(&self, ino: Ino, count: u64) {
        let mut inodes = self.live.inodes.lock();
        let file = inodes.forget(ino, count);
        let loose = file.as_ref().and_then(File::loose);
        let _closed_after_unlocking = loose.map(|_| self.leases.end(ino));
        drop(inodes);
        loose.inspect(|file| file.close());
    }

    pub(super) fn file(&self, ino: Ino) -> Option<File> {
        self.live.inodes.lock().file(ino).map(|inode| inode.file.clone())
    }

    /// In the spelling by which it was last asked for.
    pub(super) fn path(&self, ino: Ino) -> Option<Vec<u8>> {
        let mut inodes = self.live.inodes.lock();
        let file = inodes.file(ino).map(|inode| inode.path.to_vec());
        file.or_else(|| inodes.folder(ino).map(|inode| inode.path.to_vec()))
    }

    /// As `ls` prints it.
    pub(super) fn listed_path(&self, ino: Ino) -> Option<Vec<u8>> {
        let (asked, root) = (self.path(ino)?, self.live.inodes.lock().root().clone());
        let listed = root.descend(asked.split(|&byte| byte == b'/')).map(|(listed, _)| listed);
        Some(listed.unwrap_or(asked))
    }

    pub fn attributes(&self, ino: Ino) -> io::Result<Attributes> {
        if ino == MARKER {
            return Ok(Attributes::of_empty_file(ino, forever_if(self.settings.caches())));
        }
        if let Some(file) = self.file(ino) {
            return Ok(Attributes::of_file(&self.settings, ino, &file, file.size().ok()));
        }
        loop {
            let folder = self.snapshot(ino)?;
            let mut inodes = self.live.inodes.lock();
            if inodes.shows(ino, &folder) {
                inodes.note_answer(ino);
                let stat_ino = inodes.folder(ino).map_or(ino, |inode| inode.stat_ino);
                return Ok(Attributes::of_folder(&self.settings, stat_ino, &folder));
            }
        }
    }
}
