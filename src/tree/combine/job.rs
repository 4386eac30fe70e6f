//! Merges the layers' versions of one file.

use super::origins::Origin;
use super::versions::plain_content;
use crate::error::Result;
use crate::format::Payload;
use crate::layer::{Context, DerivedFile, File, Input, LayerId, Role};
use crate::merge::{self, LARGEST_TEXT, Text};

/// One file that several layers have.
#[derive(Clone)]
pub struct Job {
    /// Its path in the tree.
    pub path: Vec<u8>,
    /// The game's own version. It is `None` if only mods have the file.
    pub original: Option<File>,
    /// The versions above that, from the bottom up.
    pub versions: Vec<Version>,
}

/// A job's path, and for each of its files the serial and whether it is stale.
pub type JobKey = (Vec<u8>, Vec<(u64, bool)>);

/// One layer's version of a file.
#[derive(Clone)]
pub struct Version {
    pub file: File,
    /// Set if it was made from an older version of the game's file.
    pub origin: Option<Origin>,
    /// Its layer has it under the path that the game's file used to have.
    pub has_moved: bool,
}

/// What has come of a job.
#[derive(Clone, Default)]
pub struct Done {
    /// What to serve. It is `None` if the top version is served as it is.
    pub file: Option<File>,
    /// The layers whose changes are in that file, from the bottom up.
    pub went_in: Vec<LayerId>,
    /// The layers whose changes were carried onto the game's new version.
    pub carried: Vec<LayerId>,
    pub clashes: Vec<Clash>,
}

/// A layer whose whole file has won, since it could not be merged with another's.
#[derive(Clone)]
pub struct Clash {
    pub winner: LayerId,
    pub loser: LayerId,
    pub reason: String,
}

/// A file's plain bytes, unless it is too large or binary. The inner error says which.
fn read_text(context: &Context, file: &File) -> Result<Result<(Vec<u8>, Text), &'static str>> {
    const BINARY: &str = "it is not text";
    let payload = plain_content(context, file)?;
    if payload.head(2)? != b"\xff\xfe"
        && payload.head(2)? != b"\xfe\xff"
        && payload.head(512)?.contains(&0)
    {
        return Ok(Err(BINARY));
    }
    if payload.size() > LARGEST_TEXT {
        return Ok(Err("it is over the limit of 16 MiB"));
    }
    let bytes = payload.read()?;
    Ok(Text::new(bytes.clone()).map(|text| (bytes, text)).ok_or(BINARY))
}

impl Job {
    /// This is equal for two jobs only if they have the same outcome.
    pub fn key(&self) -> JobKey {
        let original = self.original.iter().map(|file| (file.serial(), false));
        let versions =
            self.versions.iter().map(|version| (version.file.serial(), version.origin.is_some()));
        (self.path.clone(), original.chain(versions).collect())
    }

    pub fn run(&self, context: &Context) -> Done {
        let mut done = Done::default();
        let merged = self.merge(context, &mut done).unwrap_or_else(|error| {
            done = Done::default();
            self.note_whole_win(context, &error.to_string(), &mut done);
            None
        });
        let top = &self.versions[self.versions.len() - 1];
        let moved = || top.file.self_checking().ok().filter(|_| top.has_moved);
        let Some(payload) = merged.map(Payload::in_memory).or_else(moved) else {
            done.went_in.clear();
            return done;
        };
        if done.went_in.is_empty() {
            done.went_in.push(top.file.layer());
        }
        let others = done.went_in.iter().rev().filter(|layer| **layer != top.file.layer());
        let others = others.map(|layer| Input::new(*layer, &self.path)).collect();
        let files = self.versions.iter().map(|version| &version.file).chain(&self.original);
        let modified = files.map(File::modified).max().unwrap_or(top.file.modified());
        let mut file =
            DerivedFile::new(payload, Input::new(top.file.layer(), &self.path), others, modified);
        file.role = Role::Merged;
        file.mode = top.file.mode();
        done.file = Some(file.into());
        done
    }

    /// Records that the top version wins whole over the nearest one that has other content.
    fn note_whole_win(&self, context: &Context, reason: &str, done: &mut Done) {
        let Some((top, below)) = self.versions.split_last() else { return };
        let is_same = |a: &File, b: &File| {
            let compare = || plain_content(context, a)?.same_content(&plain_content(context, b)?);
            compare().unwrap_or(false)
        };
        let has_lost_a_change = |version: &&Version| {
            !is_same(&version.file, &top.file)
                && self.original.as_ref().is_none_or(|original| !is_same(&version.file, original))
        };
        if let Some(loser) = below.iter().rfind(has_lost_a_change) {
            done.clashes.push(Clash {
                winner: top.file.layer(),
                loser: loser.file.layer(),
                reason: reason.into(),
            });
        }
    }

    /// Returns the merged bytes, or `None` if the top version is right as it is.
    fn merge(&self, context: &Context, done: &mut Done) -> Result<Option<Vec<u8>>> {
        let Some(game) = &self.original else {
            self.note_whole_win(
                context,
                "the game has no version of it to compare them with",
                done,
            );
            return Ok(None);
        };
        let mut read = Vec::new();
        for file in std::iter::once(game).chain(self.versions.iter().map(|version| &version.file)) {
            match read_text(context, file)? {
                Ok(text) => read.push(text),
                Err(reason) => {
                    self.note_whole_win(context, reason, done);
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
                Some(Ok(carried)) => {
                    text = Text::new(carried).unwrap_or(text);
                    done.carried.push(layer);
                }
                Some(Err(place)) => {
                    done.clashes.push(Clash {
                        winner: layer,
                        loser: game.layer(),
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
            done.clashes.push(Clash {
                winner: layers[clash.later],
                loser: layers[clash.earlier],
                reason,
            });
        }
        done.went_in = outcome.went_in.iter().map(|&number| layers[number]).collect();
        let top = layers[layers.len() - 1];
        let is_top_alone =
            done.went_in.iter().all(|layer| *layer == top) && !done.carried.contains(&top);
        let are_all_the_same =
            done.carried.is_empty() && texts.windows(2).all(|pair| pair[0].bytes == pair[1].bytes);
        let is_top_as_it_is = is_top_alone
            || are_all_the_same
            || (outcome.content == top_bytes && done.went_in.len() < 2);
        Ok((!is_top_as_it_is).then_some(outcome.content))
    }
}
