//! Finds a list of mods, or a mod, whose changes have landed in the write folder.

use std::path::{Path, PathBuf};

use crate::disk::{Disk, VisitedPaths};

/// Under `play --write`, what is saved in the game's folder lands in the write folder.
#[derive(Clone)]
pub struct Redirect {
    /// The real paths of the two.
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

    /// The place in the write folder that has taken over from `path`, if there is one.
    pub fn landed(&self, disk: &Disk, path: &Path) -> Option<PathBuf> {
        let exists =
            |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).map(|found| found.1);
        let landing = self.landing(disk, path)?;
        // A folder that both have holds only some changes to the game's.
        (!exists(&landing).ok()?.is_dir() || exists(path).is_err()).then_some(landing)
    }
}
