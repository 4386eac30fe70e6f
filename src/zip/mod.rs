//! Zip archives. `rawzip` finds the entries, and other crates decode them.

mod codecs;
pub mod names;
mod reader;

pub use reader::{FORMAT, PATCH_COMMENT, has_index};
