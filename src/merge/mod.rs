//! Combines several changed versions of one text file. It works on bytes, and knows nothing of layers.
//!
//! A reported clash costs the player one mod's change, but a wrong merge damages the game in silence. So
//! wherever it is unclear which item a change belongs to, the answer is a clash.
//!
//! The versions are merged one at a time, by a three-way merge with git's words: *base* is the original,
//! *ours* is the result so far, and *theirs* is the next version. `json`, `table` and `lines` each read
//! the text as nested lists. A list whose items have a unique key is merged by `keyed`, and any other list
//! by `positional`. Both only decide which items make up the result, and the format then writes those.

mod blocks;
mod bounded;
mod checks;
mod hunks;
mod item;
mod json;
mod json_layout;
mod json_parser;
mod keyed;
mod keys;
mod lines;
mod lists;
mod outcome;
mod positional;
#[cfg(test)]
mod random_tests;
mod sides;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use hunks::hunks;
pub use json_parser::Document as JsonDocument;
pub use outcome::{merge, rebase};
pub use text::{LARGEST_TEXT, Text};
