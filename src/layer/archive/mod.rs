//! A layer that is an archive.

pub mod layer;
pub mod version;
