//! Godot's `.pck`, alone or inside a game's program.

#[cfg(feature = "cli")]
pub mod bytes;
mod embedded;
pub mod layout;
mod reader;
#[cfg(feature = "cli")]
pub mod resource;
#[cfg(feature = "cli")]
pub mod script;
#[cfg(feature = "cli")]
pub mod settings;
#[cfg(feature = "cli")]
pub mod uid;

pub use reader::{FORMAT, Pack, as_pack};
