//! Records what each changed file replaces, and notices when that original is updated.
//!
//! A copy whose bytes never changed, as after a mere `touch`, would only hide the update, and so is dropped.
//! Any other copy stays, and the player is warned that it hides the mod's new version.

use std::io;
use std::sync::Arc;

use rustix::fs::OFlags;

use crate::layer::{File, Role};
use crate::path::{self, Escaped};
use crate::state::{LARGEST_HASHED, Origin, OriginLog, sqlite_companions};
use crate::vfs::Kind;
use crate::vfs::write::entry::{Branch, Entry, Identity, Real, Served};
use crate::vfs::write::lookup::Lookups;
use crate::vfs::write::real::read_pieces;

/// Keeps the origin logs of the write folder and of the upper directories.
pub struct CopyOrigins {
    pub lookups: Arc<Lookups>,
}

impl CopyOrigins {
    fn with_log(&self, branch: Branch, work: impl FnOnce(&OriginLog)) {
        if let Some(top) = self.lookups.branches.get(branch)
            && let Some(log) = &top.origins
        {
            work(log);
        }
    }

    /// Records that the file of `entry` has been copied up from `origin`.
    pub fn record_copy(&self, entry: &Entry, branch: Branch, origin: Origin) {
        if replaced_by(entry, branch).exists() {
            self.with_log(branch, |log| log.set(&entry.path(), Some(origin)));
        }
    }

    /// Records that a new file has been put at the name of `entry`. This may read the file that the new one
    /// hides, so the lock on names must not be held.
    pub fn record_replacement(&self, entry: &Entry, branch: Branch) {
        self.with_log(branch, |log| {
            let path = entry.path();
            // An editor's save replaces the copy, and is still made from the same original.
            if entry.real_in(branch).is_some() && log.get(&path).is_some() {
                return;
            }
            let origin = match replaced_by(entry, branch) {
                Served::Lower(file) => Some(Origin::of(&file)),
                Served::Real(real) if real.stat.size <= LARGEST_HASHED => origin_of(&real).ok(),
                _ => None,
            };
            log.set(&path, origin);
        });
    }

    /// Removes the record of a file that has left its branch.
    pub fn forget(&self, path: &[u8], branch: Branch) {
        self.with_log(branch, |log| log.set(path, None));
    }

    /// Compares each copy with the file beneath it. Returns a warning for each changed file of a mod that was
    /// made from an older version.
    pub fn review(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (branch, top) in self.lookups.branches.top_down(&self.lookups.vfs.live.published()) {
            let Some(log) = top.origins.as_ref().filter(|_| top.root.get().is_some()) else {
                continue;
            };
            for (path, origin) in log.all() {
                match self.review_copy(branch, log, &path, &origin) {
                    Ok(warning) => warnings.extend(warning),
                    Err(error) => {
                        log::debug!("{}: its copy cannot be reviewed: {error}", Escaped(&path));
                    }
                }
            }
        }
        warnings
    }

    /// Checks whether the original of one copy has been updated, and drops the copy if it is
    /// unchanged. Returns the warning for a changed copy in a mod's upper directory. For the write
    /// folder, the stack gives that warning.
    fn review_copy(
        &self,
        branch: Branch,
        log: &OriginLog,
        path: &[u8],
        origin: &Origin,
    ) -> io::Result<Option<String>> {
        let Lookups { branches, resolver, .. } = &*self.lookups;
        let entry = resolver.entry_at(path)?;
        let Some(copy) = entry.real_in(branch) else { return Ok(None) };
        // Another mod's file, or another mod's change, says nothing about an update of this copy's own mod.
        let owner = entry.lower_file().and_then(|file| branches.upper_of(&entry, file.layer()));
        if branch != Branch::Write
            && [owner, entry.top_upper].iter().flatten().any(|upper| *upper != branch)
        {
            return Ok(None);
        }
        let updated = match replaced_by(&entry, branch) {
            Served::Lower(file) if !origin.has_stamp(file.rough_size(), file.modified()) => {
                Origin::of(&file)
            }
            Served::Real(real) if !origin.has_stamp(real.stat.size, real.stat.modified) => {
                origin_of(&real)?
            }
            _ => return Ok(None),
        };
        if updated.has_content_of(origin) {
            log.set(path, Some(updated));
            return Ok(None);
        }
        if branches.is_writable(branch) && is_unchanged(copy, origin)? {
            self.drop_copy(log, path, copy)?;
            return Ok(None);
        }
        let Some(source) = branches.mod_of(&entry.parent.published, branch) else {
            return Ok(None);
        };
        Ok(Some(format!(
            "{}: {}: stale: the mod's file has changed since the game changed it, and the game's \
             version is used; `arcfs revert` on that file gives the mod's",
            path::escaped(&source),
            Escaped(path)
        )))
    }

    fn drop_copy(&self, log: &OriginLog, path: &[u8], copy: &Real) -> io::Result<()> {
        let Lookups { resolver, inodes, cache, .. } = &*self.lookups;
        let _names = resolver.lock_to_change();
        let has_writer =
            inodes.find(Identity::Real(copy.stat.id)).is_some_and(|ino| inodes.has_writer(ino));
        let now = copy.directory.stat_of(&copy.name)?;
        if !has_writer && now.is_some_and(|now| now.same_state(&copy.stat)) {
            log::debug!("{}: its original was updated, so its unchanged copy goes", Escaped(path));
            copy.directory.unlink(&copy.name)?;
            log.set(path, None);
            cache.expire_stale_spellings(&[path.into()]);
        }
        Ok(())
    }
}

/// The file that a file of `branch` hides at the name of `entry`. A converted file or a preview does not
/// count, since it may have been made from the very file that hides it.
fn replaced_by(entry: &Entry, branch: Branch) -> Served {
    let replaced = match branch {
        Branch::Write => entry.beneath.clone(),
        _ => entry.lower_file().cloned().map_or(Served::Nothing, Served::Lower),
    };
    match &replaced {
        Served::Lower(File::Derived(file)) if file.role != Role::Merged => Served::Nothing,
        _ => replaced,
    }
}

/// The version of a real file. This reads the whole file.
fn origin_of(real: &Real) -> io::Result<Origin> {
    let mut hash = None;
    if real.stat.kind() == Kind::File {
        hash = Some(read_pieces(&real.open(OFlags::RDONLY)?, u64::MAX, |_| Ok(()))?);
    }
    Ok(Origin::new(real.stat.size, real.stat.modified, hash))
}

/// Whether a copy still has the content that it was made with. A database may have changes in its log.
fn is_unchanged(copy: &Real, origin: &Origin) -> io::Result<bool> {
    for companion in sqlite_companions(&copy.name) {
        if copy.directory.stat_of(&companion)?.is_some() {
            return Ok(false);
        }
    }
    Ok(copy.stat.links == 1
        && copy.stat.size == origin.size
        && origin_of(copy)?.has_content_of(origin))
}
