//! Ordinary image files, as which the engines' textures are shown.

mod dimensions;
#[cfg(feature = "cli")]
pub mod mipmaps;
#[cfg(feature = "cli")]
pub mod png;
#[cfg(feature = "cli")]
pub mod rows;
#[cfg(feature = "cli")]
pub mod thumbnail;
#[cfg(feature = "cli")]
pub mod webp;

pub use dimensions::Dimensions;
