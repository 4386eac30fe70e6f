//! Merges the versions that several layers have of one text file.
//!
//! A `Job` holds the game's version and the mods' versions. The versions are merged from the
//! bottom up. One that contradicts those beneath it wins whole, which is recorded as a clash, and
//! the versions above it are still merged in. A patch that was made for an older version of the
//! game is first rebased onto the present one. The text itself is merged by the module
//! `crate::merge`.

use super::origins::Origin;
use crate::error::Result;
use crate::format::Payload;
use crate::layer::{Context, DerivedFile, File, Input, LayerId, Role};
use crate::merge::{self, LARGEST_TEXT, Text};

/// The inputs for merging one file.
#[derive(Clone)]
pub struct Job {
    /// The file's path in the tree.
    pub path: Vec<u8>,
    /// The game's own version, which is the base of the merge. It is `None` if only mods have the
    /// file.
    pub original: Option<File>,
    /// The mods' versions, from the lowest layer to the highest. There is at least one.
    pub versions: Vec<Version>,
}

/// Identifies a job's inputs: its path, and for each of its files the version id and whether the
/// file must be rebased. A version id stands for one content at one path, and `pack` writes a
/// patch's record together with its files, so the rest of a [`Version`] follows from those.
pub type JobKey = (Vec<u8>, Vec<(u64, bool)>);

/// One layer's version of a file.
#[derive(Clone)]
pub struct Version {
    pub file: File,
    /// If the game's file has been edited since this version was made from it, this describes the
    /// game's older file, which is the base for rebasing.
    pub origin: Option<Origin>,
    /// Whether the game has since moved its file, so that the layer has this version under the old
    /// path.
    pub has_moved: bool,
}

/// The result of a job.
#[derive(Clone, Default)]
pub struct JobResult {
    /// The file to serve at the job's path: the merged text, or else the top version if the game has
    /// moved the file. It is `None` if the top version is right as it is, and where it is.
    pub file: Option<File>,
    /// The layers whose changes are in the merged file, from the lowest to the highest.
    pub contributors: Vec<LayerId>,
    /// The stale layers whose changes were rebased onto the game's new version.
    pub rebased: Vec<LayerId>,
    pub clashes: Vec<Clash>,
}

/// A layer whose whole file has won, since it could not be merged with those of others.
#[derive(Clone)]
pub struct Clash {
    pub winner: LayerId,
    /// The layers whose changes are dropped, from the bottom up.
    pub losers: Vec<LayerId>,
    pub reason: String,
}

/// Reads a file, and returns its bytes and its decoded text. If the file is binary or too large to
/// merge, the inner error says so in words for the user.
fn read_text(context: &Context, file: &File) -> Result<Result<(Vec<u8>, Text), &'static str>> {
    const BINARY: &str = "it is not text";
    let payload = file.open_unscrambled(context)?;
    let head = payload.head(512)?;
    let has_utf16_bom = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
    if !has_utf16_bom && head.contains(&0) {
        return Ok(Err(BINARY));
    }
    if payload.size() > LARGEST_TEXT {
        return Ok(Err("it is over the limit of 16 MiB"));
    }
    let bytes = payload.read()?;
    Ok(Text::new(bytes.clone()).map(|text| (bytes, text)).ok_or(BINARY))
}

impl Job {
    /// Two jobs with the same key have the same result, so the caller can cache results by it.
    pub fn key(&self) -> JobKey {
        let original = self.original.iter().map(|file| (file.version_id(), false));
        let versions = self
            .versions
            .iter()
            .map(|version| (version.file.version_id(), version.origin.is_some()));
        (self.path.clone(), original.chain(versions).collect())
    }

    /// Merges the versions. A file that cannot be read is no error here: the top version then wins,
    /// and the result has a clash that says why.
    pub fn run(&self, context: &Context) -> JobResult {
        let mut result = JobResult::default();
        let merged = self.merge(context, &mut result).unwrap_or_else(|error| {
            result = JobResult::default();
            self.note_whole_win(context, &error.to_string(), &mut result);
            None
        });
        let top = &self.versions[self.versions.len() - 1];
        // A version that lies under the game's old path must appear at the new one, even unmerged.
        let moved = || top.file.self_checking().ok().filter(|_| top.has_moved);
        let Some(payload) = merged.map(Payload::in_memory).or_else(moved) else {
            result.contributors.clear();
            return result;
        };
        if result.contributors.is_empty() {
            result.contributors.push(top.file.layer());
        }
        let others = result.contributors.iter().rev().filter(|layer| **layer != top.file.layer());
        let others = others.map(|layer| Input::new(*layer, &self.path)).collect();
        let files = self.versions.iter().map(|version| &version.file).chain(&self.original);
        let modified = files.map(File::modified).max().unwrap_or(top.file.modified());
        let mut file =
            DerivedFile::new(payload, Input::new(top.file.layer(), &self.path), others, modified);
        file.role = Role::Merged;
        file.mode = top.file.mode();
        result.file = Some(file.into());
        result
    }

