//! The FUSE mount: a thin front on `vfs`, and the only place that knows fuser.
//!
//! `fuse` speaks the protocol, and `server` is the life of the process, from mounting to cleaning up.

mod fuse;
mod options;
pub mod server;
pub mod status;

pub use options::MountOptions;
