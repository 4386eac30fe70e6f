//! What a diff comes to in bytes: by file, by folder and by type, with moves told from the rest.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use super::diff::{Entry, Matching, take_pairs};
use super::info::{SizedFile, kinds, with_source};
use crate::engine::SourceNames;
use crate::limits::total;
use crate::path::{self, Case};
use crate::tree::Stack;
use crate::volume::hashed;

/// What has become of a file.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Changed,
    Moved,
    Same,
}

/// One file, on either side or on both.
#[derive(Serialize)]
pub struct FileChange {
    pub path: String,
    pub change: Change,
    /// 0 on a side that lacks it.
    pub old_size: u64,
    pub new_size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The path of the file that an engine has converted to this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip)]
    pub old: Option<SizedFile>,
    #[serde(skip)]
    pub new: Option<SizedFile>,
}

/// All the files in one folder, or of one type.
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
    /// Each folder with a change below it, together with its subfolders. A folder whose changes all lie in
    /// one subfolder is left out, since it would only repeat that.
    pub by_tree: Vec<Share>,
    /// Each folder with a change in it, without its subfolders.
    pub by_folder: Vec<Share>,
    pub by_type: Vec<Share>,
    #[serde(skip)]
    pub same: Vec<FileChange>,
}

pub fn difference(old: u64, new: u64) -> i64 {
    (i128::from(new) - i128::from(old)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl FileChange {
    fn new(change: Change, old: Option<SizedFile>, new: Option<SizedFile>) -> Self {
        let named = match (&old, &new) {
            (Some(old), _)
                if change != Change::Moved && !hashed::identify(&old.path).is_made_up =>
            {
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
            source: named.and_then(|file| file.source.clone()),
            change,
            old_size,
            new_size,
            old,
            new,
        }
    }

    /// Whether its two paths differ, but only in case.
    pub fn is_respelled(&self) -> bool {
        let both = self.old.as_ref().zip(self.new.as_ref());
        both.is_some_and(|(old, new)| {
            old.path != new.path && Case::Insensitive.same(&old.path, &new.path)
        })
    }

    /// Its path, after that of its source if it has one.
    pub fn title(&self) -> String {
        with_source(&self.path, self.source.as_ref())
    }

    pub fn kind(&self) -> &str {
        self.new.as_ref().or(self.old.as_ref()).map_or("", |file| &file.kind)
    }
}

impl Growth {
    pub fn of(Matching { only_a, only_b, pairs }: Matching, a: &Stack, b: &Stack) -> Self {
        let kinds = [kinds(a), kinds(b)];
        let names = [a, b].map(SourceNames::of);
        // What cannot be read is an error of the diff already, or does not matter to it.
        let sized = |side: usize, (path, file): Entry| {
            let size = file.size().unwrap_or(file.rough_size());
            SizedFile {
                size,
                kind: kinds[side](&path, &file).unwrap_or_default(),
                source: names[side].get(&path),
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
        let (same, mut files): (Vec<_>, Vec<_>) =
            pairs.into_par_iter().map(paired).partition(|file| file.change == Change::Same);
        let moves = take_moves(&mut removed, &mut added).into_iter();
        files.extend(moves.map(|(old, new)| FileChange::new(Change::Moved, Some(old), Some(new))));
        files.extend(
            removed.into_iter().map(|file| FileChange::new(Change::Removed, Some(file), None)),
        );
        files
            .extend(added.into_iter().map(|file| FileChange::new(Change::Added, None, Some(file))));
        let weight = |file: &FileChange| file.old_size.abs_diff(file.new_size);
        files.sort_by(|a, b| weight(b).cmp(&weight(a)).then_with(|| a.path.cmp(&b.path)));

        let old_size = total(files.iter().chain(&same).map(|file| file.old_size));
        let new_size = total(files.iter().chain(&same).map(|file| file.new_size));
        let own_folder = |file: &SizedFile| vec![folder_name(path::split(&file.path).0)];
        let by_folder = shares(&files, &same, own_folder);
        let by_type = shares(&files, &same, |file| vec![file.kind.clone()]);
        let mut by_tree = shares(&files, &same, folders_above);
        let mut branches = HashMap::<&str, usize>::default();
        for (parent, _) in by_tree.iter().filter_map(|share| share.name.rsplit_once('/')) {
            *branches.entry(parent).or_default() += 1;
        }
        let has_own_changes: HashSet<_> = by_folder.iter().map(|share| &*share.name).collect();
        let is_wanted = |share: &Share| {
            has_own_changes.contains(&*share.name) || branches.get(&*share.name) > Some(&1)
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

    /// Files that kept their paths within a folder that moved make one move.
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

/// The folders that a file counts towards. The top counts only its own files, since the total has the rest.
fn folders_above(file: &SizedFile) -> Vec<String> {
    let folders: Vec<_> =
        memchr::memchr_iter(b'/', &file.path).map(|at| path::text(&file.path[..at])).collect();
    if folders.is_empty() { vec![folder_name(b"")] } else { folders }
}

/// Sums each side of each file under the names that `names_of` gives it. Only the names that a change
/// falls under are listed.
fn shares(
    files: &[FileChange],
    same: &[FileChange],
    names_of: impl Fn(&SizedFile) -> Vec<String>,
) -> Vec<Share> {
    // A file that a volume knows only by its hash counts under the name that the other side has for it.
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

/// A file that is on one side only.
struct Unpaired {
    file: SizedFile,
    /// Of its content, if the other side has a file of its size.
    hash: Option<u128>,
    /// Where it is on the new side, or would be if it had moved with its neighbours.
    goal: Vec<u8>,
}

/// Takes out the pairs with the same content. Of several such, a file goes where its neighbours went,
/// and else to the path that ends most alike.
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
                path::parts(&file.path).rev().take(alike).map(<[u8]>::to_vec).collect();
            // Two empty files have nothing in common but their names.
            Some((hash.filter(|_| file.size != 0 || alike != 0)?, end))
        }));
    }
    [*removed, *added] =
        [old, new].map(|side| side.into_iter().map(|unpaired| unpaired.file).collect());
    moves.into_iter().map(|(old, new)| (old.file, new.file)).collect()
}

/// Sets the goal of each of `others` by the nearest folder above it that `moves` show to have moved.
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
