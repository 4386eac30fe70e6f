//! The NWBLot engine. It reads nothing but its volume, so a game is given a virtual one.

pub mod build_folder;
mod game;
mod virtual_volume;

pub use game::{NwbLot, check_volume_name};
