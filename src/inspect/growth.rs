//! Works out what a diff means in bytes, by file, by folder and by type. A removed and an added
//! file with the same content are reported as one move.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use super::diff::{Entry, Matching, take_pairs};
use super::info::{SizedFile, with_source};
use crate::engine::reporting;
use crate::engine::{Comparison, SourceNames};
use crate::limits::total;
use crate::path::{self, Case};
use crate::tree::Stack;

/// What has become of a file.
#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Changed,
    Moved,
    /// An engine has exported the asset anew, so its stored bytes differ, but its content is the
    /// same.
    #[value(skip)]
    #[serde(rename = "re-exported")]
    Reexported,
    #[value(skip)]
    Same,
}

impl Change {
    pub fn label(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Changed => "changed",
            Self::Moved => "moved",
            Self::Reexported => "re-exported",
            Self::Same => "same",
        }
    }
}

/// What has become of one file, which either side or both may have.
#[derive(Clone, Serialize)]
pub struct FileChange {
    pub path: String,
    pub change: Change,
    /// The size is 0 on a side that lacks the file.
    pub old_size: u64,
    pub new_size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// If an engine's export has made this file from a source asset, this is the source's path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip)]
    pub old: Option<SizedFile>,
    #[serde(skip)]
    pub new: Option<SizedFile>,
    /// The engine's own comparison of the two versions, if the file is one of its assets.
    #[serde(skip)]
    pub comparison: Option<Comparison>,
}

/// The total size of the files in one folder, or of one type, on each side.
#[derive(Default, Serialize)]
pub struct Share {
    pub name: String,
    pub old_size: u64,
    pub new_size: u64,
}

/// Files that moved together. For a folder, both paths end in `/`.
pub struct Move {
    pub from: String,
    pub to: String,
    pub files: usize,
    pub size: u64,
}

/// The sizes of a diff. Each list has the largest change first.
#[derive(Serialize)]
pub struct Growth {
    pub growth: i64,
    pub old_size: u64,
    pub new_size: u64,
    pub files: Vec<FileChange>,
    /// The size of each folder with a change below it, including its subfolders. A folder whose
    /// changes all lie in one subfolder is left out, since its row would only repeat that
    /// subfolder's.
    pub by_tree: Vec<Share>,
    /// The size of each folder with a change directly in it, not including its subfolders.
    pub by_folder: Vec<Share>,
    pub by_type: Vec<Share>,
    #[serde(skip)]
    pub same: Vec<FileChange>,
}

