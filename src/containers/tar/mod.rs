//! Tar archives, plain or compressed with gzip, xz, bzip2 or zstd. The tree is what `tar x` would leave.
//!
//! A tar has no index, so opening one goes through all of it. For a compressed one that also checks the
//! compressor's own checksum, and gives each file a CRC by which later reads are checked.

mod compression;
mod headers;
mod reader;
mod sparse;

pub use reader::{FORMAT, is_one};
