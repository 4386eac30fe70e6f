//! Segment files: their names, and which volume a folder or one file stands for.
//!
//! A segment's name is a hash of the volume's name and a number. FNV steps can be undone, so one
//! segment leads to all the others although the volume's name is stored nowhere.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::hash::{fnv64, fnv64_from, parse_hex16};
use super::{MAGIC, MAGIC_STEM};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result, ensure};
use crate::path;

/// The volume that holds a game's assets.
pub const DEFAULT_NAME: &str = "graphics";
const ENGINE_NAMES: [&str; 2] = [DEFAULT_NAME, "runtime_pipeline_cache"];
/// While `pack` replaces a volume, the old segments wait in the folder `.<volume name>` with this.
pub const BACKUP_SUFFIX: &str = ".arcfs-backup";
/// The inverse of the FNV prime, modulo 2^64.
const UNDO: u64 = 0xCE96_5057_AFF6_957B;

/// The hash of a volume's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct VolumeId(u64);

impl VolumeId {
    pub fn named(name: &str) -> Self {
        Self(fnv64(&[name.to_ascii_lowercase().as_bytes()]))
    }

    /// The volume whose segment `number` has this stem.
    fn owning(stem: u64, number: usize) -> Self {
        let undo = |state: u64, byte| state.wrapping_mul(UNDO) ^ u64::from(byte);
        Self(format!("_{number}.vol").bytes().rev().fold(stem, undo))
    }

    fn stem(self, number: usize) -> u64 {
        fnv64_from(self.0, &[format!("_{number}.vol").as_bytes()])
    }

    pub fn file_name(self, number: usize) -> String {
        format!("{:016x}.vol", self.stem(number))
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    ensure!(
        (1..=254).contains(&name.len()) && name.bytes().all(allowed),
        refused,
        "a volume's name has 1 to 254 letters, digits, '_' or '-'"
    );
    Ok(())
}

/// The number in the name of a file that is named like a segment.
pub fn stem(file_name: &[u8]) -> Option<u64> {
    let (digits, extension) = file_name.split_at_checked(16)?;
    parse_hex16(digits).filter(|_| extension.eq_ignore_ascii_case(b".vol"))
}

/// The segment files and name files in one folder.
pub struct SegmentFolder {
    folder: PathBuf,
    segments: BTreeMap<u64, OsString>,
    namesyms: Vec<OsString>,
    /// The names of the volumes that have a backup folder here.
    backups: Vec<String>,
}

impl SegmentFolder {
    pub fn read(disk: &Disk, folder: &Path, visited: &mut VisitedPaths) -> Result<Self> {
        let mut listing = Self {
            folder: folder.into(),
            segments: BTreeMap::new(),
            namesyms: vec![],
            backups: vec![],
        };
        let (real, _) = disk.resolve(folder, visited).at(folder)?;
        for entry in disk.list(&real).at(folder)? {
            let entry = entry.at(folder)?;
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let volume = name
                    .to_str()
                    .and_then(|name| name.strip_prefix('.')?.strip_suffix(BACKUP_SUFFIX));
                listing.backups.extend(volume.map(Into::into));
            } else if let Some(stem) = stem(path::bytes(&name)) {
                listing.segments.insert(stem, name);
            } else if name == "namesym" || path::has_extension(path::bytes(&name), "namesym") {
                listing.namesyms.push(name);
            }
        }
        listing.namesyms.sort();
        Ok(listing)
    }

    /// Whether the folder holds a volume, be it whole or not.
    pub fn has_volume(&self) -> bool {
        !self.segments.is_empty() || self.unfinished().next().is_some()
    }

    /// The volumes that a killed `pack` has left without their first segment.
    pub fn unfinished(&self) -> impl Iterator<Item = &str> {
        let names = self.backups.iter().map(String::as_str);
        names.filter(|name| self.segment(VolumeId::named(name), 0).is_none())
    }

    pub fn unfinished_error(&self, name: &str) -> Error {
        let cause =
            format!("the volume '{name}' is half published, since a pack of it did not finish");
        Error::corrupt(cause)
            .hint("pack it again, which first puts the old one back")
            .at(&self.folder)
    }

    pub fn segment_count(&self) -> usize {
        self.segments.len()
    }

    pub fn segment(&self, volume: VolumeId, number: usize) -> Option<PathBuf> {
        self.segments.get(&volume.stem(number)).map(|name| self.folder.join(name))
    }

    /// The segments that the engine would load: from 0 up to the first missing one.
    pub fn segments(&self, volume: VolumeId) -> Vec<PathBuf> {
        (0..).map_while(|number| self.segment(volume, number)).collect()
    }

    /// The numbers of all the volume's segments here, looking up to `gap` past any missing one.
    pub fn numbers(&self, volume: VolumeId, gap: usize) -> Vec<usize> {
        let present = |&number: &usize| self.segments.contains_key(&volume.stem(number));
        (0..self.segments.len() + gap).filter(present).collect()
    }

