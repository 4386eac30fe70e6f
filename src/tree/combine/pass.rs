//! Goes once over a stack's layers, finds the stale files, and with `--merge` merges the files that
//! several mods change.
//!
//! A pass runs after every change to any layer, so it must not merge everything again each time.
//! `PassCache` keeps each job's result under the version ids of its inputs. A job with unchanged
//! inputs gives the very same `File` again, so the kernel can keep its cached pages.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::job::{Clash, Job, JobKey, JobResult, Version};
use super::stale::{Checked, Checker, CopyOrigins, Stale, Staleness};
use super::versions::Layers;
use crate::junk::{is_documentation, is_metadata};
use crate::layer::{File, Layer, LayerId, Role};
use crate::path::{self, Escaped};
use crate::tree::{FileEdit, Folder};

/// How many stale files of one layer get a warning of their own.
const MOST_STALE_NAMED: usize = 10;

/// A file that is served with the changes of several layers, or with a stale patch's change rebased
/// onto the game's new version.
#[derive(Clone)]
pub struct MergedFile {
    pub job: Job,
    /// The layers whose changes are in the file, from the lowest to the highest.
    pub layers: Vec<LayerId>,
}

/// The result of one pass.
#[derive(Default)]
pub struct Combined {
    pub edits: Vec<FileEdit>,
    /// The merged files, sorted by path.
    pub merged: Vec<MergedFile>,
    /// The path of each file that could not be merged, with the warning about it.
    pub clashes: Vec<(Vec<u8>, String)>,
    /// The files that are still stale, because `--merge` is off or could not rebase them.
    pub stale: Vec<Stale>,
}

/// The cache that one pass leaves for the next.
#[derive(Default)]
pub struct PassCache {
    checker: Checker,
    /// The paths that more than one mod has, together with each mod's `paths_version` at the time.
    /// The paths are listed anew only when one of those versions changes.
    shared: (Vec<Vec<u8>>, Vec<(LayerId, u64)>),
    results: HashMap<JobKey, JobResult>,
    previews: Previews,
}

/// If a game has a file only in a converted form, its preview serves as the base of a merge. This
/// caches each such preview by path, with the version ids of the files that it is made from. A new
/// preview at each pass would change the job's key, and so defeat the cache of results.
#[derive(Default)]
struct Previews(HashMap<Vec<u8>, (Vec<u64>, File)>);

impl Previews {
    /// Returns the game's preview at `path`, if it has one that can be made.
    fn at(&mut self, layers: &Layers, path: &[u8]) -> Option<File> {
        let asset = layers.imported_asset(path)?;
        let (preview_path, preview) = asset.preview?;
        if !layers.context.case().same(&preview_path, path) {
            return None;
        }
        let version_ids: Vec<_> = asset.stored.iter().map(|(_, file)| file.version_id()).collect();
        if self.0.get(path).is_none_or(|(known, _)| *known != version_ids) {
            self.0.insert(path.into(), (version_ids, preview));
        }
        Some(self.0[path].1.clone()).filter(|preview| preview.why_absent().is_none())
    }
}

