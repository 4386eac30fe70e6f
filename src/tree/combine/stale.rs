//! Finds stale files, which were made from a version of the game's file that the game no longer
//! has. Such a file silently undoes the game's update.
//!
//! A patch records the fingerprint of each file that it replaces, and a write folder records that
//! of each file that was copied up. A file is stale if nothing beneath it has that fingerprint any
//! more. A patch's new file is stale too if the game has since gained a file of that name.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::origins::{Fingerprint, Origin, Origins};
use super::versions::Layers;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::layer::loose::written;
use crate::layer::{File, Layer, LayerId};
use crate::path::{self, Case, Escaped, PATCH_RECORD};

/// A scrambled loose file is larger on disk than its content by at most this many bytes, which are
/// its header.
const MOST_WRAPPING: u64 = 24;

/// A function that reads the recorded origins of the copies in the write folder at a real path. The
/// caller supplies it, since those records belong to a module above this one.
pub type CopyOrigins = fn(&Disk, &Path, Case) -> Origins;

/// A layer's recorded origins, and whether the layer is a write folder and not a patch.
type Record = (Arc<Origins>, bool);

/// Which layers a check is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Checked {
    Patches,
    /// The folder of `--write`, and any earlier write folder that is now given as a plain layer.
    WriteFolders,
}

/// What has become of the game's file.
#[derive(Clone, PartialEq)]
pub enum Staleness {
    Changed,
    /// The game had no file there, and now has one.
    Added,
    Moved(Vec<u8>),
    Gone,
}

/// One stale file of a patch or of a write folder.
#[derive(Clone)]
pub struct Stale {
    pub layer: LayerId,
    pub path: Vec<u8>,
    pub staleness: Staleness,
    pub origin: Origin,
    /// Whether the file is a copy in a write folder, and not part of a patch.
    pub is_copy: bool,
}

impl Stale {
    /// Says what is wrong, and what to do about it. `merges` is whether `--merge` has been tried.
    pub fn describe(&self, merges: bool) -> String {
        let beneath = if self.is_copy { "the file beneath" } else { "the game's file" };
        let cause = match &self.staleness {
            Staleness::Changed => format!("{beneath} has changed since this was made from it, and this undoes that"),
            Staleness::Added => "the game has gained a file of this name since the patch was made, and this hides it".into(),
            Staleness::Moved(to) => format!("{beneath} has since moved to {}", Escaped(to)),
            Staleness::Gone => format!("{beneath}, from which this was made, is gone"),
        };
        let can_be_rebased = matches!(self.staleness, Staleness::Moved(_))
            || (self.staleness == Staleness::Changed && self.origin.delta.is_some());
        let advice = match self.staleness {
            Staleness::Changed if self.is_copy => {
                "; `arcfs revert` on it in the mount gives the new version"
            }
            _ if can_be_rebased && !merges => {
                "; --merge carries the patch's change over, unless the two clash"
            }
            _ => "",
        };
        format!("{}: stale: {cause}{advice}", Escaped(&self.path))
    }
}

/// Finds stale files. It caches the records and fingerprints that it has read, so that checking the
/// next snapshot reads only what has changed.
#[derive(Default)]
pub struct Checker {
    /// Each layer's record, by the layer's id and the archive's version. A folder has no version,
    /// so its record is read only once. The value is `None` for a layer that has no record.
    origins: HashMap<(LayerId, u64), Option<Record>>,
    /// The fingerprint of each file that has been hashed, by version id.
    fingerprints: HashMap<u64, Option<Fingerprint>>,
}

