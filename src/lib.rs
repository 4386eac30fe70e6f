//! Reads game assets from archives and loose folders, merged into one tree.
//!
//! This is the stack that `arcfs mount` shows, without FUSE. It reads `.cecal` archives,
//! Polyphase's `Content.pak` and Static files, and NWBLot's cooked volumes. Depend on it with
//! `default-features = false` to leave the program out. The feature `zip` adds zip, 7z, RAR and
//! tar archives. The feature `packs` adds those, Godot's packs, LÖVE's games, Valve's VPK, and
//! Bethesda's BSA and BA2.
//!
//! ```
//! let assets = arcfs::Assets::builder()
//!     .layer("tests/fixtures/cecal/game.cecal")
//!     .layer("tests/fixtures/cecal/dlc.cecal")
//!     .build()?;
//!
//! assert!(assets.read("assets/winter/snow.png")?.is_some());
//! assert!(assets.read("assets/summer/sun.png")?.is_none());
//! # Ok::<(), arcfs::Error>(())
//! ```

// The inner modules also serve the program. The full build shows what is really unused.
#![cfg_attr(not(all(feature = "serve", target_os = "linux")), allow(dead_code, unused_imports))]

// Each group uses only the groups above it.
mod chunked;
mod disk;
mod error;
mod glob;
mod junk;
mod limits;
#[cfg(mounts)]
mod linux;
mod path;
#[cfg(feature = "cli")]
mod trace;

mod format;
mod image;
mod merge;
mod sound;

mod archive;
#[cfg(feature = "packs")]
mod bethesda;
#[cfg(feature = "zip")]
mod containers;
#[cfg(feature = "packs")]
mod godot;
mod pak;
#[cfg(feature = "packs")]
mod valve;
mod volume;

mod layer;

mod tree;

mod engine;

mod assets;
#[cfg(feature = "cli")]
mod cook;
#[cfg(feature = "cli")]
mod inspect;
#[cfg(feature = "cli")]
mod web;

#[cfg(mounts)]
mod state;

#[cfg(feature = "cli")]
mod vfs;

#[cfg(mounts)]
mod mount;
#[cfg(feature = "serve")]
mod serve;

/// This is public only for the sake of the fuzzer, and is no part of the API.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;

/// The `arcfs` program. It is public only for the binary's sake, and is no part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use assets::{Assets, Builder, DirEntry, Metadata, Reader};
pub use error::{Error, ErrorKind, Result};
pub use path::Case;

#[cfg(test)]
mod testing {
    use std::io::Write;

    /// Returns `is_there`, and if it is not, says so where the test runner cannot hide it.
    pub fn has(need: &str, is_there: bool) -> bool {
        if !is_there {
            let test = std::thread::current();
            let line = format!("\n*** SKIPPED {}: it needs {need} ***\n", test.name().unwrap());
            std::io::stderr().write_all(line.as_bytes()).unwrap();
        }
        is_there
    }

    /// Bytes from hex digits, with spaces anywhere between them.
    pub fn hex(text: &str) -> Vec<u8> {
        let digits = text.replace(' ', "");
        (0..digits.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
            .collect()
    }
}
