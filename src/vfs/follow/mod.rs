//! Keeps the tree in step with the disk: edits to loose files, rebuilt archives and changed lists.

pub mod archive_state;
mod archives;
mod edits;
pub mod list_state;
mod lists;
pub mod live;
pub mod published;
mod schedule;
mod watch_loop;
