//! Polyphase: the PLYOBF container, and `Content.pak`, which holds many of them.
//!
//! The scrambling is obfuscation, not encryption or DRM: all that undoes it is in every game.

pub mod asset;
pub mod container;
pub mod fnv32;
mod keystream;
mod layout;
pub mod media;
mod reader;
pub mod rules;
pub mod writer;

pub use keystream::{Keystream, Pepper};
pub use reader::{FORMAT, Peppers};
