//! What arcfs keeps for a game or a write folder under `XDG_DATA_HOME`.
//!
//! ```text
//! arcfs/GAME-1a2b3c4d/                 a shelf: what is kept about one game, or one write folder
//!     owner.json                       which folder that is
//!     notes.jsonl                      notes about its paths
//!     files/                           changed copies of files
//!     mods/MOD-5e6f7a8b/               a shelf for each mod whose files the game has changed
//! ```

mod notes;
mod shelf;

pub use notes::{MovedAway, Note, Origin};
pub use shelf::Shelf;

use std::path::PathBuf;

use crate::disk;

/// The real path of the folder that holds the shelves.
pub fn data_folder() -> PathBuf {
    let chosen = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let base = chosen.filter(|folder| folder.is_absolute()).unwrap_or_else(|| {
        std::env::home_dir().unwrap_or_else(|| "/nonexistent".into()).join(".local/share")
    });
    let folder = base.join("arcfs");
    disk::real_path(&folder).unwrap_or(folder)
}
