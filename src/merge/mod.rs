//! Combines several changed versions of one text file. It works on bytes, and knows nothing of layers.
//!
//! Each version is compared with the original, and its changes are collected as edits to that. If an
//! edit contradicts an earlier one, nothing is spliced: the earlier edits are all dropped.

mod bounded;
mod hunks;
mod json;
mod json_parser;
mod lines;
mod outcome;
mod sequence;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use hunks::hunks;
pub use outcome::{merge, rebase};
pub use text::{LARGEST_TEXT, Text};
