//! Keeps the tree in step with the disk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Watcher;
use super::inodes::Inodes;
use super::invalidate::{Cause, Invalidator};
use super::reload::{Attempt, ReloadState};
use super::threads::{catch_panic, release_memory, spawn};
use crate::error::{Error, Result};
use crate::inspect::trace::{Event, Trace};
use crate::layer::{Changes, Context, File, Layer, LayerId};
use crate::path::{self, escaped};
use crate::tree::{Rules, Stack};

/// One save is several events. This lets them gather.
const GATHER: Duration = Duration::from_millis(1);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A stack that follows the disk, and the client's inodes in it.
///
/// It has two locks. `state` is held while loose changes are read and merged. `inodes` is held only
/// for moments, may be taken while `state` is held, and is all that a request needs. An archive is
/// loaded with neither held.
pub struct LiveTree {
    state: Mutex<State>,
    pub inodes: Mutex<Inodes>,
    /// Those of the tree that is served, for whoever cannot wait for `state`.
    pub rules: Mutex<Arc<Rules>>,
    pub invalidator: Invalidator,
    pub trace: Option<Trace>,
    pub context: Arc<Context>,
    pub write_layer: Option<LayerId>,
    watcher: Arc<dyn Watcher>,
    /// Signalled when an attempt to reload has ended.
    attempt_ended: Condvar,
    /// Nothing waits: neither polling nor a finished archive.
    is_eager: bool,
}

/// The layers as they are served, and what is known of newer versions.
pub struct State {
    pub stack: Stack,
    /// One for each archive layer.
    pub reloads: HashMap<LayerId, ReloadState>,
    next_poll: Instant,
}

