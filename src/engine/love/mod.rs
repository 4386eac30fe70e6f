//! LÖVE, whose game is a zip: a `.love` file, or one that is *fused* to the end of the program.

mod game;
mod virtual_zip;

pub use game::Love;
