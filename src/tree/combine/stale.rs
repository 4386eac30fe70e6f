//! Finds the files of patches and write folders that were made from a version which the game has no more.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::origins::{Fingerprint, Origin, Origins};
use super::versions::{Layers, plain_content};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::layer::loose::written;
use crate::layer::{File, Layer, LayerId};
use crate::path::{self, Case, Escaped, PATCH_RECORD};

/// A scrambled loose file is larger on disk than its content by at most this much.
const MOST_WRAPPING: u64 = 24;

/// Reads what a mount has noted about the copies in the write folder at a real path.
pub type CopyOrigins = fn(&Disk, &Path, Case) -> Origins;

/// A layer's origins, and whether they are those of a write folder.
type Record = (Arc<Origins>, bool);

/// What has become of the game's file.
#[derive(Clone, PartialEq)]
pub enum Staleness {
    Changed,
    /// The game had no file there, and now has one.
    Added,
    Moved(Vec<u8>),
    Gone,
}

/// A layer's file that was made from a version which the game has no more.
#[derive(Clone)]
pub struct Stale {
    pub layer: LayerId,
    pub path: Vec<u8>,
    pub staleness: Staleness,
    pub origin: Origin,
    /// It is a copy in a write folder, and not part of a patch.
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
        let can_be_carried = matches!(self.staleness, Staleness::Moved(_))
            || (self.staleness == Staleness::Changed && self.origin.delta.is_some());
        let advice = match self.staleness {
            Staleness::Changed if self.is_copy => {
                "; `arcfs revert` on it in the mount gives the new version"
            }
            _ if can_be_carried && !merges => {
                "; --merge carries the patch's change over, unless the two clash"
            }
            _ => "",
        };
        format!("{}: stale: {cause}{advice}", Escaped(&self.path))
    }
}

/// What was read for one tree, and need not be read again for the next.
#[derive(Default)]
pub struct Checker {
    /// By the layer and its version.
    origins: HashMap<(LayerId, u64), Option<Record>>,
    /// By the serial of a file.
    fingerprints: HashMap<u64, Option<Fingerprint>>,
}

