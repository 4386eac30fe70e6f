//! Finds where in the game each mod belongs.
//!
//! A mod is of one of two kinds. It may *mirror* the game's tree, perhaps inside a *wrapper* folder
//! such as `RedShips-1.2/`. Or it is a *plug-in*, which keeps a folder of its own in one such as
//! `mods/`. The result is a `Place`, which says which folder of the mod appears at which folder of
//! the tree.
//!
//! Each mod is compared with the game alone, and never with other mods, so its place does not
//! depend on their order. Start reading at `placing`.

mod advice;
mod automatic;
mod choices;
mod directed;
mod download;
#[cfg(feature = "zip")]
pub mod fomod;
mod game;
mod manifest;
mod placing;
mod plugins;
#[cfg(test)]
mod tests;

pub use download::assets_of;
pub use game::GamePaths;
pub use placing::{place, suggest};
