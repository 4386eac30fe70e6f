//! Takes in the events from the disk. Loose layers are brought up to date at once. Archives and lists
//! are only scheduled to be reloaded, since they may be half written.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;

use super::live::{LiveTree, POLL_INTERVAL, State, log_warnings};
use crate::disk::changes::DiskChanges;
use crate::layer::Layer;
use crate::vfs::cache::invalidate::Cause;

impl LiveTree {
    /// Acts on all that the watcher has heard. It also scans the unwatched folders, if that is due.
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
        // While a list is being read, its new mods have watches but are not in the stack yet.
        let is_reading_a_list = state.lists.iter().any(|list| list.schedule.is_running());
        if !is_reading_a_list && self.watcher.has_many_new_watches() {
            self.drop_unneeded_watches(state);
        }
    }

    /// Looks again at the paths in `changes`, and publishes the tree if that has changed it.
    pub fn refresh(&self, state: &mut State, changes: &DiskChanges, now: Instant) {
        let State { stack, reloads, lists, .. } = state;
        for (list_state, list) in lists.iter_mut().zip(stack.lists()) {
            list_state.notice(list, changes, now);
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
            self.record_changes(&old, stack);
        }
        if let Some(follower) = self.follower() {
            follower.disk_changed(changes);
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
        self.watcher.keep_only(&needed);
    }
}