    /// The volume's own name file comes first, since the first spelling of a name wins.
    pub fn namesyms(&self, volume: VolumeId) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.namesyms.iter().map(|name| self.folder.join(name)).collect();
        paths.sort_by_key(|path| Self::stem_text(path).map(VolumeId::named) != Some(volume));
        paths
    }

    fn stem_text(path: &Path) -> Option<&str> {
        path.file_stem()?.to_str()
    }

    /// The volume's name, if it can be guessed.
    pub fn name(&self, volume: VolumeId, guess: Option<&str>) -> Option<String> {
        let stems = self.namesyms.iter().filter_map(|name| Self::stem_text(name.as_ref()));
        let mut guesses = ENGINE_NAMES.into_iter().chain(guess).chain(stems);
        guesses.find(|name| VolumeId::named(name) == volume).map(str::to_ascii_lowercase)
    }

    /// It returns `None` unless the volume's segment 0 has the magic. Then, whether it is full, as it must be
    /// to have others after it. That matters since a payload can imitate the magic, and the names
    /// alone do not tell which of two segments is the first.
    fn first_is_full(&self, disk: &Disk, volume: VolumeId) -> Result<Option<bool>> {
        let Some(path) = self.segment(volume, 0) else { return Ok(None) };
        let disk_file = disk.open(&path, &mut VisitedPaths::new())?;
        let head = disk_file.head(MAGIC.len() + 8)?;
        Ok(head.starts_with(MAGIC_STEM).then(|| head.ends_with(&disk_file.size().to_le_bytes())))
    }

    /// The volume that the folder stands for: the wanted one, else `graphics`, else the only one.
    pub fn choose(&self, disk: &Disk, wanted: Option<&str>) -> Result<VolumeId> {
        let asked = VolumeId::named(wanted.unwrap_or(DEFAULT_NAME));
        let is_meant =
            |name: &&str| VolumeId::named(name) == asked || self.segment(asked, 0).is_none();
        if let Some(name) = self.unfinished().find(is_meant) {
            return Err(self.unfinished_error(name));
        }
        let mut preferred = wanted.into_iter().chain([DEFAULT_NAME]).map(VolumeId::named);
        if let Some(volume) = preferred.find(|&volume| !self.numbers(volume, 2).is_empty()) {
            return Ok(volume);
        }
        match self.volumes(disk)?[..] {
            [] => Err(Error::corrupt(
                "a damaged volume: it has files named like segments, but no valid first segment \
                 (to read them as plain files, write loose:FOLDER)",
            )),
            [only] => Ok(only),
            _ => Err(Error::refused(format!(
                "holds several volumes: {}; choose one with --volume NAME, or give its file",
                self.describe(disk)?
            ))),
        }
        .at(&self.folder)
    }

    /// The volumes whose first segments are here.
    pub fn volumes(&self, disk: &Disk) -> Result<Vec<VolumeId>> {
        let mut volumes = Vec::new();
        let mut later = HashSet::default();
        for volume in self.segments.keys().map(|&stem| VolumeId::owning(stem, 0)) {
            if let Some(is_full) = self.first_is_full(disk, volume)? {
                let stems = (1..).map(|number| volume.stem(number));
                later.extend(stems.take_while(|stem| is_full && self.segments.contains_key(stem)));
                volumes.push(volume);
            }
        }
        volumes.retain(|volume| !later.contains(&volume.stem(0)));
        Ok(volumes)
    }

    /// The volumes here, for a message.
    pub fn describe(&self, disk: &Disk) -> Result<String> {
        let describe = |volume: VolumeId| match self.name(volume, None) {
            Some(name) => format!("{name} ({})", volume.file_name(0)),
            None => volume.file_name(0),
        };
        Ok(self.volumes(disk)?.into_iter().map(describe).collect::<Vec<_>>().join(", "))
    }

    /// The volume to which the segment with this stem belongs.
    pub fn owner(&self, disk: &Disk, stem: u64) -> Result<Option<VolumeId>> {
        let numbers = || (0..=self.segments.len() + 8).rev();
        let owners = || numbers().map(|number| (number, VolumeId::owning(stem, number)));
        if let Some((_, known)) = owners().find(|&(_, volume)| self.name(volume, None).is_some()) {
            return Ok(Some(known));
        }
        // Number 0 goes last, since it always leads back to the file itself.
        for (number, volume) in owners() {
            if self.first_is_full(disk, volume)?.is_some_and(|is_full| is_full || number == 0) {
                return Ok(Some(volume));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_the_engine_and_can_be_undone() {
        assert_eq!(VolumeId::named("Graphics").file_name(0), "eda18e57f4796c04.vol");
        assert_eq!(VolumeId::named("graphics").file_name(10), "bd458f64d6182eeb.vol");
        assert!(VolumeId::owning(0x7f59_5558_95bf_48de, 0) == VolumeId::named("dlc-01"));
    }
}