    /// Records a clash in which the top version wins whole. The losers are the lower versions that
    /// differ both from the top one and from the game's, since only those lose a change.
    fn note_whole_win(&self, context: &Context, reason: &str, result: &mut JobResult) {
        let Some((top, below)) = self.versions.split_last() else { return };
        let is_same = |a: &File, b: &File| {
            let compare =
                || a.open_unscrambled(context)?.same_content(&b.open_unscrambled(context)?);
            compare().unwrap_or(false)
        };
        let has_lost_a_change = |version: &&Version| {
            !is_same(&version.file, &top.file)
                && self.original.as_ref().is_none_or(|original| !is_same(&version.file, original))
        };
        let losers: Vec<_> =
            below.iter().filter(has_lost_a_change).map(|version| version.file.layer()).collect();
        if !losers.is_empty() {
            result.clashes.push(Clash { winner: top.file.layer(), losers, reason: reason.into() });
        }
    }

    /// Returns the merged bytes, or `None` if the top version is right as it is.
    fn merge(&self, context: &Context, result: &mut JobResult) -> Result<Option<Vec<u8>>> {
        let Some(game) = &self.original else {
            self.note_whole_win(
                context,
                "the game has no version of it to compare them with",
                result,
            );
            return Ok(None);
        };
        let mut read = Vec::new();
        for file in std::iter::once(game).chain(self.versions.iter().map(|version| &version.file)) {
            match read_text(context, file)? {
                Ok(text) => read.push(text),
                Err(reason) => {
                    self.note_whole_win(context, reason, result);
                    return Ok(None);
                }
            }
        }
        let (_, original) = read.remove(0);
        let mut layers = Vec::new();
        let mut texts = Vec::new();
        let mut top_bytes = Vec::new();
        for (version, (bytes, mut text)) in self.versions.iter().zip(read) {
            let layer = version.file.layer();
            let old = version.origin.as_ref().and_then(|origin| Text::new(origin.rebuild(&bytes)?));
            match old.map(|old| merge::rebase(&self.path, &old, &original, text.clone())) {
                Some(Ok(rebased)) => {
                    text = Text::new(rebased).unwrap_or(text);
                    result.rebased.push(layer);
                }
                Some(Err(place)) => {
                    // The patch's text stays as it is, and so undoes the game's update of this file.
                    result.clashes.push(Clash {
                        winner: layer,
                        losers: vec![game.layer()],
                        reason: format!("both change {place}"),
                    });
                }
                None => {}
            }
            layers.push(layer);
            texts.push(text);
            top_bytes = bytes;
        }
        let outcome = merge::merge(&self.path, &original, &texts);
        for clash in outcome.clashes {
            let reason = format!("both change {}", clash.place);
            result.clashes.push(Clash {
                winner: layers[clash.winner],
                losers: clash.losers.iter().map(|&index| layers[index]).collect(),
                reason,
            });
        }
        result.contributors = outcome.contributors.iter().map(|&number| layers[number]).collect();
        let top = layers[layers.len() - 1];
        // Merged text is saved in the game's style, and so may differ from a mod's own bytes even
        // where nothing was added to them. In the three cases below, the mod's file is served.
        // First, no other mod has changed anything.
        let is_top_alone =
            result.contributors.iter().all(|layer| *layer == top) && !result.rebased.contains(&top);
        // Second, all mods have the same text.
        let are_all_the_same = result.rebased.is_empty()
            && texts.windows(2).all(|pair| pair[0].bytes == pair[1].bytes);
        // Third, a rebase has changed nothing. If several mods have contributed, the file counts as
        // merged even so, so that the reports do not call the lower mods' changes lost.
        let is_unchanged = outcome.content == top_bytes && result.contributors.len() < 2;
        let is_top_as_it_is = is_top_alone || are_all_the_same || is_unchanged;
        Ok((!is_top_as_it_is).then_some(outcome.content))
    }
}
