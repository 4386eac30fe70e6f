//! A layer that is a folder of loose files.

mod block_hashes;
pub mod descriptors;
pub mod file;
pub mod folder;
pub mod layer;
pub mod overlayfs;
mod scan;
mod scope;
pub mod written;
