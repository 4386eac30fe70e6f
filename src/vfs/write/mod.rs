//! Changing the tree. Every change goes straight to the write layer's folder on disk, by steps of
//! which each leaves a tree that is either the old one or the new one.

mod content;
mod names;
mod targets;

pub use content::NewAttributes;
