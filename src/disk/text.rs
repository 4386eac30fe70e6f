//! Reading the text files that go with layers.

use std::path::Path;

use memmap2::MmapMut;

use super::{Disk, VisitedPaths};
use crate::error::{At, Result};
use crate::limits;

pub fn read_file(disk: &Disk, path: &Path) -> Result<MmapMut> {
    let disk_file = disk.open(path, &mut VisitedPaths::new())?;
    limits::check_name_bytes(disk_file.size()).at(path)?;
    disk_file.read_index(0, disk_file.size()).at(path)
}

/// A text file in UTF-8, or in what its byte order mark says.
pub fn read_text(disk: &Disk, path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_file(disk, path)?).0.into_owned())
}
