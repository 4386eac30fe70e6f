//! A layer that is an archive.

pub mod layer;
pub mod stamps;
pub mod version;
