//! Valve's VPK, in one file or as `NAME_dir.vpk` with its numbered parts. It is only read.

mod parts;
mod reader;

pub use parts::{FORMAT, directory_of_part};
