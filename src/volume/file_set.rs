//! The volume as a format: finding all its segments from one of them, and opening them together.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::{MAGIC_STEM, VERSION};
use super::segments::{self, SegmentFolder};
use super::{NameHash, Volume, VolumeId};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::format::hashed::HashedIndex;
use crate::format::{Fault, FileSet, Format, Members, OpenOptions, Payload, Reader};
use crate::path::{self, Case};

pub static FORMAT: Format = Format {
    name: "volume",
    version: VERSION,
    magic: MAGIC_STEM,
    is_found_in: |_| false,
    locate: Some(locate),
    open: |disk_file, _| {
        let path = disk_file.path().to_owned();
        Ok(Box::new(Volume::open(&path, None, vec![disk_file])?))
    },
    case: Case::Insensitive,
    has_meaningful_order: false,
    is_general_purpose: false,
    stays_whole_as_mod: false,
    skips: |_| None,
    enters: |_| true,
};

/// The volume that `reader` is, if it is one.
pub fn as_volume(reader: &dyn Reader) -> Option<&Volume> {
    (reader as &dyn Any).downcast_ref()
}

/// The segment files of one volume in one folder.
struct SegmentSet {
    folder: PathBuf,
    id: VolumeId,
}

fn locate(disk: &Disk, path: &Path, options: &OpenOptions) -> Result<Option<Arc<dyn FileSet>>> {
    let visited = &mut VisitedPaths::new();
    let (real, metadata) = disk.resolve(path, visited).at(path)?;
    if metadata.is_dir() {
        let listing = SegmentFolder::read(disk, path, visited)?;
        if !listing.has_volume() {
            return Ok(None);
        }
        let id = listing.choose(disk, VolumeName::wanted(options))?;
        return Ok(Some(Arc::new(SegmentSet { folder: path.into(), id })));
    }
    // A link to a segment need not be named like one.
    for file in [path, &real] {
        let name = file.file_name().map(path::bytes).unwrap_or_default();
        let Some(stem) = segments::stem(name) else { continue };
        let parent = file.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = parent.unwrap_or(Path::new("."));
        let Some(id) = SegmentFolder::read(disk, folder, visited)?.owner(disk, stem)? else {
            break;
        };
        return Ok(Some(Arc::new(SegmentSet { folder: folder.into(), id })));
    }
    Ok(None)
}

impl FileSet for SegmentSet {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn members(&self, disk: &Disk, visited: &mut VisitedPaths) -> Members {
        let mut members = Members::default();
        // The engine's tools put the name file beside the segments, or one folder up.
        for folder in [self.folder.clone(), self.folder.join("..")] {
            let Ok(listing) = SegmentFolder::read(disk, &folder, visited) else { continue };
            members.folders.extend(visited.last().cloned());
            members.name_files.extend(listing.namesyms(self.id));
            if folder == self.folder {
                members.files = listing.segments(self.id);
            }
        }
        members
    }

    fn open(&self, disk: &Disk, path: &Path, _: &OpenOptions) -> Result<Box<dyn Reader>> {
        let open = |path: &Path| disk.open(path, &mut VisitedPaths::new());
        let listing = SegmentFolder::read(disk, &self.folder, &mut VisitedPaths::new())?;
        let paths = listing.segments(self.id);
        let Some(first) = paths.first() else {
            let name = self.id.file_name(0);
            let cause = format!("a damaged volume: its first segment, {name}, is missing");
            return Err(Error::corrupt(cause));
        };
        let segments = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
        // A program that publishes a new volume moves the old segment 0 away first.
        if !open(first)?.stamp().same_bytes(segments[0].stamp()) {
            return Err(Error::changed());
        }
        Ok(Box::new(Volume::open(path, Some(self.id), segments)?))
    }

    fn name(&self, disk: &Disk, options: &OpenOptions) -> Option<String> {
        let listing = SegmentFolder::read(disk, &self.folder, &mut VisitedPaths::new()).ok()?;
        listing.name(self.id, VolumeName::wanted(options))
    }
}

impl Reader for Volume {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn segment_size(&self) -> Option<u64> {
        Some(self.segment_bytes())
    }

    fn disk_files(&self) -> &[DiskFile] {
        self.files()
    }

    fn len(&self) -> usize {
        self.records().len()
    }

    fn path(&self, _: usize) -> Option<&[u8]> {
        None
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        self.extent(entry)
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        Ok(self.payload(entry))
    }

    fn index_size(&self) -> u64 {
        self.metadata_size()
    }

    fn hashed(&self) -> Option<&dyn HashedIndex> {
        Some(self)
    }

    fn may_mix_versions(&self, old: &dyn Reader, is_being_written: bool) -> bool {
        let Some(old) = as_volume(old) else { return false };
        self.may_be_mixed_with(old) || (is_being_written && !self.is_an_edit_of(old))
    }

    /// The loader's own checks have passed, or the volume would not be open.
    fn faults(&self) -> Vec<Fault> {
        let cause = "its hash is all zeros, which no path has";
        Vec::from_iter(self.find(&NameHash::default()).map(|at| Fault { entry: Some(at), cause }))
    }
}

/// The name of the volume to take from a folder that holds several.
pub struct VolumeName(pub Option<String>);

impl VolumeName {
    fn wanted(options: &OpenOptions) -> Option<&str> {
        options.get::<Self>()?.0.as_deref()
    }
}
