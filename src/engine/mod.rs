//! All that arcfs knows of particular game engines. Nothing in `tree` or `vfs` names one.
//!
//! An engine is a module that implements [`Engine`], and one line in the list in `all`.

mod all;
mod cecal;
#[cfg(feature = "packs")]
pub mod godot;
#[cfg(feature = "packs")]
mod love;
pub mod nwblot;
mod opening;
pub mod polyphase;
#[cfg(feature = "packs")]
pub mod repacked;
mod source_names;
mod traits;
mod virtual_archive;

pub use all::{is_named_as_archive, preview, tried_archives};
pub use opening::{Opened, open};
pub use source_names::SourceNames;
pub use traits::Game;
