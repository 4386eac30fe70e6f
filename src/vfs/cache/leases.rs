//! Keeps a loose file open for as long as the client may use its name without asking.
//!
//! Between an editor's save and our notice of it, the client can still open the old file by its
//! cached name. That read can succeed only through a descriptor that is already open. But open
//! files keep a drive busy, so the name is given for a short time, and both then go.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::layer::Context;
use crate::vfs::{Client, Ino};

/// How long the client may keep a loose file's name.
pub const TERM: Duration = Duration::from_secs(2);
/// How long the descriptor outlasts the name, for an open that has just used the name.
const GRACE: Duration = Duration::from_millis(500);
/// A file that is still in use is asked about again, less and less often.
const LONGEST_INTERVAL: Duration = Duration::from_secs(8);
/// If the client cannot tell whether a file is in use, it stays open for this long after its last read.
const LINGER: Duration = Duration::from_secs(10);

/// One loose file that is held open.
struct Lease {
    _descriptor: Arc<dyn Any + Send + Sync>,
    /// The folder whose cached listing may have given the client the file's name.
    parent: Option<Ino>,
    used: Instant,
    /// When to ask the client to forget the file.
    due: Instant,
}

#[derive(Default)]
struct State {
    leases: HashMap<Ino, Lease>,
    /// When the next sweep is due. `None` while nothing is open.
    next_sweep: Option<Instant>,
}

/// The open loose files of one live tree, by inode. Its mutex may be taken while that of the inodes
/// is held, and not the other way round.
pub struct Leases {
    budget: usize,
    state: Mutex<State>,
    wake: Condvar,
}

impl Leases {
    /// Makes a table that keeps at most `budget` files open.
    pub fn new(budget: usize) -> Self {
        Self { budget, state: Mutex::default(), wake: Condvar::new() }
    }

    /// Starts or renews a lease. Returns whether there was room for it.
    pub fn grant(
        &self,
        ino: Ino,
        parent: Option<Ino>,
        descriptor: &Arc<impl Any + Send + Sync>,
        now: Instant,
    ) -> bool {
        let mut state = self.state.lock();
        let due = now + TERM + GRACE;
        if state.next_sweep.is_none_or(|next| due < next) {
            state.next_sweep = Some(due);
            self.wake.notify_one();
        }
        let has_room = state.leases.len() < self.budget || state.leases.contains_key(&ino);
        if has_room {
            state
                .leases
                .insert(ino, Lease { _descriptor: descriptor.clone(), parent, used: now, due });
        }
        has_room
    }

    /// Ends the lease of a file that the client has forgotten. Dropping the result closes the file.
    pub fn end(&self, ino: Ino) -> impl Sized {
        self.state.lock().leases.remove(&ino)
    }

    /// Sweeps the leases whenever that is due. It never returns.
    pub fn run(&self, context: &Context, client: &dyn Client) -> ! {
        loop {
            let mut state = self.state.lock();
            match state.next_sweep {
                None => self.wake.wait(&mut state),
                Some(due) if due > Instant::now() => _ = self.wake.wait_until(&mut state, due),
                Some(_) => {
                    drop(state);
                    self.sweep(Instant::now(), client);
                    context.descriptors.close_all();
                }
            }
        }
    }

    /// Asks the client to forget the files whose leases have run out. Those that a program is using
    /// stay open.
    pub fn sweep(&self, now: Instant, client: &dyn Client) {
        let mut files = Vec::new();
        let mut parents = Vec::new();
        let mut state = self.state.lock();
        for (&ino, lease) in state.leases.iter_mut().filter(|(_, lease)| lease.due <= now) {
            lease.due = now + (now - lease.used).min(LONGEST_INTERVAL);
            files.push(ino);
            parents.extend(lease.parent);
        }
        state.next_sweep = state.leases.values().map(|lease| lease.due.max(now + GRACE)).min();
        drop(state);

        if !files.is_empty() && !client.forget_unused(&files) {
            let mut state = self.state.lock();
            let idle: Vec<_> =
                state.leases.extract_if(|_, lease| lease.used + LINGER <= now).collect();
            drop((state, idle));
        }
        // One fresh listing renews many names, where a cached one would leave a lookup for each.
        parents.sort_unstable();
        parents.dedup();
        for parent in parents {
            client.refresh(parent);
        }
    }
}
