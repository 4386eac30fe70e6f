//! What a server needs from Linux besides FUSE: events, the mount table, and `/proc`.

mod histories;
pub mod inotify;
pub mod kernel_faults;
pub mod mounts;
pub mod namespace;
pub mod processes;
pub mod sandbox;
pub mod xattr;
