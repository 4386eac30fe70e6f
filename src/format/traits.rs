//! What is true of a format, and what an open archive of it provides.

use std::any::Any;
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::hashed::HashedIndex;
use super::payload::Payload;
use crate::disk::disk_file::DiskFile;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, Result};
use crate::junk;
use crate::path::{self, Case};

/// Opens an archive of one format.
type Open = fn(DiskFile, &OpenOptions) -> Result<Box<dyn Reader>>;

/// Finds the archive of several files that a path stands for, if it stands for one.
type Locate = fn(&Disk, &Path, &OpenOptions) -> Result<Option<Arc<dyn FileSet>>>;

/// The facts about a format that hold for all its archives. Each format has one, as a `static`.
pub struct Format {
    /// The name that `info` and the JSON output show.
    pub name: &'static str,
    pub version: u32,
    /// The first bytes of each of its archives. It is empty if they have none in common.
    pub magic: &'static [u8],
    /// Whether a file that starts with no format's magic is an archive of this one, or ends in one.
    pub is_found_in: fn(&DiskFile) -> bool,
    /// Opens a file that was recognised by its start or by its end.
    pub open: Open,
    /// Set if an archive of this format can consist of several files.
    pub locate: Option<Locate>,
    /// How its engine compares names.
    pub case: Case,
    /// Whether someone chose the order of its records, so that the first of two spellings wins.
    pub has_meaningful_order: bool,
    /// It belongs to no engine, and stands for a folder. So it may be a mod, and may have whiteouts
    /// and an `.arcfsignore`.
    pub is_general_purpose: bool,
    /// Its games load a mod's archive themselves, so one that is given as a mod is not opened.
    pub stays_whole_as_mod: bool,
    /// The rule by which its engine's own packer would skip a loose file at this path, if any.
    pub skips: fn(&[u8]) -> Option<Cow<'static, str>>,
    /// Whether that packer would look into this folder.
    pub enters: fn(&[u8]) -> bool,
}

impl Format {
    /// A format that belongs to no engine.
    pub const fn general(name: &'static str, magic: &'static [u8], open: Open) -> Self {
        Self {
            name,
            version: 1,
            magic,
            is_found_in: |_| false,
            open,
            locate: None,
            case: Case::Sensitive,
            has_meaningful_order: true,
            is_general_purpose: true,
            stays_whole_as_mod: false,
            skips: junk::rule,
            enters: |folder| !path::components(folder).any(junk::is_junk),
        }
    }

    pub fn packs(&self, path: &[u8]) -> bool {
        (self.skips)(path).is_none()
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// What the user has said about how to read archives. A format ignores what it has no use for.
#[derive(Default)]
pub struct OpenOptions {
    /// The label of the encoding of names that are not UTF-8.
    pub encoding: Option<String>,
    /// The options that only one format has. That format defines a type for them, and finds them by it.
    pub of_formats: Vec<Box<dyn Any + Send + Sync>>,
}

impl OpenOptions {
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.of_formats.iter().find_map(|options| options.downcast_ref())
    }
}

/// An archive that consists of several files on disk, such as an index and its numbered parts.
pub trait FileSet: Send + Sync {
    fn format(&self) -> &'static Format;

    /// Lists the files that it has now. `visited` gets the paths on which that list depends.
    fn members(&self, disk: &Disk, visited: &mut VisitedPaths) -> Members;

    /// Opens the archive. Errors call it `path`.
    fn open(&self, disk: &Disk, path: &Path, options: &OpenOptions) -> Result<Box<dyn Reader>>;

