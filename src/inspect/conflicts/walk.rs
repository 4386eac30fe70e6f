//! Walks all layers with the same rules of precedence as the tree, and records which of each
//! layer's files are served and which lose.
//!
//! Two things make this more than a comparison of paths. An engine's export stores an asset as a
//! *stub*, which is a small file that points to converted files elsewhere, so a mod's `a.png`
//! competes with the game's `a.png.import`. And under `--merge`, one served file can have the
//! changes of several layers.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::report::{LayerReport, Relation};
use crate::engine::SourceNames;
use crate::error::Result;
use crate::layer::{File, LayerId};
use crate::path;
use crate::tree::combine::MergedFile;
use crate::tree::{Candidate, Content, Folder, LayerFolder, Outcome, Stack};

/// How much of the tree a walk looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Every layer is reported, and the checksum of each compared file is verified.
    AllLayers,
    /// Only the layers above the game are reported in full, and files are read as little as
    /// possible.
    Mods,
}

/// What a walk has found.
pub struct Findings {
    /// One report for each layer, from the bottom up.
    pub layers: Vec<LayerReport>,
    pub losses: Vec<Loss>,
    /// Why some files could not be compared.
    pub errors: Vec<String>,
}

/// A file or a whiteout of one layer that another layer overrides.
pub struct Loss {
    pub path: Vec<u8>,
    pub loser: LayerId,
    pub winner: LayerId,
    /// The loser's file and the winner's, if both have a file there.
    pub files: Option<(File, File)>,
}

struct Walk<'a> {
    stack: &'a Stack,
    scope: Scope,
    /// The merged tree of the layers alone, with no derived files.
    plain: Arc<Folder>,
    /// The files that `--merge` has combined, and the paths at which it met a clash. Both are keyed
    /// by the path as the case rule folds it.
    merged: HashMap<Vec<u8>, &'a MergedFile>,
    clashing: HashSet<Vec<u8>>,
    /// For each source asset, the paths of the files that an engine's export has converted it to.
    converted: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    /// Each layer's position in `findings.layers`.
    positions: HashMap<LayerId, usize>,
    findings: Findings,
    /// Each served file that covers a lower layer's file, as its path, the served file and the
    /// covered file. Their contents are compared afterwards, in parallel.
    covered: Vec<(Vec<u8>, File, File)>,
}

/// Finds what each layer adds, overrides, repeats, hides and loses. An engine's converted files are
/// reported under the paths of their source assets, which `names` gives.
pub fn walk(stack: &Stack, names: &SourceNames, scope: Scope) -> Findings {
    let layers = stack.layers().iter().map(|layer| LayerReport {
        path: path::text(path::bytes(layer.path())),
        format: layer.kind(),
        from: path::text(&layer.place().from),
        to: path::text(&layer.place().to),
        ..LayerReport::default()
    });
    let key = |path: &[u8]| stack.rules().case.key(path).into_owned();
    let mut walk = Walk {
        stack,
        scope,
        plain: stack.tree_of(|_| true),
        merged: stack.merged_files().map(|merged| (key(&merged.job.path), merged)).collect(),
        clashing: stack.unmerged_paths().map(key).collect(),
        converted: names.by_source(),
        positions: stack.layers().iter().map(|layer| layer.id()).zip(0..).collect(),
        findings: Findings { layers: layers.collect(), losses: Vec::new(), errors: Vec::new() },
        covered: Vec::new(),
    };
    walk.folder(&stack.layer_roots(), b"");
    walk.compare_covered();
    if !names.is_empty() {
        walk.rename_to_sources(names);
    }
    for LayerReport { adds, overrides, repeats, hides, loses, .. } in &mut walk.findings.layers {
        adds.sort();
        for list in [overrides, repeats, hides, loses] {
            list.sort();
        }
    }
    walk.findings
}

