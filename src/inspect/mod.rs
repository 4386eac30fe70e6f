//! Questions about a tree, and copying out of one. Each module returns a report; none prints it.

pub mod archives;
pub mod conflicts;
pub mod diff;
pub mod extract;
pub mod growth;
pub mod info;
pub mod misses;
pub mod missing;
pub mod mods;
pub mod page;
pub mod references;
pub mod unified;
pub mod verify;
