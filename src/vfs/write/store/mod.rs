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

pub use notes::{LARGEST_HASHED, MovedAway, Note, Origin};
pub use shelf::Shelf;

use std::path::{Path, PathBuf};

use crate::disk::{self, Disk};
use crate::path::Case;
use crate::tree::combine::{self, Fingerprint, Origins};

/// The real path of the folder that holds the shelves.
pub fn data_folder() -> PathBuf {
    let chosen = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let base = chosen.filter(|folder| folder.is_absolute()).unwrap_or_else(|| {
        std::env::home_dir().unwrap_or_else(|| "/nonexistent".into()).join(".local/share")
    });
    let folder = base.join("arcfs");
    disk::real_path(&folder).unwrap_or(folder)
}

/// What each copy in the write folder at the real path `folder` was made from.
pub fn copy_origins(disk: &Disk, folder: &Path, case: Case) -> Origins {
    let mut origins = Origins::default();
    for (path, note) in Shelf::open(disk, &data_folder(), folder, case).notes_below(b"") {
        if let Note::Copied {
            origin: Origin { size, hash: Some(hash), .. },
            only_attributes: false,
        } = note
            && let Ok(hash) = u128::from_str_radix(&hash, 16)
        {
            let replaced = Some(Fingerprint { size, hash });
            origins.0.insert(path, combine::Origin { replaced, ..Default::default() });
        }
    }
    origins
}
