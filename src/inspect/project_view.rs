//! Regroups the files of an exported game by the project's assets, for `info`, `diff` and their
//! HTML reports.
//!
//! An export does not store `player.png`. It stores one or more converted files under made-up names
//! in a hidden folder, and a small stub at the asset's path that points to them. A report by stored
//! files would put nearly all bytes in that hidden folder. So these files are put together again as
//! one entry, under the asset's own path.
//!
//! Under `--previews`, the tree also has a preview of each asset, which is an ordinary file that arcfs
//! computes. A preview is grouped with its asset too, but takes no room.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::diff::{Diff, take_pairs};
use super::growth::{Change, FileChange, Growth};
use super::info::SizedFile;
use crate::engine::{self, Comparison, SourceNames};
use crate::limits::total;
use crate::path;
use crate::tree::Stack;

/// Maps the stored files of an exported game to the assets that they belong to.
pub struct Assets<'a> {
    stack: &'a Stack,
    /// The path of the asset that each stored file belongs to. An asset's own path maps to itself.
    sources: HashMap<Vec<u8>, Vec<u8>>,
}

impl<'a> Assets<'a> {
    /// Returns `None` if none of the stacks has converted files. The two sides of a diff share one
    /// map, since one export may store an asset as it is while the other converts it.
    pub fn of(stacks: &[&'a Stack]) -> Option<Self> {
        let mut sources = HashMap::default();
        for stack in stacks {
            for (source, converted) in SourceNames::of(stack).by_source() {
                let stubs = stack
                    .engines()
                    .stub_suffixes()
                    .iter()
                    .map(|suffix| [&source, *suffix].concat());
                let stored_files = converted.into_iter().chain(stubs).chain([source.clone()]);
                sources.extend(stored_files.map(|stored| (stored, source.clone())));
            }
        }
        (!sources.is_empty()).then(|| Self { stack: stacks[0], sources })
    }

    fn asset_stored_in(&self, path: &[u8]) -> Option<&[u8]> {
        let known = self
            .sources
            .get(path)
            .or_else(|| self.sources.get(self.stack.engines().asset_replaced_by(path)?));
        known.map(Vec::as_slice)
    }

    /// Replaces the files of each asset with one entry.
    pub fn gather(&self, files: &[SizedFile]) -> Vec<SizedFile> {
        let mut stored_files = BTreeMap::<_, Vec<_>>::new();
        let mut entries = Vec::new();
        for file in files {
            match self.asset_stored_in(&file.path) {
                Some(source) => stored_files.entry(source).or_default().push(file.clone()),
                None => entries.push(file.clone()),
            }
        }
        entries.extend(
            stored_files.into_iter().map(|(source, stored_files)| self.entry(source, stored_files)),
        );
        entries
    }

    /// Makes the entry for one asset. Its stored files are sorted so that the one with the asset's
    /// content comes first, before any stub or preview.
    fn entry(&self, source: &[u8], mut stored_files: Vec<SizedFile>) -> SizedFile {
        let is_stub =
            |stored: &SizedFile| self.stack.engines().source_of_stub(&stored.path).is_some();
        stored_files.sort_by_key(|stored| {
            (
                stored.file.is_preview(),
                is_stub(stored),
                stored.converted_from.is_none(),
                stored.path.clone(),
            )
        });
        SizedFile {
            path: source.into(),
            file: stored_files[0].file.clone(),
            size: total(
                stored_files
                    .iter()
                    .filter(|stored| !stored.file.is_preview())
                    .map(|stored| stored.size),
            ),
            kind: path::extension(source)
                .map_or("(none)".into(), |extension| path::text(extension).to_lowercase()),
            converted_from: None,
            stored_files,
        }
    }

    /// Turns a diff of stored files into a diff of assets. An asset whose stored bytes differ while
    /// its content is the same becomes `Change::Reexported`.
    pub fn growth(&self, stored: &Growth) -> Growth {
        let mut changes = Vec::new();
        let mut groups = BTreeMap::<&[u8], Group>::new();
        for file in stored.files.iter().chain(&stored.same) {
            let sides = [&file.old, &file.new];
            if sides.into_iter().flatten().all(|side| self.asset_stored_in(&side.path).is_none()) {
                changes.push(file.clone());
                continue;
            }
            for (index, side) in sides.into_iter().enumerate() {
                let Some(side) = side else { continue };
                let group = groups
                    .entry(self.asset_stored_in(&side.path).unwrap_or(&side.path))
                    .or_default();
                group.sides[index].push(side.clone());
                group.differs |= file.change != Change::Same;
                if file.change == Change::Moved && side.converted_from.is_some() {
                    group.moved_to = Some(&file.path);
                }
            }
        }

        let mut removed = Vec::new();
        let mut added = Vec::new();
        for (source, Group { sides, differs, moved_to }) in groups {
            match sides.map(|stored_files| {
                (!stored_files.is_empty()).then(|| self.entry(source, stored_files))
            }) {
                [Some(old), None] => removed.push((old, moved_to)),
                [None, Some(new)] => added.push((new, moved_to)),
                [old, new] => changes.push(FileChange::new(
                    if differs { Change::Changed } else { Change::Same },
                    old,
                    new,
                )),
            }
        }
        for ((old, _), (new, _)) in take_pairs(&mut removed, &mut added, |(_, moved_to)| *moved_to)
        {
            changes.push(FileChange::new(Change::Moved, Some(old), Some(new)));
        }
        changes.extend(
            removed.into_iter().map(|(old, _)| FileChange::new(Change::Removed, Some(old), None)),
        );
        changes.extend(
            added.into_iter().map(|(new, _)| FileChange::new(Change::Added, None, Some(new))),
        );
        changes
            .par_iter_mut()
            .filter(|file| file.change == Change::Changed)
            .for_each(compare_meanings);
        Growth::of_changes(changes)
    }
}

/// The stored files of one asset in a diff.
#[derive(Default)]
struct Group<'a> {
    /// The files on the old and on the new side.
    sides: [Vec<SizedFile>; 2],
    differs: bool,
    /// If one of the asset's converted files has moved unchanged, this is the new path of that
    /// file. The removed and the added asset then share this value, which pairs them as a move.
    moved_to: Option<&'a str>,
}

