//! Keeps the tree in step with the disk: edits to loose files, rebuilt archives and changed lists.

pub mod archive_state;
pub mod list_state;
pub mod live;
pub mod published;
