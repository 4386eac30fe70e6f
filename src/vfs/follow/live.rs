//! Keeps the tree in step with the disk.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::archive_state::{Attempt, ReloadState};
use super::list_state::{ListState, is_growing};
use super::published::Published;
use crate::disk::VisitedPaths;
use crate::disk::changes::DiskChanges;
use crate::disk::watcher::Watcher;
use crate::error::{Error, Result};
use crate::layer::{Context, File, Layer, LayerId};
use crate::path::{self, escaped};
use crate::trace::{Event, Trace};
use crate::tree::{Folder, LoadOrder, Stack};
use crate::vfs::cache::invalidate::{Cause, Invalidator};
use crate::vfs::inodes::Inodes;
use crate::vfs::threads::{catch_panic, release_memory, spawn};

/// One save is several events. This lets them gather.
const GATHER: Duration = Duration::from_millis(1);
/// While the client is writing, its own events are taken in only this often.
const BATCH: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Is told of changes, while the lock on the stack is held. It must only take note of them.
pub trait Follower: Send + Sync {
    /// Events have come, and every folder that they reveal is watched by now.
    fn disk_changed(&self, changes: &DiskChanges);

    fn lower_tree_changed(&self);
}

/// A stack that follows the disk, and the client's inodes in it.
///
/// It has two locks. `state` is held while loose changes are read and merged. `inodes` is held only
/// for moments, may be taken while `state` is held, and is all that a request needs. An archive is
/// loaded with neither held.
pub struct LiveTree {
    state: Mutex<State>,
    pub inodes: Mutex<Inodes>,
    published: Mutex<Arc<Published>>,
    follower: OnceLock<Arc<dyn Follower>>,
    last_own_write: Mutex<Option<Instant>>,
    pub invalidator: Invalidator,
    pub trace: Option<Trace>,
    pub context: Arc<Context>,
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
    /// One for each of the stack's lists of mods.
    pub lists: Vec<ListState>,
    next_poll: Instant,
}

