//! The live tree: what a front end, such as the FUSE mount, serves. It knows no protocol.
//!
//! The client may cache what it is told, and is then told what has gone stale. Three rules keep
//! that sound:
//!
//! - A file's inode names one version of its bytes, so no cached page is ever wrong.
//! - Every name that the client may have cached is on record, in the spelling that it asked for.
//! - A call to the [`Client`] that can wait for a request is made only by threads that answer none.
//!   Anything else would deadlock.
//!
//! A tree that takes writes is served by `write`, which lays the real folders over this one.

mod attributes;
mod by_path;
mod client;
mod damage;
mod game;
mod inodes;
mod invalidate;
mod leases;
mod listing;
mod lists;
mod live;
mod lookup;
mod lookup_read_ahead;
mod offsets;
mod prefetch;
mod preload;
mod published;
mod reading;
mod reload;
pub mod report;
mod seeks;
mod service;
mod settings;
mod storing;
mod streaming;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod threads;
mod watcher;
#[cfg(all(feature = "mount", target_os = "linux"))]
pub mod write;

pub use attributes::{Attributes, FOREVER, Found, Kind};
pub use by_path::Uncached;
pub use client::{Client, Ino, ROOT};
pub use listing::Listed;
pub use reading::WorkerBuffers;
pub use service::Vfs;
pub use settings::{Cache, Settings, Verify};
pub use threads::{catch_panic, spawn};
pub use watcher::Watcher;
