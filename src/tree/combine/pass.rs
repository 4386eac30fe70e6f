//! One pass over a stack's layers, which finds the stale files and merges the shared ones.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::job::{Clash, Done, Job, JobKey, Version};
use super::stale::{Checker, CopyOrigins, Stale, Staleness};
use super::versions::Layers;
use crate::layer::{File, Layer, LayerId, Role};
use crate::litter::{is_metadata, is_paperwork};
use crate::path::{self, Escaped};
use crate::tree::{FileEdit, Folder};

/// How many stale files of one layer get a warning of their own.
const MOST_STALE_NAMED: usize = 10;

/// A file that is served with the changes of several layers, or with one that was carried over.
#[derive(Clone)]
pub struct MergedFile {
    pub job: Job,
    /// The layers whose changes are in it, from the bottom up.
    pub layers: Vec<LayerId>,
}

/// What a pass has found.
#[derive(Default)]
pub struct Combined {
    pub edits: Vec<FileEdit>,
    /// These are sorted by path.
    pub merged: Vec<MergedFile>,
    /// Each file that could not be merged, with the warning about it.
    pub clashes: Vec<(Vec<u8>, String)>,
    /// The stale files that merging has not mended.
    pub stale: Vec<Stale>,
}

/// What one pass has worked out. The next reuses whatever has the same inputs.
#[derive(Default)]
pub struct Memory {
    checker: Checker,
    /// The paths that several layers above the game have, and the state of those layers' paths.
    shared: (Vec<Vec<u8>>, Vec<(LayerId, u64)>),
    done: HashMap<JobKey, Done>,
}

/// Checks the patches, and if `merges`, merges what can be. `tree` is what the layers make without
/// their write folder, and starts at their folder `subdir`.
pub fn combine(
    layers: &Layers,
    (tree, subdir): (&Folder, &[u8]),
    merges: bool,
    copy_origins: Option<CopyOrigins>,
    memory: &mut Memory,
) -> Combined {
    let mut merged_files = HashMap::default();
    let stale = memory.checker.find(layers, copy_origins, false, &merged_files);
    let mut combined = Combined { stale, ..Combined::default() };
    if merges {
        let in_tree = |path: &[u8]| {
            path::strip_folder(layers.context.case(), path, subdir).map(<[u8]>::to_vec)
        };
        let mut before = std::mem::take(&mut memory.done);
        let mut mended = Vec::new();
        for (path, stale) in candidates(layers, &combined.stale, memory).into_values() {
            let Some(shown) = in_tree(&path) else { continue };
            let Some(job) = make_job(layers, &path, tree.file_at(&shown), shown.clone(), &stale)
            else {
                continue;
            };
            let done = before.remove(&job.key()).unwrap_or_else(|| job.run(layers.context));
            memory.done.insert(job.key(), done.clone());
            for entry in stale {
                let has_moved = matches!(entry.staleness, Staleness::Moved(_));
                if has_moved {
                    combined.edits.extend(in_tree(&entry.path).map(|old| (old, None)));
                }
                if has_moved || done.carried.contains(&entry.layer) {
                    mended.push((entry.layer, entry.path));
                }
            }
            if let Some(file) = &done.file {
                merged_files.insert(path, file.clone());
            }
            combined.take_in(layers, job, done);
        }
        let mended = foldhash::HashSet::from_iter(mended);
        combined.stale.retain(|entry| !mended.contains(&(entry.layer, entry.path.clone())));
        combined.merged.sort_by(|a, b| a.job.path.cmp(&b.job.path));
    }
    combined.stale.extend(memory.checker.find(layers, copy_origins, true, &merged_files));
    combined
}

impl Combined {
    /// All that the user should be told about the stale files, and about those that were not merged.
    /// `root` is the finished tree.
    pub fn warnings(&self, merges: bool, root: &Folder, layers: &[Layer]) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, warning) in &self.clashes {
            // An engine may have a way of its own to combine them.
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

    fn take_in(&mut self, layers: &Layers, job: Job, done: Done) {
        // Every mod has these, and the game never reads them.
        let is_nobodys =
            job.original.is_none() && (is_paperwork(&job.path) || is_metadata(&job.path));
        for Clash { winner, loser, reason } in done.clashes.into_iter().filter(|_| !is_nobodys) {
            let path = Escaped(&job.path);
            let winner = layers.name(winner);
            let loser = layers.name(loser);
            let warning = format!(
                "{path}: not merged, since {reason}; the whole file of {winner} wins over {loser}"
            );
            self.clashes.push((job.path.clone(), warning));
        }
        if let Some(file) = done.file {
            self.edits.push((job.path.clone(), Some(file)));
            self.merged.push(MergedFile { job, layers: done.went_in });
        }
    }
}

/// The paths that may need merging, each with the stale files that belong there. They are keyed by the
/// tree's case rule.
fn candidates(
    layers: &Layers,
    stale: &[Stale],
    memory: &mut Memory,
) -> BTreeMap<Vec<u8>, (Vec<u8>, Vec<Stale>)> {
    let case = layers.context.case();
    let mods = || {
        layers.all[layers.floor()..]
            .iter()
            .filter(|layer| Some(layer.id()) != layers.roles.write_folder)
    };
    let state: Vec<_> = mods().map(Layer::paths_version).collect();
    if memory.shared.1 != state {
        let mut counts = HashMap::<Vec<u8>, (Vec<u8>, usize)>::default();
        for layer in mods() {
            layer.visit_paths(&mut |path| {
                counts.entry(case.key(path).into()).or_insert((path.into(), 0)).1 += 1;
            });
        }
        let shared = counts.into_values().filter(|(_, count)| *count > 1).map(|(path, _)| path);
        memory.shared = (shared.collect(), state);
    }
    let mut candidates = BTreeMap::new();
    for path in &memory.shared.0 {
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

/// Gathers the versions of the file at `path`, which the tree shows at `shown` and has as `served`.
fn make_job(
    layers: &Layers,
    path: &[u8],
    served: Option<&File>,
    shown: Vec<u8>,
    stale: &[Stale],
) -> Option<Job> {
    let top = layers.all.len() - usize::from(layers.roles.write_folder.is_some());
    let mut files = layers.versions(path, top);
    // A rule such as `--exclude` may have set the top version aside.
    if served?.serial() != files.last()?.1.serial() {
        return None;
    }
    let original = layers.take_original(&mut files);
    let mut versions = BTreeMap::new();
    for (height, file) in files {
        versions.insert(height, Version { file, origin: None, has_moved: false });
    }
    for entry in stale {
        let height = layers.all.iter().position(|layer| layer.id() == entry.layer)?;
        if entry.staleness != Staleness::Changed {
            let file = (layers.file_in)(&layers.all[height], &entry.path)?;
            versions.entry(height).or_insert(Version { file, origin: None, has_moved: true });
        } else if let Some(version) = versions.get_mut(&height) {
            version.origin = Some(entry.origin.clone());
        }
    }
    let has_work = versions.len() > 1 || (!versions.is_empty() && !stale.is_empty());
    has_work.then(|| Job { path: shown, original, versions: versions.into_values().collect() })
}
