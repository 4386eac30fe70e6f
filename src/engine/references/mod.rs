//! Finds the files that assets name and a build lacks. A false alarm is worse than a miss, so a string
//! counts only where it is plainly a path into the tree.

mod resolve;
pub mod scan;
mod strings;

pub use resolve::{Missing, find};
