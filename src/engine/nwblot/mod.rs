//! The NWBLot engine. It reads nothing but its volume, so a game is given a virtual one.

pub mod build_folder;
#[cfg(feature = "cli")]
pub mod checks;
mod game;
mod virtual_volume;

pub use game::{NwbLot, check_volume_name};
