//! Reads files before a program asks for them, which saves the program a FUSE round trip for each.
//!
//! - `prefetch` guesses from this mount's reads which files come next, and `seeks` does so within a
//!   large file.
//! - `preload` takes its guesses from the previous mount of the same archive.
//! - `sending` reads the guessed files, and stores them in the kernel's page cache.
//! - `after_lookup` reads a file between its lookup and its first read.

pub mod after_lookup;
pub mod prefetch;
pub mod preload;
pub mod seeks;
mod sending;
