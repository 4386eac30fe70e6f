//! Reloads an archive that has changed. The slow part is done with no lock held, so requests and
//! edits to loose files go on meanwhile.

use std::time::Instant;

use super::archive_state::{Attempt, ReloadState};
use super::live::{LiveTree, State, log_warnings};
use crate::error::{Error, Result};
use crate::layer::{Layer, LayerId};
use crate::path::{self, escaped};
use crate::trace::Event;
use crate::tree::Stack;
use crate::vfs::cache::invalidate::Cause;
use crate::vfs::threads::{catch_panic, release_memory};

impl State {
    /// Marks the reloads that are due as started, and returns them. Each must be passed to `reload`.
    pub fn start_reloads(&mut self, now: Instant) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        for layer in self.stack.layers().iter().filter_map(Layer::archive) {
            if let Some(reload) = self.reloads.get_mut(&layer.archive().layer) {
                attempts.extend(reload.start(layer, self.stack.context(), now));
            }
        }
        attempts
    }
}

impl LiveTree {
    /// Loads the new version of an archive, and serves it if it is whole. The archive is merged
    /// into a clone of the stack, so the lock is needed only to swap the result in.
    pub fn reload(&self, attempt: Attempt) {
        let id = attempt.layer.archive().layer;
        let path = attempt.layer.path();
        let mut outcome = Err(Error::refused("an internal error while reloading").at(path));
        catch_panic(|| outcome = self.load_and_swap(&attempt));
        match &outcome {
            Ok(Some(_old_stack)) => {
                log::info!("{}: reloaded", escaped(path));
                if let Some(trace) = &self.trace {
                    trace.record(Event::Reload, path::bytes(path));
                }
            }
            Ok(None) => {
                log::debug!(
                    "{}: not reloaded yet, since it may still be being written",
                    escaped(path)
                );
                self.end_reload(id, ReloadState::note_doubt);
            }
            Err(error) => self.end_reload(id, |reload| reload.note_failure(error, Instant::now())),
        }
        drop(outcome);
        drop(attempt);
        release_memory();
    }

    /// Returns the replaced stack, so that the caller can drop it with no lock held, which is slow.
    /// The result is `None` if the archive may be unfinished.
    fn load_and_swap(&self, attempt: &Attempt) -> Result<Option<Stack>> {
        let Some(next) = attempt.load(&self.context)? else { return Ok(None) };
        let id = next.archive().layer;
        let mut prepared = self.state().stack.clone();
        prepared.replace(Layer::Archive(next))?;

        let mut state = self.state();
        let old = state.stack.take_layer_from(prepared, id)?;
        if let Some(reload) = state.reloads.get_mut(&id) {
            reload.note_success();
        }
        self.publish(&state.stack, Cause::Reload);
        log_warnings(&state.stack);
        drop(state);
        self.signal_end_of_reload();
        Ok(Some(old))
    }

    /// Ends a reload that did not succeed. `note` records why.
    pub(super) fn end_reload(&self, id: LayerId, note: impl FnOnce(&mut ReloadState)) {
        if let Some(reload) = self.state().reloads.get_mut(&id) {
            note(reload);
        }
        self.signal_end_of_reload();
    }
}
