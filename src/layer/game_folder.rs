//! A listing of the top of an installed game's folder. Each engine looks through it for its archive
//! and its programs.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use crate::disk::{self, Disk, VisitedPaths};
use crate::error::{At, Result};
use crate::path::{self, Case};

/// The largest subfolder that is listed when looking for a name in another letter case. The size is
/// in bytes, as `stat` reports it for a folder, and this many hold a few hundred names.
const LARGEST_LISTED_SUBFOLDER: u64 = 8192;

/// The entries of a game's top folder, with symbolic links followed.
pub struct GameFolder<'a> {
    pub disk: &'a Disk,
    /// These are sorted by path.
    entries: Vec<(PathBuf, Metadata)>,
}

impl<'a> GameFolder<'a> {
    pub fn read(disk: &'a Disk, folder: &Path) -> Result<Self> {
        let (real, _) = disk.resolve(folder, &mut VisitedPaths::new()).at(folder)?;
        let mut entries = Vec::new();
        for entry in disk.list(&real).at(folder)? {
            let path = folder.join(entry.at(folder)?.file_name());
            if let Ok((_, metadata)) = disk.resolve(&path, &mut VisitedPaths::new()) {
                entries.push((path, metadata));
            }
        }
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(Self { disk, entries })
    }

    fn paths_where(&self, is_wanted: fn(&Path, &Metadata) -> bool) -> impl Iterator<Item = &Path> {
        let wanted = self.entries.iter().filter(move |(path, metadata)| is_wanted(path, metadata));
        wanted.map(|(path, _)| path.as_path())
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.paths_where(|_, metadata| metadata.is_file())
    }

    /// The files that may be programs. On a Windows drive that is all of them, since every file there
    /// has the executable bit.
    pub fn executables(&self) -> impl Iterator<Item = &Path> {
        self.paths_where(|path, metadata| {
            metadata.is_file() && (has_extension(path, "exe") || disk::mode(metadata) & 0o111 != 0)
        })
    }

    /// The game's programs, as two lists: those for Linux, and those for Windows.
    pub fn programs_by_system(&self) -> Vec<Vec<PathBuf>> {
        let mut for_linux = Vec::new();
        let mut for_windows = Vec::new();
        // A program that was unpacked from a zip may have lost its executable bit.
        let may_be_one = |path: &Path, metadata: &Metadata| {
            let is_named_so =
                ["exe", "x86_64", "x86_32", "arm64"].iter().any(|end| has_extension(path, end));
            let is_library = has_extension(path, "so") || has_extension(path, "dll");
            metadata.is_file() && !is_library && (is_named_so || disk::mode(metadata) & 0o111 != 0)
        };
        for path in self.paths_where(may_be_one) {
            let head = self.disk.open(path, &mut VisitedPaths::new()).and_then(|file| file.head(4));
            match &head.unwrap_or_default()[..] {
                [b'M', b'Z', ..] => for_windows.push(path.into()),
                _ if has_extension(path, "exe") => for_windows.push(path.into()),
                _ if has_extension(path, "pck") || has_extension(path, "love") => {}
                [b'P', b'K', ..] => {}
                _ => for_linux.push(path.into()),
            }
        }
        vec![for_linux, for_windows]
    }

    /// The entry with exactly this name, or else all entries that have it in another case.
    pub fn named(&self, name: &[u8]) -> Vec<PathBuf> {
        for case in [Case::Sensitive, Case::Insensitive] {
            let mut found = Vec::new();
            for (path, _) in &self.entries {
                if path.file_name().is_some_and(|own| case.same(path::bytes(own), name)) {
                    found.push(path.clone());
                }
            }
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    /// The files of this name, in any letter case, that lie in one of the subfolders. A subfolder with
    /// hundreds of entries is not listed, so there only the exact name is found.
    pub fn named_one_below(&self, name: &[u8]) -> Vec<PathBuf> {
        let resolve = |path: &Path| self.disk.resolve(path, &mut VisitedPaths::new());
        let mut found = Vec::new();
        for (folder, metadata) in self.entries.iter().filter(|(_, metadata)| metadata.is_dir()) {
            let exact = folder.join(path::to_os(name));
            if resolve(&exact).is_ok() {
                found.push(exact);
            } else if metadata.len() <= LARGEST_LISTED_SUBFOLDER
                && let Ok(listing) = resolve(folder).and_then(|(real, _)| self.disk.list(&real))
            {
                let mut names: Vec<_> = listing.flatten().map(|entry| entry.file_name()).collect();
                names.retain(|own| Case::Insensitive.same(path::bytes(own), name));
                names.sort();
                found.extend(names.into_iter().map(|own| folder.join(own)));
            }
        }
        found
    }

    /// Whether this is a Windows game: it has an `.exe`, and nothing that starts on Linux.
    pub fn is_for_windows(&self) -> bool {
        self.files().any(|path| has_extension(path, "exe"))
            && !self.files().any(|path| self.starts_on_linux(path))
    }

    fn starts_on_linux(&self, path: &Path) -> bool {
        let name = path::bytes(path.file_name().unwrap_or_default());
        let is_library = has_extension(path, "so") || memchr::memmem::find(name, b".so.").is_some();
        let head = self.disk.open(path, &mut VisitedPaths::new()).and_then(|file| file.head(4));
        let head = head.unwrap_or_default();
        has_extension(path, "sh") || head.starts_with(b"#!") || (head == b"\x7fELF" && !is_library)
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path::has_extension(path::bytes(path), extension)
}
