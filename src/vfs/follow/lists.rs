//! Reads a list of mods again after it has changed, and gives the stack the new load order.

use std::time::Instant;

use super::archive_state::ReloadState;
use super::list_state::{ListOutcome, is_growing};
use super::live::{LiveTree, State, log_warnings};
use crate::disk::VisitedPaths;
use crate::error::{Error, Result};
use crate::layer::Layer;
use crate::path::escaped;
use crate::vfs::cache::invalidate::Cause;
use crate::vfs::threads::catch_panic;

impl State {
    /// Marks the readings that are due as started, and returns the index of each of those lists.
    pub fn start_readings(&mut self, now: Instant) -> Vec<usize> {
        (0..self.lists.len()).filter(|&number| self.lists[number].start(now)).collect()
    }
}

impl LiveTree {
    /// Reads the list with this index and opens its new mods, with no lock held, and then applies
    /// the new load order.
    pub(super) fn follow_list(&self, number: usize) {
        let mut outcome = Err(Error::refused("an internal error while reading a list of mods"));
        catch_panic(|| outcome = self.read_and_swap(number));
        self.end_reading(number, outcome);
    }

    pub(super) fn end_reading(&self, number: usize, outcome: Result<ListOutcome>) {
        self.state().lists[number].finish(outcome, Instant::now());
        self.watcher.wake();
    }

    /// Reads the list on a clone of the stack, and applies the result unless something was still
    /// being written.
    fn read_and_swap(&self, number: usize) -> Result<ListOutcome> {
        let before = self.state().stack.clone();
        let mut visited = VisitedPaths::new();
        let update = before.read_list(number, &mut visited);
        let list = escaped(&before.lists()[number].path);

        let mut state = self.state();
        state.lists[number].visited = visited;
        // The events are taken in first. If one of them shows that a program is writing the list,
        // the text that was just read may be incomplete.
        self.take_in_changes(&mut state, Instant::now());
        if state.lists[number].has_writer {
            log::debug!("{list}: not applied yet, since a program is writing it");
            return Ok(ListOutcome::StillChanging);
        }
        let mut update = update?;
        if update.new.iter().filter_map(Layer::loose).any(|layer| is_growing(layer.root())) {
            log::debug!("{list}: not applied yet, since a new mod is still being unpacked");
            return Ok(ListOutcome::StillChanging);
        }
        // The new mods were not in the stack while they were being opened, so any events about them
        // since then were ignored. They are scanned again to make up for that.
        for layer in &mut update.new {
            if let Layer::Loose(layer) = layer {
                layer.rescan(&self.context);
            }
        }
        let old = state.stack.root().clone();
        if state.stack.follow_list(number, update)? {
            self.follow_new_archives(&mut state);
            self.publish(&state.stack, Cause::Reload);
            self.record_changes(&old, &state.stack);
            log::info!("{list}: now {} mods", state.stack.lists()[number].list.mods.len());
        }
        log_warnings(&state.stack);
        Ok(ListOutcome::Applied)
    }

    /// Starts following the archives that have joined the stack, and stops for those that have left.
    fn follow_new_archives(&self, State { stack, reloads, .. }: &mut State) {
        let mut before = std::mem::take(reloads);
        for layer in stack.layers().iter().filter_map(Layer::archive) {
            let id = layer.archive().layer;
            let fresh = || ReloadState::looking_again(layer, &self.context, self.is_strict);
            reloads.insert(id, before.remove(&id).unwrap_or_else(fresh));
        }
    }
}
