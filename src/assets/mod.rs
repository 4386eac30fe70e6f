//! The public API: the merged tree, for a game or a tool, with no mount.

mod builder;
mod extraction;
mod lookup;
mod reader;
mod snapshots;

pub use builder::Builder;
pub use lookup::{Assets, DirEntry, Metadata};
pub use reader::Reader;
