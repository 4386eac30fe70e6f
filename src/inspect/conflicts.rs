//! What each layer of a stack does to the others.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use rayon::prelude::*;
use serde::Serialize;

use super::misses::Miss;
use crate::engine::SourceNames;
use crate::layer::{File, Layer, LayerId};
use crate::litter::{is_metadata, is_paperwork};
use crate::pak::media::asset_of;
use crate::path;
use crate::tree::combine::{MergedFile, Staleness};
use crate::tree::{Candidate, Content, Folder, Outcome, Part, Stack};

/// The report of `conflicts`.
#[derive(Default, Serialize)]
pub struct Conflicts {
    pub clashes: Vec<Clash>,
    pub merged: Vec<Merged>,
    /// Without `--merge`: how many of the files that several layers change it would merge.
    pub mergeable: usize,
    pub stale: Vec<StaleFile>,
    /// The mods that do nothing.
    pub idle: Vec<String>,
    /// Why some images and sounds could not replace an asset's content.
    pub unused: Vec<String>,
    /// The layers, from the bottom up.
    pub layers: Vec<LayerReport>,
    /// With a game: the loose files that its engine never loads, since its archive has them.
    pub never_loaded: Vec<String>,
    /// Files that could not be compared.
    pub errors: Vec<String>,
}

/// A path for which several mods have different content, or that one hides and another has.
#[derive(Serialize)]
pub struct Clash {
    pub path: String,
    pub winner: String,
    /// The mods that lose, from the top down.
    pub losers: Vec<String>,
}

/// A file that is served with the changes of all these layers, which are given from the bottom up.
#[derive(Serialize)]
pub struct Merged {
    pub path: String,
    pub layers: Vec<String>,
}

/// A layer's file that was made from a version which the game has no more.
#[derive(Serialize)]
pub struct StaleFile {
    pub path: String,
    pub layer: String,
    /// What has become of the game's file: `changed`, `added`, `moved` or `gone`.
    pub change: &'static str,
    /// Where that has moved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// What one layer does to the others.
#[derive(Default, Serialize)]
pub struct LayerReport {
    pub path: String,
    pub format: &'static str,
    /// Which of its folders is used, and where that appears.
    pub from: String,
    pub to: String,
    /// It serves these, and no layer below has them.
    pub adds: Vec<String>,
    /// It serves these in place of other content.
    pub overrides: Vec<Relation>,
    /// It serves these in place of the same content.
    pub repeats: Vec<Relation>,
    /// It takes these away: with a whiteout, or with a file where they have a folder or the reverse.
    pub hides: Vec<Relation>,
    /// It has these, but they are not served.
    pub loses: Vec<Relation>,
}

/// A file, and the other layer that is concerned.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Relation {
    pub path: String,
    pub layer: String,
}

/// Walks the layers as the merge does, and writes down who wins and who loses.
struct Collector<'a> {
    stack: &'a Stack,
    /// The tree with no derived files.
    plain: Arc<Folder>,
    /// The merged files, and the paths at which merging met a clash. Both are keyed by the case rule.
    merged: foldhash::HashMap<Vec<u8>, &'a MergedFile>,
    clashing: HashSet<Vec<u8>>,
    /// For each source, the paths of the files that an engine has converted it to.
    converted: foldhash::HashMap<Vec<u8>, Vec<Vec<u8>>>,
    /// Each layer's position in the report.
    positions: foldhash::HashMap<LayerId, usize>,
    report: Conflicts,
    /// Each served file that has another beneath it: its path, itself, and that other.
    covered: Vec<(Vec<u8>, File, File)>,
    mods: HashSet<LayerId>,
    lost: Vec<Loss>,
}

/// A file or a whiteout of one mod, which another mod has overruled.
struct Loss {
    path: Vec<u8>,
    loser: LayerId,
    winner: LayerId,
    /// The loser's and the winner's, if both have a file there.
    files: Option<(File, File)>,
}

/// The mods, and with them or for a check, the plain folders that lie above the base as mods do.
fn mods(stack: &Stack, is_a_check: bool) -> HashSet<LayerId> {
    if !is_a_check && !stack.layers().iter().any(Layer::is_mod) {
        return HashSet::default();
    }
    let above = stack.layers().iter().skip_while(|layer| layer.id() != stack.base().id()).skip(1);
    let all = above
        .filter(|layer| layer.loose().is_some())
        .chain(stack.layers().iter().filter(|layer| layer.is_mod()));
    all.map(Layer::id).collect()
}