/// Runs one pass. It finds the stale files, and if `merges` is set, merges all files that can be
/// merged.
///
/// `tree` is the union of all layers but the write folder. Its root is the layers' folder `subdir`,
/// which is empty unless `--subdir` was given.
pub fn combine(
    layers: &Layers,
    tree: &Folder,
    subdir: &[u8],
    merges: bool,
    copy_origins: Option<CopyOrigins>,
    cache: &mut PassCache,
) -> Combined {
    let mut merged_files = HashMap::default();
    // Patches are checked before merging, since merging can rebase their changes. The copies in
    // a write folder are checked afterwards, since a copy may have been made from a merged file.
    let stale = cache.checker.find(layers, copy_origins, Checked::Patches, &merged_files);
    let mut combined = Combined { stale, ..Combined::default() };
    if merges {
        let in_tree = |path: &[u8]| {
            path::strip_folder(layers.context.case(), path, subdir).map(<[u8]>::to_vec)
        };
        let mut before = std::mem::take(&mut cache.results);
        let mut mended = Vec::new();
        let top = layers.all.len() - usize::from(layers.roles.write_folder.is_some());
        let mut old_paths = HashSet::default();
        for entry in &combined.stale {
            if matches!(entry.staleness, Staleness::Moved(_)) {
                old_paths.insert((entry.layer, entry.path.clone()));
            }
        }
        for (path, stale) in candidates(layers, &combined.stale, cache).into_values() {
            let Some(shown) = in_tree(&path) else { continue };
            let mut files = layers.versions(&path, top);
            // A file that belongs at another path is merged there, and not here.
            files.retain(|(_, file)| !old_paths.contains(&(file.layer(), path.clone())));
            // If the tree does not serve the top version, a rule such as `--exclude` has set it
            // aside, and merging must not bring it back.
            let served = tree.file_at(&shown).map(File::version_id);
            if served != files.last().map(|(_, file)| file.version_id()) {
                continue;
            }
            let Some(job) = make_job(layers, &mut cache.previews, &path, files, shown, &stale)
            else {
                continue;
            };
            let result = before.remove(&job.key()).unwrap_or_else(|| job.run(layers.context));
            cache.results.insert(job.key(), result.clone());
            for entry in stale {
                let has_moved = matches!(entry.staleness, Staleness::Moved(_));
                if has_moved
                    && let Some(old) = in_tree(&entry.path)
                    && tree.file_at(&old).is_some_and(|file| file.layer() == entry.layer)
                {
                    combined.edits.push((old, None));
                }
                // A moved file is mended by appearing at its new path. A changed file is mended
                // only if the patch's change could be rebased.
                if has_moved || result.rebased.contains(&entry.layer) {
                    mended.push((entry.layer, entry.path));
                }
            }
            if let Some(file) = &result.file {
                merged_files.insert(path, file.clone());
            }
            combined.take_in(layers, job, result);
        }
        let mended = HashSet::from_iter(mended);
        combined.stale.retain(|entry| !mended.contains(&(entry.layer, entry.path.clone())));
        combined.merged.sort_by(|a, b| a.job.path.cmp(&b.job.path));
    }
    combined.stale.extend(cache.checker.find(
        layers,
        copy_origins,
        Checked::WriteFolders,
        &merged_files,
    ));
    combined
}

impl Combined {
    /// Returns the warnings about the stale files and about the files that could not be merged.
    /// `root` is the finished tree, with its derived files.
    pub fn warnings(&self, merges: bool, root: &Folder, layers: &[Layer]) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, warning) in &self.clashes {
            // A clash is no loss if arcfs's support for an engine has combined the versions in its
            // own way, as it does for a list of assets. The derived file then has this path among
            // its inputs for the game and for several mods.
            let is_combined = matches!(root.file_at(path), Some(File::Derived(file))
                if file.role == Role::Converted && file.inputs().iter().filter(|input| *input.path == **path).count() > 2);
            if !is_combined {
                warnings.push(warning.clone());
            }
        }
        for stale in self.stale.chunk_by(|a, b| a.layer == b.layer) {
            let Some(layer) = layers.iter().find(|layer| layer.id() == stale[0].layer) else {
                continue;
            };
            let layer = path::escaped(layer.path());
            for entry in stale.iter().take(MOST_STALE_NAMED) {
                warnings.push(format!("{layer}: {}", entry.describe(merges)));
            }
            if let more @ 1.. = stale.len().saturating_sub(MOST_STALE_NAMED) {
                warnings.push(format!(
                    "{layer}: {more} more of its files are stale; `arcfs conflicts` lists them"
                ));
            }
        }
        warnings
    }

    /// Adds the result of one job.
    fn take_in(&mut self, layers: &Layers, job: Job, result: JobResult) {
        // Most mods have a readme and a store's metadata. The game has none and reads none, so a
        // clash there is not worth a warning.
        let is_never_read =
            job.original.is_none() && (is_documentation(&job.path) || is_metadata(&job.path));
        for Clash { winner, losers, reason } in
            result.clashes.into_iter().filter(|_| !is_never_read)
        {
            let path = Escaped(&job.path);
            let winner = layers.name(winner);
            let losers: Vec<_> =
                losers.into_iter().map(|loser| layers.name(loser).to_string()).collect();
            let losers = losers.join(" and ");
            let warning = format!(
                "{path}: not merged, since {reason}; the whole file of {winner} wins over {losers}"
            );
            self.clashes.push((job.path.clone(), warning));
        }
        if let Some(file) = result.file {
            self.edits.push((job.path.clone(), Some(file)));
            self.merged.push(MergedFile { job, layers: result.contributors });
        }
    }
}