/// Asks the engine to compare the two versions of an asset, and marks the asset as re-exported if
/// they have the same content.
fn compare_meanings(file: &mut FileChange) {
    let (Some(old), Some(new)) = (&file.old, &file.new) else { return };
    let sides = [old, new].map(|side| (&side.main_file().path[..], &side.file));
    file.comparison = engine::compare_exports(sides);
    let is_same = |old: &SizedFile, new: &SizedFile| {
        old.file.same_content(&old.path, &new.file).unwrap_or(false)
    };
    let only_stubs_differ = || {
        let [old_converted, new_converted] = [old, new].map(|side| {
            Vec::from_iter(
                side.stored_files.iter().filter(|stored| stored.converted_from.is_some()),
            )
        });
        !old_converted.is_empty()
            && old_converted.len() == new_converted.len()
            && old_converted.iter().zip(new_converted).all(|(old, new)| is_same(old, new))
    };
    // An export may also hold the source file itself, which the game can read directly. A change to
    // that file is a real change.
    let [old_source, new_source] = [old, new].map(|side| {
        side.stored_files
            .iter()
            .find(|stored| stored.path == side.path && !stored.file.is_preview())
    });
    let has_same_source = old_source.zip(new_source).is_none_or(|(old, new)| is_same(old, new));
    if has_same_source && (matches!(file.comparison, Some(Comparison::Same)) || only_stubs_differ())
    {
        file.change = Change::Reexported;
    }
}

/// Removes the stored files of re-exported assets from `diff`, and returns the sizes of the
/// remaining changes.
pub fn drop_reexported(diff: &mut Diff, stored: Growth, assets: &Growth) -> Growth {
    let reexported = assets.files.iter().filter(|asset| asset.change == Change::Reexported);
    let sides = reexported.flat_map(|asset| asset.old.iter().chain(&asset.new));
    let paths: HashSet<_> = sides
        .flat_map(|side| side.stored_files.iter().chain([side]))
        .map(|stored| path::text(&stored.path))
        .collect();
    for list in [&mut diff.added, &mut diff.removed, &mut diff.changed] {
        list.retain(|path| !paths.contains(path));
    }
    diff.sources.retain(|path, _| !paths.contains(path));
    let mut all = stored.files;
    for file in all.iter_mut().filter(|file| paths.contains(&file.path)) {
        file.change = Change::Same;
    }
    all.extend(stored.same);
    Growth::of_changes(all)
}
