//! Keeps the tree in step with the disk.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::{Mutex, MutexGuard};

use super::inodes::Inodes;
use super::notify::Notice;
use super::reload::ReloadState;
use super::watch::Watcher;
use crate::disk::Observer;
use crate::error::Result;
use crate::inspect::trace::{Event, Trace};
use crate::layer::{Changes, File, Layer};
use crate::path::{self, escaped};
use crate::tree::Stack;

/// One save is several events. This lets them gather.
const GATHER: Duration = Duration::from_millis(1);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Live {
    state: Mutex<State>,
    pub inodes: Mutex<Inodes>,
    pub trace: Option<Trace>,
    watcher: Arc<Watcher>,
    notices: Sender<Vec<Notice>>,
    /// Wakes the thread in `run`, when another thread has set a deadline.
    alarm: (PipeReader, PipeWriter),
    is_eager: bool,
}

pub struct State {
    pub stack: Stack,
    /// One for each layer; `None` for a loose one.
    pub reloads: Vec<Option<ReloadState>>,
    next_poll: Instant,
}

impl State {
    fn deadline(&self, watcher: &Watcher) -> Option<Instant> {
        let reloads = self.reloads.iter().flatten().filter_map(|reload| reload.due);
        reloads.chain(watcher.needs_polling().then_some(self.next_poll)).min()
    }
}

impl Live {
    /// If `is_eager`, nothing waits: neither polling nor a finished archive.
    pub fn new(
        stack: Stack,
        watcher: Arc<Watcher>,
        notices: Sender<Vec<Notice>>,
        trace: Option<Trace>,
        is_eager: bool,
    ) -> Result<Self> {
        let follow = |layer: &Layer| layer.archive().map(|layer| ReloadState::new(layer, is_eager));
        let reloads = stack.layers().iter().map(follow).collect();
        let inodes = Mutex::new(Inodes::new(stack.root().clone(), stack.rules().case));
        let state = Mutex::new(State { stack, reloads, next_poll: Instant::now() + POLL_INTERVAL });
        Ok(Self { state, inodes, trace, watcher, notices, alarm: std::io::pipe()?, is_eager })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Follows the disk for good. It sleeps for as long as nothing happens.
    pub fn run(&self) -> ! {
        loop {
            let deadline = self.state().deadline(&self.watcher);
            let wait = deadline.map(|due| due.saturating_duration_since(Instant::now()) + GATHER);
            let timeout = wait.and_then(|wait| wait.try_into().ok()).unwrap_or(PollTimeout::NONE);
            let sources = [self.alarm.0.as_fd()].into_iter().chain(self.watcher.descriptor());
            let mut sources: Vec<_> =
                sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            // Whatever ends the wait, looking is harmless.
            _ = poll(&mut sources, timeout);
            if sources[0].any() == Some(true) {
                _ = (&self.alarm.0).read(&mut [0; 4096]);
            }
            std::thread::sleep(GATHER);
            super::adapter::catch_panic(|| self.advance(&mut self.state()));
        }
    }

    /// Takes in every change made so far. It is for a request that cannot wait for `run`.
    pub fn catch_up(&self) {
        // Giving up is better than a hang, should a scan ever come round to this very mount.
        let Some(mut state) = self.state.try_lock_for(Duration::from_secs(5)) else { return };
        let had_deadline = state.deadline(&self.watcher);
        self.advance(&mut state);
        let deadline = state.deadline(&self.watcher);
        drop(state);
        if deadline.is_some_and(|new| had_deadline.is_none_or(|old| new < old)) {
            _ = (&self.alarm.1).write(&[0]);
        }
    }

    /// Looks again at a file that has turned out to be changed. An edit through another hard link
    /// sends no event.
    pub fn recheck(&self, file: &File) {
        file.loose().inspect(|file| self.watcher.retry(&file.real));
        self.catch_up();
    }

    fn advance(&self, state: &mut State) {
        let (mut changes, started) = (Changes::default(), Instant::now());
        self.watcher.drain(&mut changes);
        let polls = self.watcher.needs_polling() && (self.is_eager || state.next_poll <= started);
        if polls {
            self.watcher.poll(&mut changes);
        }
        if !changes.is_empty() {
            self.refresh(state, &changes);
        }
        for number in 0..state.reloads.len() {
            self.reload(state, number);
        }
        if polls {
            // Polling takes at most a fifth of one core.
            state.next_poll = Instant::now() + POLL_INTERVAL.max(4 * started.elapsed());
        }
        state.stack.take_warnings().iter().for_each(|warning| log::warn!("{warning}"));
        if self.watcher.is_cluttered() {
            self.sweep(state);
        }
    }

    fn refresh(&self, State { stack, reloads, .. }: &mut State, changes: &Changes) {
        for (layer, reload) in stack.layers().iter().zip(reloads) {
            if let (Layer::Archive(layer), Some(reload)) = (layer, reload) {
                reload.notice(layer, stack.context(), changes);
            }
        }
        let old = stack.root().clone();
        if let Err(error) = stack.refresh(changes) {
            log::warn!("{error}");
        }
        if !Arc::ptr_eq(&old, stack.root()) {
            self.publish(stack);
            if let Some(trace) = &self.trace {
                old.changes(stack.root(), b"", &mut |path| trace.record(Event::Change, path));
            }
        }
    }

    fn reload(&self, State { stack, reloads, .. }: &mut State, number: usize) {
        let (Layer::Archive(layer), Some(reload)) = (&stack.layers()[number], &mut reloads[number])
        else {
            return;
        };
        let Some(next) = reload.poll(layer, stack.context()).transpose() else { return };
        let path = layer.path().to_owned();
        match next.and_then(|next| stack.replace(Layer::Archive(next))) {
            Ok(()) => {
                (reload.reloads, reload.trouble) = (reload.reloads + 1, None);
                self.publish(stack);
                log::info!("{}: reloaded", escaped(&path));
                self.trace.iter().for_each(|trace| trace.record(Event::Reload, path::bytes(&path)));
                release_memory();
            }
            Err(error) => {
                let trouble = Some(error.to_string());
                if reload.trouble != trouble {
                    log::warn!("{error}; keeping what can still be served of the old version");
                }
                reload.trouble = trouble;
            }
        }
    }

    fn publish(&self, stack: &Stack) {
        let notices = self.inodes.lock().retarget(stack.root());
        // The receiver goes only when the process does.
        _ = self.notices.send(notices);
    }

    fn sweep(&self, state: &State) {
        let mut needed = HashSet::default();
        let mut need = |real: &std::path::Path| {
            if !needed.contains(real) {
                needed.insert(real.to_owned());
            }
        };
        state
            .stack
            .layers()
            .iter()
            .filter_map(Layer::loose)
            .for_each(|layer| layer.folders(&mut need));
        state.reloads.iter().flatten().flat_map(|reload| reload.seen.folders()).for_each(need);
        self.watcher.sweep(&needed);
    }
}

/// Hands freed memory back to the system, which glibc is slow to do by itself.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers, and may be called from any thread.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
