//! `verify --references`: checks one source's references, and looks for the loose files that it was packed from.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::references::{self, Missing};
use crate::path::{self, escaped};
use crate::tree::Stack;

/// How many of a folder's subfolders are tried as the one that an archive was packed from.
const MOST_SUBFOLDERS: usize = 200;

/// The files that the stack's assets name and it lacks. The loose files are looked for in `folders`,
/// beside the archive, in the working folder, and one level below those two.
pub fn find(stack: &Stack, folders: &[PathBuf]) -> Vec<Missing> {
    let format = stack.base().format();
    let candidates = OnceLock::new();
    let why_skipped = |asset: &[u8], missing: &[u8]| {
        let format = format.filter(|_| path::parts(missing).all(path::is_safe))?;
        let has = |folder: &Path, path: &[u8]| folder.join(path::to_os(path)).is_file();
        let candidates = candidates.get_or_init(|| places(stack.base().path(), folders));
        let folder = candidates.iter().find(|folder| has(folder, asset) && has(folder, missing))?;
        let loose = folder.join(path::to_os(missing));
        let loose = escaped(loose.strip_prefix(".").unwrap_or(&loose));
        Some(match (format.skips)(missing) {
            Some(rule) => format!("{loose} was skipped: {rule}"),
            None => format!("{loose} was excluded, or is newer than the build"),
        })
    };
    references::find(&stack.root().files(b""), stack.rules().case, &why_skipped)
}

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
