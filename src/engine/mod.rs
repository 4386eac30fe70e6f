//! All that arcfs knows of particular game engines. Nothing in `tree` or `vfs` names one.
//!
//! An engine is a module that implements [`Engine`], and one line in the list in `all`.

mod all;
mod cecal;
#[cfg(feature = "cli")]
pub mod found_archives;
#[cfg(feature = "packs")]
pub mod godot;
#[cfg(feature = "packs")]
mod love;
pub mod nwblot;
mod opening;
pub mod polyphase;
#[cfg(feature = "cli")]
pub mod references;
#[cfg(feature = "packs")]
pub mod repacked;
#[cfg(feature = "cli")]
pub mod reporting;
mod source_names;
mod traits;
mod trimmed;
mod virtual_archive;

pub use all::{
    compare_exports, converters, is_named_as_archive, packer_of_project, preview, tried_archives,
};
pub use opening::{Opened, open};
pub use source_names::SourceNames;
pub use traits::{Comparison, Game};
