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

mod ahead;
mod attributes;
mod by_path;
mod cache;
mod client;
mod follow;
mod game;
mod inodes;
mod listing;
mod lookup;
mod offsets;
mod reading;
pub mod report;
mod service;
mod settings;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod threads;
mod verify;
#[cfg(mounts)]
pub mod write;

pub use attributes::{Attributes, FOREVER, Found, Kind};
pub use by_path::Uncached;
pub use client::{Client, Ino, ROOT};
pub use listing::ListingLine;
pub use reading::WorkerBuffers;
pub use service::Vfs;
pub use settings::{Cache, Settings, Verify};
pub use threads::{catch_panic, spawn};