impl Checker {
    /// Returns the stale files of one kind of layer. `merged` has the files that `--merge` has made, by path.
    pub fn find(
        &mut self,
        layers: &Layers,
        copy_origins: Option<CopyOrigins>,
        checked: Checked,
        merged: &HashMap<Vec<u8>, File>,
    ) -> Vec<Stale> {
        let mut found = Vec::new();
        let mut game_files = None;
        for (height, layer) in layers.all.iter().enumerate().skip(layers.height_above_game()) {
            if layers.is_game_or_update(height) {
                // The index lacks this update's files, so it is made again when it is next needed.
                game_files = None;
            }
            let Some((origins, is_copy)) = self.origins_of(layers, layer, copy_origins) else {
                continue;
            };
            if is_copy != (checked == Checked::WriteFolders) {
                continue;
            }
            // A record's paths start at the game's root. A layer that the user has put in a
            // subfolder, as to view builds side by side, need not lie over its game at all.
            if !layer.place().to.is_empty() {
                continue;
            }
            for (path, origin) in &origins.0 {
                let Some(own) = (layers.file_in)(layer, path) else { continue };
                // A copy in a write folder may have been made from the merged file, which no layer has.
                if merged.get(path).is_some_and(|file| self.matches(layers, file, origin.replaced))
                {
                    continue;
                }
                let Some(mut staleness) = self.check(layers, height, path, &own, origin) else {
                    continue;
                };
                // A copy whose bytes never changed holds nothing of the user's, and a mount removes
                // it by itself.
                if is_copy && self.matches(layers, &own, origin.replaced) {
                    continue;
                }
                // The game may have moved its file, even if a lower patch still has the old path.
                let game_has_path = (0..height).any(|below| {
                    layers.is_game_or_update(below)
                        && (layers.file_in)(&layers.all[below], path).is_some()
                });
                if !game_has_path && origin.was_unique {
                    let game_files =
                        game_files.get_or_insert_with(|| self.game_files(layers, height));
                    staleness = self
                        .find_moved(layers, game_files, origin)
                        .map_or(staleness, Staleness::Moved);
                }
                found.push(Stale {
                    layer: layer.id(),
                    path: path.clone(),
                    staleness,
                    origin: origin.clone(),
                    is_copy,
                });
            }
        }
        found
    }

    /// Reads a layer's record of origins, or takes it from the cache. A damaged record gives a
    /// warning, and counts as none.
    fn origins_of(
        &mut self,
        layers: &Layers,
        layer: &Layer,
        copy_origins: Option<CopyOrigins>,
    ) -> Option<Record> {
        let context = layers.context;
        let read = || {
            let real = layer.loose().map(|loose| loose.real());
            if let (Some(real), Some(copy_origins)) = (real, copy_origins)
                && written::is_marked(&context.disk.direct_path(real))
            {
                return Some((Arc::new(copy_origins(&context.disk, real, context.case())), true));
            }
            let record = match real {
                Some(real) => loose_record(&context.disk, real)?,
                None => (layers.record_in)(layer)?.open(),
            };
            let warn = |error: Error| {
                context.warn(
                    error.at(layer.path()).about(PATCH_RECORD).hint("so the patch is not checked"),
                );
            };
            let origins = record.and_then(|payload| Origins::read(&payload)).map_err(warn).ok()?;
            Some((Arc::new(origins), false))
        };
        let version = layer.archive().map_or(0, |archive| archive.version());
        self.origins.entry((layer.id(), version)).or_insert_with(read).clone()
    }

    fn fingerprint(&mut self, layers: &Layers, file: &File) -> Option<Fingerprint> {
        let compute = || Fingerprint::of(&file.open_unscrambled(layers.context).ok()?).ok();
        *self.fingerprints.entry(file.version_id()).or_insert_with(compute)
    }

    /// Whether a file's content has the `wanted` fingerprint. The sizes are compared first, so that
    /// most files need no hashing.
    fn matches(&mut self, layers: &Layers, file: &File, wanted: Option<Fingerprint>) -> bool {
        let Some(wanted) = wanted else { return false };
        let is_near = |size: u64| size.abs_diff(wanted.size) <= MOST_WRAPPING;
        // Under `play`, scrambled files are shown as they are on disk, so the record of a copy can
        // have the fingerprint of the scrambled bytes.
        let matches_on_disk = || {
            file.open().and_then(|payload| Fingerprint::of(&payload)).is_ok_and(|own| own == wanted)
        };
        is_near(file.rough_size())
            && self.fingerprint(layers, file).is_some_and(|plain| {
                plain == wanted || (plain.size != wanted.size && matches_on_disk())
            })
    }

