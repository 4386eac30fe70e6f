//! Bethesda's BSA and general BA2 archives. They are only read, and have no checksums.
//!
//! The three indexes differ, but all describe the same kind of entry, so they share one reader.

mod ba2;
mod bsa;
mod morrowind;
mod reader;

pub use ba2::FORMAT as BA2;
pub use bsa::FORMAT as BSA;
pub use morrowind::FORMAT as MORROWIND;
