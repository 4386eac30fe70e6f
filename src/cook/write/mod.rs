//! Writing: one module for each kind of output, and what they share.

pub mod artifacts;
mod copy;
pub mod manifest;
pub mod pck;
mod prune;
pub mod replacing;
pub mod single;
pub mod statics;
pub mod volumes;
pub mod zip;
