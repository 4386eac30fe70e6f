//! Keeps a loose file open for as long as the client may use its name without asking.
//!
//! Between an editor's save and our notice of it, the client can still open the old file by its
//! cached name. That read can succeed only through a descriptor that is already open. But open
//! files keep a drive busy, so the name is given for a short time, and both then go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::disk::source::Source;
use crate::layer::Context;
use crate::vfs::{Client, Ino};

/// How long the client may keep a loose file's name.
pub const TERM: Duration = Duration::from_secs(2);
/// How long the descriptor outlasts the name, for an open that has just used the name.
const GRACE: Duration = Duration::from_millis(500);
/// A file that is still in use is asked about again, less and less often.
const LONGEST_INTERVAL: Duration = Duration::from_secs(8);
/// A client that cannot be asked to forget a file is made to drop its names, this long after its last read.
const LINGER: Duration = Duration::from_secs(10);

/// One loose file that is held open.
struct Lease {
    source: Arc<Source>,
    /// The names by which the client may know the file, each with its folder.
    names: Vec<(Ino, Box<[u8]>)>,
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

    /// Starts or renews a lease, for a file that the client is given under this name. Returns whether
    /// there was room for it.
    pub fn grant(
        &self,
        ino: Ino,
        (folder, name): (Ino, &[u8]),
        source: &Arc<Source>,
        now: Instant,
    ) -> bool {
        let mut state = self.state.lock();
        let due = self.schedule_sweep(&mut state, now);
        if state.leases.len() >= self.budget && !state.leases.contains_key(&ino) {
            return false;
        }
        let mut names = state.leases.remove(&ino).map(|lease| lease.names).unwrap_or_default();
        if !names.iter().any(|known| known.0 == folder && *known.1 == *name) {
            names.push((folder, name.into()));
        }
        state.leases.insert(ino, Lease { source: source.clone(), names, used: now, due });
        true
    }

    /// Notes a read of a loose file, which extends its lease if it has one.
    pub fn renew(&self, ino: Ino, source: &Arc<Source>, now: Instant) {
        let mut state = self.state.lock();
        let due = self.schedule_sweep(&mut state, now);
        if let Some(lease) = state.leases.get_mut(&ino) {
            lease.source = source.clone();
            lease.used = now;
            lease.due = due;
        }
    }

    /// Notes that a loose file has been opened with no lease. It too must not stay open for ever.
    pub fn close_idle_files_later(&self, now: Instant) {
        self.schedule_sweep(&mut self.state.lock(), now);
    }

    /// Returns the time at which a lease that starts now runs out.
    fn schedule_sweep(&self, state: &mut State, now: Instant) -> Instant {
        let due = now + TERM + GRACE;
        if state.next_sweep.is_none_or(|next| due < next) {
            state.next_sweep = Some(due);
            self.wake.notify_one();
        }
        due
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
            parents.extend(lease.names.iter().map(|(folder, _)| *folder));
        }
        state.next_sweep = state.leases.values().map(|lease| lease.due.max(now + GRACE)).min();
        drop(state);

        if !files.is_empty() && !client.forget_unused(&files) {
            self.drop_idle_names(now, client);
        }
        // One fresh listing renews many names, where a cached one would leave a lookup for each.
        parents.sort_unstable();
        parents.dedup();
        for parent in parents {
            client.refresh(parent);
        }
    }

    /// Before Linux 6.18, the kernel forgets an unused file only once it has lost its names. A file that
    /// is in use stays, and so does its lease.
    fn drop_idle_names(&self, now: Instant, client: &dyn Client) {
        let mut idle = Vec::new();
        for lease in self.state.lock().leases.values_mut() {
            if lease.used + LINGER <= now && !lease.names.is_empty() {
                idle.push((lease.source.clone(), std::mem::take(&mut lease.names)));
            }
        }
        for (source, names) in idle {
            // A running program would no longer find its own path.
            if source.head(4).is_ok_and(|head| head == b"\x7fELF") {
                continue;
            }
            for (folder, name) in names {
                client.drop_name(folder, &name);
            }
        }
    }
}
