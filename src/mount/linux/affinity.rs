//! Which core does what while files are fetched ahead.
//!
//! The scheduler tends to put a thread where it was woken from, and two threads then take turns
//! while another core is idle. The best order is this: the reader shares its core with the worker
//! that it waits for, and the thread that fetches ahead runs elsewhere.
//!
//! If a call fails, as with no other core to go to, nothing changes.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::processes;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The cores that the prefetch thread may use. Only that thread touches it.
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
        let Some(core) = processes::core_of(reader).filter(is_allowed) else { return work() };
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use nix::unistd::gettid;

    use super::*;

    #[test]
    fn a_worker_is_pinned_only_while_the_work_runs() {
        let count = |thread| {
            let cores = sched_getaffinity(thread).unwrap();
            (0..CpuSet::count()).filter(|&core| cores.is_set(core) == Ok(true)).count()
        };
        let all = count(THIS_THREAD);
        if !crate::testing::has("two cores", all > 1) {
            return;
        }
        let ((tell, told), (_alive, ended)) = (mpsc::channel(), mpsc::channel::<()>());
        std::thread::spawn(move || (tell.send(gettid()), ended.recv()));
        let worker = told.recv().unwrap();
        let mut during = None;
        let work = || during = Some((count(worker), count(THIS_THREAD)));
        CpuAffinity::new().arrange(worker.as_raw() as u32, Some(worker), work);
        assert_eq!((during, count(worker)), (Some((1, all - 1)), all));
    }
}
