//! The work of the commands that examine a tree, such as `info`, `diff`, `verify` and `conflicts`,
//! and of `extract`. Each module returns a report, which `cli` prints.

pub mod conflicts;
pub mod diff;
pub mod extract;
pub mod growth;
pub mod info;
pub mod missing;
pub mod mods;
pub mod near_misses;
pub mod packable;
pub mod page;
pub mod project_view;
pub mod unified;
pub mod verify;
