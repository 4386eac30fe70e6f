//! Reads files before they are asked for, which saves the reader a round trip for each.

pub mod after_lookup;
pub mod prefetch;
pub mod preload;
pub mod seeks;
mod sending;
