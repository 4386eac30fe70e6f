//! Godot, whose games read everything from a pack, and load most assets only in a converted form.

#[cfg(feature = "cli")]
pub mod assets;
#[cfg(feature = "cli")]
mod classes;
#[cfg(feature = "cli")]
mod comparison;
#[cfg(feature = "cli")]
pub mod convert;
mod game;
#[cfg(feature = "cli")]
mod imported;
#[cfg(feature = "cli")]
mod mod_loader;
pub mod notes;
#[cfg(feature = "cli")]
pub mod project;
pub mod stubs;
mod virtual_pack;

pub use game::Godot;
