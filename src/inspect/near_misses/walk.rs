//! Walks the folders that several layers have, and compares each layer's names with those beneath it.
//!
//! Only names with the same stem can nearly match, so each folder's names are grouped by stem first. That
//! keeps the work linear in the size of the folder.

use foldhash::{HashMap, HashSet};

use super::names::{describe_difference, stem};
use crate::junk::is_documentation;
use crate::layer::{Layer, LayerId};
use crate::path::{self, Escaped};
use crate::tree::{Candidate, Content, LayerFolder, Outcome, Stack};

/// More names than this with one stem are a series, such as `frame.001`, and not a mistake.
const MOST_ALIKE: usize = 16;
/// How many names with one stem are searched for a stub.
const MOST_STUBS_TRIED: usize = 256;

/// What a walk has found.
#[derive(Default)]
pub struct Findings {
    /// The layers that replace or delete at least one asset of a lower layer.
    pub replacing: HashSet<LayerId>,
    /// For each layer, a note on each of its names that nearly matches a name beneath.
    pub notes: HashMap<LayerId, Vec<String>>,
}

/// One name in a folder.
struct Name<'a> {
    /// The entry of the lowest layer that has the name.
    lowest: Candidate<'a>,
    /// The highest layer that has the name.
    highest_layer: LayerId,
}

struct Walk<'a> {
    stack: &'a Stack,
    /// Each layer's index in the stack.
    heights: HashMap<LayerId, usize>,
    findings: Findings,
}

pub fn walk(stack: &Stack) -> Findings {
    let heights = stack.layers().iter().map(Layer::id).zip(0..).collect();
    let mut walk = Walk { stack, heights, findings: Findings::default() };
    walk.visit_folder(&stack.layer_roots(), b"");
    walk.findings
}

impl Walk<'_> {
    /// Examines one folder, given each layer's part of it, and then the subfolders that several
    /// layers have.
    fn visit_folder(&mut self, layer_folders: &[LayerFolder], folder: &[u8]) {
        let Some(lowest_layer) = layer_folders.first().map(LayerFolder::layer) else { return };
        if layer_folders.iter().all(|layer_folder| layer_folder.layer() == lowest_layer) {
            return;
        }
        let rules = self.stack.rules();
        let is_root = folder.is_empty() && !self.stack.has_subdir();
        let mut candidates = rules.candidates(layer_folders, is_root);
        let mut names = Vec::new();
        for same_named in rules.by_name(&mut candidates) {
            let lowest = same_named[0];
            let highest_layer = same_named[same_named.len() - 1].layer;
            names.push(Name { lowest, highest_layer });
            if lowest.layer == highest_layer {
                continue;
            }
            let path = path::join(folder, lowest.name);
            let has_whiteout = same_named.iter().any(Candidate::is_whiteout);
            if let Outcome::Folder(_, subfolders) = rules.resolve(same_named)
                && !has_whiteout
            {
                self.visit_folder(&subfolders, &path);
            } else if !is_documentation(&path) {
                let layers = same_named.iter().map(|candidate| candidate.layer);
                self.findings.replacing.extend(layers.filter(|layer| *layer != lowest.layer));
            }
        }
        if names.iter().all(|name| name.lowest.layer == lowest_layer) {
            return;
        }

        let mut by_stem = HashMap::<String, Vec<&Name>>::default();
        for name in &names {
            by_stem.entry(stem(name.lowest.name)).or_default().push(name);
        }
        for Name { lowest: ours, .. } in &names {
            let path = path::join(folder, ours.name);
            if let Some(cause) = self.examine(ours, &by_stem[&stem(ours.name)])
                && !is_documentation(&path)
            {
                let note = format!("{} {cause}", Escaped(&path));
                self.findings.notes.entry(ours.layer).or_default().push(note);
            }
        }
    }

    /// Says what is wrong with the name of `ours`, if anything. `alike` are the names with the same stem.
    fn examine(&mut self, ours: &Candidate, alike: &[&Name]) -> Option<String> {
        let converts = self.stack.converts_mod_files();
        if alike.iter().take(MOST_STUBS_TRIED).any(|other| self.is_stub_for(&other.lowest, ours)) {
            self.findings.replacing.insert(ours.layer);
            let note = "replaces the game's only under `arcfs play`, with --previews, or in a .pck";
            return (!converts).then(|| note.into());
        }
        // A name such as `a.oct.png` replaces the asset `a.oct`. If that asset is missing, the
        // conversion has warned of it already.
        if converts && let Some(asset) = self.stack.engines().asset_replaced_by(ours.name) {
            if alike.iter().any(|other| self.stack.rules().case.same(asset, other.lowest.name)) {
                self.findings.replacing.insert(ours.layer);
            }
            return None;
        }
        if alike.len() <= MOST_ALIKE
            && let Some(cause) = alike.iter().find_map(|other| self.near_miss(ours, other))
        {
            return Some(cause);
        }
        if ours.name.starts_with(path::WHITEOUT) && matches!(ours.what, Content::File(_)) {
            return Some("hides nothing, since it is not empty".into());
        }
        ours.name.contains(&b'\\').then(|| r"has `\` in its name, where a folder was meant".into())
    }

    fn is_beneath(&self, lower: &Candidate, upper: &Candidate) -> bool {
        self.heights[&lower.layer] < self.heights[&upper.layer]
    }

    /// Whether `theirs` is the stub that an engine's export has left in place of the asset which `ours`
    /// replaces, as `a.png.import` is for `a.png`.
    fn is_stub_for(&self, theirs: &Candidate, ours: &Candidate) -> bool {
        let engines = self.stack.engines();
        let Some(source) = engines.source_of_stub(theirs.name) else { return false };
        let is_source = |name: &[u8]| self.stack.rules().case.same(source, name);
        self.is_beneath(theirs, ours)
            && (is_source(ours.name) || engines.asset_replaced_by(ours.name).is_some_and(is_source))
    }

    /// Says how `ours` misses the name `other`, if it seems meant to replace that.
    fn near_miss(&self, ours: &Candidate, other: &Name) -> Option<String> {
        let theirs = &other.lowest;
        let has_both_names = other.highest_layer == ours.layer;
        let is_of_same_kind = ours.is_whiteout() || ours.is_folder() == theirs.is_folder();
        if !self.is_beneath(theirs, ours)
            || has_both_names
            || theirs.is_whiteout()
            || !is_of_same_kind
        {
            return None;
        }
        // A user knows an exported asset by its source's name, and not by its stub's.
        let engines = self.stack.engines();
        let is_stub = |name: &[u8]| engines.source_of_stub(name).is_some();
        let target = match engines.source_of_stub(theirs.name) {
            Some(source) if !is_stub(ours.name) => source,
            _ => theirs.name,
        };
        let difference = describe_difference(engines, ours.name, target, ours.is_folder())?;
        Some(format!("misses {}: {difference}", Escaped(target)))
    }
}
