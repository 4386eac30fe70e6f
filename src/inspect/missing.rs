//! The work of `verify --references`: finds the files that a build's assets refer to but that the
//! build lacks.
//!
//! To say why a file is missing from an archive, this looks for the project folder that the archive
//! was packed from, and asks the packing rules about the file there.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;

use super::packable::{Choice, PackRules, is_lfs_pointer};
use crate::disk::Disk;
use crate::disk::text::read_text;
use crate::engine;
use crate::engine::references::{self, Missing};
use crate::error::Result;
use crate::layer::{Context, File, Filter, IGNORE_FILE};
use crate::path::{self, escaped};
use crate::tree::Stack;

/// How many subfolders of one folder are tried as the project that an archive was packed from.
const MOST_SUBFOLDERS: usize = 200;

/// The assets that a build should have and does not.
pub struct Lacking {
    pub missing: Vec<Missing>,
    /// The paths at which the build has a Git LFS pointer in place of an asset.
    pub lfs_pointers: Vec<Vec<u8>>,
}

/// Checks the references of the stack's assets. A folder that has an `.arcfsinclude` is checked as
/// it would be packed.
///
/// The project folder is looked for in `folders`, beside the archive, in the working folder, and
/// one level below those last two.
pub fn find(stack: &Stack, folders: &[PathBuf]) -> Result<Lacking> {
    let rules = PackRules::new(stack, Some(engine::packer_of_project(stack)), &Choice::default())?;
    let why_not_packed = |path: &[u8], file: &File| {
        let is_in_project = rules.has_include_file() && file.loose().is_some();
        is_in_project.then(|| rules.why_skipped(path, Some(file)))?
    };
    let mut files = stack.root().files(b"");
    files.retain(|(path, file)| why_not_packed(path, file).is_none());

    let candidates = OnceLock::new();
    let why_missing = |asset: &[u8], missing: &[u8]| {
        if let Some(file) = stack.find_file(missing) {
            return Some(format!("it would be skipped: {}", why_not_packed(missing, &file)?.rule));
        }
        if !path::components(missing).all(path::is_safe) {
            return None;
        }
        let has = |folder: &Path, path: &[u8]| folder.join(path::to_os(path)).is_file();
        let candidates = candidates.get_or_init(|| places(stack.base().path(), folders));
        let folder = candidates.iter().find(|folder| has(folder, asset) && has(folder, missing))?;
        let loose = folder.join(path::to_os(missing));
        let loose = escaped(loose.strip_prefix(".").unwrap_or(&loose));
        if is_ignored(folder, missing) {
            return Some(format!("{loose} was skipped: .arcfsignore"));
        }
        Some(
            match PackRules::of_folder(folder, stack.base().format()?)
                .ok()?
                .why_skipped(missing, None)
            {
                Some(skipped) => format!("{loose} was skipped: {}", skipped.rule),
                None => format!("{loose} was excluded, or is newer than the build"),
            },
        )
    };
    let is_pointer =
        |(_, file): &&(Vec<u8>, File)| is_lfs_pointer(file.rough_size(), || file.open_to_peek());
    Ok(Lacking {
        missing: references::find(&files, stack.rules().case, &why_missing),
        lfs_pointers: files.par_iter().filter(is_pointer).map(|(path, _)| path.clone()).collect(),
    })
}

/// Whether the `.arcfsignore` of a folder hides a path.
fn is_ignored(folder: &Path, path: &[u8]) -> bool {
    let file = folder.join(path::to_os(IGNORE_FILE));
    let mut filter = Filter::default();
    filter.add(
        &Context::default(),
        b"",
        &file,
        &read_text(&Disk::default(), &file).unwrap_or_default(),
    );
    filter.ignores(path, false)
}

/// The folders that may be the project which `archive` was packed from, with the most likely first.
fn places(archive: &Path, given: &[PathBuf]) -> Vec<PathBuf> {
    let mut places = given.to_vec();
    let beside = archive.parent().filter(|folder| !folder.as_os_str().is_empty());
    for folder in [beside, Some(Path::new("."))].into_iter().flatten() {
        let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut below: Vec<_> =
            entries.filter(|path| path.is_dir()).take(MOST_SUBFOLDERS).collect();
        below.sort();
        places.push(folder.into());
        places.extend(below);
    }
    places
}