impl LiveTree {
    pub fn new(
        stack: Stack,
        watcher: Arc<dyn Watcher>,
        trace: Option<Trace>,
        is_eager: bool,
    ) -> Self {
        let follow =
            |layer: &Layer| Some((layer.id(), ReloadState::new(layer.archive()?, is_eager)));
        let reloads = stack.layers().iter().filter_map(follow).collect();
        let lists =
            stack.lists().iter().map(|it| ListState::new(it, &stack.context().disk)).collect();
        let is_writable = stack.roles().written_folder().is_some();
        let published = Arc::new(Published::of(&stack, None));
        Self {
            inodes: Mutex::new(Inodes::new(
                published.root.clone(),
                stack.rules().case,
                is_writable,
            )),
            context: stack.context().clone(),
            published: Mutex::new(published),
            follower: OnceLock::new(),
            last_own_write: Mutex::default(),
            state: Mutex::new(State {
                stack,
                reloads,
                lists,
                next_poll: Instant::now() + POLL_INTERVAL,
            }),
            invalidator: Invalidator::new(is_writable),
            attempt_ended: Condvar::new(),
            trace,
            watcher,
            is_eager,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The tree that is served, for whoever cannot wait for the stack's lock.
    pub fn published(&self) -> Arc<Published> {
        self.published.lock().clone()
    }

    pub fn watcher(&self) -> &dyn Watcher {
        &*self.watcher
    }

    pub fn set_follower(&self, follower: Arc<dyn Follower>) {
        self.follower.get_or_init(|| follower);
    }

    pub fn note_own_write(&self) {
        *self.last_own_write.lock() = Some(Instant::now());
    }

    fn deadline(&self, state: &State) -> Option<Instant> {
        let reloads = state.reloads.values().filter_map(ReloadState::due);
        let reloads = reloads.chain(state.lists.iter().filter_map(ListState::due));
        reloads.chain(self.watcher.needs_polling().then_some(state.next_poll)).min()
    }

    /// Follows the disk for good. It sleeps for as long as nothing happens.
    pub fn run(self: &Arc<Self>) -> ! {
        release_memory();
        loop {
            let deadline = self.deadline(&self.state());
            self.watcher.wait(deadline.map(|due| due.saturating_duration_since(Instant::now())));
            let is_writing = self.last_own_write.lock().is_some_and(|time| time.elapsed() < BATCH);
            std::thread::sleep(if is_writing { BATCH } else { GATHER });
            catch_panic(|| {
                self.take_in_changes(&mut self.state(), Instant::now());
                for number in self.start_readings(Instant::now()) {
                    let live = self.clone();
                    if let Err(error) = spawn("list", move || live.follow_list(number)) {
                        self.end_reading(number, Err(error.into()));
                    }
                }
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
        let mut changes = DiskChanges::default();
        changes.add(&file.real, crate::disk::changes::Change::Unknown);
        self.refresh(&mut state, &changes, Instant::now());
    }

    /// Brings the loose layers up to date, and notes which archives have changed.
    pub fn take_in_changes(&self, state: &mut State, now: Instant) {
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
        // The mods that a list is bringing have watches, and are not in the stack yet.
        if !state.lists.iter().any(ListState::is_reading) && self.watcher.has_many_new_watches() {
            self.drop_unneeded_watches(state);
        }
    }

    pub fn refresh(
        &self,
        State { stack, reloads, lists, .. }: &mut State,
        changes: &DiskChanges,
        now: Instant,
    ) {
        for (state, listed) in lists.iter_mut().zip(stack.lists()) {
            state.notice(listed, changes, now);
        }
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
            self.publish(stack, Cause::Edit);
            self.trace_changes(&old, stack);
        }
        if let Some(follower) = self.follower.get() {
            follower.disk_changed(changes);
        }
        stack.take_warnings().iter().for_each(|warning| log::warn!("{warning}"));
    }

    fn trace_changes(&self, old: &Folder, stack: &Stack) {
        if let Some(trace) = &self.trace {
            old.changes(stack.root(), b"", &mut |path| trace.record(Event::Change, path));
        }
    }

    pub fn wake(&self) {
        self.watcher.wake();
    }

    /// The numbers of the lists that are now to be read.
    pub fn start_readings(&self, now: Instant) -> Vec<usize> {
        let mut state = self.state();
        (0..state.lists.len()).filter(|&number| state.lists[number].start(now)).collect()
    }

    pub fn start_reloads(&self, now: Instant) -> Vec<Attempt> {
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
    pub fn reload(&self, attempt: Attempt) {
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

    /// Reads a list, and opens its new mods, with no lock held.
    fn follow_list(&self, number: usize) {
        let mut outcome = Err(Error::refused("an internal error while reading a list of mods"));
        catch_panic(|| outcome = self.read_and_swap(number));
        self.end_reading(number, outcome);
    }

    fn end_reading(&self, number: usize, outcome: Result<bool>) {
        self.state().lists[number].finish(outcome, Instant::now());
        self.wake();
    }

    fn read_and_swap(&self, number: usize) -> Result<bool> {
        let (before, mut visited) = (self.state().stack.clone(), VisitedPaths::new());
        let reading = before.read_list(number, &mut visited);

        let mut guard = self.state();
        guard.lists[number].visited = visited;
        // An event that came meanwhile may mean that we have read half of it.
        self.take_in_changes(&mut guard, Instant::now());
        let State { stack, reloads, lists, .. } = &mut *guard;
        if lists[number].has_writer {
            return Ok(false);
        }
        let mut reading = reading?;
        if reading.new.iter().filter_map(Layer::loose).any(|layer| is_growing(layer.root())) {
            return Ok(false);
        }
        // The events that came since they were opened have not reached them.
        for layer in &mut reading.new {
            if let Layer::Loose(layer) = layer {
                layer.rescan(&self.context);
            }
        }
        let old = stack.root().clone();
        if stack.follow_list(number, reading)? {
            let mut before = std::mem::take(reloads);
            for layer in stack.layers().iter().filter_map(Layer::archive) {
                let fresh = || ReloadState::looking_again(layer, &self.context, self.is_eager);
                reloads.insert(
                    layer.archive().layer,
                    before.remove(&layer.archive().layer).unwrap_or_else(fresh),
                );
            }
            self.publish(stack, Cause::Reload);
            self.trace_changes(&old, stack);
            let LoadOrder { path, list, .. } = &stack.lists()[number];
            log::info!("{}: now {} mods", escaped(path), list.mods.len());
        }
        stack.take_warnings().iter().for_each(|warning| log::warn!("{warning}"));
        Ok(true)
    }

    fn end_attempt(&self, id: LayerId, note: impl FnOnce(&mut ReloadState)) {
        self.state().reloads.get_mut(&id).map(note);
        self.attempt_ended.notify_all();
        self.watcher.wake();
    }

    fn publish(&self, stack: &Stack, cause: Cause) {
        let before = self.published();
        let published =
            Arc::new(Published::of(stack, Some(&*before).filter(|_| cause == Cause::Edit)));
        let mut inodes = self.inodes.lock();
        *self.published.lock() = published.clone();
        let changed = inodes.retarget(&published.root);
        drop(inodes);
        self.invalidator.add(changed, cause);
        if let Some(follower) =
            self.follower.get().filter(|_| !Arc::ptr_eq(&before.root, &published.root))
        {
            follower.lower_tree_changed();
        }
    }

    fn drop_unneeded_watches(&self, state: &State) {
        let mut needed = HashSet::default();
        let mut need = |real: &std::path::Path| {
            if !needed.contains(real) {
                needed.insert(real.to_owned());
            }
        };
        state.stack.layers().iter().filter_map(Layer::loose).for_each(|it| it.folders(&mut need));
        state.reloads.values().flat_map(|reload| reload.seen.folders()).for_each(&mut need);
        state
            .lists
            .iter()
            .flat_map(|list| &list.visited)
            .flat_map(|real| real.ancestors())
            .for_each(need);
        let listed = state.stack.lists().iter().flat_map(|listed| &listed.list.folders);
        needed.extend(listed.cloned());
        self.watcher.keep_only(&needed);
    }
}
