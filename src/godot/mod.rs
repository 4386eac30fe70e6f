//! Godot's `.pck`, alone or inside a game's program.

mod embedded;
pub mod layout;
mod reader;

pub use reader::{FORMAT, Pack, as_pack};