/// Lists the paths that may need merging: those that several mods have, and those of stale files
/// that can be rebased. Each path comes with the stale files that belong there. The map's key is
/// the path in the tree's case folding.
fn candidates(
    layers: &Layers,
    stale: &[Stale],
    cache: &mut PassCache,
) -> BTreeMap<Vec<u8>, (Vec<u8>, Vec<Stale>)> {
    let case = layers.context.case();
    let mods = || {
        layers.all[layers.height_above_game()..]
            .iter()
            .filter(|layer| Some(layer.id()) != layers.roles.write_folder)
    };
    let state: Vec<_> = mods().map(Layer::paths_version).collect();
    if cache.shared.1 != state {
        let mut counts = HashMap::<Vec<u8>, (Vec<u8>, usize)>::default();
        for layer in mods() {
            layer.visit_paths(&mut |path| {
                counts.entry(case.key(path).into()).or_insert((path.into(), 0)).1 += 1;
            });
        }
        let shared = counts.into_values().filter(|(_, count)| *count > 1).map(|(path, _)| path);
        cache.shared = (shared.collect(), state);
    }
    let mut candidates = BTreeMap::new();
    for path in &cache.shared.0 {
        candidates.insert(case.key(path).into_owned(), (path.clone(), Vec::new()));
    }
    for entry in stale {
        let path = match &entry.staleness {
            Staleness::Moved(to) => to,
            Staleness::Changed => &entry.path,
            Staleness::Added | Staleness::Gone => continue,
        };
        candidates
            .entry(case.key(path).into_owned())
            .or_insert((path.clone(), Vec::new()))
            .1
            .push(entry.clone());
    }
    candidates
}

/// Makes the job for one file, or returns `None` if there is nothing to merge. `path` is the file's
/// path in the whole tree, and `shown` is its path under `--subdir`. `files` are its versions, each
/// with its layer's height, and `stale` are the stale files that belong at this path.
fn make_job(
    layers: &Layers,
    previews: &mut Previews,
    path: &[u8],
    mut files: Vec<(usize, File)>,
    shown: Vec<u8>,
    stale: &[Stale],
) -> Option<Job> {
    // An exported game lacks most of its source files. Mods start from the previews of those, so
    // the preview is the base.
    let is_in_game = files.first()?.0 < layers.height_above_game();
    let preview = if is_in_game { None } else { previews.at(layers, path) };
    let original = preview.or_else(|| layers.take_original(&mut files));
    let mut versions = BTreeMap::new();
    for (height, file) in files {
        versions.insert(height, Version { file, origin: None, has_moved: false });
    }
    for entry in stale {
        let height = layers.all.iter().position(|layer| layer.id() == entry.layer)?;
        if matches!(entry.staleness, Staleness::Moved(_)) {
            let file = (layers.file_in)(&layers.all[height], &entry.path)?;
            // A layer has only one version in a job. If the patch has a file at the new path too, its
            // maker has provided for the move, so the file at the old path is left out.
            versions.entry(height).or_insert(Version { file, origin: None, has_moved: true });
        } else if let Some(version) = versions.get_mut(&height) {
            version.origin = Some(entry.origin.clone());
        }
    }
    let has_work = versions.len() > 1 || (!versions.is_empty() && !stale.is_empty());
    has_work.then(|| Job { path: shown, original, versions: versions.into_values().collect() })
}
