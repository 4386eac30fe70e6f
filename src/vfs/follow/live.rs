//! Defines [`LiveTree`], which holds the current stack and publishes each new snapshot of it.
//!
//! The modules `edits`, `archives` and `lists` each apply one kind of change, and `watch_loop`
//! drives them.
//!
//! The locks are taken in this order: the stack, then the inode table, then the published snapshot.
//! The stack's lock may be held for a whole scan, and the other two only for a moment.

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
use crate::vfs::Notifier;
use crate::vfs::cache::invalidate::{Cause, Invalidator};
use crate::vfs::inodes::Inodes;

/// How often folders that cannot be watched are scanned.
pub const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a request waits for the stack's lock before it goes on without it. If a symbolic link
/// in a layer leads into this very mount, the scan that holds the lock may itself be waiting for
/// that request.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// An observer of a live tree, such as the writable tree's invalidator. Its methods are called with
/// the stack's lock held, so they must only queue work.
pub trait TreeObserver: Send + Sync {
    /// Called with each batch of events from the watcher.
    fn disk_changed(&self, changes: &DiskChanges);

    /// Called when a new snapshot of the archives, mods and derived files has been published.
    fn lower_tree_changed(&self, old: &Published, new: &Published);
}

/// A stack of layers that is kept in step with the disk, together with the inodes that the kernel
/// holds in it. An ordinary request needs only the inode table and the published snapshot, and so
/// waits for no scan or reload. The exceptions are the requests that call `catch_up`, such as all
/// requests under `--cache strict`.
pub struct LiveTree {
    /// This mutex is what the comments call the stack's lock.
    state: Mutex<State>,
    inodes: Mutex<Inodes>,
    published: Mutex<Arc<Published>>,
    observer: OnceLock<Arc<dyn TreeObserver>>,
    last_own_write: Mutex<Option<Instant>>,
    /// This is signalled when an attempt to reload an archive has ended.
    attempt_ended: Condvar,
    pub invalidator: Invalidator,
    pub trace: Option<Arc<Trace>>,
    pub context: Arc<Context>,
    pub(super) watcher: Arc<dyn Watcher>,
    /// Set under `--cache strict`, where a change must show to the very next request.
    pub(super) is_strict: bool,
}

/// The layers that are being served, and what is known about pending changes to them.
pub struct State {
    pub stack: Stack,
    /// The reload state of each archive layer.
    pub reloads: HashMap<LayerId, ReloadState>,
    /// The reload state of each list of mods, in the stack's order.
    pub lists: Vec<ListState>,
    pub(super) next_poll: Instant,
    /// The changes to branches (the write folder, and the game's folder under `play`) whose rescan
    /// has been deferred, and the time at which that rescan is due. Rescans are deferred while a
    /// program is writing through the mount, since one for each write would take quadratic time.
    pub(super) deferred: DiskChanges,
    pub(super) deferred_until: Instant,
}

impl LiveTree {
    pub fn new(
        stack: Stack,
        watcher: Arc<dyn Watcher>,
        trace: Option<Arc<Trace>>,
        is_strict: bool,
    ) -> Self {
        let context = stack.context().clone();
        let mut reloads = HashMap::default();
        for layer in stack.layers().iter().filter_map(Layer::archive) {
            reloads.insert(layer.archive().layer, ReloadState::new(layer, is_strict));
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
                deferred: DiskChanges::default(),
                deferred_until: Instant::now(),
            }),
            inodes: Mutex::new(inodes),
            published: Mutex::new(published),
            observer: OnceLock::new(),
            last_own_write: Mutex::default(),
            attempt_ended: Condvar::new(),
            invalidator: Invalidator::new(is_writable),
            trace,
            context,
            watcher,
            is_strict,
        }
    }

    /// Locks the stack. The wait can be as long as a scan of a layer.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Locks the stack on behalf of a request, or returns `None` after [`LONGEST_WAIT`].
    pub(super) fn state_for_request(&self) -> Option<MutexGuard<'_, State>> {
        self.state.try_lock_for(LONGEST_WAIT)
    }

    /// Locks the inode table. The caller must not touch the disk while it holds this lock, since
    /// every request needs it.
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

    /// Registers the tree's only observer. A second call has no effect.
    pub fn set_observer(&self, observer: Arc<dyn TreeObserver>) {
        self.observer.get_or_init(|| observer);
    }

    pub(super) fn observer(&self) -> Option<&Arc<dyn TreeObserver>> {
        self.observer.get()
    }

    /// Records that a program has just written through the mount. While that keeps happening, the
    /// events that it causes are applied in batches.
    pub fn note_own_write(&self) {
        *self.last_own_write.lock() = Some(Instant::now());
    }

    pub(super) fn has_written_within(&self, time: Duration) -> bool {
        self.last_own_write.lock().is_some_and(|last| last.elapsed() < time)
    }

    /// Sends the kernel its invalidations as they come. It never returns.
    pub fn run_invalidator(&self, notifier: &dyn Notifier) -> ! {
        self.invalidator.run(&self.inodes, notifier)
    }

    /// Sends one batch of invalidations, and returns whether one was due.
    #[cfg(test)]
    pub fn step_invalidator(&self, now: Instant, notifier: &dyn Notifier) -> bool {
        self.invalidator.step(now, &self.inodes, notifier)
    }

    /// Waits until no archive is being reloaded, however long that takes, since `--cache strict`
    /// must not answer from the old archive. The stack's lock is released during the wait.
    pub(super) fn wait_for_reloads(&self, state: &mut MutexGuard<State>) {
        let is_loading =
            |state: &mut State| state.reloads.values().any(|reload| reload.schedule.is_running());
        self.attempt_ended.wait_while(state, is_loading);
    }

    pub(super) fn signal_end_of_reload(&self) {
        self.attempt_ended.notify_all();
        self.watcher.wake();
    }

    /// Serves the stack's current tree from now on, and queues the invalidation of whatever differs
    /// from the previous snapshot.
    pub(super) fn publish(&self, stack: &Stack, cause: Cause) {
        let before = self.published();
        // The list of layers and the rules for merging them depend only on the archives and the
        // lists of mods, so an edit to loose files leaves both as they were.
        let same_layers = (cause == Cause::Edit).then_some(&*before);
        let published = Arc::new(Published::of(stack, same_layers));
        let mut inodes = self.inodes();
        *self.published.lock() = published.clone();
        let changed = inodes.retarget(&published.root);
        drop(inodes);
        log::trace!(
            "a new tree is served; it changes {} folders that the kernel holds",
            changed.len()
        );
        self.invalidator.add(changed, cause);
        if let Some(observer) = self.observer()
            && !(Arc::ptr_eq(&before.root, &published.root)
                && Arc::ptr_eq(&before.mods, &published.mods))
        {
            observer.lower_tree_changed(&before, &published);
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
