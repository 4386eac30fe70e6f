//! Ordinary sound files, as which the engines' sounds are shown.

#[cfg(feature = "cli")]
pub mod ogg;
mod pcm;
#[cfg(feature = "cli")]
pub mod wav;

pub use pcm::Pcm;
