//! Finds an installed game's archive, in the order in which its engine would.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::{ArchiveLayer, Context};
use crate::disk::{self, Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::pak;
use crate::path::{self, Case, escaped};
use crate::volume::segments::SegmentFolder;

/// `None` if the game has no archive. As in the engines, one that does not open passes the turn to
/// the next.
pub fn find_archive(context: &Context, folder: &Path) -> Result<Option<ArchiveLayer>> {
    let mut failures = Vec::new();
    for rank in candidates(&context.disk, folder)? {
        let path = match &rank[..] {
            [] => continue,
            [only] => only,
            several => {
                let list: Vec<_> = several.iter().map(|path| escaped(path).to_string()).collect();
                let cause = format!("the game could load any of {}", list.join(", "));
                return Err(Error::refused(cause).hint("give the layers by name").at(folder));
            }
        };
        match ArchiveLayer::open(context, path) {
            Ok(layer) => {
                failures
                    .into_iter()
                    .for_each(|error: Error| context.warn(error.hint("passed over")));
                log::info!("the game's archive is {}", escaped(path));
                return Ok(Some(layer));
            }
            Err(error) => failures.push(error),
        }
    }
    if let Some(first) = failures.into_iter().next() {
        return Err(first);
    }
    Ok(None)
}

/// The archives that the engine would try, up to the first that opens.
pub fn tried_archives(context: &Context, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut tried = Vec::new();
    for rank in candidates(&context.disk, folder)? {
        tried.extend(rank.iter().cloned());
        if rank.iter().any(|path| ArchiveLayer::open(context, path).is_ok()) {
            break;
        }
    }
    Ok(tried)
}

/// The names under which a cecal game in this folder would look for its archive.
pub fn cecal_names(disk: &Disk, folder: &Path) -> Result<Vec<Vec<u8>>> {
    let stems = Listing::read(disk, folder)?.executable_stems();
    let stems = stems.iter().map(Vec::as_slice).chain(["game", "assets"].map(str::as_bytes));
    Ok(stems.map(|stem| [stem, b".cecal"].concat()).collect())
}

/// Whether the folder holds a Windows game: an `.exe` at its top, and nothing that starts on Linux.
pub fn is_for_windows(disk: &Disk, folder: &Path) -> bool {
    let Ok(listing) = Listing::read(disk, folder) else { return false };
    let files: Vec<_> = listing.0.iter().filter(|(_, metadata)| metadata.is_file()).collect();
    let has = |path: &Path, extension| path::has_extension(path::bytes(path), extension);
    let starts_on_linux = |path: &Path| {
        let name = path::bytes(path.file_name().unwrap_or_default());
        let is_library = has(path, "so") || memchr::memmem::find(name, b".so.").is_some();
        let head = disk.open(path, &mut VisitedPaths::new()).and_then(|file| file.head(4));
        let head = head.unwrap_or_default();
        has(path, "sh") || head.starts_with(b"#!") || (head == b"\x7fELF" && !is_library)
    };
    files.iter().any(|(path, _)| has(path, "exe"))
        && !files.iter().any(|(path, _)| starts_on_linux(path))
}

/// From best to worst, each rank with those that are equally good.
fn candidates(disk: &Disk, folder: &Path) -> Result<Vec<Vec<PathBuf>>> {
    let top = Listing::read(disk, folder)?;
    let cecal = |stem: &[u8]| top.named(&[stem, b".cecal"].concat());

    let mut own: Vec<_> = top.executable_stems().iter().flat_map(|stem| cecal(stem)).collect();
    own.sort();
    own.dedup();

    let below = top.0.iter().filter(|(_, metadata)| metadata.is_dir());
    let below = below.filter_map(|(path, _)| Listing::read(disk, path).ok());
    let pak = pak::rules::FILE_NAME.as_bytes();
    let mut res = top.named(b"res");
    res.retain(|res| {
        SegmentFolder::read(disk, res, &mut VisitedPaths::new()).is_ok_and(|at| at.has_volume())
    });
    Ok(vec![
        own,
        cecal(b"game"),
        cecal(b"assets"),
        top.named(pak),
        below.flat_map(|listing| listing.named(pak)).collect(),
        res,
    ])
}

fn is_executable(path: &Path, metadata: &Metadata) -> bool {
    let has = |extension| path::has_extension(path::bytes(path), extension);
    // Every file on a Windows drive has the executable bit.
    metadata.is_file() && (has("exe") || (disk::mode(metadata) & 0o111 != 0 && !has("cecal")))
}

struct Listing(Vec<(PathBuf, Metadata)>);

impl Listing {
    fn read(disk: &Disk, folder: &Path) -> Result<Self> {
        let resolve = |path: &Path| disk.resolve(path, &mut VisitedPaths::new());
        let mut entries = Vec::new();
        for entry in disk.list(&resolve(folder).at(folder)?.0).at(folder)? {
            let path = folder.join(entry.at(folder)?.file_name());
            entries.extend(resolve(&path).ok().map(|(_, metadata)| (path, metadata)));
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self(entries))
    }

    fn executable_stems(&self) -> Vec<Vec<u8>> {
        let executables = self.0.iter().filter(|(path, metadata)| is_executable(path, metadata));
        // On Linux a name such as `My.Game` has no extension to drop.
        let stems =
            executables.flat_map(|(path, _)| [path.file_stem(), path.file_name()]).flatten();
        stems.map(|stem| path::bytes(stem).into()).collect()
    }

    /// The entry with this very name, else those that have it in another case.
    fn named(&self, name: &[u8]) -> Vec<PathBuf> {
        let matching = |case: Case| {
            let has_name =
                |path: &&PathBuf| path.file_name().is_some_and(|n| case.same(path::bytes(n), name));
            self.0.iter().map(|(path, _)| path).filter(has_name).cloned().collect::<Vec<_>>()
        };
        Some(matching(Case::Sensitive))
            .filter(|exact| !exact.is_empty())
            .unwrap_or_else(|| matching(Case::Insensitive))
    }
}
