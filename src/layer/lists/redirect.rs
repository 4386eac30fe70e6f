//! Under `play --write`, finds the edited copy of a list of mods, or of a mod, that lies in the
//! game's folder.
//!
//! A change to any file in the game's folder lands in the write folder. So once the user has edited
//! such a list through the mount, arcfs must read the write folder's copy of the list.

use std::path::{Path, PathBuf};

use crate::disk::{Disk, VisitedPaths};

/// Maps paths in the game's folder to the paths in the write folder at which changes to them land.
#[derive(Clone)]
pub struct Redirect {
    /// The real paths of the game's folder and of the write folder.
    pub game: PathBuf,
    pub write: PathBuf,
}

impl Redirect {
    /// The path in the write folder at which a change to `path` would land. It is `None` unless `path`
    /// lies in the game's folder.
    pub fn landing(&self, disk: &Disk, path: &Path) -> Option<PathBuf> {
        let absolute = std::path::absolute(path).ok()?;
        let real_of = |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).ok();
        let (known, (real, _)) =
            absolute.ancestors().find_map(|above| Some((above, real_of(above)?)))?;
        let within =
            real.strip_prefix(&self.game).ok()?.iter().chain(absolute.strip_prefix(known).ok()?);
        Some(self.write.iter().chain(within).collect())
    }

    /// The file or folder in the write folder that replaces `path`, if one exists.
    pub fn landed(&self, disk: &Disk, path: &Path) -> Option<PathBuf> {
        let exists =
            |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).map(|found| found.1);
        let landing = self.landing(disk, path)?;
        // A folder that exists in both places is not replaced, since the write folder's copy holds
        // only the changed files.
        (!exists(&landing).ok()?.is_dir() || exists(path).is_err()).then_some(landing)
    }
}