impl Checker {
    /// Checks the patches, or if `of_copies`, the write folders. `merged` has the merged files by path.
    pub fn find(
        &mut self,
        layers: &Layers,
        copy_origins: Option<CopyOrigins>,
        of_copies: bool,
        merged: &HashMap<Vec<u8>, File>,
    ) -> Vec<Stale> {
        let mut found = Vec::new();
        let mut by_size = None;
        for (height, layer) in layers.all.iter().enumerate().skip(layers.floor()) {
            let Some((origins, is_copy)) = self.origins_of(layers, layer, copy_origins) else {
                continue;
            };
            if is_copy != of_copies || !layer.place().to.is_empty() {
                continue;
            }
            for (path, origin) in &origins.0 {
                let Some(own) = (layers.file_in)(layer, path) else { continue };
                // A copy may have been made from the merged file, and may itself be part of that now.
                let is_from_merged = merged.get(path).is_some_and(|file| {
                    layers.roles.write_folder != Some(layer.id())
                        || self.matches(layers, file, origin.replaced)
                });
                let Some(mut staleness) =
                    self.check(layers, height, path, &own, origin).filter(|_| !is_from_merged)
                else {
                    continue;
                };
                if staleness == Staleness::Gone && origin.was_unique {
                    let by_size = by_size.get_or_insert_with(|| self.games_files(layers, height));
                    staleness = self
                        .find_moved(layers, by_size, origin)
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

    /// Whether a layer is a part or an update of the game, and so may be what a patch was made from.
    fn is_the_games(&self, layers: &Layers, height: usize) -> bool {
        let layer = &layers.all[height];
        let is_an_engines = layer.format().is_some_and(|format| !format.is_general);
        height < layers.floor()
            || (is_an_engines && !layer.is_mod() && (layers.record_in)(layer).is_none())
    }

    fn fingerprint(&mut self, layers: &Layers, file: &File) -> Option<Fingerprint> {
        let compute = || Fingerprint::of(&plain_content(layers.context, file).ok()?).ok();
        *self.fingerprints.entry(file.serial()).or_insert_with(compute)
    }

    fn matches(&mut self, layers: &Layers, file: &File, wanted: Option<Fingerprint>) -> bool {
        let Some(wanted) = wanted else { return false };
        let is_near = |size: u64| size.abs_diff(wanted.size) <= MOST_WRAPPING;
        // A copy of a scrambled file that a game has made is scrambled too.
        let matches_as_it_lies = || {
            file.open().and_then(|payload| Fingerprint::of(&payload)).is_ok_and(|own| own == wanted)
        };
        is_near(file.rough_size())
            && self.fingerprint(layers, file).is_some_and(|plain| {
                plain == wanted || (plain.size != wanted.size && matches_as_it_lies())
            })
    }

    fn check(
        &mut self,
        layers: &Layers,
        height: usize,
        path: &[u8],
        own: &File,
        origin: &Origin,
    ) -> Option<Staleness> {
        let (games, mods): (Vec<_>, Vec<_>) = layers
            .versions(path, height)
            .into_iter()
            .partition(|(below, _)| self.is_the_games(layers, *below));
        let games = games.last().map(|(_, file)| file);
        // It may have been made from another mod's version, or from that of an add-on.
        let mut candidates = games.into_iter().chain(mods.iter().map(|(_, file)| file));
        if candidates.any(|file| self.matches(layers, file, origin.replaced)) {
            return None;
        }
        if let Some(games) = games {
            let own = self.fingerprint(layers, own);
            if self.matches(layers, games, own) {
                return None;
            }
        }
        match (origin.replaced, games) {
            (Some(_), None) if mods.is_empty() => {
                // A file that a mod has deleted is not the game's doing.
                let is_deleted = layers.all[..height]
                    .iter()
                    .any(|layer| (layers.file_in)(layer, path).is_some());
                (!is_deleted).then_some(Staleness::Gone)
            }
            (Some(_), _) => Some(Staleness::Changed),
            // A file in the game's own folder may be a save.
            (None, Some(file)) if Some(file.layer()) != layers.roles.game_folder => {
                Some(Staleness::Added)
            }
            (None, _) => None,
        }
    }

    /// All files of the game, sorted by size.
    fn games_files(&self, layers: &Layers, height: usize) -> Vec<(Vec<u8>, File)> {
        let mut files = HashMap::default();
        for below in (0..height).filter(|&below| self.is_the_games(layers, below)) {
            let layer = &layers.all[below];
            layer.visit_paths(&mut |path| match (layers.file_in)(layer, path) {
                Some(file) => _ = files.insert(path.to_vec(), file),
                None => _ = files.remove(path),
            });
        }
        let mut files = Vec::from_iter(files);
        files.sort_unstable_by_key(|(_, file)| file.rough_size());
        files
    }

    /// The path of the game's one file that has the origin's content.
    fn find_moved(
        &mut self,
        layers: &Layers,
        by_size: &[(Vec<u8>, File)],
        origin: &Origin,
    ) -> Option<Vec<u8>> {
        let size = origin.replaced?.size;
        let first = by_size.partition_point(|(_, file)| file.rough_size() < size);
        let near = by_size[first..]
            .iter()
            .take_while(|(_, file)| file.rough_size() - size <= MOST_WRAPPING);
        let mut same = near.filter(|(_, file)| self.matches(layers, file, origin.replaced));
        let (path, _) = same.next()?;
        same.next().is_none().then(|| path.clone())
    }
}

/// The record in a patch that has been unpacked to a folder, if there is one.
fn loose_record(disk: &Disk, folder: &Path) -> Option<Result<Payload>> {
    let source =
        disk.open(&folder.join(path::to_os(PATCH_RECORD)), &mut VisitedPaths::new()).ok()?;
    let size = source.size();
    Some(Ok(Payload::new(Arc::new(source), 0, size, None)))
}
