//! The Polyphase engine. Without its pak it reads loose files, but only the assets that its registry lists.

mod asset;
pub mod config;
mod game;
#[cfg(feature = "cli")]
pub mod previews;
pub mod registry;

pub use game::Polyphase;
