//! Compares the versions that several layers have of one file, for two purposes.
//!
//! - A patch records which version of each game file it was made from. If the game's file has
//!   changed since, the patch's file is *stale*, and would undo the game's update. `stale` finds
//!   such files, from the records that `origins` reads.
//! - With `--merge`, a text file that several mods change is served with all their changes. `job`
//!   merges one such file.
//!
//! `pass` does both for a whole stack, and `state` keeps the results between rebuilds.

mod job;
mod origins;
mod pass;
mod stale;
mod state;
mod versions;

pub use origins::{Fingerprint, Origin, Origins};
pub use pass::MergedFile;
pub use stale::{CopyOrigins, Stale, Staleness};
pub use state::Combining;
pub use versions::Layers;
