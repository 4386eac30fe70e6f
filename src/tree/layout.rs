//! Turns an archive's flat list of paths into a tree of folders.
//!
//! The paths are untrusted: one may be empty, contain `..`, or repeat another. The invariant is
//! that no entry is dropped, and none leads outside the tree. An entry that cannot appear under its
//! own path is called *odd* here, and is shown in the folder `@renamed`. In an archive that stores
//! only hashes, the odd entries are those with no known path, and are shown in `@unnamed`.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Folder, Names, Node};
use crate::error::{Error, Result, ensure};
use crate::layer::{Archive, File, Filter, Place};
use crate::limits;
use crate::path::{self, Case, Escaped, NAME_MAX, SELF};

use crate::format::hashed::{EntryNames, HashedIndex};

const RENAMED: &[u8] = b"@renamed";

/// An archive's entries, as folders.
pub struct LaidOut {
    pub root: Arc<Folder>,
    /// The indices of the entries that could not be shown under their own paths, in ascending
    /// order.
    pub odd: Vec<u32>,
    pub has_whiteouts: bool,
    /// If the archive is a patch, this is the entry that records which files the patch replaces.
    pub record: Option<u32>,
}

impl LaidOut {
    /// Applies a layer's place. The result holds only the folder `from`, and has it at the path `to`.
    pub fn placed(self, Place { from, to, .. }: &Place, case: Case) -> Result<Self> {
        let mut root = self.root;
        let mut names = path::components(from).peekable();
        while let Some(name) = names.next() {
            let file = root
                .children()
                .find(|(other, node)| node.file().is_some() && Case::Insensitive.same(other, name));
            if let Some((name, file)) = file.filter(|_| names.peek().is_none()) {
                root = Arc::new(Folder::new(case, vec![(name, file.clone())], root.modified));
                break;
            }
            let folders =
                || root.children().filter_map(|(name, node)| Some((name, node.folder()?)));
            let named = |case: Case| folders().find(|(other, _)| case.same(other, name));
            let Some((_, inner)) = named(Case::Sensitive).or_else(|| named(Case::Insensitive))
            else {
                let there: Vec<_> =
                    folders().take(12).map(|(name, _)| Escaped(name).to_string()).collect();
                let hint = if there.is_empty() {
                    String::new()
                } else {
                    format!(", but has {}", there.join(", "))
                };
                return Err(Error::unsupported(format!(
                    "it has no folder {}{hint}",
                    Escaped(from)
                )));
            };
            root = inner.clone();
        }
        for name in path::components(to).rev() {
            root = Arc::new(Folder::new(
                case,
                vec![(name, Node::Folder(root.clone()))],
                root.modified,
            ));
        }
        Ok(Self { root, ..self })
    }
}

/// Lays out the entries of an archive that `filter` does not hide. If the archive stores only
/// hashes, `naming` supplies the paths.
pub fn lay_out(
    archive: &Arc<Archive>,
    naming: Option<&dyn EntryNames>,
    case: Case,
    filter: &Filter,
) -> Result<LaidOut> {
    let stored = (0..archive.len()).map(|entry| {
        (entry, naming.map_or_else(|| archive.path(entry), |naming| naming.shown_path(entry)))
    });
    let mut layout = Layout::new(archive, case);
    let mut has_whiteouts = false;
    let mut record = None;
    let mut add = |(entry, path): (usize, Option<_>)| {
        has_whiteouts |= archive.is_whiteout(entry);
        match path {
            Some(path) if path::split(path).1 == path::PATCH_RECORD => {
                record = Some(entry as u32);
                Ok(())
            }
            Some(path)
                if !filter.is_empty()
                    && filter.hides(&path::tidy(path), archive.is_folder(entry)) =>
            {
                Ok(())
            }
            Some(path) if archive.is_folder(entry) => layout.folder(path).map(drop),
            path => layout.add(entry as u32, path),
        }
    };
    if archive.format().has_meaningful_order {
        stored.into_iter().try_for_each(&mut add)?;
    } else {
        // The entries are in the order of their hashes, so their names are scattered in memory.
        // Visiting the names in the order of their addresses saves several cache misses for each.
        let mut stored: Vec<_> = stored.collect();
        stored.sort_unstable_by_key(|(_, path)| path.map(<[u8]>::as_ptr));
        stored.into_iter().try_for_each(&mut add)?;
    }
    let root = layout.build(0, Vec::new());
    let mut odd = layout.odd;
    odd.sort_unstable();

    let root = match archive.hashed() {
        _ if odd.is_empty() => root,
        Some(index) => {
            with_child(&root, index.unnamed_folder(), unnamed(archive, index, &odd, case)?, case)
        }
        None => with_child(&root, RENAMED, renamed(archive, &odd, root.get(RENAMED), case), case),
    };
    Ok(LaidOut { root: Arc::new(root), odd, has_whiteouts, record })
}

