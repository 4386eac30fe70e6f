//! Waits for file locks on behalf of programs, on separate threads, so that no worker is blocked.
//!
//! A thread that blocked in `flock` or `fcntl` could not be called back when the program is
//! interrupted by a signal. So each thread polls for its lock instead.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use fuser::{Errno, ReplyEmpty};
use parking_lot::Mutex;

use super::replies::conclude;
use crate::vfs::write::{LockRequest, LockScope, WritableTree};

const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// How long even a non-blocking request for a lock waits. A close ends an `flock`, but the kernel
/// reports the close only after the closing program has gone on, so the old lock may still be held
/// for a moment.
const CLOSE_DELAY: Duration = Duration::from_millis(5);

/// The numbers of the requests that are waiting and have not been interrupted.
#[derive(Default)]
pub struct Waiters(Mutex<HashSet<u64>>);

impl Waiters {
    /// Answers the request numbered `id` for a lock, at once or from a thread of its own.
    pub fn lock(
        self: &Arc<Self>,
        tree: &Arc<WritableTree>,
        (id, request): (u64, LockRequest),
        may_wait: bool,
        reply: ReplyEmpty,
    ) {
        let outcome = tree.locks.try_lock(&request);
        if !is_taken(&outcome) || (!may_wait && request.lock.scope != LockScope::WholeFile) {
            return answer(tree, &request, outcome, reply);
        }
        let deadline = (!may_wait).then(|| Instant::now() + CLOSE_DELAY);
        self.0.lock().insert(id);
        let waiters = self.clone();
        let tree = tree.clone();
        // If no thread can be started, the reply is dropped, and fuser then answers with EIO.
        _ = std::thread::Builder::new().name("lock".into()).spawn(move || {
            let mut pause = FIRST_PAUSE;
            while waiters.0.lock().contains(&id) {
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(2 * pause);
                let outcome = tree.locks.try_lock(&request);
                if !is_taken(&outcome) || deadline.is_some_and(|time| time <= Instant::now()) {
                    waiters.0.lock().remove(&id);
                    return answer(&tree, &request, outcome, reply);
                }
            }
            reply.error(Errno::EINTR);
        });
    }

    /// Ends the wait of a request. Returns whether it was waiting.
    pub fn interrupt(&self, id: u64) -> bool {
        self.0.lock().remove(&id)
    }
}

fn answer(tree: &WritableTree, request: &LockRequest, outcome: io::Result<()>, reply: ReplyEmpty) {
    match outcome {
        Ok(()) => tree.locks.once_cache_is_current(request, || reply.ok()),
        failure => conclude(failure, reply),
    }
}

fn is_taken(outcome: &io::Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
