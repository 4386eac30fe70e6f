//! Applies the watcher's events to the stack.
//!
//! A change to a loose file is applied at once. A changed archive or list of mods is only scheduled
//! to be reloaded, since it may be half written.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;

use super::live::{LiveTree, POLL_INTERVAL, State, log_warnings};
use crate::disk::changes::DiskChanges;
use crate::disk::is_absence;
use crate::layer::Layer;
use crate::vfs::cache::invalidate::Cause;

/// While a program writes through the mount, rescanning the branches may take at most one
/// twentieth of the time.
///
/// Updating a folder's snapshot costs time in proportion to the folder's size, so an update for
/// each new file would make filling a folder quadratic. The delay is invisible, because a writable
/// mount serves its branches from the disk. Their snapshots serve only placement, derived files
/// and reports.
const SNAPSHOT_SHARE: u32 = 20;

impl LiveTree {
    /// Applies all pending events, including those whose rescan of a branch was deferred.
    pub fn take_in_changes(&self, state: &mut State, now: Instant) {
        state.deferred_until = now;
        self.take_in_due_changes(state, now);
    }

    /// Applies all new events, and polls the folders that cannot be watched if a poll is due.
    pub(super) fn take_in_due_changes(&self, state: &mut State, now: Instant) {
        let mut changes = self.watcher.take_changes();
        let polls = self.watcher.needs_polling() && (self.is_strict || state.next_poll <= now);
        if polls {
            self.watcher.poll(&mut changes);
        }
        if !changes.is_empty() || !state.deferred.is_empty() {
            self.refresh(state, &changes, now);
        }
        if polls {
            // The next poll waits at least four times as long as this one took, so that polling
            // uses at most a fifth of one core.
            state.next_poll = Instant::now() + POLL_INTERVAL.max(4 * now.elapsed());
        }
        // The mods that a list is bringing in are watched before they join the stack, so their
        // watches would look unneeded.
        let is_reading_a_list = state.lists.iter().any(|list| list.schedule.is_running());
        if !is_reading_a_list && self.watcher.has_many_new_watches() {
            self.drop_unneeded_watches(state);
        }
    }

    /// Rescans the paths in `changes`, and publishes a new snapshot if anything differs.
    pub fn refresh(&self, state: &mut State, changes: &DiskChanges, now: Instant) {
        let State { stack, reloads, lists, deferred, deferred_until, .. } = state;
        for (list_state, list) in lists.iter_mut().zip(stack.lists()) {
            list_state.notice(list, changes, now);
        }
        for layer in stack.layers().iter().filter_map(Layer::archive) {
            if let Some(reload) = reloads.get_mut(&layer.archive().layer) {
                reload.notice(layer, &self.context, changes, now);
            }
        }
        let old = stack.root().clone();
        let roles = stack.roles();
        let mut outcome = stack.refresh(changes, |layer| !roles.is_branch(layer));
        if roles.written_folder().is_some() {
            deferred.extend(changes);
        }
        if !deferred.is_empty() && (*deferred_until <= now || !self.is_being_written()) {
            let started = Instant::now();
            let due = std::mem::take(deferred);
            outcome = outcome.and(stack.refresh(&due, |layer| roles.is_branch(layer)));
            *deferred_until = Instant::now() + SNAPSHOT_SHARE * started.elapsed();
        }
        if let Err(error) = outcome {
            log::warn!("{error}");
        }
        if !Arc::ptr_eq(&old, stack.root()) {
            self.publish(stack, Cause::Edit);
            self.record_changes(&old, stack);
        }
        if let Some(observer) = self.observer() {
            observer.disk_changed(changes);
        }
        log_warnings(stack);
    }

    /// Stops watching the folders that no layer and no list depends on any more.
    fn drop_unneeded_watches(&self, state: &State) {
        let mut needed = HashSet::default();
        let mut need = |real: &Path| {
            if !needed.contains(real) {
                needed.insert(real.to_owned());
            }
        };
        for layer in state.stack.layers().iter().filter_map(Layer::loose) {
            layer.folders(&mut need);
        }
        for folder in state.reloads.values().flat_map(|reload| reload.seen.folders()) {
            need(folder);
        }
        for folder in
            state.lists.iter().flat_map(|list| &list.visited).flat_map(|real| real.ancestors())
        {
            need(folder);
        }
        for folder in state.stack.lists().iter().flat_map(|order| &order.list.folders) {
            need(folder);
        }
        // A writable mount watches each folder of a branch that a program has visited, even if no snapshot
        // has that folder.
        let stack = &state.stack;
        let branches = stack.layers().iter().filter(|layer| stack.roles().is_branch(layer.id()));
        let tops: Vec<_> = branches.filter_map(Layer::loose).map(|layer| layer.real()).collect();
        let is_in_a_branch = |real: &Path| {
            let is_gone =
                || self.context.disk.metadata(real).is_err_and(|error| is_absence(&error));
            tops.iter().any(|top| real.starts_with(top)) && !is_gone()
        };
        let mut unneeded = HashSet::from_iter(self.watcher.folders());
        unneeded.retain(|real| !needed.contains(real) && !is_in_a_branch(real));
        self.watcher.stop_watching(&unneeded);
    }
}