impl LiveTree {
    pub fn new(
        stack: Stack,
        watcher: Arc<dyn Watcher>,
        trace: Option<Trace>,
        is_eager: bool,
        write_layer: Option<LayerId>,
    ) -> Self {
        let follow =
            |layer: &Layer| Some((layer.id(), ReloadState::new(layer.archive()?, is_eager)));
        let reloads = stack.layers().iter().filter_map(follow).collect();
        Self {
            inodes: Mutex::new(Inodes::new(stack.root().clone(), stack.rules().case)),
            context: stack.context().clone(),
            rules: Mutex::new(Arc::new(stack.rules().clone())),
            state: Mutex::new(State { stack, reloads, next_poll: Instant::now() + POLL_INTERVAL }),
            invalidator: Invalidator::default(),
            attempt_ended: Condvar::new(),
            trace,
            write_layer,
            watcher,
            is_eager,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn deadline(&self, state: &State) -> Option<Instant> {
        let reloads = state.reloads.values().filter_map(ReloadState::due);
        reloads.chain(self.watcher.needs_polling().then_some(state.next_poll)).min()
    }

    /// Follows the disk for good. It sleeps for as long as nothing happens. `before_round` runs once
    /// there are events, and may let more of them gather.
    pub fn run(self: &Arc<Self>, before_round: impl Fn()) -> ! {
        release_memory();
        loop {
            let deadline = self.deadline(&self.state());
            self.watcher.wait(deadline.map(|due| due.saturating_duration_since(Instant::now())));
            std::thread::sleep(GATHER);
            catch_panic(|| {
                before_round();
                self.take_in_changes(&mut self.state(), Instant::now());
                for attempt in self.start_reloads(Instant::now()) {
                    let (live, id) = (self.clone(), attempt.layer.archive().layer);
                    if let Err(error) = spawn("reload", move || live.reload(attempt)) {
                        self.end_attempt(id, |reload| {
                            reload.note_failure(&error.into(), Instant::now())
                        });
                    }
                }
            });
        }
    }

    /// Takes in every change made so far. It is for a request that cannot wait for `run`.
    pub fn catch_up(&self) {
        // Giving up is better than a hang, should a scan ever come round to this very mount.
        let Some(mut state) = self.state.try_lock_for(Duration::from_secs(5)) else { return };
        let had_deadline = self.deadline(&state);
        self.take_in_changes(&mut state, Instant::now());
        if self.is_eager {
            let is_loading = |state: &mut State| state.reloads.values().any(|it| it.is_loading);
            self.attempt_ended.wait_while(&mut state, is_loading);
            let attempts = Self::due_attempts(&mut state, Instant::now());
            MutexGuard::unlocked(&mut state, || {
                attempts.into_iter().for_each(|it| self.reload(it))
            });
        }
        if self.deadline(&state).is_some_and(|new| had_deadline.is_none_or(|old| new < old)) {
            self.watcher.wake();
        }
    }

    /// Looks again at a file that has turned out to be changed. An edit through another hard link
    /// sends no event.
    pub fn recheck(&self, file: &File) {
        let Some(file) = file.loose() else { return };
        self.catch_up();
        let Some(mut state) = self.state.try_lock_for(Duration::from_secs(5)) else { return };
        let mut changes = Changes::default();
        changes.add(&file.real, crate::layer::Change::Unknown);
        self.refresh(&mut state, &changes, Instant::now());
    }

    /// Brings the loose layers up to date, and notes which archives have changed.
    pub(super) fn take_in_changes(&self, state: &mut State, now: Instant) {
        let mut changes = self.watcher.take_changes();
        let polls = self.watcher.needs_polling() && (self.is_eager || state.next_poll <= now);
        if polls {
            self.watcher.poll(&mut changes);
        }
        if !changes.is_empty() {
            self.refresh(state, &changes, now);
        }
        if polls {
            // Polling takes at most a fifth of one core.
            state.next_poll = Instant::now() + POLL_INTERVAL.max(4 * now.elapsed());
        }
        if self.watcher.has_many_new_watches() {
            self.drop_unneeded_watches(state);
        }
    }

    pub(super) fn refresh(
        &self,
        State { stack, reloads, .. }: &mut State,
        changes: &Changes,
        now: Instant,
    ) {
        for layer in stack.layers().iter().filter_map(Layer::archive) {
            if let Some(reload) = reloads.get_mut(&layer.archive().layer) {
                reload.notice(layer, &self.context, changes, now);
            }
        }
        let old = stack.root().clone();
        if let Err(error) = stack.refresh(changes) {
            log::warn!("{error}");
        }
        if !Arc::ptr_eq(&old, stack.root()) {
            self.publish(
                stack,
                if self.write_layer.is_some() { Cause::Write } else { Cause::Edit },
            );
            if let Some(trace) = &self.trace {
                old.changes(stack.root(), b"", &mut |path| trace.record(Event::Change, path));
            }
        }
        self.find_outside_changes(stack, changes);
        stack.take_warnings().iter().for_each(|warning| log::warn!("{warning}"));
    }

    /// A file of the write layer keeps its inode, so its pages go stale if another program edits it.
    fn find_outside_changes(&self, stack: &Stack, changes: &Changes) {
        let Some(root) = self.write_layer.and_then(|id| stack.root().loose_part(id)) else {
            return;
        };
        let mut check = |path: &[u8]| {
            let files = self.inodes.lock().uppers_below(path);
            files
                .into_iter()
                .filter(|it| it.1.take_outside_change())
                .for_each(|it| self.invalidator.refresh(it.0));
        };
        match changes.at(&root.real) {
            _ if changes.touch(&root.real) => check(b""),
            Some(within) => within.marked_paths(b"", &mut check),
            None => {}
        }
    }

    pub(super) fn wake(&self) {
        self.watcher.wake();
    }

    pub(super) fn start_reloads(&self, now: Instant) -> Vec<Attempt> {
        Self::due_attempts(&mut self.state(), now)
    }

    fn due_attempts(State { stack, reloads, .. }: &mut State, now: Instant) -> Vec<Attempt> {
        let start = |layer: &Layer| {
            reloads.get_mut(&layer.id())?.start(layer.archive()?, stack.context(), now)
        };
        stack.layers().iter().filter_map(start).collect()
    }

    /// Loads an archive and merges it into a clone of the stack, all with no lock held. Only the
    /// swap waits for the loose edits, or they for it.
    pub(super) fn reload(&self, attempt: Attempt) {
        let (id, path) = (attempt.layer.archive().layer, attempt.layer.path());
        let mut outcome = Err(Error::refused("an internal error while reloading").at(path));
        catch_panic(|| outcome = self.load_and_swap(&attempt));
        match &outcome {
            Ok(Some(_old_stack)) => {
                log::info!("{}: reloaded", escaped(path));
                self.trace.iter().for_each(|trace| trace.record(Event::Reload, path::bytes(path)));
            }
            Ok(None) => self.end_attempt(id, ReloadState::note_doubt),
            Err(error) => self.end_attempt(id, |reload| reload.note_failure(error, Instant::now())),
        }
        drop((outcome, attempt));
        release_memory();
    }

    /// Returns the old stack, which is slow to drop.
    fn load_and_swap(&self, attempt: &Attempt) -> Result<Option<Stack>> {
        let Some(next) = attempt.load(&self.context)? else { return Ok(None) };
        let (id, mut prepared) = (next.archive().layer, self.state().stack.clone());
        prepared.replace(Layer::Archive(next))?;

        let mut state = self.state();
        let old = state.stack.adopt(prepared, id)?;
        state.reloads.get_mut(&id).into_iter().for_each(ReloadState::note_success);
        self.publish(&state.stack, Cause::Reload);
        state.stack.take_warnings().iter().for_each(|warning| log::warn!("{warning}"));
        drop(state);
        self.end_attempt(id, |_| {});
        Ok(Some(old))
    }

    fn end_attempt(&self, id: LayerId, note: impl FnOnce(&mut ReloadState)) {
        self.state().reloads.get_mut(&id).map(note);
        self.attempt_ended.notify_all();
        self.watcher.wake();
    }

    fn publish(&self, stack: &Stack, cause: Cause) {
        if cause == Cause::Reload {
            *self.rules.lock() = Arc::new(stack.rules().clone());
        }
        let changed = self.inodes.lock().retarget(stack.root());
        self.invalidator.add(changed, cause);
    }

    fn drop_unneeded_watches(&self, state: &State) {
        let mut needed = HashSet::default();
        let mut need = |real: &std::path::Path| {
            if !needed.contains(real) {
                needed.insert(real.to_owned());
            }
        };
        state.stack.layers().iter().filter_map(Layer::loose).for_each(|it| it.folders(&mut need));
        state.reloads.values().flat_map(|reload| reload.seen.folders()).for_each(need);
        self.watcher.keep_only(&needed);
    }
}
