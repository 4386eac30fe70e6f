//! Finds where each mod belongs.
//!
//! A mod either *mirrors* the game's tree, perhaps inside a wrapper folder, or is a *plug-in* that keeps
//! a folder of its own in one such as `mods/`. Each mod is compared with the game alone, never with
//! other mods, so its place does not depend on their order.

mod automatic;
mod choices;
mod directed;
mod download;
#[cfg(feature = "zip")]
pub mod fomod;
mod game;
mod placing;
#[cfg(test)]
mod tests;

pub use download::assets_of;
pub use game::GamePaths;
pub use placing::{place, suggest};
