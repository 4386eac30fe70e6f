//! The table of the inodes that the kernel holds, and of the dentries that it may have cached.
//!
//! A file's inode stands for one version of the file's content, and keeps that version readable
//! until the kernel forgets the inode. The real files of a writable tree are not here, but in
//! `write::inodes`.
//!
//! A folder's inode stands for a path, and is pointed at that path's new content whenever the
//! snapshot is replaced. In a mount that ignores case, each spelling of a folder gets an inode of
//! its own, because the kernel allows a directory inode only one dentry. `stat` still shows one
//! number for all the spellings.

mod table;
mod writable;

#[cfg(test)]
pub use table::MOST_UNLIMITED_TTLS;
pub use table::{ChangedFolder, Inodes, MARKER, REAL_FILES, numbers_from};
