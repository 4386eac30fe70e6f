//! The live tree: the file system logic that a front end, such as the FUSE mount or the WebDAV
//! server, serves. This module knows no protocol.
//!
//! The tree is fast because the kernel caches dentries, attributes and pages with long TTLs. It
//! stays correct because arcfs invalidates them when a layer changes on disk. Three invariants make
//! that sound:
//!
//! - A file's inode stands for one version of its content. An edit makes a new inode, so a cached
//!   page is never wrong.
//! - Every dentry that the kernel may have cached is recorded, in the spelling that the kernel
//!   asked for, so that each can be invalidated.
//! - An invalidation can block until some request has been answered. So a thread that answers
//!   requests never calls the [`Notifier`], which would deadlock. The one exception,
//!   `send_content` in `write::files`, explains why it is safe.
//!
//! The module `write` lays folders on disk over this tree, for a mount that takes writes.

mod ahead;
mod attributes;
mod by_path;
mod cache;
mod follow;
mod game;
mod inodes;
mod listing;
mod lookup;
mod notifier;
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
pub use listing::ListingLine;
pub use notifier::{Ino, Notifier, ROOT};
pub use reading::WorkerBuffers;
pub use service::Vfs;
pub use settings::{Cache, Settings, Verify};
pub use threads::{catch_panic, spawn};
