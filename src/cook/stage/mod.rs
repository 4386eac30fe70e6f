//! Staging: how written files take their places, so that a failure at any step loses nothing.

#[cfg(test)]
pub mod faults;
mod folder;
mod steps;
mod swap;

pub use folder::{Draft, Sink, Stage, Staged, clear_stage, holds};
pub use steps::{lock, remove, sync_folder};
pub use swap::{recover, swap_segments};
