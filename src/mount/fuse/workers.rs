//! Speeds up a single program that sends one request after another, by having one worker serve it
//! and poll for its next request.
//!
//! Waking a sleeping thread costs more than most replies do. Polling avoids that cost only if no
//! other worker is waiting on the FUSE device, since the kernel would wake that worker anyway. So
//! the other workers are parked. They are all recalled when a second program sends a request, or
//! when no reply has been sent for a moment, which means that the mount is idle or the one worker
//! is blocked.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// The number of worker threads. It takes this many slow reads at once to hold up other requests.
pub const WORKERS: usize = 8;
/// After this many requests in a row from one thread, the other workers are parked.
const STREAK: u64 = 16;
/// How long a worker polls for the next request before it sleeps.
const POLLING: Duration = Duration::from_micros(50);
/// How often a parked worker checks for progress. A slow reply holds up other programs for at most
/// twice this time.
const STALL_LIMIT: Duration = Duration::from_millis(1);

/// Decides which of the threads that answer requests wait on the device. One mutex guards its
/// state, and is not held while a request is answered.
#[derive(Default)]
pub struct WorkerPool {
    /// The FUSE device. Until it is set, no worker is parked.
    device: OnceLock<OwnedFd>,
    state: Mutex<State>,
    recalled: Condvar,
}

#[derive(Default)]
struct State {
    reader: u32,
    streak: u64,
    /// The number of workers that are answering a request.
    busy: usize,
    parked: usize,
    recalls: u64,
    /// Whether all workers but one are parked.
    is_lone: bool,
}

impl WorkerPool {
    pub fn attach(&self, device: OwnedFd) {
        // On a single core, polling would only take time from the reader.
        if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            _ = self.device.set(device);
        }
    }

    /// Whether one thread gets all requests for now.
    pub fn has_lone_worker(&self) -> bool {
        self.state.lock().is_lone
    }

    pub fn last_reader(&self) -> u32 {
        self.state.lock().reader
    }

    /// Runs `answer`, and returns when this worker should fetch another request.
    pub fn serve(&self, reader: u32, may_poll: bool, answer: impl FnOnce()) {
        let Some(device) = self.device.get() else { return answer() };
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.reader, reader) != reader {
            self.recall(&mut state);
        }
        state.busy += 1;
        MutexGuard::unlocked(&mut state, answer);
        state.busy -= 1;
        state.streak += 1;
        if state.streak < STREAK {
            return;
        }
        if state.busy + state.parked + 1 < WORKERS {
            return self.park(state);
        }
        state.is_lone = true;
        drop(state);
        if may_poll {
            wait_awake(device);
        }
    }

    fn park(&self, mut state: MutexGuard<State>) {
        let has_timer = state.parked == 0;
        let recalls = state.recalls;
        state.parked += 1;
        while state.recalls == recalls {
            let streak = state.streak;
            if !has_timer {
                self.recalled.wait(&mut state);
            } else if self.recalled.wait_for(&mut state, STALL_LIMIT).timed_out()
                && state.streak == streak
            {
                self.recall(&mut state);
            }
        }
    }

    fn recall(&self, state: &mut State) {
        state.streak = 0;
        state.parked = 0;
        state.recalls += 1;
        state.is_lone = false;
        self.recalled.notify_all();
    }
}

fn wait_awake(device: &OwnedFd) {
    let started = Instant::now();
    let mut requests = [PollFd::new(device.as_fd(), PollFlags::POLLIN)];
    while poll(&mut requests, PollTimeout::ZERO) == Ok(0) && started.elapsed() < POLLING {
        thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};

    use super::*;

    #[test]
    fn workers_that_are_parked_come_back_when_the_last_is_held_up() {
        let workers = Arc::new(WorkerPool::default());
        workers.device.set(tempfile::tempfile().unwrap().into()).unwrap();
        let (requests, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..WORKERS {
            let workers = workers.clone();
            let queue = queue.clone();
            thread::spawn(move || {
                let fetch = || queue.lock().recv().ok();
                for answer in std::iter::from_fn(fetch) {
                    workers.serve(7, true, answer);
                }
            });
        }

        // Requests keep coming until one finds its worker alone. That one then does not end.
        let (tell, told) = mpsc::channel();
        let never = Arc::new(Mutex::new(()));
        let started = Instant::now();
        let _held = never.lock();
        let limit = Duration::from_secs(60);
        loop {
            let workers = workers.clone();
            let tell = tell.clone();
            let never = never.clone();
            let answer = move || {
                let is_alone = workers.state.lock().parked == WORKERS - 1;
                tell.send(is_alone).unwrap();
                drop(is_alone.then(|| never.lock()));
            };
            requests.send(Box::new(answer)).unwrap();
            if told.recv_timeout(limit).unwrap() {
                break;
            }
            assert!(started.elapsed() < limit, "the workers were never parked");
        }
        requests.send(Box::new(move || tell.send(true).unwrap())).unwrap();
        assert_eq!(told.recv_timeout(limit), Ok(true));
    }
}
