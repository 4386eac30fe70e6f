//! Godot, whose games read everything from a pack, and load most assets only in a converted form.

#[cfg(feature = "cli")]
pub mod convert;
mod game;
pub mod notes;
#[cfg(feature = "cli")]
pub mod project;
pub mod stubs;
#[cfg(feature = "cli")]
pub mod texture;
mod virtual_pack;

pub use game::Godot;
