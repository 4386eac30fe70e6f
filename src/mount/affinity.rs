//! Which core does what while files are fetched ahead.
//!
//! The scheduler tends to put a thread where it was woken from, and two threads then take turns
//! while another core is idle. The best order is this: the reader shares its core with the worker
//! that it waits for, and the thread that fetches ahead runs elsewhere.
//!
//! Each call is only a wish. If it fails, as with no other core to go to, nothing changes.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::table;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub struct CpuAffinity {
    /// The cores that the server was given.
    allowed: CpuSet,
    avoided: Option<usize>,
}

impl CpuAffinity {
    pub fn new() -> Self {
        Self { allowed: sched_getaffinity(THIS_THREAD).unwrap_or_default(), avoided: None }
    }

    /// Runs `work` off the core of the thread `reader`, with `worker` kept on it meanwhile.
    pub fn arrange(&mut self, reader: u32, worker: Option<Pid>, work: impl FnOnce()) {
        let is_allowed = |core: &usize| self.allowed.is_set(*core) == Ok(true);
        let Some(core) = table::core_of(reader).filter(is_allowed) else { return work() };
        let (mut only, mut others) = (CpuSet::new(), self.allowed);
        _ = only.set(core).and(others.unset(core));
        if self.avoided.replace(core) != Some(core) {
            _ = sched_setaffinity(THIS_THREAD, &others);
        }
        _ = worker.map(|worker| sched_setaffinity(worker, &only));
        work();
        _ = worker.map(|worker| sched_setaffinity(worker, &self.allowed));
    }
}
