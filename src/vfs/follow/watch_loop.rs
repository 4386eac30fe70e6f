//! Decides when the watcher's events are applied. The watch thread normally does that, but a
//! request that must see the latest state can do it sooner.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::list_state::ListState;
use super::live::{LiveTree, State};
use crate::disk::changes::{Change, DiskChanges};
use crate::layer::File;
use crate::vfs::threads::{catch_panic, release_memory, spawn};

/// One save causes several events, so the watch thread waits this long after the first, and applies
/// them together.
const GATHER: Duration = Duration::from_millis(1);
/// While a program is writing through the mount, the events that those writes cause are applied
/// only this often.
const BATCH: Duration = Duration::from_millis(20);

impl LiveTree {
    /// The watch thread's loop. The thread sleeps until an event arrives or a reload is due, so an
    /// idle mount uses no processor time.
    pub fn run(self: &Arc<Self>) -> ! {
        release_memory();
        loop {
            let deadline = self.deadline(&self.state());
            self.watcher.wait(deadline.map(|due| due.saturating_duration_since(Instant::now())));
            std::thread::sleep(if self.is_being_written() { BATCH } else { GATHER });
            catch_panic(|| {
                self.take_in_due_changes(&mut self.state(), Instant::now());
                self.spawn_due_reloads();
            });
        }
    }

    /// Whether a program has written through the mount just now.
    pub(super) fn is_being_written(&self) -> bool {
        self.has_written_within(2 * BATCH)
    }

    /// Starts a thread for each list and each archive that is due to be read again.
    fn spawn_due_reloads(self: &Arc<Self>) {
        let lists = self.state().start_readings(Instant::now());
        for number in lists {
            let live = self.clone();
            if let Err(error) = spawn("list", move || live.follow_list(number)) {
                self.end_reading(number, Err(error.into()));
            }
        }
        let attempts = self.state().start_reloads(Instant::now());
        for attempt in attempts {
            let live = self.clone();
            let id = attempt.layer.archive().layer;
            if let Err(error) = spawn("reload", move || live.reload(attempt)) {
                self.end_reload(id, |reload| reload.note_failure(&error.into(), Instant::now()));
            }
        }
    }

    /// The next time at which something is due even if no event arrives.
    fn deadline(&self, state: &State) -> Option<Instant> {
        let archives = state.reloads.values().filter_map(|reload| reload.schedule.due());
        let lists = state.lists.iter().filter_map(ListState::due);
        let poll = self.watcher.needs_polling().then_some(state.next_poll);
        let deferred = (!state.deferred.is_empty()).then(|| Instant::now() + BATCH);
        archives.chain(lists).chain(poll).chain(deferred).min()
    }

    /// Applies every change that has been made on disk so far, on behalf of a request that must see
    /// them all.
    pub fn catch_up(&self) {
        let Some(mut state) = self.state_for_request() else { return };
        let old_deadline = self.deadline(&state);
        self.take_in_changes(&mut state, Instant::now());
        if self.is_strict {
            self.wait_for_reloads(&mut state);
            let attempts = state.start_reloads(Instant::now());
            MutexGuard::unlocked(&mut state, || {
                for attempt in attempts {
                    self.reload(attempt);
                }
            });
        }
        // If this has scheduled something earlier than the watch thread's current timeout, that
        // thread must be woken to set a new timeout.
        if self.deadline(&state).is_some_and(|new| old_deadline.is_none_or(|old| new < old)) {
            self.watcher.wake();
        }
    }

    /// Rescans a loose file that a read has found to be changed. There may have been no event for
    /// that change, since a write through a hard link in another folder sends none.
    pub fn recheck(&self, file: &File) {
        let Some(file) = file.loose() else { return };
        self.catch_up();
        let Some(mut state) = self.state_for_request() else { return };
        let mut changes = DiskChanges::default();
        changes.add(&file.real, Change::Unknown);
        state.deferred_until = Instant::now();
        self.refresh(&mut state, &changes, Instant::now());
    }
}
