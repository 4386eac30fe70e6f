//! The mount: the only place that knows FUSE.
//!
//! The kernel is told to cache everything for as long as it likes, and is then told what changed.
//! Three rules keep that sound:
//!
//! - A file's inode names one version of its bytes, so no cached page is ever wrong.
//! - Every name that the kernel may have cached is on record, in the spelling that it asked for.
//! - Only threads that answer no request ever notify the kernel, and they hold no lock meanwhile.
//!   A notification can wait for a request, so anything else would deadlock.

mod adapter;
mod affinity;
pub mod daemon;
mod guard;
mod inodes;
mod live;
mod lookup_read_ahead;
mod notify;
mod offsets;
pub mod point;
mod prefetch;
mod read_ahead;
mod reload;
mod server;
mod service;
mod settings;
pub mod status;
pub mod table;
mod watch;
mod workers;

pub use server::serve;
pub use settings::{Cache, Settings, Verify};
