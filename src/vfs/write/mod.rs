//! A tree that takes writes: the game's folder under `play`, or a mount with `--write`.
//!
//! The folders that take writes are not pictured in a snapshot. Each lookup asks the disk, and each
//! change is passed on as the same system call, so a program gets what the real folder would give it.
//! Only archives, mods and derived files come from the snapshot, which is called the *lower* tree here.
//!
//! From the top down, a name is looked for in:
//!
//! 1. the folder of `--write`;
//! 2. the changes that `play` has kept for a mod's files (see [`store`]);
//! 3. the lower tree, except where a file of the game's folder is known to be a save;
//! 4. the game's folder.
//!
//! Unlike a read-only mount, this one hears of each open and close. Without that, a lock on the real
//! file could never be released.

mod cache;
mod changes;
mod entry;
mod files;
mod handles;
mod home;
mod listing;
mod locks;
mod lookup;
mod nodes;
mod opening;
mod real;
mod report;
mod resolve;
mod saves;
mod store;
mod tree;

pub use changes::{Creator, NewAttributes, NewNode, NewTime, Rename, Unrevertable};
pub use files::WriteOptions;
pub use handles::{Access, Handle};
pub use locks::{Lock, LockRequest, LockScope, LockType};
pub use store::copy_origins;
pub use tree::WritableTree;
