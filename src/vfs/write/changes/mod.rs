//! The requests that change names and attributes. Each goes straight to a branch, in steps of which every
//! one leaves the files visible under either their old names or their new ones.

mod attributes;
mod create;
mod remove;
mod rename;
mod rename_directory;

pub use attributes::{AttributeChanges, NewAttributes, NewTime};
pub use create::{Creation, Creator, NewNode};
pub use remove::Removal;
pub use rename::{Rename, Renaming};
