//! `.cecal` archives: a header, the files back to back, and a table of contents (TOC).

mod layout;
mod reader;
pub mod rules;
pub mod writer;

pub use reader::{FORMAT, stored_hash};