    /// The archive's own name, if it has one and that can be told.
    fn name(&self, _disk: &Disk, _options: &OpenOptions) -> Option<String> {
        None
    }
}

/// The files on disk that belong to one archive.
#[derive(Default)]
pub struct Members {
    /// The files that hold its index and its content, in order.
    pub files: Vec<PathBuf>,
    /// Files beside it that list the names of its entries.
    pub name_files: Vec<PathBuf>,
    /// The real paths of the folders in which a new file could belong to it.
    pub folders: Vec<PathBuf>,
}

/// Something in an archive that its engine would not load, or would not find.
pub struct Fault {
    /// This is `None` if it concerns the archive as a whole.
    pub entry: Option<usize>,
    pub cause: &'static str,
}

/// The index of one open archive. Entries are numbered from 0, in the order of the index.
pub trait Reader: Any + Send + Sync {
    fn format(&self) -> &'static Format;

    /// The version of the format that this archive has.
    fn version(&self) -> u32 {
        self.format().version
    }

    /// The archive's file, or its segments.
    fn disk_files(&self) -> &[DiskFile];

    /// If the archive is cut into files of one size, returns that size.
    fn segment_size(&self) -> Option<u64> {
        None
    }

    /// The number of entries.
    fn len(&self) -> usize;

    /// The entry's path as it is stored, if it has one.
    fn path(&self, entry: usize) -> Option<&[u8]>;

    /// The very bytes of the entry's path. They differ from `path` if that was decoded from a legacy encoding.
    fn raw_path(&self, entry: usize) -> Option<&[u8]> {
        self.path(entry)
    }

    /// Whether the entry stands for a folder, which then exists even if it is empty.
    fn is_folder(&self, _entry: usize) -> bool {
        false
    }

    /// Whether the entry is a whiteout, which hides a path in the layers beneath.
    fn is_whiteout(&self, entry: usize) -> bool {
        let is_named_so = |path| {
            path::components(path).next_back().is_some_and(|name| name.starts_with(path::WHITEOUT))
        };
        self.format().is_general_purpose
            && self.path(entry).is_some_and(is_named_so)
            && self.size(entry) == 0
    }

    fn is_executable(&self, _entry: usize) -> bool {
        false
    }

    /// The entry's own time, if the archive records one.
    fn modified(&self, _entry: usize) -> Option<SystemTime> {
        None
    }

    /// The paths of the links that lead to nothing in it, and so are not among its entries.
    fn skipped_links(&self) -> &[Vec<u8>] {
        &[]
    }

    /// The first name whose encoding had to be guessed, as it is shown.
    fn guessed_name(&self) -> Option<&[u8]> {
        None
    }

    /// Why some entry cannot be decoded, as far as the index tells.
    fn undecodable(&self) -> Option<Error> {
        None
    }

    /// Whether it is known to have the very paths of the game that it is meant for.
    fn is_patch(&self) -> bool {
        false
    }

    /// The position and length of what is stored for the entry.
    fn span(&self, entry: usize) -> (u64, u64);

    /// The length of the entry's content. It differs from its span's if the entry is wrapped or
    /// compressed.
    fn size(&self, entry: usize) -> u64 {
        self.span(entry).1
    }

    /// The entry's content. A format that scrambles or compresses gives a payload whose store
    /// undoes that.
    fn open(&self, entry: usize) -> Result<Payload>;

    /// A hash of the entry's content, if the index has one for every entry.
    fn content_hash(&self, _entry: usize) -> Option<u128> {
        None
    }

    /// The CRC-32 of the entry's content, if the index has it.
    fn crc32(&self, _entry: usize) -> Option<u32> {
        None
    }

    /// Bytes taken by the header and the index, or reserved for them.
    fn index_size(&self) -> u64;

    /// The index by hash, if the archive stores hashes in place of paths.
    fn hashed(&self) -> Option<&dyn HashedIndex> {
        None
    }

    /// Whether this could be a mixture of the version `old` and a newer one, as during a copy.
    fn may_mix_versions(&self, _old: &dyn Reader, _is_being_written: bool) -> bool {
        false
    }

    /// Checks the rules that the engine's loader relies on.
    fn faults(&self) -> Vec<Fault> {
        Vec::new()
    }
}