/// Finds what each layer does to the others. `overlays` are the loose layers that the user may mean the
/// engine to load without `play`.
pub fn find(stack: &Stack, misses: &[Miss], overlays: &[PathBuf], is_a_check: bool) -> Conflicts {
    let layers = stack.layers().iter().map(|layer| LayerReport {
        path: path::text(path::bytes(layer.path())),
        format: layer.kind(),
        from: path::text(&layer.place().from),
        to: path::text(&layer.place().to),
        ..LayerReport::default()
    });
    let report = Conflicts { layers: layers.collect(), ..Conflicts::default() };
    let positions = stack.layers().iter().zip(0..).map(|(layer, at)| (layer.id(), at)).collect();
    let names = SourceNames::of(stack);
    let key = |path: &[u8]| stack.rules().case.key(path).into_owned();
    let mut collector = Collector {
        merged: stack.merged_files().map(|merged| (key(&merged.job.path), merged)).collect(),
        clashing: stack.unmerged_paths().map(key).collect(),
        converted: names.by_source(),
        stack,
        plain: stack.tree_of(|_| true),
        positions,
        report,
        covered: Vec::new(),
        mods: mods(stack, is_a_check),
        lost: Vec::new(),
    };
    collector.folder(&stack.root_parts(), b"");

    let covered = std::mem::take(&mut collector.covered);
    let outcomes: Vec<_> =
        covered.par_iter().map(|(path, top, below)| top.same_content(path, below)).collect();
    for ((path, top, below), outcome) in covered.iter().zip(outcomes) {
        let relation = collector.relation(path, below.layer());
        let layer = collector.layer(top.layer());
        if matches!(outcome, Ok(true)) { &mut layer.repeats } else { &mut layer.overrides }
            .push(relation);
        collector.report.errors.extend(outcome.err().map(|error| error.to_string()));
    }

    if !names.is_empty() {
        collector.rename_to_sources(&names);
    }
    collector.list_merged_and_stale();
    collector.find_clashes();
    collector.find_idle(misses);
    let mut report = collector.report;
    for LayerReport { adds, overrides, repeats, hides, loses, .. } in &mut report.layers {
        adds.sort();
        for list in [overrides, repeats, hides, loses] {
            list.sort();
        }
    }
    report.never_loaded = never_loaded(stack, overlays);
    report.unused = stack.unused().iter().map(|unused| unused.cause.clone()).collect();
    report
}

/// An engine asks its archive first, wherever the user has put the loose layers.
fn never_loaded(stack: &Stack, overlays: &[PathBuf]) -> Vec<String> {
    let parts = stack.root_parts();
    let mut paths = Vec::new();
    let is_the_games = |part: &&Part| stack.roles().game_archive == Some(part.layer());
    let Some(packed) = parts.iter().find(is_the_games) else { return paths };
    for part in &parts {
        let Part::Loose(layer, folder) = part else { continue };
        // A mod is for `play`, which hides the archive.
        if stack.layer(*layer).is_some_and(|layer| {
            layer.is_mod() && !overlays.iter().any(|path| path == layer.path())
        }) {
            continue;
        }
        folder.visit(b"", &mut |path, _| {
            let is_packed = packed.has_packed(path);
            let is_exempt = !stack.has_subdir() && stack.rules().is_loose_first(path);
            if is_packed && !is_exempt && !stack.rules().excludes(b"", path) {
                paths.push(path::text(path));
            }
        });
    }
    paths.sort();
    paths.dedup();
    paths
}