/// Makes the warning about an archive's renamed entries, with a few examples.
pub fn describe_renamed(archive: &Archive, odd: &[u32]) -> Error {
    let describe = |&entry: &u32| {
        let path = archive.path(entry as usize).unwrap_or_default();
        let cause = match path::components(path).find(|part| !path::is_safe(part)) {
            Some(b"..") => "leads out of the archive",
            Some(part) if part.len() > NAME_MAX => "has a part over 255 bytes",
            Some(_) => "has a NUL",
            None if path::components(path).next().is_none() => "is empty",
            None => "repeats a name",
        };
        let more = if path.len() > 80 { "..." } else { "" };
        format!("'{}{more}' {cause}", Escaped(&path[..path.len().min(80)]))
    };
    let mut examples: Vec<_> = odd.iter().take(5).map(describe).collect();
    if odd.len() > 5 {
        examples.push(format!("and {} more", odd.len() - 5));
    }
    Error::corrupt(format!("odd names are shown under @renamed/: {}", examples.join(", ")))
}

/// A folder whose members are still being collected.
#[derive(Default)]
struct PendingFolder<'a> {
    /// The folder's name. If the archive spells it in several ways, this is the bytewise first.
    name: &'a [u8],
    folders: Vec<u32>,
    files: Vec<(&'a [u8], Member)>,
}

/// The state of laying out one archive.
struct Layout<'a> {
    archive: &'a Arc<Archive>,
    case: Case,
    /// All folders found so far, by index. The root is the first.
    folders: Vec<PendingFolder<'a>>,
    by_name: HashMap<(u32, Cow<'a, [u8]>), u32>,
    /// A cache from an entry's folder path, as stored, to that folder's index. With it, most
    /// entries cost one lookup.
    by_prefix: HashMap<&'a [u8], Option<u32>>,
    odd: Vec<u32>,
}

/// Splits a stored path into its folder and its last component. A trailing `/` or `/.` is ignored.
fn split_stored(mut path: &[u8]) -> Option<(&[u8], &[u8])> {
    loop {
        let at = path.iter().rposition(|&byte| path::is_separator(byte));
        let (prefix, name) = at.map_or((&path[..0], path), |at| (&path[..at], &path[at + 1..]));
        if !matches!(name, b"" | b".") {
            return Some((prefix, name));
        }
        path = at.map(|_| prefix)?;
    }
}

impl<'a> Layout<'a> {
    fn new(archive: &'a Arc<Archive>, case: Case) -> Self {
        Self {
            archive,
            case,
            folders: vec![PendingFolder::default()],
            by_name: Default::default(),
            by_prefix: Default::default(),
            odd: Vec::new(),
        }
    }

    /// Puts an entry into its folder. An entry with no path, or with an unsafe one, is recorded as
    /// odd.
    fn add(&mut self, entry: u32, path: Option<&'a [u8]>) -> Result<()> {
        let split = path.and_then(split_stored).filter(|(_, name)| path::is_safe(name));
        let folder = split.map(|(prefix, _)| self.folder(prefix)).transpose()?.flatten();
        match folder.zip(split) {
            Some((at, (_, name))) => {
                self.folders[at as usize].files.push((name, Member::File(entry)));
            }
            None => self.odd.push(entry),
        }
        Ok(())
    }

    /// The index of the folder at a stored path, which is created if it is new. The result is
    /// `None` if the path cannot be shown.
    fn folder(&mut self, prefix: &'a [u8]) -> Result<Option<u32>> {
        if let Some(&known) = self.by_prefix.get(prefix) {
            return Ok(known);
        }
        let made = self.make_folders(prefix)?;
        Ok(*self.by_prefix.entry(prefix).or_insert(made))
    }

    /// Walks down a stored folder path, and creates each folder that is new.
    fn make_folders(&mut self, prefix: &'a [u8]) -> Result<Option<u32>> {
        limits::check_depth(path::components(prefix).count() + 1)?;
        if !path::components(prefix).all(path::is_safe) {
            return Ok(None);
        }
        let mut at = 0;
        for name in path::components(prefix) {
            let parent = at;
            let fresh = self.folders.len() as u32;
            at = *self.by_name.entry((parent, self.case.key(name))).or_insert(fresh);
            if at == fresh {
                let most = limits::FOLDERS;
                ensure!(
                    self.folders.len() <= most,
                    unsupported,
                    "over the limit of {most} folders"
                );
                self.folders[parent as usize].folders.push(at);
                self.folders.push(PendingFolder { name, ..PendingFolder::default() });
            }
            let pending = &mut self.folders[at as usize];
            // The hash of a path ignores the case of ASCII letters only. If the entry were shown in
            // a folder that differs in any other letter, packing it again would give it another
            // hash.
            if self.archive.hashed().is_some() && !pending.name.eq_ignore_ascii_case(name) {
                return Ok(None);
            }
            pending.name = pending.name.min(name);
        }
        Ok(Some(at))
    }