pub fn difference(old: u64, new: u64) -> i64 {
    (i128::from(new) - i128::from(old)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl FileChange {
    pub fn new(change: Change, old: Option<SizedFile>, new: Option<SizedFile>) -> Self {
        let named = match (&old, &new) {
            (Some(old), _) if change != Change::Moved && !reporting::is_made_up(&old.path) => {
                Some(old)
            }
            _ => new.as_ref().or(old.as_ref()),
        };
        let [old_size, new_size] =
            [&old, &new].map(|side| side.as_ref().map_or(0, |file| file.size));
        Self {
            path: named.map(|file| path::text(&file.path)).unwrap_or_default(),
            from: old
                .as_ref()
                .filter(|_| change == Change::Moved)
                .map(|file| path::text(&file.path)),
            source: named.and_then(|file| file.converted_from.clone()),
            change,
            old_size,
            new_size,
            old,
            new,
            comparison: None,
        }
    }

    /// Whether the old and the new path differ, but only in letter case.
    pub fn is_respelled(&self) -> bool {
        let both = self.old.as_ref().zip(self.new.as_ref());
        both.is_some_and(|(old, new)| {
            old.path != new.path && Case::Insensitive.same(&old.path, &new.path)
        })
    }

    /// The file's name in a report: its path, preceded by the path of its source asset if it has
    /// one.
    pub fn title(&self) -> String {
        with_source(&self.path, self.source.as_ref())
    }

    pub fn kind(&self) -> &str {
        self.new.as_ref().or(self.old.as_ref()).map_or("", |file| &file.kind)
    }
}

impl Growth {
    /// Sizes the files of a diff, and pairs the moved ones.
    pub fn of(Matching { only_a, only_b, pairs }: Matching, a: &Stack, b: &Stack) -> Self {
        let kinds = [a, b].map(reporting::file_types);
        let names = [a, b].map(SourceNames::of);
        // Errors are ignored here. A file that cannot be read is among the diff's errors already,
        // or is only added or removed.
        let sized = |side: usize, (path, file): Entry| {
            let size = file.size().unwrap_or(file.rough_size());
            SizedFile {
                size,
                kind: kinds[side](&path, &file).unwrap_or_default(),
                converted_from: names[side].get(&path),
                stored_files: Vec::new(),
                path,
                file,
            }
        };
        let [mut removed, mut added]: [Vec<_>; 2] =
            [(0, only_a), (1, only_b)].map(|(side, entries)| {
                entries.into_par_iter().map(|entry| sized(side, entry)).collect()
            });
        let paired = |(old, new, differs): (Entry, Entry, bool)| {
            let change = if differs { Change::Changed } else { Change::Same };
            FileChange::new(change, Some(sized(0, old)), Some(sized(1, new)))
        };
        let mut files: Vec<_> = pairs.into_par_iter().map(paired).collect();
        let moves = take_moves(&mut removed, &mut added).into_iter();
        files.extend(moves.map(|(old, new)| FileChange::new(Change::Moved, Some(old), Some(new))));
        files.extend(
            removed.into_iter().map(|file| FileChange::new(Change::Removed, Some(file), None)),
        );
        files
            .extend(added.into_iter().map(|file| FileChange::new(Change::Added, None, Some(file))));
        Self::of_changes(files)
    }

    /// Sums up the sizes. `all` must have every file of both sides, including the unchanged ones.
    pub fn of_changes(all: Vec<FileChange>) -> Self {
        let (same, mut files): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|file| file.change == Change::Same);
        let weight = |file: &FileChange| file.old_size.abs_diff(file.new_size);
        files.sort_by(|a, b| weight(b).cmp(&weight(a)).then_with(|| a.path.cmp(&b.path)));

        let old_size = total(files.iter().chain(&same).map(|file| file.old_size));
        let new_size = total(files.iter().chain(&same).map(|file| file.new_size));
        let own_folder = |file: &SizedFile| vec![folder_name(path::split(&file.path).0)];
        let by_folder = shares(&files, &same, own_folder);
        let by_type = shares(&files, &same, |file| vec![file.kind.clone()]);
        let mut by_tree = shares(&files, &same, folders_above);
        let mut changed_subfolders = HashMap::<&str, usize>::default();
        for (parent, _) in by_tree.iter().filter_map(|share| share.name.rsplit_once('/')) {
            *changed_subfolders.entry(parent).or_default() += 1;
        }
        let has_own_changes: HashSet<_> = by_folder.iter().map(|share| &*share.name).collect();
        let is_wanted = |share: &Share| {
            has_own_changes.contains(&*share.name)
                || changed_subfolders.get(&*share.name) > Some(&1)
        };
        let wanted: Vec<_> = by_tree.iter().map(is_wanted).collect();
        let mut wanted = wanted.into_iter();
        by_tree.retain(|_| wanted.next() == Some(true));
        Self {
            growth: difference(old_size, new_size),
            old_size,
            new_size,
            files,
            by_tree,
            by_folder,
            by_type,
            same,
        }
    }

    /// Groups the moved files for the report. If a folder was moved, all its files make one
    /// [`Move`].
    pub fn moves(&self) -> Vec<Move> {
        type Parts<'a> = Vec<&'a str>;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (from, file) in self.files.iter().filter_map(|file| Some((file.from.as_deref()?, file)))
        {
            let from = Vec::from_iter(from.split('/'));
            let to = Vec::from_iter(file.path.split('/'));
            let kept = from.iter().rev().zip(to.iter().rev()).take_while(|(a, b)| a == b).count();
            let key = [&from, &to].map(|parts| parts[..parts.len() - kept].to_vec());
            groups.entry(key).or_default().push((to[to.len() - kept..].to_vec(), file.new_size));
        }
        let describe = |(ends, files): ([Parts; 2], Vec<(Parts, u64)>)| {
            let first = &files[0].0;
            let is_shared =
                |&at: &usize| files.iter().all(|(parts, _)| parts.get(at) == first.get(at));
            let shared = &first[..(0..first.len()).take_while(is_shared).count()];
            let [from, to] = ends.map(|start| match [&start, shared].concat().join("/") {
                path if files.len() == 1 => path,
                path if path.is_empty() => "./".into(),
                path => path + "/",
            });
            Move { from, to, files: files.len(), size: total(files.iter().map(|&(_, size)| size)) }
        };
        let mut moves: Vec<_> = groups.into_iter().map(describe).collect();
        moves.sort_by_key(|moved| std::cmp::Reverse(moved.size));
        moves
    }
}

fn folder_name(folder: &[u8]) -> String {
    if folder.is_empty() { ".".into() } else { path::text(folder) }
}

/// The folders that a file's size counts towards. The top folder counts only the files directly in
/// it, since the grand total is reported anyway.
fn folders_above(file: &SizedFile) -> Vec<String> {
    let folders: Vec<_> =
        memchr::memchr_iter(b'/', &file.path).map(|at| path::text(&file.path[..at])).collect();
    if folders.is_empty() { vec![folder_name(b"")] } else { folders }
}

/// Sums the sizes of both sides by group, where `names_of` gives the groups of a file, such as its
/// folders. Only the groups that contain a change are returned.
fn shares(
    files: &[FileChange],
    same: &[FileChange],
    names_of: impl Fn(&SizedFile) -> Vec<String>,
) -> Vec<Share> {
    // An archive that stores hashes may have only a made-up path for a file. That file is then
    // grouped by the real path that the other side has for it.
    let sides = |file: &FileChange| {
        let named = |own: &Option<SizedFile>, other: &Option<SizedFile>| match (own, other) {
            (Some(own), Some(other))
                if file.change != Change::Moved && path::text(&own.path) != file.path =>
            {
                names_of(other)
            }
            (own, _) => own.as_ref().map(&names_of).unwrap_or_default(),
        };
        [named(&file.old, &file.new), named(&file.new, &file.old)]
    };
    let mut sums = HashMap::<String, [u64; 2]>::default();
    for file in files {
        let [old, new] = sides(file);
        for name in old.iter().chain(&new) {
            let has_stayed =
                file.change == Change::Moved && old.contains(name) && new.contains(name);
            if !has_stayed {
                sums.entry(name.clone()).or_default();
            }
        }
    }
    for file in files.iter().chain(same) {
        for (side, (names, size)) in
            sides(file).into_iter().zip([file.old_size, file.new_size]).enumerate()
        {
            for name in names {
                if let Some(sum) = sums.get_mut(&name) {
                    sum[side] = sum[side].saturating_add(size);
                }
            }
        }
    }
    let share =
        |(name, [old_size, new_size]): (String, [u64; 2])| Share { name, old_size, new_size };
    let mut shares: Vec<_> = sums.into_iter().map(share).collect();
    let weight = |share: &Share| share.old_size.abs_diff(share.new_size);
    shares.sort_by(|a, b| weight(b).cmp(&weight(a)).then_with(|| a.name.cmp(&b.name)));
    shares
}

/// A file that only one side has, and that may turn out to have moved.
struct Unpaired {
    file: SizedFile,
    /// The hash of the file's content. It is computed only if the other side has an unpaired file
    /// of the same size.
    hash: Option<u128>,
    /// For an added file, its path. For a removed file, the path that it would have now if it had
    /// moved along with its neighbours.
    goal: Vec<u8>,
}

/// Removes the moved files from `removed` and `added`, and returns them in pairs.
///
/// A move is a removed and an added file with the same content. Files with unique content are
/// paired first, and show which folders have moved. If several files have the same content, each
/// follows its folder's move, or else goes to the path with the most trailing components in common.
fn take_moves(
    removed: &mut Vec<SizedFile>,
    added: &mut Vec<SizedFile>,
) -> Vec<(SizedFile, SizedFile)> {
    let sizes =
        [&*removed, &*added].map(|side| HashSet::from_iter(side.iter().map(|file| file.size)));
    let hash = |file: SizedFile| {
        let may_have_moved = sizes.iter().all(|side| side.contains(&file.size));
        let hash = may_have_moved.then(|| file.file.open().ok()?.content_hash().ok()).flatten();
        Unpaired { goal: file.path.clone(), hash, file }
    };
    let [mut old, mut new]: [Vec<_>; 2] = [&mut *removed, &mut *added]
        .map(|side| std::mem::take(side).into_par_iter().map(hash).collect());
    let mut counts = HashMap::<_, usize>::default();
    for file in old.iter().chain(&new) {
        *counts.entry(file.hash).or_default() += 1;
    }
    let is_unique = |file: &Unpaired| counts[&file.hash] == 2 && file.file.size != 0;
    let mut moves = take_pairs(&mut old, &mut new, |file| file.hash.filter(|_| is_unique(file)));
    follow_neighbours(&moves, &mut old);
    moves.extend(take_pairs(&mut old, &mut new, |file| Some((file.hash?, file.goal.clone()))));
    for alike in (0..=4).rev() {
        moves.extend(take_pairs(&mut old, &mut new, |Unpaired { hash, file, .. }| {
            let end: Vec<_> =
                path::components(&file.path).rev().take(alike).map(<[u8]>::to_vec).collect();
            // All empty files have the same content, so two of them are a move only if they have
            // the same name.
            Some((hash.filter(|_| file.size != 0 || alike != 0)?, end))
        }));
    }
    [*removed, *added] =
        [old, new].map(|side| side.into_iter().map(|unpaired| unpaired.file).collect());
    moves.into_iter().map(|(old, new)| (old.file, new.file)).collect()
}

/// Sets the `goal` of each of `others`, by applying the move of the nearest folder above it that
/// `moves` shows to have moved.
fn follow_neighbours(moves: &[(Unpaired, Unpaired)], others: &mut [Unpaired]) {
    let mut folders = HashMap::default();
    for (old, new) in moves {
        let mut from = path::split(&old.file.path);
        let mut to = path::split(&new.file.path);
        while from.1 == to.1 && !from.1.is_empty() {
            folders.entry(from.0).or_insert(to.0);
            from = path::split(from.0);
            to = path::split(to.0);
        }
    }
    for Unpaired { file: SizedFile { path, .. }, goal, .. } in others {
        let moved = |at: usize| Some(path::join(folders.get(&path[..at])?, &path[at + 1..]));
        if let Some(found) = memchr::memrchr_iter(b'/', path).find_map(moved) {
            *goal = found;
        }
    }
}
