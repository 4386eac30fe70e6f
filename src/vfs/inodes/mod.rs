//! What the client knows: the inodes that it holds, and the names that it may have cached.
//!
//! A file's inode stands for one version of its bytes, and keeps that version alive until the
//! client forgets it. A real file of a writable tree has its inode in that tree's own table.
//! A folder's inode follows its path from one tree to the next. Each spelling of
//! a folder has an inode of its own, since the kernel lets a folder have only one name at a time.

mod table;
mod writable;

#[cfg(test)]
pub use table::MOST_LASTING_NAMES;
pub use table::{ChangedFolder, Inodes, MARKER, REAL_FILES, numbers_from};
