//! The state of a tree that follows the disk, and publishing a new version of it.
//!
//! `edits`, `archives` and `lists` each bring one kind of change into it, and `watch_loop` drives them.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::archive_state::ReloadState;
use super::list_state::ListState;
use super::published::Published;
use crate::disk::changes::DiskChanges;
use crate::disk::watcher::Watcher;
use crate::layer::{Context, Layer, LayerId};
use crate::trace::{Event, Trace};
use crate::tree::{Folder, Stack};
use crate::vfs::Client;
use crate::vfs::cache::invalidate::{Cause, Invalidator};
use crate::vfs::inodes::Inodes;

/// How often folders that cannot be watched are scanned.
pub const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a request waits for the stack before it gives up. A scan that holds the lock could itself
/// be waiting for that request, if a link leads it into this very mount.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Hears of changes to a live tree. It is called with the stack's lock held, so it must only note them.
pub trait Follower: Send + Sync {
    /// Events have arrived.
    fn disk_changed(&self, changes: &DiskChanges);

    /// The tree of archives, mods and derived files has a new version.
    fn lower_tree_changed(&self, old: &Folder, new: &Folder);
}

/// A stack that follows the disk, and the inodes that the client holds in it.
///
/// A request needs only the inodes and the published tree, so it never waits for a scan or a reload.
pub struct LiveTree {
    state: Mutex<State>,
    inodes: Mutex<Inodes>,
    published: Mutex<Arc<Published>>,
    follower: OnceLock<Arc<dyn Follower>>,
    last_own_write: Mutex<Option<Instant>>,
    /// This is signalled when an attempt to reload an archive has ended.
    attempt_ended: Condvar,
    pub invalidator: Invalidator,
    pub trace: Option<Trace>,
    pub context: Arc<Context>,
    pub(super) watcher: Arc<dyn Watcher>,
    /// If set, a change must show to the very next request, as `--cache strict` promises.
    pub(super) is_eager: bool,
}

/// The layers as they are served, and what is known of newer versions of them.
pub struct State {
    pub stack: Stack,
    /// There is one for each archive layer.
    pub reloads: HashMap<LayerId, ReloadState>,
    /// There is one for each of the stack's lists of mods.
    pub lists: Vec<ListState>,
    pub(super) next_poll: Instant,
    /// The changes that the snapshots of the real folders have yet to take in, and when that is due.
    pub(super) put_off: DiskChanges,
    pub(super) put_off_until: Instant,
}

impl LiveTree {
    pub fn new(
        stack: Stack,
        watcher: Arc<dyn Watcher>,
        trace: Option<Trace>,
        is_eager: bool,
    ) -> Self {
        let context = stack.context().clone();
        let mut reloads = HashMap::default();
        for layer in stack.layers().iter().filter_map(Layer::archive) {
            reloads.insert(layer.archive().layer, ReloadState::new(layer, is_eager));
        }
        let lists = stack.lists().iter().map(|list| ListState::new(list, &context.disk)).collect();
        let is_writable = stack.roles().written_folder().is_some();
        let published = Arc::new(Published::of(&stack, None));
        let inodes = Inodes::new(published.root.clone(), stack.rules().case, is_writable);
        let next_poll = Instant::now() + POLL_INTERVAL;
        Self {
            state: Mutex::new(State {
                stack,
                reloads,
                lists,
                next_poll,
                put_off: DiskChanges::default(),
                put_off_until: Instant::now(),
            }),
            inodes: Mutex::new(inodes),
            published: Mutex::new(published),
            follower: OnceLock::new(),
            last_own_write: Mutex::default(),
            attempt_ended: Condvar::new(),
            invalidator: Invalidator::new(is_writable),
            trace,
            context,
            watcher,
            is_eager,
        }
    }

    /// Locks the stack. This can take as long as a scan.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Locks the stack on behalf of a request, which must not wait for ever.
    pub(super) fn state_for_request(&self) -> Option<MutexGuard<'_, State>> {
        self.state.try_lock_for(LONGEST_WAIT)
    }

    /// Locks the table of inodes. The caller must not touch the disk while it holds that.
    pub fn inodes(&self) -> MutexGuard<'_, Inodes> {
        self.inodes.lock()
    }

    /// The tree that is being served. This does not wait for the stack's lock.
    pub fn published(&self) -> Arc<Published> {
        self.published.lock().clone()
    }

    pub fn watcher(&self) -> &dyn Watcher {
        &*self.watcher
    }

    pub fn set_follower(&self, follower: Arc<dyn Follower>) {
        self.follower.get_or_init(|| follower);
    }

    pub(super) fn follower(&self) -> Option<&Arc<dyn Follower>> {
        self.follower.get()
    }

    /// Records that a program has just written through the mount.
    pub fn note_own_write(&self) {
        *self.last_own_write.lock() = Some(Instant::now());
    }

    pub(super) fn has_written_within(&self, time: Duration) -> bool {
        self.last_own_write.lock().is_some_and(|last| last.elapsed() < time)
    }

    /// Sends the client its invalidations as they come. It never returns.
    pub fn run_invalidator(&self, client: &dyn Client) -> ! {
        self.invalidator.run(&self.inodes, client)
    }

    /// Sends one batch of invalidations, and returns whether one was due.
    #[cfg(test)]
    pub fn step_invalidator(&self, now: Instant, client: &dyn Client) -> bool {
        self.invalidator.step(now, &self.inodes, client)
    }

    /// Releases `state` until no archive is being loaded.
    pub(super) fn wait_for_reloads(&self, state: &mut MutexGuard<State>) {
        let is_loading =
            |state: &mut State| state.reloads.values().any(|reload| reload.schedule.is_running());
        self.attempt_ended.wait_while(state, is_loading);
    }

    pub(super) fn signal_end_of_reload(&self) {
        self.attempt_ended.notify_all();
        self.watcher.wake();
    }

    /// Serves the stack's present tree from now on, and queues the invalidation of the old one.
    pub(super) fn publish(&self, stack: &Stack, cause: Cause) {
        let before = self.published();
        let same_layers = (cause == Cause::Edit).then_some(&*before);
        let published = Arc::new(Published::of(stack, same_layers));
        let mut inodes = self.inodes();
        *self.published.lock() = published.clone();
        let changed = inodes.retarget(&published.root);
        drop(inodes);
        log::trace!(
            "a new tree is served; it changes {} folders that the client holds",
            changed.len()
        );
        self.invalidator.add(changed, cause);
        if let Some(follower) = self.follower()
            && !Arc::ptr_eq(&before.root, &published.root)
        {
            follower.lower_tree_changed(&before.root, &published.root);
        }
    }

    /// Writes each file that differs from the tree `old` to the trace and to the debug log.
    pub(super) fn record_changes(&self, old: &Folder, stack: &Stack) {
        if self.trace.is_none() && !log::log_enabled!(log::Level::Debug) {
            return;
        }
        old.changes(stack.root(), b"", &mut |path| {
            log::debug!("{}: changed in a layer", crate::path::Escaped(path));
            if let Some(trace) = &self.trace {
                trace.record(Event::Change, path);
            }
        });
    }
}

/// Logs the warnings that changing the stack has raised.
pub(super) fn log_warnings(stack: &Stack) {
    for warning in stack.take_warnings() {
        log::warn!("{warning}");
    }
}
