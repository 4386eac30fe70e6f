//! The Polyphase engine. It reads a loose file where its pak has no entry, but knows only the assets
//! that its registry lists.

mod asset;
mod game;
#[cfg(feature = "cli")]
pub mod previews;
pub mod registry;
mod virtual_pak;

pub use game::Polyphase;