    /// Builds the pending folder with the index `at`, and everything below it. `own` are the
    /// entries whose path is the folder's own path. They are shown inside the folder, as `@self`.
    fn build(&mut self, at: u32, own: Vec<u32>) -> Folder {
        let PendingFolder { folders, files: mut members, .. } =
            std::mem::take(&mut self.folders[at as usize]);
        members.extend(
            folders.into_iter().map(|at| (self.folders[at as usize].name, Member::Folder(at))),
        );
        members.extend(own.into_iter().map(|entry| (SELF, Member::File(entry))));

        // Of two entries with one name, the first in the archive wins, as it does in the engines.
        // If the archive's order is arbitrary, as when it is sorted by hash, the bytewise first
        // spelling wins.
        let case = self.case;
        let by_spelling = !self.archive.format().has_meaningful_order;
        let rank = |&(name, member): &(&'a [u8], Member)| {
            (matches!(member, Member::File(_)), by_spelling.then_some(name), member)
        };
        members.sort_unstable_by(|a, b| case.compare(a.0, b.0).then_with(|| rank(a).cmp(&rank(b))));

        let mut children = Vec::with_capacity(members.len());
        for group in members.chunk_by(|a, b| case.same(a.0, b.0)) {
            let (mut name, first) = group[0];
            let others = group[1..].iter().filter_map(|&(spelling, member)| match member {
                Member::File(entry) => Some((spelling, entry)),
                Member::Folder(_) => None,
            });
            let node = match first {
                Member::File(entry) => {
                    self.odd.extend(others.map(|(_, entry)| entry));
                    Node::File(File::Packed(self.archive.clone(), entry))
                }
                Member::Folder(at) => {
                    let is_hashed = self.archive.hashed().is_some();
                    let (own, unfaithful): (Vec<_>, Vec<_>) = others.partition(|(spelling, _)| {
                        !is_hashed || spelling.eq_ignore_ascii_case(name)
                    });
                    self.odd.extend(unfaithful.iter().map(|(_, entry)| entry));
                    name = own.iter().map(|(spelling, _)| *spelling).fold(name, Ord::min);
                    let own = own.into_iter().map(|(_, entry)| entry).collect();
                    Node::Folder(Arc::new(self.build(at, own)))
                }
            };
            children.push((name, node));
        }
        drop(members);
        Folder::new(case, children, self.archive.modified)
    }
}

/// A child of a pending folder: the index of another pending folder, or of an entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Member {
    Folder(u32),
    File(u32),
}

/// Returns a copy of `root` that has `folder` in place of whatever it had under `name`.
fn with_child(root: &Folder, name: &[u8], folder: Folder, case: Case) -> Folder {
    let others = root.children_by_rank().filter(|(other, _)| !case.same(other, name));
    let mut children: Vec<_> = others.map(|(name, node)| (name, node.clone())).collect();
    children.push((name, Node::Folder(Arc::new(folder))));
    children.sort_by(|a, b| case.compare(a.0, b.0));
    Folder::new(case, children, root.modified)
}

/// Makes the folder `@renamed` for the `odd` entries. Each is named by its index and the end of its
/// stored name. `own` is what the archive itself has at `@renamed`, if anything, and is kept.
fn renamed(archive: &Arc<Archive>, odd: &[u32], own: Option<&Node>, case: Case) -> Folder {
    let own_folder = own.and_then(Node::folder);
    let mut children: Vec<(Vec<u8>, Node)> = match own_folder {
        Some(folder) => folder.children().map(|(name, node)| (name.into(), node.clone())).collect(),
        None => own.map(|file| (SELF.into(), file.clone())).into_iter().collect(),
    };
    for &entry in odd {
        let path = archive.path(entry as usize).unwrap_or_default();
        let last = String::from_utf8_lossy(path::components(path).next_back().unwrap_or(b"entry"));
        let start = (last.len().saturating_sub(200)..).find(|&at| last.is_char_boundary(at));
        let tail = last[start.unwrap_or(0)..].replace(char::is_control, "_");
        let name = (0..)
            .map(|retry| {
                if retry == 0 {
                    format!("{entry}-{tail}")
                } else {
                    format!("{entry}.{retry}-{tail}")
                }
            })
            .find(|name| own_folder.is_none_or(|folder| folder.get(name.as_bytes()).is_none()));
        let file = File::Packed(archive.clone(), entry);
        children.push((name.unwrap_or_default().into(), Node::File(file)));
    }
    children.sort_by(|a, b| case.compare(&a.0, &b.0));
    Folder::new(case, children, archive.modified)
}

/// Makes the folder that shows the entries whose paths are not known, under names made from their
/// hashes.
fn unnamed(
    archive: &Arc<Archive>,
    index: &dyn HashedIndex,
    odd: &[u32],
    case: Case,
) -> Result<Folder> {
    let mut names = Names::with_capacity(case, odd.len(), 0);
    index.make_up_names(odd, &mut |name| names.push(name))?;
    let nodes = odd.iter().map(|&entry| Node::File(File::Packed(archive.clone(), entry))).collect();
    Ok(Folder::from_listing(names, nodes, archive.modified))
}
