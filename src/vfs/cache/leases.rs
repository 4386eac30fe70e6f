//! Keeps a loose file open for as long as the kernel may have its dentry cached. One such open file
//! is called a lease.
//!
//! To save a round trip, a read-only mount tells the kernel to send no OPEN requests.
//! So when an editor replaces a loose file, a program can
//! still open the old inode by its cached dentry until the invalidation arrives. Reading that inode
//! succeeds only if arcfs still has a descriptor of the old file.
//!
//! But an open file keeps its drive from being unmounted. So a loose file's dentry gets a short
//! TTL. When that has run out, the kernel is asked to forget the inode, and the kernel's FORGET
//! closes the file.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::disk::disk_file::DiskFile;
use crate::layer::Context;
use crate::vfs::{Ino, Notifier};

/// The TTL of a loose file's dentry.
pub const TTL: Duration = Duration::from_secs(2);
/// How long a lease outlasts the dentry, for a program that has opened the file just before the TTL
/// ran out.
const GRACE: Duration = Duration::from_millis(500);
/// The kernel does not forget a file that a program is using. It is asked again at growing
/// intervals, up to this one.
const LONGEST_INTERVAL: Duration = Duration::from_secs(8);
/// On a kernel that cannot be asked to forget a file, the file's dentries are dropped this long
/// after its last read.
const LINGER: Duration = Duration::from_secs(10);

/// One loose file that is held open.
struct Lease {
    source: Arc<DiskFile>,
    /// The dentries that the kernel may have for the file, each as a parent and a name.
    names: Vec<(Ino, Box<[u8]>)>,
    /// When the file was last looked up or read.
    used: Instant,
    /// When to ask the kernel to forget the file.
    due: Instant,
}

#[derive(Default)]
struct State {
    leases: HashMap<Ino, Lease>,
    /// When the leases are next examined. This is `None` while no loose file is open.
    next_sweep: Option<Instant>,
}

/// The leases of one live tree, by inode. This mutex may be taken while the inode table's lock is
/// held, but not the other way round.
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

    /// Starts or renews the lease of a file that the kernel has looked up under this name. Returns
    /// `false` if too many files are open already, in which case the dentry must not be cached.
    pub fn grant(
        &self,
        ino: Ino,
        (folder, name): (Ino, &[u8]),
        source: &Arc<DiskFile>,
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
    pub fn renew(&self, ino: Ino, source: &Arc<DiskFile>, now: Instant) {
        let mut state = self.state.lock();
        let due = self.schedule_sweep(&mut state, now);
        if let Some(lease) = state.leases.get_mut(&ino) {
            lease.source = source.clone();
            lease.used = now;
            lease.due = due;
        }
    }

    /// Schedules a sweep because a loose file has been opened without a lease. Each sweep also
    /// closes such files.
    pub fn close_idle_files_later(&self, now: Instant) {
        self.schedule_sweep(&mut self.state.lock(), now);
    }

    /// Schedules a sweep for the time at which a lease that starts now runs out, and returns that
    /// time.
    fn schedule_sweep(&self, state: &mut State, now: Instant) -> Instant {
        let due = now + TTL + GRACE;
        if state.next_sweep.is_none_or(|next| due < next) {
            state.next_sweep = Some(due);
            self.wake.notify_one();
        }
        due
    }

    /// Ends the lease of a file that the kernel has forgotten. Dropping the result closes the file.
    pub fn end(&self, ino: Ino) -> impl Sized {
        self.state.lock().leases.remove(&ino)
    }

    /// The lease thread's loop, which sweeps whenever a sweep is due.
    pub fn run(&self, context: &Context, notifier: &dyn Notifier) -> ! {
        loop {
            let mut state = self.state.lock();
            match state.next_sweep {
                None => self.wake.wait(&mut state),
                Some(due) if due > Instant::now() => _ = self.wake.wait_until(&mut state, due),
                Some(_) => {
                    drop(state);
                    self.sweep(Instant::now(), notifier);
                    context.descriptors.close_all();
                }
            }
        }
    }

    /// Asks the kernel to forget the files whose leases have run out. The kernel keeps a file that
    /// a program is using, and so that file's lease stays.
    pub fn sweep(&self, now: Instant, notifier: &dyn Notifier) {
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

        if !files.is_empty() && !notifier.forget_unused(&files) {
            self.drop_idle_names(now, notifier);
        }
        // The cached listings of the parents are invalidated too. One new READDIRPLUS then renews
        // all their dentries, whereas a cached listing would be followed by a LOOKUP for each file.
        parents.sort_unstable();
        parents.dedup();
        for parent in parents {
            notifier.refresh(parent);
        }
    }

    /// Drops the dentries of files that have not been read for a while. Before Linux 6.18, that is
    /// the only way to make the kernel forget a file. A file that a program has open keeps its
    /// inode and its lease.
    fn drop_idle_names(&self, now: Instant, notifier: &dyn Notifier) {
        let mut idle = Vec::new();
        for lease in self.state.lock().leases.values_mut() {
            if lease.used + LINGER <= now && !lease.names.is_empty() {
                idle.push((lease.source.clone(), std::mem::take(&mut lease.names)));
            }
        }
        for (source, names) in idle {
            // An executable keeps its dentries. Without them, `/proc/self/exe` of the running
            // program would read "(deleted)", and the program could not find its own folder.
            if source.head(4).is_ok_and(|head| head == b"\x7fELF") {
                continue;
            }
            for (folder, name) in names {
                notifier.drop_name(folder, &name);
            }
        }
    }
}
