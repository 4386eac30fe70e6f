//! The names of the files and folders that `pack` keeps beside an output.

use std::path::{Path, PathBuf};

use crate::path;

pub const STAGE: &str = ".arcfs-stage";
pub const BACKUP: &str = crate::volume::segments::BACKUP_SUFFIX;

/// A hidden name in `folder`, for the output that `label` stands for.
pub fn hidden(folder: &Path, label: &[u8], suffix: &str) -> PathBuf {
    folder.join(path::to_os(&[b".", &label[..label.len().min(200)], suffix.as_bytes()].concat()))
}

/// Whether a path in a source lies in some pack's staging or backup folder.
pub fn is_staging(path: &[u8]) -> bool {
    let is_ours =
        |part: &[u8]| [STAGE, BACKUP].iter().any(|suffix| part.ends_with(suffix.as_bytes()));
    path::components(path::split(path).0).any(is_ours)
}

pub fn manifest(output: &Path) -> PathBuf {
    let mut path = output.as_os_str().to_owned();
    path.push(crate::inspect::packable::MANIFEST_SUFFIX);
    path.into()
}
