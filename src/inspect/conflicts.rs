//! What each layer of a stack does to the others.

use rayon::prelude::*;
use serde::Serialize;

use crate::layer::File;
use crate::path;
use crate::tree::{Claim, Claimed, Outcome, Part, Stack};

#[derive(Serialize)]
pub struct Conflicts {
    /// From the bottom up.
    pub layers: Vec<LayerReport>,
    /// With a game: the loose files that its engine never loads, since its archive has them.
    pub never_loaded: Vec<String>,
    /// Files that could not be compared.
    pub errors: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct LayerReport {
    pub path: String,
    pub format: &'static str,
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

struct Survey<'a> {
    stack: &'a Stack,
    report: Conflicts,
    /// Each served file that has another beneath it: its path, itself, and that other.
    covered: Vec<(Vec<u8>, File, File)>,
}

pub fn survey(stack: &Stack) -> Conflicts {
    let layers = stack.layers().iter().map(|layer| LayerReport {
        path: path::text(path::bytes(layer.path())),
        format: layer.kind(),
        ..LayerReport::default()
    });
    let report =
        Conflicts { layers: layers.collect(), never_loaded: Vec::new(), errors: Vec::new() };
    let mut survey = Survey { stack, report, covered: Vec::new() };
    survey.folder(&stack.root_parts(), b"");

    let covered = std::mem::take(&mut survey.covered);
    let outcomes: Vec<_> =
        covered.par_iter().map(|(path, top, below)| top.same_content(path, below)).collect();
    for ((path, top, below), outcome) in covered.iter().zip(outcomes) {
        let relation = survey.relation(path, below.layer());
        let layer = &mut survey.report.layers[top.layer()];
        if matches!(outcome, Ok(true)) { &mut layer.repeats } else { &mut layer.overrides }
            .push(relation);
        survey.report.errors.extend(outcome.err().map(|error| error.to_string()));
    }

    let mut report = survey.report;
    for LayerReport { adds, overrides, repeats, hides, loses, .. } in &mut report.layers {
        adds.sort();
        [overrides, repeats, hides, loses].into_iter().for_each(|list| list.sort());
    }
    report.never_loaded = never_loaded(stack);
    report
}

/// An engine asks its archive first, wherever the user has put the loose layers.
fn never_loaded(stack: &Stack) -> Vec<String> {
    let (parts, mut paths) = (stack.root_parts(), Vec::new());
    let is_the_games = |part: &&Part| stack.game().is_some_and(|game| part.layer() == game + 1);
    let Some(packed) = parts.iter().find(is_the_games) else { return paths };
    for part in &parts {
        let Part::Loose(_, folder) = part else { continue };
        folder.visit(b"", &mut |path, _| {
            let is_packed = packed.has_packed(path);
            let is_exempt = !stack.has_subdir() && stack.rules().is_exception(path);
            if is_packed && !is_exempt && !stack.rules().excludes(b"", path) {
                paths.push(path::text(path));
            }
        });
    }
    paths.sort();
    paths.dedup();
    paths
}

impl Survey<'_> {
    fn relation(&self, path: &[u8], layer: usize) -> Relation {
        Relation { path: path::text(path), layer: self.report.layers[layer].path.clone() }
    }

    fn folder(&mut self, parts: &[Part], folder: &[u8]) {
        let rules = self.stack.rules();
        let mut claims = rules.claims(parts, folder.is_empty() && !self.stack.has_subdir());
        for rivals in
            rules.rivals(&mut claims).filter(|rivals| !rules.excludes(folder, rivals[0].name))
        {
            let served = match rules.settle(rivals) {
                Outcome::Nothing => None,
                Outcome::Folder(name, parts) => {
                    self.folder(&parts, &path::join(folder, name));
                    None
                }
                Outcome::File(name, file) => {
                    self.served(path::join(folder, name), file, rivals);
                    Some(file.layer())
                }
            };
            for claim in &*rivals {
                let Some(winner) = claim.lost_to else { continue };
                let is_replaced = served.is_some() && !claim.is_folder();
                self.lost(claim, &path::join(folder, claim.name), winner, !is_replaced);
            }
        }
    }

    fn served(&mut self, path: Vec<u8>, file: &File, rivals: &[Claim]) {
        // The claim that would be served in its place: the first of the highest layer that it beat.
        let beaten = || {
            rivals.iter().filter(|it| it.lost_to == Some(file.layer()) && it.layer != file.layer())
        };
        let next = beaten().next_back().and_then(|top| beaten().find(|it| it.layer == top.layer));
        match next.map(|claim| claim.what) {
            Some(Claimed::File(below)) => self.covered.push((path, file.clone(), below.clone())),
            _ => self.report.layers[file.layer()].adds.push(path::text(&path)),
        }
    }

    /// Records all files at or below a claim that lost.
    fn lost(&mut self, claim: &Claim, path: &[u8], winner: usize, is_hidden: bool) {
        if claim.is_folder() {
            let parts = Vec::from_iter(claim.part());
            for inner in self.stack.rules().claims(&parts, false) {
                self.lost(&inner, &path::join(path, inner.name), winner, true);
            }
        } else if !claim.is_whiteout() {
            let (loses, hides) = (self.relation(path, winner), self.relation(path, claim.layer));
            self.report.layers[claim.layer].loses.push(loses);
            self.report.layers[winner]
                .hides
                .extend((is_hidden && winner != claim.layer).then_some(hides));
        }
    }
}