impl Walk<'_> {
    fn layer(&mut self, id: LayerId) -> &mut LayerReport {
        &mut self.findings.layers[self.positions[&id]]
    }

    fn relation(&mut self, path: &[u8], layer: LayerId) -> Relation {
        Relation { path: path::text(path), layer: self.layer(layer).path.clone() }
    }

    /// Records the outcome for every name in one folder, and descends into its subfolders.
    fn folder(&mut self, layer_folders: &[LayerFolder], folder: &[u8]) {
        let is_only_the_games = layer_folders
            .iter()
            .all(|layer_folder| self.stack.roles().belongs_to_game(layer_folder.layer()));
        if self.scope == Scope::Mods && is_only_the_games {
            return;
        }
        let rules = self.stack.rules();
        let mut candidates =
            rules.candidates(layer_folders, folder.is_empty() && !self.stack.has_subdir());
        for same_named in rules
            .by_name(&mut candidates)
            .filter(|same_named| !rules.excludes(folder, same_named[0].name))
        {
            if self.record_merged(&path::join(folder, same_named[0].name)) {
                continue;
            }
            let served = match rules.resolve(same_named) {
                Outcome::Nothing => None,
                Outcome::Folder(name, layer_folders) => {
                    self.folder(&layer_folders, &path::join(folder, name));
                    None
                }
                Outcome::File(name, file) => {
                    let path = path::join(folder, name);
                    let winner = file.layer();
                    for whiteout in same_named.iter().filter(|candidate| candidate.is_whiteout()) {
                        let path = path.clone();
                        let loser = whiteout.layer;
                        self.findings.losses.push(Loss { path, loser, winner, files: None });
                    }
                    self.record_served(path, file, same_named);
                    Some((name, file))
                }
            };
            for candidate in &*same_named {
                let Some(winner) = candidate.lost_to else { continue };
                let replacement = served.filter(|_| !candidate.is_folder());
                let replacement = replacement.map(|(name, file)| (path::join(folder, name), file));
                self.record_lost_candidate(
                    candidate,
                    &path::join(folder, candidate.name),
                    winner,
                    replacement,
                );
            }
        }
    }

    /// Records a file that wins its name, as an addition or as covering another file. `same_named`
    /// are all the candidates for the name.
    fn record_served(&mut self, path: Vec<u8>, file: &File, same_named: &[Candidate]) {
        if self.record_against_stub(&path, file)
            || (self.stack.converts_mod_files() && self.record_replaced_content(&path, file))
        {
            return;
        }
        // The covered file is the one that would be served without this layer, which is the first
        // candidate of the highest layer that lost to this one.
        let beaten = || {
            same_named.iter().filter(|candidate| {
                candidate.lost_to == Some(file.layer()) && candidate.layer != file.layer()
            })
        };
        let next = beaten()
            .next_back()
            .and_then(|top| beaten().find(|candidate| candidate.layer == top.layer));
        match next.map(|candidate| candidate.what) {
            Some(Content::File(below)) => self.covered.push((path, file.clone(), below.clone())),
            _ => self.layer(file.layer()).adds.push(path::text(&path)),
        }
    }

    /// Handles a mod's image or sound that replaces the content of an asset, such as `a.oct.png`
    /// for `a.oct`. The asset counts as overridden by that mod. Returns `true` if `file` is such an
    /// image or sound, which needs no record of its own.
    fn record_replaced_content(&mut self, path: &[u8], file: &File) -> bool {
        let stack = self.stack;
        let layer = file.layer();
        if let Some(asset) = stack
            .engines()
            .asset_replaced_by(path)
            .filter(|asset| stack.stub_for(&self.plain, asset).is_none())
        {
            let winner = stack
                .find_file(asset)
                .filter(|_| !stack.unused().iter().any(|unused| unused.path == path));
            if let Some(winner) = winner.filter(|winner| winner.layer() != layer) {
                self.record_lost_file(asset, file, winner.layer(), Some((asset.into(), &winner)));
            }
            return true;
        }
        if let Some(new @ File::Derived(_)) =
            stack.find_file(path).filter(|served| served.layer() != layer && !served.is_preview())
        {
            self.record_lost_file(path, file, new.layer(), Some((path.into(), &new)));
            self.covered.push((path.into(), new, file.clone()));
        }
        false
    }

    /// If another layer has a stub for the source asset at `path`, records which of the two layers
    /// wins that asset, and returns `true`.
    fn record_against_stub(&mut self, path: &[u8], file: &File) -> bool {
        let Some(stub) = self.stack.stub_for(&self.plain, path) else { return false };
        // A patch may bring a new converted file and leave the stub as it is. So the rival is the
        // highest layer that has either.
        let source = self.stack.engines().asset_replaced_by(path).unwrap_or(path);
        let converted = self.converted.get(source).into_iter().flatten();
        let files = converted.filter_map(|stored| self.plain.file_at(stored)).chain([&stub]);
        let highest = files.max_by_key(|other| self.positions[&other.layer()]).cloned();
        let Some(stub) = highest.filter(|other| other.layer() != file.layer()) else {
            return false;
        };
        if self.stack.unused().iter().any(|unused| unused.path == path) {
            return true;
        }
        if self.positions[&stub.layer()] > self.positions[&file.layer()] {
            self.record_lost_file(path, file, stub.layer(), Some((path.into(), &stub)));
        } else {
            self.record_lost_file(path, &stub, file.layer(), Some((path.into(), file)));
            self.covered.push((path.into(), file.clone(), stub));
        }
        true
    }

    /// If `--merge` has combined the file at `path`, records what each layer has contributed to it,
    /// and returns `true`.
    fn record_merged(&mut self, path: &[u8]) -> bool {
        let case = self.stack.rules().case;
        let Some(merged) = self.merged.get(&*case.key(path)).copied() else { return false };
        let (Some(original), Some(served)) =
            (&merged.job.original, self.stack.root().file_at(path))
        else {
            return false;
        };
        let relation = self.relation(path, served.layer());
        self.layer(original.layer()).loses.push(relation);
        for file in merged.job.versions.iter().map(|version| &version.file) {
            let relation = self.relation(path, original.layer());
            if merged.layers.contains(&file.layer()) {
                self.layer(file.layer()).overrides.push(relation);
            } else if self.positions[&file.layer()] > self.positions[&merged.layers[0]]
                || file.same_content(path, original).unwrap_or(false)
                || !self.clashing.contains(&*case.key(path))
            {
                self.layer(file.layer()).repeats.push(relation);
            } else {
                self.record_lost_file(path, file, merged.layers[0], Some((path.into(), served)));
            }
        }
        true
    }

    /// Records the loss of a candidate, and of every file below it if it is a folder. `served` is
    /// the file that is served in its place, if there is one.
    fn record_lost_candidate(
        &mut self,
        candidate: &Candidate,
        path: &[u8],
        winner: LayerId,
        served: Option<(Vec<u8>, &File)>,
    ) {
        if candidate.is_folder() {
            let layer_folders = Vec::from_iter(candidate.layer_folder());
            for inner in self.stack.rules().candidates(&layer_folders, false) {
                self.record_lost_candidate(&inner, &path::join(path, inner.name), winner, None);
            }
        } else if let Content::File(file) = candidate.what {
            self.record_lost_file(path, file, winner, served);
        }
    }

    /// Records that `file` loses to the layer `winner`. If no file is `served` in its place, the
    /// winner also counts as hiding it.
    fn record_lost_file(
        &mut self,
        path: &[u8],
        file: &File,
        winner: LayerId,
        served: Option<(Vec<u8>, &File)>,
    ) {
        let is_hidden = served.is_none();
        let loser = file.layer();
        let (listed, served) =
            served.map_or((path.into(), None), |(path, file)| (path, Some(file.clone())));
        let top = served.as_ref().map_or(winner, File::layer);
        let files = served.map(|served| (file.clone(), served));
        self.findings.losses.push(Loss { path: listed, loser, winner: top, files });
        let loses = self.relation(path, winner);
        let hides = self.relation(path, loser);
        self.layer(loser).loses.push(loses);
        if is_hidden && winner != loser {
            self.layer(winner).hides.push(hides);
        }
    }

    /// Compares each served file with the file that it covers, and lists it under `overrides` if
    /// they differ and under `repeats` if not.
    fn compare_covered(&mut self) {
        let covered = std::mem::take(&mut self.covered);
        let scope = self.scope;
        let compare = |(path, top, below): &(Vec<u8>, File, File)| match scope {
            Scope::AllLayers => top.same_content(path, below),
            Scope::Mods => is_plainly_the_same(top, below),
        };
        let outcomes: Vec<_> = covered.par_iter().map(compare).collect();
        for ((path, top, below), outcome) in covered.iter().zip(outcomes) {
            let relation = self.relation(path, below.layer());
            let layer = self.layer(top.layer());
            if matches!(outcome, Ok(true)) {
                layer.repeats.push(relation);
            } else {
                layer.overrides.push(relation);
            }
            self.findings.errors.extend(outcome.err().map(|error| error.to_string()));
        }
    }

    /// Replaces the path of each stub and converted file in the reports with that of its source
    /// asset, and lists each asset only once for a layer.
    fn rename_to_sources(&mut self, names: &SourceNames) {
        let engines = self.stack.engines();
        let source_of =
            |path: &[u8]| names.get(path).or_else(|| engines.source_of_stub(path).map(path::text));
        let rename = |path: &mut String| {
            if let Some(source) = source_of(path.as_bytes()) {
                *path = source;
            }
        };
        for LayerReport { adds, overrides, repeats, hides, loses, .. } in &mut self.findings.layers
        {
            // An asset's files may be in several of these lists. The asset stays in the first of
            // them.
            let mut listed = HashSet::default();
            for list in [loses, overrides, hides, repeats] {
                list.retain_mut(|relation| {
                    rename(&mut relation.path);
                    listed.insert(relation.path.clone())
                });
            }
            adds.retain_mut(|path| {
                rename(path);
                listed.insert(path.clone())
            });
        }
    }
}

/// Compares two files with as little reading as possible. A converted file counts as different, since
/// comparing it would mean converting it before the game asks for it.
fn is_plainly_the_same(top: &File, below: &File) -> Result<bool> {
    if matches!(top, File::Derived(_)) || top.rough_size() != below.rough_size() {
        return Ok(false);
    }
    let outcome = top.open_to_peek()?.has_same_bytes(&below.open_to_peek()?);
    for file in [top, below].into_iter().filter_map(File::loose) {
        file.close();
    }
    outcome
}
