//! The FUSE front end, which is a thin layer over `vfs` and the only module that uses the crate
//! fuser.
//!
//! `fuse` speaks the protocol, and `server` manages the server's process from mounting to cleaning
//! up.

mod fuse;
mod options;
pub mod server;
pub mod status;

pub use options::MountOptions;