impl Collector<'_> {
    fn layer(&mut self, id: LayerId) -> &mut LayerReport {
        &mut self.report.layers[self.positions[&id]]
    }

    fn relation(&mut self, path: &[u8], layer: LayerId) -> Relation {
        Relation { path: path::text(path), layer: self.layer(layer).path.clone() }
    }

    fn note_loss(&mut self, loss: Loss) {
        let is_between_mods = [loss.winner, loss.loser].iter().all(|id| self.mods.contains(id));
        // A store's metadata means nothing to a game that has no such file itself.
        let is_the_games = |layer: &Layer| {
            let has_stub = |tree| self.stack.stub_for(tree, &loss.path).is_some();
            !self.mods.contains(&layer.id())
                && (self.stack.file_in(layer, &loss.path).is_some()
                    || self.stack.archive_tree(layer).is_some_and(has_stub))
        };
        let is_at_top = |id| {
            let to = self.stack.layer(id).map(|layer| &layer.place().to[..]).unwrap_or_default();
            path::strip_folder(self.stack.rules().case, &loss.path, to).is_some_and(is_metadata)
        };
        let is_metadata = is_at_top(loss.loser)
            && is_at_top(loss.winner)
            && !self.stack.layers().iter().any(is_the_games);
        // With --merge, a version that loses without a clash has changed nothing.
        let has_the_path = |id| {
            self.stack
                .layer(id)
                .is_some_and(|layer| self.stack.file_in(layer, &loss.path).is_some())
        };
        let is_settled = self.stack.merges()
            && loss.files.is_some()
            && [loss.loser, loss.winner].into_iter().all(has_the_path)
            && !self.clashing.contains(&*self.stack.rules().case.key(&loss.path));
        if is_settled || self.is_combined(&loss) {
            return;
        }
        if is_between_mods && loss.winner != loss.loser && !is_paperwork(&loss.path) && !is_metadata
        {
            self.lost.push(loss);
        }
    }

    /// Whether the tree serves a file that both layers' versions of this path went into.
    fn is_combined(&self, loss: &Loss) -> bool {
        let Some(File::Derived(served)) = self.stack.root().file_at(&loss.path) else {
            return false;
        };
        let went_in = |layer: LayerId| {
            served.inputs().iter().any(|input| input.layer == layer && *input.path == loss.path)
        };
        went_in(loss.loser) && went_in(loss.winner)
    }

    /// Calls each stub and each converted file by the name of its source, and lists that only once.
    fn rename_to_sources(&mut self, names: &SourceNames) {
        let engines = self.stack.engines();
        let source_of =
            |path: &[u8]| names.get(path).or_else(|| engines.source_of(path).map(path::text));
        let rename = |path: &mut String| {
            if let Some(source) = source_of(path.as_bytes()) {
                *path = source;
            }
        };
        for loss in &mut self.lost {
            if let Some(source) = source_of(&loss.path) {
                loss.path = source.into();
            }
        }
        for LayerReport { adds, overrides, repeats, hides, loses, .. } in &mut self.report.layers {
            // A source counts under the first of these lists that has one of its files.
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

    /// Settles a source file against the stub that another layer has for it. Returns whether there is one.
    fn meets_stub(&mut self, path: &[u8], file: &File) -> bool {
        let Some(stub) = self.stack.stub_for(&self.plain, path) else { return false };
        // A patch may bring a new converted file, and leave the stub as it is.
        let source = self.stack.engines().asset_of(path).unwrap_or(path);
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
            self.lost_file(path, file, stub.layer(), Some((path.into(), &stub)));
        } else {
            self.lost_file(path, &stub, file.layer(), Some((path.into(), file)));
            self.covered.push((path.into(), file.clone(), stub));
        }
        true
    }

    fn list_merged_and_stale(&mut self) {
        let stack = self.stack;
        let name = |id| {
            stack.layer(id).map(|layer| path::text(path::bytes(layer.path()))).unwrap_or_default()
        };
        self.report.mergeable = stack.count_mergeable();
        for merged in stack.merged_files() {
            let layers = merged.layers.iter().map(|id| name(*id)).collect();
            self.report.merged.push(Merged { path: path::text(&merged.job.path), layers });
        }
        for stale in stack.stale_files() {
            let (change, to) = match &stale.staleness {
                Staleness::Changed => ("changed", None),
                Staleness::Added => ("added", None),
                Staleness::Moved(to) => ("moved", Some(path::text(to))),
                Staleness::Gone => ("gone", None),
            };
            self.report.stale.push(StaleFile {
                path: path::text(&stale.path),
                layer: name(stale.layer),
                change,
                to,
            });
        }
    }

    /// Credits a merged file to each layer that went into it. Returns whether the file is one.
    fn settle_merged(&mut self, path: &[u8]) -> bool {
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
                self.lost_file(path, file, merged.layers[0], Some((path.into(), served)));
            }
        }
        true
    }

    fn find_clashes(&mut self) {
        let mut lost = std::mem::take(&mut self.lost);
        lost.retain(|Loss { path, files, .. }| {
            files.as_ref().is_none_or(|(a, b)| !a.same_content(path, b).unwrap_or(false))
        });
        lost.sort_by_key(|loss| {
            (loss.path.clone(), std::cmp::Reverse(self.positions[&loss.loser]))
        });
        lost.dedup_by(|a, b| (&a.path, a.loser) == (&b.path, b.loser));
        for same in lost.chunk_by(|a, b| a.path == b.path) {
            let winners = same.iter().map(|loss| loss.winner);
            let winner = winners.max_by_key(|id| self.positions[id]).unwrap_or(same[0].winner);
            let losers = same.iter().map(|loss| self.layer(loss.loser).path.clone()).collect();
            let Relation { path, layer } = self.relation(&same[0].path, winner);
            self.report.clashes.push(Clash { path, winner: layer, losers });
        }
    }

    fn find_idle(&mut self, misses: &[Miss]) {
        let is_an_asset = |path: &String| !is_paperwork(path.as_bytes());
        for (layer, report) in self.stack.layers().iter().zip(&self.report.layers) {
            let has_missed =
                misses.iter().any(|miss| miss.layer == layer.id() && !miss.is_doubtful);
            // Of two copies of one mod, only the lower is idle.
            let is_of_a_mod = |repeat: &&Relation| {
                self.mods
                    .iter()
                    .any(|id| self.report.layers[self.positions[id]].path == repeat.layer)
            };
            let mut changed = report
                .overrides
                .iter()
                .chain(&report.hides)
                .chain(report.repeats.iter().filter(is_of_a_mod));
            let changes = changed.any(|relation| is_an_asset(&relation.path));
            if self.mods.contains(&layer.id())
                && !changes
                && (has_missed || !report.adds.iter().any(is_an_asset))
            {
                self.report.idle.push(report.path.clone());
            }
        }
    }

    fn folder(&mut self, parts: &[Part], folder: &[u8]) {
        let rules = self.stack.rules();
        let mut candidates = rules.candidates(parts, folder.is_empty() && !self.stack.has_subdir());
        for namesakes in rules
            .by_name(&mut candidates)
            .filter(|namesakes| !rules.excludes(folder, namesakes[0].name))
        {
            if self.settle_merged(&path::join(folder, namesakes[0].name)) {
                continue;
            }
            let served = match rules.resolve(namesakes) {
                Outcome::Nothing => None,
                Outcome::Folder(name, parts) => {
                    self.folder(&parts, &path::join(folder, name));
                    None
                }
                Outcome::File(name, file) => {
                    let path = path::join(folder, name);
                    let winner = file.layer();
                    for whiteout in namesakes.iter().filter(|candidate| candidate.is_whiteout()) {
                        let path = path.clone();
                        let loser = whiteout.layer;
                        self.note_loss(Loss { path, loser, winner, files: None });
                    }
                    self.served(path, file, namesakes);
                    Some((name, file))
                }
            };
            for candidate in &*namesakes {
                let Some(winner) = candidate.lost_to else { continue };
                let replacement = served.filter(|_| !candidate.is_folder());
                let replacement = replacement.map(|(name, file)| (path::join(folder, name), file));
                self.lost(candidate, &path::join(folder, candidate.name), winner, replacement);
            }
        }
    }

    /// Credits an asset to the layer whose image or sound it has taken. Returns whether that is all there
    /// is to say of the file.
    fn imported(&mut self, path: &[u8], file: &File) -> bool {
        let stack = self.stack;
        let layer = file.layer();
        if let Some(asset) = asset_of(path) {
            let winner = stack
                .find_file(asset)
                .filter(|_| !stack.unused().iter().any(|unused| unused.path == path));
            if let Some(winner) = winner.filter(|winner| winner.layer() != layer) {
                self.lost_file(asset, file, winner.layer(), Some((asset.into(), &winner)));
            }
            return true;
        }
        if let Some(new @ File::Derived(_)) =
            stack.find_file(path).filter(|served| served.layer() != layer && !served.is_preview())
        {
            self.lost_file(path, file, new.layer(), Some((path.into(), &new)));
            self.covered.push((path.into(), new, file.clone()));
        }
        false
    }

    fn served(&mut self, path: Vec<u8>, file: &File, namesakes: &[Candidate]) {
        if self.meets_stub(&path, file) || (self.stack.imports() && self.imported(&path, file)) {
            return;
        }
        // The candidate that would be served in its place: the first of the highest layer that it beat.
        let beaten = || {
            namesakes.iter().filter(|candidate| {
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

    /// Records all files at or below a candidate that lost. `served` is in its place, if a file is.
    fn lost(
        &mut self,
        candidate: &Candidate,
        path: &[u8],
        winner: LayerId,
        served: Option<(Vec<u8>, &File)>,
    ) {
        if candidate.is_folder() {
            let parts = Vec::from_iter(candidate.part());
            for inner in self.stack.rules().candidates(&parts, false) {
                self.lost(&inner, &path::join(path, inner.name), winner, None);
            }
        } else if let Content::File(file) = candidate.what {
            self.lost_file(path, file, winner, served);
        }
    }

    fn lost_file(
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
        self.note_loss(Loss { path: listed, loser, winner: top, files });
        let loses = self.relation(path, winner);
        let hides = self.relation(path, loser);
        self.layer(loser).loses.push(loses);
        if is_hidden && winner != loser {
            self.layer(winner).hides.push(hides);
        }
    }
}
