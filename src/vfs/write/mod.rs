//! A tree that takes writes: the game's folder under `play`, or a mount with `--write`.
//!
//! A program must get from such a mount what a plain folder would give it, and neither an archive nor a
//! mod may ever be written. The approach is that of overlayfs. The folders on disk, which are called
//! *branches*, are not kept in a snapshot: each lookup asks the disk, and each change is passed on as the
//! same system call. Only archives, mods and derived files come from the snapshot, which is called the
//! *lower* tree here. A lower file is copied up at its first change, and a whiteout records its deletion.
//!
//! From the top down, a name is looked for in:
//!
//! 1. the write folder, if there is one;
//! 2. the upper directories of the mods that are on, which [`crate::state`] describes;
//! 3. the lower tree;
//! 4. the game's folder, under `play`.
//!
//! The invariant is that the files and whiteouts in the branches alone decide what a name means.
//!
//! Each type below has one job and private state, and uses only the types that are listed before it.
//!
//! | Type | Job |
//! |---|---|
//! | `Branches` | knows the folders on disk, and decides which of them takes a write |
//! | `Resolver` | finds what a name means, and owns the lock on names |
//! | `RealInodes` | holds the inodes of real files, and their open descriptors |
//! | `KernelCache` | records the dentries that the kernel has, and invalidates stale ones |
//! | `Lookups`, `Listings` | answer `lookup`, `getattr` and `readdir`, and choose the TTLs |
//! | `BranchWriter` | makes folders and whiteouts in a branch, and refuses reserved names |
//! | `CopyUp` | copies a file into the branch that may change it |
//! | `Files`, `Locks` | open, read, write and lock files |
//! | `Creation`, `Removal`, `Renaming`, `AttributeChanges` | make the other changes |
//! | `Reports` | answers `which`, `status` and `revert` |

mod branches;
mod cache;
mod changes;
mod copy_up;
mod entry;
mod files;
mod inodes;
mod listing;
mod locks;
mod lookup;
mod real;
mod report;
mod resolve;
mod revert;
mod tree;
mod writer;

pub use changes::{Creator, NewAttributes, NewNode, NewTime, Rename};
pub use files::WriteOptions;
pub use inodes::{Access, Handle};
pub use locks::{Lock, LockRequest, LockScope, LockType};
pub use report::Reports;
pub use tree::WritableTree;
