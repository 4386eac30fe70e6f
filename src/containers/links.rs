//! Shows an archive's links as what they lead to, as a loose layer's links are shown.

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::disk::disk_file::DiskFile;
use crate::error::{Error, Result};
use crate::format::{Fault, Format, Payload, Reader};
use crate::{limits, path};

/// The most links that are followed in one path. Linux has the same limit.
const MOST_LINKS: usize = 40;
/// How many files the links to folders may bring again, in all.
const MOST_REPEATED: usize = 1_000_000;

/// An entry that stands for another.
pub struct Link {
    pub entry: usize,
    pub target: Vec<u8>,
    /// The target starts at the archive's top, as a hard link's does, and not at the link's folder.
    pub is_from_top: bool,
}

impl Link {
    /// A symbolic link whose target is stored as its content.
    pub fn stored_in(reader: &dyn Reader, entry: usize) -> Result<Self> {
        let mut target = Vec::new();
        if reader.size(entry) <= limits::PATH_BYTES as u64 {
            let name = reader.path(entry).unwrap_or_default();
            let content = reader.open(entry).and_then(|payload| payload.read());
            target = content.map_err(|error| error.about(name))?;
        }
        Ok(Self { entry, target, is_from_top: false })
    }
}

/// An archive whose links have been replaced by the files that they lead to.
struct Linked {
    inner: Box<dyn Reader>,
    /// For each entry: the inner entry that has its content, and its path if that is another.
    entries: Vec<(usize, Option<Vec<u8>>)>,
    skipped: Vec<Vec<u8>>,
}

/// The archive with its links followed. Those that dangle, loop or leave it are left out.
pub fn follow(inner: Box<dyn Reader>, links: Vec<Link>) -> Box<dyn Reader> {
    if links.is_empty() {
        return inner;
    }
    let path_of = |entry| path::normalise(inner.path(entry).unwrap_or_default());
    let targets: BTreeMap<_, _> = links.iter().map(|link| (path_of(link.entry), link)).collect();
    let mut is_link = vec![false; inner.len()];
    for link in &links {
        is_link[link.entry] = true;
    }
    let plain = || (0..inner.len()).filter(|&entry| !is_link[entry]);
    let by_path: BTreeMap<_, _> = plain().map(|entry| (path_of(entry), entry)).collect();
    let mut entries: Vec<_> = plain().map(|entry| (entry, None)).collect();
    let most = entries.len() + links.len() + MOST_REPEATED;

    let mut skipped = Vec::new();
    let mut pending: Vec<_> = targets.keys().map(|own| (own.clone(), own.clone(), 0)).collect();
    let mut steps = 0;
    while let Some((shown, own, depth)) = pending.pop() {
        steps += 1;
        let target = resolve(&own, &targets).filter(|target| {
            let loops = target.is_empty() || own.starts_with(&path::join(target, b""));
            !loops && depth < MOST_LINKS && entries.len().max(steps) < most
        });
        let Some(target) = target else {
            skipped.push(shown);
            continue;
        };
        let before = entries.len() + pending.len();
        entries.extend(by_path.get(&target).map(|&entry| (entry, Some(shown.clone()))));
        for (rest, &entry) in inside(&by_path, &target) {
            entries.push((entry, Some(path::join(&shown, rest))));
        }
        for (rest, _) in inside(&targets, &target) {
            pending.push((path::join(&shown, rest), path::join(&target, rest), depth + 1));
        }
        if entries.len() + pending.len() == before {
            skipped.push(shown);
        }
    }
    skipped.sort();
    Box::new(Linked { inner, entries, skipped })
}

/// What lies in a folder at any depth, by its path within that.
fn inside<'a, T>(
    all: &'a BTreeMap<Vec<u8>, T>,
    folder: &[u8],
) -> impl Iterator<Item = (&'a [u8], &'a T)> {
    let prefix = path::join(folder, b"");
    let from_there = all.range(prefix.clone()..);
    from_there.map_while(move |(path, value)| Some((path.strip_prefix(&prefix[..])?, value)))
}

/// The path with no link in it that `start` leads to, unless that lies outside the archive.
fn resolve(start: &[u8], links: &BTreeMap<Vec<u8>, &Link>) -> Option<Vec<u8>> {
    let mut resolved = Vec::new();
    let mut rest: Vec<&[u8]> = path::components(start).rev().collect();
    let mut followed = 0;
    while let Some(part) = rest.pop() {
        if part == b".." {
            if resolved.is_empty() {
                return None;
            }
            resolved.truncate(path::split(&resolved).0.len());
            continue;
        }
        let next = path::join(&resolved, part);
        let Some(link) = links.get(&next) else {
            resolved = next;
            continue;
        };
        followed += 1;
        if followed > MOST_LINKS || link.target.is_empty() || link.target.starts_with(b"/") {
            return None;
        }
        if link.is_from_top {
            resolved.clear();
        }
        rest.extend(path::components(&link.target).rev());
    }
    Some(resolved)
}

impl Linked {
    fn inner_entry(&self, entry: usize) -> usize {
        self.entries[entry].0
    }
}

impl Reader for Linked {
    fn format(&self) -> &'static Format {
        self.inner.format()
    }

    fn disk_files(&self) -> &[DiskFile] {
        self.inner.disk_files()
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        self.entries[entry].1.as_deref().or(self.inner.path(self.inner_entry(entry)))
    }

    fn raw_path(&self, entry: usize) -> Option<&[u8]> {
        self.entries[entry].1.as_deref().or(self.inner.raw_path(self.inner_entry(entry)))
    }

    fn faults(&self) -> Vec<Fault> {
        self.inner.faults().into_iter().filter(|fault| fault.entry.is_none()).collect()
    }

    fn is_folder(&self, entry: usize) -> bool {
        self.inner.is_folder(self.inner_entry(entry))
    }

    fn is_executable(&self, entry: usize) -> bool {
        self.inner.is_executable(self.inner_entry(entry))
    }

    fn modified(&self, entry: usize) -> Option<SystemTime> {
        self.inner.modified(self.inner_entry(entry))
    }

    fn skipped_links(&self) -> &[Vec<u8>] {
        &self.skipped
    }

    fn guessed_name(&self) -> Option<&[u8]> {
        self.inner.guessed_name()
    }

    fn undecodable(&self) -> Option<Error> {
        self.inner.undecodable()
    }

    fn is_patch(&self) -> bool {
        self.inner.is_patch()
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        self.inner.span(self.inner_entry(entry))
    }

    fn size(&self, entry: usize) -> u64 {
        self.inner.size(self.inner_entry(entry))
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        self.inner.open(self.inner_entry(entry))
    }

    fn index_size(&self) -> u64 {
        self.inner.index_size()
    }
}
