//! Finds the files of a VPK. Part 7 of `NAME_dir.vpk` is `NAME_007.vpk`, and so is part 7 of `NAME.vpk`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reader::{MAGIC, Vpk};
use crate::disk::{Disk, VisitedPaths};
use crate::error::Result;
use crate::format::{FileSet, Format, Members, OpenOptions, Reader};
use crate::path::{self, Case};

const DIRECTORY_END: &[u8] = b"_dir.vpk";

pub static FORMAT: Format = Format {
    locate: Some(locate),
    case: Case::Insensitive,
    is_general_purpose: false,
    stays_whole_as_mod: true,
    ..Format::general("vpk", MAGIC, |disk_file, options| {
        Ok(Box::new(Vpk::open(&FORMAT, disk_file, BTreeMap::new(), options)?))
    })
};

/// The path of a VPK's index file, which stands for that file and its parts.
struct Parts(PathBuf);

fn locate(disk: &Disk, path: &Path, _: &OpenOptions) -> Result<Option<Arc<dyn FileSet>>> {
    let has_magic = || {
        let head =
            disk.open(path, &mut VisitedPaths::new()).and_then(|file| file.head(MAGIC.len()));
        head.is_ok_and(|head| head == MAGIC)
    };
    if !path::has_extension(path::bytes(path), "vpk") || !has_magic() {
        return Ok(None);
    }
    let set = Parts(path.into());
    let has_parts =
        || set.list(disk, &mut VisitedPaths::new()).is_ok_and(|(parts, _)| !parts.is_empty());
    let is_an_index = path::strip_suffix(path::bytes(path), DIRECTORY_END).is_some() || has_parts();
    Ok(if is_an_index { Some(Arc::new(set)) } else { None })
}

/// Splits the name of a part into the name of its directory file and its number.
fn split_part(name: &[u8]) -> Option<(Vec<u8>, u16)> {
    let stem = path::strip_suffix(name, b".vpk")?;
    let at = memchr::memrchr(b'_', stem)?;
    let digits = str::from_utf8(&stem[at + 1..]).ok()?;
    let number = digits.parse().ok().filter(|number: &u16| format!("{number:03}") == digits)?;
    Some(([&stem[..at], DIRECTORY_END].concat(), number))
}

/// The name of the file that has the index, if `name` is that of a numbered part.
pub fn directory_of_part(name: &[u8]) -> Option<Vec<u8>> {
    split_part(name).map(|(directory, _)| directory)
}

impl Parts {
    /// Lists the parts by number. It also returns the real path of their folder.
    fn list(
        &self,
        disk: &Disk,
        visited: &mut VisitedPaths,
    ) -> Result<(BTreeMap<u16, PathBuf>, PathBuf)> {
        let parent = self.0.parent().filter(|folder| !folder.as_os_str().is_empty());
        let (real, _) = disk.resolve(parent.unwrap_or(Path::new(".")), visited)?;
        let own_name = path::bytes(self.0.file_name().unwrap_or_default());
        let stem =
            path::strip_suffix(own_name, DIRECTORY_END).or(path::strip_suffix(own_name, b".vpk"));
        let own_name = [stem.unwrap_or_default(), DIRECTORY_END].concat();
        let mut parts = BTreeMap::new();
        for entry in disk.list(&real)? {
            let name = entry?.file_name();
            if let Some((directory, number)) = split_part(path::bytes(&name))
                && directory.eq_ignore_ascii_case(&own_name)
                && (directory == own_name || !parts.contains_key(&number))
            {
                parts.insert(number, self.0.with_file_name(name));
            }
        }
        Ok((parts, real))
    }
}

impl FileSet for Parts {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn members(&self, disk: &Disk, visited: &mut VisitedPaths) -> Members {
        let mut members = Members { files: vec![self.0.clone()], ..Members::default() };
        if let Ok((parts, folder)) = self.list(disk, visited) {
            members.files.extend(parts.into_values());
            members.folders.push(folder);
        }
        members
    }

    fn open(&self, disk: &Disk, _: &Path, options: &OpenOptions) -> Result<Box<dyn Reader>> {
        let visited = &mut VisitedPaths::new();
        let directory = disk.open(&self.0, visited)?;
        let mut parts = BTreeMap::new();
        for (number, path) in self.list(disk, visited)?.0 {
            parts.insert(number, disk.open(&path, visited)?);
        }
        Ok(Box::new(Vpk::open(&FORMAT, directory, parts, options)?))
    }
}