    /// Checks one file, `own`, of the layer at `height` against the layers beneath. The result is
    /// `None` if the file is not stale.
    fn check(
        &mut self,
        layers: &Layers,
        height: usize,
        path: &[u8],
        own: &File,
        origin: &Origin,
    ) -> Option<Staleness> {
        let (game_versions, mods): (Vec<_>, Vec<_>) = layers
            .versions(path, height)
            .into_iter()
            .partition(|(below, _)| layers.is_game_or_update(*below));
        let current = game_versions.last().map(|(_, file)| file);
        // The file may have been made from the game's version or from that of any mod beneath.
        let mut candidates = current.into_iter().chain(mods.iter().map(|(_, file)| file));
        if candidates.any(|file| self.matches(layers, file, origin.replaced)) {
            return None;
        }
        if let Some(current) = current {
            let own = self.fingerprint(layers, own);
            if self.matches(layers, current, own) {
                return None;
            }
        }
        match (origin.replaced, current) {
            (Some(_), None) if mods.is_empty() => {
                // If a lower layer has the file and a mod has merely deleted it, the game has not
                // changed.
                let is_deleted = layers.all[..height]
                    .iter()
                    .any(|layer| (layers.file_in)(layer, path).is_some());
                (!is_deleted).then_some(Staleness::Gone)
            }
            (Some(_), _) => Some(Staleness::Changed),
            // A new file in the game's own folder is not reported, since it may be a saved
            // game rather than an update.
            (None, Some(file)) if Some(file.layer()) != layers.roles.game_folder => {
                Some(Staleness::Added)
            }
            (None, _) => None,
        }
    }

    fn game_files(&self, layers: &Layers, height: usize) -> GameFiles {
        let mut files = HashMap::default();
        for below in (0..height).filter(|&below| layers.is_game_or_update(below)) {
            let layer = &layers.all[below];
            layer.visit_paths(&mut |path| match (layers.file_in)(layer, path) {
                Some(file) => _ = files.insert(path.to_vec(), file),
                None => _ = files.remove(path),
            });
        }
        let mut game_files = GameFiles::default();
        for (path, file) in files {
            game_files.unread_by_size.entry(file.rough_size()).or_default().push((path, file));
        }
        game_files
    }

    /// The path of the game's file that has the origin's content, if exactly one file has.
    fn find_moved(
        &mut self,
        layers: &Layers,
        files: &mut GameFiles,
        origin: &Origin,
    ) -> Option<Vec<u8>> {
        let wanted = origin.replaced?;
        for size in wanted.size..=wanted.size.saturating_add(MOST_WRAPPING) {
            for (path, file) in files.unread_by_size.remove(&size).unwrap_or_default() {
                if let Some(fingerprint) = self.fingerprint(layers, &file) {
                    files.paths_by_content.entry(fingerprint).or_default().push(path);
                }
            }
        }
        match &files.paths_by_content.get(&wanted)?[..] {
            [only] => Some(only.clone()),
            _ => None,
        }
    }
}

/// An index for finding the game's files by content. A file is hashed only when content of its size
/// is sought, and only once.
#[derive(Default)]
struct GameFiles {
    unread_by_size: HashMap<u64, Vec<(Vec<u8>, File)>>,
    paths_by_content: HashMap<Fingerprint, Vec<Vec<u8>>>,
}

/// Opens the record of a patch that has been unpacked to a folder. The result is `None` if the
/// folder has no record.
fn loose_record(disk: &Disk, folder: &Path) -> Option<Result<Payload>> {
    let source =
        disk.open(&folder.join(path::to_os(PATCH_RECORD)), &mut VisitedPaths::new()).ok()?;
    let size = source.size();
    Some(Ok(Payload::new(Arc::new(source), 0, size, None)))
}
