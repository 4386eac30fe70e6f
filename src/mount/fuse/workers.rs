//! Lets one worker serve a lone, busy reader, and wait for its next request without sleeping.
//!
//! Waking a thread costs more than most answers do. Polling avoids that only if no other worker
//! waits on the device, since the kernel would wake that one all the same. So the others are parked.
//! They all come back when a second reader shows up, or when no answer is given for a moment: the
//! mount is then idle, or the one worker is held up.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::mount::options::is_without;

/// Requests that can be under way at once. It takes this many slow reads to hold up the others.
pub const WORKERS: usize = 8;
/// After this many answers in a row to one thread, it counts as a lone reader.
const STREAK: u64 = 16;
/// How long the next request is waited for before sleeping.
const POLLING: Duration = Duration::from_micros(50);
/// A slow answer holds up other readers for at most twice this.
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
    /// Workers that are answering, and workers that are parked.
    busy: usize,
    parked: usize,
    recalls: u64,
    /// One worker has stayed on, since the others were last recalled.
    is_lone: bool,
}

impl WorkerPool {
    pub fn attach(&self, device: OwnedFd) {
        // On a single core, polling would only take time from the reader.
        if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1)
            && !is_without("parking")
        {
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
