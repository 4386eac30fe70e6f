//! What the layers' versions of one file have to do with each other: whether a patch was made from an
//! older version of the game's file, and with `--merge`, how several changes are served together.

mod job;
mod origins;
mod pass;
mod stale;
mod versions;

pub use origins::{Fingerprint, Origin, Origins};
pub use pass::{Combined, Memory, MergedFile, combine};
pub use stale::{CopyOrigins, Stale, Staleness};
pub use versions::{Layers, plain_content};
