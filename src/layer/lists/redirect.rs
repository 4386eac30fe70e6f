//! Under `play --write`, finds the edited copy of a list of mods, or of a mod, that lies in the
//! game's folder.
//!
//! A change to any file in the game's folder goes to the write folder. So once the user has edited,
//! replaced or deleted such a list or mod through the mount, arcfs must read the write folder's
//! version, though the game's folder still has the old one.

use std::path::{Path, PathBuf};

use crate::disk::{Disk, VisitedPaths};
use crate::path::{self, OPAQUE, WHITEOUT};

/// Maps paths in the game's folder to their counterparts in the write folder.
#[derive(Clone)]
pub struct Redirect {
    /// The real paths of the game's folder and of the write folder.
    pub game: PathBuf,
    pub write: PathBuf,
}

impl Redirect {
    /// The path in the write folder to which a change of `path` would go. It is `None` unless `path`
    /// lies in the game's folder.
    pub fn counterpart(&self, disk: &Disk, path: &Path) -> Option<PathBuf> {
        let absolute = std::path::absolute(path).ok()?;
        let real_of = |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).ok();
        let (known, (real, _)) =
            absolute.ancestors().find_map(|above| Some((above, real_of(above)?)))?;
        let within =
            real.strip_prefix(&self.game).ok()?.iter().chain(absolute.strip_prefix(known).ok()?);
        Some(self.write.iter().chain(within).collect())
    }

    /// The counterpart of `path`, if it is to be read in place of `path`. If `path` has been deleted
    /// through the mount, the counterpart does not exist, and reading it fails as it should.
    pub fn replacement(&self, disk: &Disk, path: &Path) -> Option<PathBuf> {
        let counterpart = self.counterpart(disk, path)?;
        let is_deleted = counterpart
            .ancestors()
            .take_while(|above| *above != self.write)
            .any(|above| hides_original(disk, above));
        (is_deleted || replaces(disk, &counterpart, path)).then_some(counterpart)
    }
}

/// Whether the file or folder `counterpart` in the write folder wholly replaces `original` in the
/// game's folder.
///
/// A folder that exists in both places, and is not opaque, does not. The write folder then holds
/// only the files that were changed, so a mod in such a folder is still read from the game's.
pub fn replaces(disk: &Disk, counterpart: &Path, original: &Path) -> bool {
    let Ok((_, metadata)) = disk.resolve(counterpart, &mut VisitedPaths::new()) else {
        return false;
    };
    !metadata.is_dir() || !exists(disk, original) || hides_original(disk, counterpart)
}

/// Whether the write folder has a whiteout for `counterpart`, or an opaque folder there.
fn hides_original(disk: &Disk, counterpart: &Path) -> bool {
    let name = path::bytes(counterpart.file_name().unwrap_or_default());
    let whiteout = counterpart.with_file_name(path::to_os(&[WHITEOUT, name].concat()));
    exists(disk, &whiteout) || exists(disk, &counterpart.join(path::to_os(OPAQUE)))
}

fn exists(disk: &Disk, path: &Path) -> bool {
    disk.resolve(path, &mut VisitedPaths::new()).is_ok()
}
