//! The state directory `.arcfs`, which lies at the top of a game's folder or of a write folder.
//!
//! A game may change a file that a mod brings, but a mod is never written to. The changed file goes into
//! the mod's *upper directory*, which has the same layout as a write folder: plain files at the game's
//! paths, and whiteouts. The invariant is that those files and whiteouts alone decide what the game sees.
//! A record can be lost, and the game can be moved or copied, without any save being hidden.
//!
//! ```text
//! .arcfs/upper/NAME/           the upper directory of the mod NAME
//! .arcfs/origins/NAME.jsonl    what each copy in that directory was made from
//! .arcfs/backups/TIME/         the files that one `arcfs revert` took back, or that a hand-over replaced
//! .arcfs/migrated/             an empty file for each store of an earlier release that was copied here
//! ```

mod changes;
mod directory;
mod migration;
mod mod_name;
mod origins;
mod plugin_folders;
mod revert;

pub use changes::{Change, changes_at, database_of, hand_over_command, sqlite_companions};
pub use directory::StateDirectory;
pub use migration::migrate;
pub use mod_name::upper_name;
pub use origins::{LARGEST_HASHED, Origin, OriginLog, copy_origins};
pub use plugin_folders::{PlacedMod, follow_new_versions};
pub use revert::{Refusal, Revert, Reverted, revert_unmounted};
