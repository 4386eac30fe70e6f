//! Finds the archives among loose files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::disk::{self, Disk, VisitedPaths};
use crate::error::Error;
use crate::layer::{File, formats};
use crate::path;
use crate::tree::{Node, Stack};
use crate::volume::segments::{self, BACKUP_SUFFIX, SegmentFolder};

/// An archive in a folder.
pub struct Found {
    /// Its path below the folder that was searched.
    pub path: Vec<u8>,
    /// The file or folder by which to open it, or why it cannot be opened.
    pub source: Result<PathBuf, Error>,
}

/// Every archive in a stack of one loose folder, which is at `root`. That includes files that are
/// named like one but lack the magic, as damage can make them.
pub fn find(stack: &Stack, root: &Path) -> Vec<Found> {
    let mut files = Vec::new();
    let mut volume_folders = BTreeSet::new();
    stack.root().walk(b"", &mut |path, node| {
        let (folder, name) = path::split(path);
        if path::components(folder)
            .any(|part| part.starts_with(b".") && memchr::memmem::find(part, b".arcfs-").is_some())
        {
            return;
        }
        match node {
            Node::File(_) if segments::stem(name).is_some() => {
                _ = volume_folders.insert(folder.to_vec());
            }
            Node::File(file) => files.push((path.to_vec(), file.clone())),
            Node::Folder(_) if name.ends_with(BACKUP_SUFFIX.as_bytes()) => {
                volume_folders.insert(folder.to_vec());
            }
            Node::Folder(_) => {}
        }
    });
    files.retain(|(_, file)| file.loose().is_some());
    let single = files.into_par_iter().filter(|(path, file)| is_archive(path, file));
    let mut found: Vec<_> =
        single.map(|(path, _)| Found { source: Ok(root.join(path::to_os(&path))), path }).collect();
    found.extend(volume_folders.iter().flat_map(|folder| volumes(root, folder)));
    found
}

fn is_archive(path: &[u8], file: &File) -> bool {
    // Other programs' files end in `.pak` too.
    let is_named_so = path::has_extension(path, "cecal")
        || path::split(path).1.eq_ignore_ascii_case(crate::pak::rules::FILE_NAME.as_bytes());
    let format = || formats::by_content(&disk::open(&file.loose()?.real).ok()?).ok()?;
    is_named_so || format().is_some()
}

fn volumes(root: &Path, folder: &[u8]) -> Vec<Found> {
    let disk = Disk::default();
    let real = root.join(path::to_os(folder));
    let whole = |source| Found { path: folder.into(), source };
    let listing = match SegmentFolder::read(&disk, &real, &mut VisitedPaths::new()) {
        Ok(listing) => listing,
        Err(error) => return vec![whole(Err(error))],
    };
    let mut found: Vec<_> =
        listing.unfinished().map(|name| whole(Err(listing.unfinished_error(name)))).collect();
    let volumes = listing.volumes(&disk).unwrap_or_default();
    let claimed: usize = volumes.iter().map(|&volume| listing.numbers(volume, 16).len()).sum();
    if found.is_empty() && claimed < listing.segment_count() {
        let cause = "it has segments of a volume whose first segment is missing or damaged";
        found.push(whole(Err(Error::corrupt(cause))));
    }
    found.extend(volumes.into_iter().filter_map(|volume| {
        let first = listing.segment(volume, 0)?;
        Some(Found { path: path::join(folder, path::bytes(first.file_name()?)), source: Ok(first) })
    }));
    found
}
