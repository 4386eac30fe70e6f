//! Keeps the kernel's cached dentries, attributes and pages in step with the branches.
//!
//! The kernel may keep a dentry for ever, so every dentry that it is given is recorded. An inotify event
//! only says where to look: each recorded dentry at or below that path is resolved again, and only those
//! whose meaning has changed are expired. Our own writes cause events too, and so cost the kernel nothing.
//!
//! The kernel itself updates the dentry by which a program made a change. The methods for our own changes
//! mirror that in the record, and expire the other spellings of the same name.

mod dentries;
mod invalidator;
mod kernel_cache;
mod tasks;

pub use invalidator::Invalidator;
pub use kernel_cache::{KernelCache, Named, Recorded};
